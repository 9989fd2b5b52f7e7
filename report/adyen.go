package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/sheet"
)

// The indexes of columns.
const (
	colType = iota
	colCompany
	colMerchant
	colRef
	colMark
	colModificationRef
	colModificationMark
	colPaymentCurrency
	colReceived
	colAuthorised
	colCaptured
	colMainCurrency
	colMainAmount
	colGrossCurrency
	colGrossDebit
	colGrossCredit
)

// columns covers both reports, which differ in little but their amounts.
var columns = []sheet.Column{
	colType:             {Name: "Record Type", Aliases: []string{"Type"}},
	colCompany:          {Name: "Company Account", Optional: true},
	colMerchant:         {Name: "Merchant Account"},
	colRef:              {Name: "Psp Reference"},
	colMark:             {Name: "Merchant Reference"},
	colModificationRef:  {Name: "Modification Psp Reference", Aliases: []string{"Modification Reference"}, Optional: true},
	colModificationMark: {Name: "Modification Merchant Reference", Optional: true},
	colPaymentCurrency:  {Name: "Payment Currency", Optional: true},
	colReceived:         {Name: "Received (PC)", Optional: true},
	colAuthorised:       {Name: "Authorised (PC)", Optional: true},
	colCaptured:         {Name: "Captured (PC)", Optional: true},
	colMainCurrency:     {Name: "Main Currency", Optional: true},
	colMainAmount:       {Name: "Main Amount", Optional: true},
	colGrossCurrency:    {Name: "Gross Currency", Optional: true},
	colGrossDebit:       {Name: "Gross Debit (GC)", Optional: true},
	colGrossCredit:      {Name: "Gross Credit (GC)", Optional: true},
}

// recordType is what a row of one type proves.
type recordType struct {
	name    string
	outcome idem.Outcome
	// ofPayment and ofModification are the kinds of operation that the row speaks
	// for under the payment's references, and under the modification's.
	ofPayment, ofModification []string
	// register and gross are the columns with its amount, in the accounting and the
	// settlement report. A type without them has no amount of its own.
	register, gross int
}

var (
	payments = []string{"payment", "payment_details"}
	captures = []string{"capture"}
	refunds  = []string{"refund", "reversal"}
	cancels  = []string{"cancel", "reversal", "technical_cancel"}
)

// recordTypes is an allow-list. Received is not on it: it precedes a refusal and
// an authorisation alike. Nor are Expired and the chargebacks, which befall a
// payment later and do not undo the action.
var recordTypes = []recordType{
	{"Authorised", idem.OutcomeExecuted, payments, nil, colAuthorised, colGrossCredit},
	{"SentForSettle", idem.OutcomeExecuted, payments, captures, colCaptured, colGrossCredit},
	{"Settled", idem.OutcomeExecuted, payments, captures, colCaptured, colGrossCredit},
	{"Refused", idem.OutcomeDeclined, payments, nil, colReceived, colGrossCredit},
	{"Error", idem.OutcomeDeclined, payments, nil, colReceived, colGrossCredit},
	{"SentForRefund", idem.OutcomeExecuted, nil, refunds, colCaptured, colGrossDebit},
	{"Refunded", idem.OutcomeExecuted, nil, refunds, colCaptured, colGrossDebit},
	{"Cancelled", idem.OutcomeExecuted, nil, cancels, 0, 0},
	{"CaptureFailed", idem.OutcomeDeclined, nil, captures, colCaptured, colGrossDebit},
	{"RefundFailed", idem.OutcomeDeclined, nil, refunds, colCaptured, colGrossCredit},
	{"RefundedReversed", idem.OutcomeDeclined, nil, refunds, colCaptured, colGrossCredit},
}

func typeNamed(name string) *recordType {
	for i := range recordTypes {
		if t := &recordTypes[i]; len(t.name) == len(name) && strings.EqualFold(t.name, name) {
			return t
		}
	}
	return nil
}

// names are Adyen's reference and the merchant's for one payment or modification.
type names struct{ ref, mark string }

// record is a row that has been read. Its Status is empty until it is known.
type record struct {
	Row
	*recordType
	company, merchant     string
	payment, modification names
	amount                amount
	currency              string
}

// reader turns the rows of a report into records.
type reader struct{ *sheet.Reader }

func newReader(r io.Reader) (reader, error) {
	rows, err := sheet.NewReader(r, columns...)
	if err != nil {
		return reader{}, err
	}
	has := rows.Has
	if (has(colPaymentCurrency) && has(colAuthorised) && has(colCaptured)) || (has(colMainCurrency) && has(colMainAmount)) ||
		(has(colGrossCurrency) && has(colGrossDebit) && has(colGrossCredit)) {
		return reader{rows}, nil
	}
	return reader{}, &sheet.Error{Line: rows.HeaderLine(), Cause: `the header lacks a column for the amount: it needs ` +
		`"Payment Currency", "Authorised (PC)" and "Captured (PC)", or "Main Currency" and "Main Amount", ` +
		`or "Gross Currency", "Gross Debit (GC)" and "Gross Credit (GC)"`}
}

func (r reader) read(rec *record) error {
	row, err := r.Read()
	if err != nil {
		return err
	}
	name := row.Cell(colType)
	*rec = record{Row: Row{Line: row.Line, Type: brief(name), Problem: row.Problem}, recordType: typeNamed(name)}
	switch {
	case row.Problem != "":
	case rec.recordType != nil:
		rec.Type = rec.name
		err = r.fill(rec, row)
	case row.Cell(colRef) != "" && !strings.ContainsFunc(name, unicode.IsLetter):
		err = fmt.Errorf("%q is not a record type; the row's cells may have shifted", rec.Type)
	default:
		rec.Status = Ignored
	}
	if err != nil {
		rec.Problem = err.Error()
	}
	if rec.Problem != "" {
		rec.Status = Unreadable
	}
	return nil
}

func (r reader) fill(rec *record, row sheet.Row) (err error) {
	if rec.payment, err = r.readNames(row, colRef, colMark); err != nil {
		return err
	}
	if rec.modification, err = r.readNames(row, colModificationRef, colModificationMark); err != nil {
		return err
	}
	if rec.modification.ref == rec.payment.ref {
		rec.modification.ref = ""
	}
	rec.Ref = cmp.Or(rec.modification.ref, rec.payment.ref)
	rec.company, rec.merchant = row.Cell(colCompany), row.Cell(colMerchant)
	switch {
	case rec.payment.ref == "":
		return r.cellError(row, colRef, errEmpty)
	case rec.merchant == "":
		return r.cellError(row, colMerchant, errEmpty)
	case rec.ofModification == nil && rec.modification.ref != "":
		rec.Status = Ignored // It is about a later change, such as to the amount that is held.
		return nil
	case rec.ofPayment == nil && !r.Has(colModificationRef) && !r.Has(colModificationMark):
		return fmt.Errorf("the row names only the payment; add the column %q to the report", columns[colModificationRef].Name)
	case rec.register == 0:
		return nil
	}
	return r.readMoney(rec, row)
}

var errEmpty = errors.New("is empty")

const maxRef = 64

func (r reader) readNames(row sheet.Row, ref, mark int) (names, error) {
	n := names{sheet.Unescape(row.Cell(ref)), sheet.Unescape(row.Cell(mark))}
	switch {
	case sheet.Scientific(n.ref):
		return n, r.cellError(row, ref, errScientific)
	case sheet.Scientific(n.mark):
		return n, r.cellError(row, mark, errScientific)
	case len(n.ref) > maxRef || strings.ContainsFunc(n.ref, notInRef):
		return n, r.cellError(row, ref, errors.New("is not a reference of Adyen's"))
	}
	return n, nil
}

var errScientific = errors.New("has been turned into a number by a spreadsheet; import the file as Adyen wrote it")

func notInRef(r rune) bool {
	return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && r != '-' && r != '_'
}

// readMoney prefers the columns that are in the payment's currency and before fees.
func (r reader) readMoney(rec *record, row sheet.Row) (err error) {
	sources := [...]struct{ currency, amount int }{
		{colGrossCurrency, rec.gross}, {colPaymentCurrency, rec.register}, {colMainCurrency, colMainAmount},
	}
	var tried []string
	for _, s := range sources {
		if !r.Has(s.currency) || !r.Has(s.amount) {
			continue
		}
		if text := row.Cell(s.amount); text != "" {
			rec.currency = strings.ToUpper(row.Cell(s.currency))
			if len(rec.currency) != 3 || strings.ContainsFunc(rec.currency, func(c rune) bool { return c < 'A' || c > 'Z' }) {
				return r.cellError(row, s.currency, errors.New("is not a currency code like EUR"))
			}
			if rec.amount, err = parseAmount(text, rec.currency); err != nil {
				return r.cellError(row, s.amount, err)
			}
			if rec.amount != 0 {
				return checkOtherSide(rec, row, s.amount)
			}
		}
		tried = append(tried, r.Name(s.amount))
	}
	// A card is verified with an authorisation of nothing. Any other success needs
	// an amount to be checked by.
	if rec.outcome == idem.OutcomeExecuted && (rec.register != colAuthorised || rec.currency == "") {
		return fmt.Errorf("the row has no amount in %s", strings.Join(tried, " or "))
	}
	return nil
}

// checkOtherSide catches a decimal comma without quotes, which spills into the next cell.
func checkOtherSide(rec *record, row sheet.Row, column int) error {
	if column == rec.gross {
		if other, err := parseAmount(row.Cell(colGrossDebit+colGrossCredit-column), rec.currency); other != 0 || err != nil {
			return errors.New("the row has both a gross debit and a gross credit; its cells may have shifted")
		}
	}
	return nil
}

func (r reader) cellError(row sheet.Row, column int, err error) error {
	if text := row.Cell(column); text != "" {
		return fmt.Errorf("%s %q %w", r.Name(column), brief(text), err)
	}
	return fmt.Errorf("%s %w", r.Name(column), err)
}

// brief shortens a cell for a message.
func brief(text string) string {
	if len(text) <= maxRef {
		return text
	}
	return strings.ToValidUTF8(text[:maxRef], "") + "…"
}
