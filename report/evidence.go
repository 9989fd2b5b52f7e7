package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/sheet"
)

const adyenAPI = "adyen"

// directory finds Adyen operations by mark and by provider reference. It serves
// to choose what a row is put forward as; the client still decides what follows.
type directory map[string][]*idem.Operation

func (d directory) put(op *idem.Operation) {
	for _, name := range [...]string{op.Mark, op.ProviderRef} {
		if i := slices.IndexFunc(d[name], func(o *idem.Operation) bool { return o.ID == op.ID }); i >= 0 {
			d[name][i] = op
		} else if name != "" && op.Scope.API == adyenAPI {
			d[name] = append(d[name], op)
		}
	}
}

// named returns the operations that n can stand for. Merchants put an order's
// number on its payment, captures and refunds alike, so a reference of theirs
// names no operation of another kind, or on another payment.
func (d directory) named(n names, kinds []string, payment string) (ops []*idem.Operation) {
	if kinds == nil {
		return nil
	}
	for _, op := range d[n.ref] {
		if op.ProviderRef == n.ref {
			ops = append(ops, op)
		}
	}
	for _, op := range d[n.mark] {
		parent := parentOf(op)
		fits := slices.Contains(kinds, op.Kind) && (parent == "" || parent == payment || sheet.RoundedFrom(payment, parent))
		if op.Mark == n.mark && (fits || op.Mark == op.Key) && !slices.Contains(ops, op) {
			ops = append(ops, op)
		}
	}
	return ops
}

// parentOf returns the payment in a URL like …/payments/{reference}/refunds, or "".
func parentOf(op *idem.Operation) string {
	_, rest, _ := strings.Cut(op.URL, "/payments/")
	if parent, _, ok := strings.Cut(rest, "/"); ok {
		return parent
	}
	return ""
}

// evidence returns what rec says of the operations in d, one piece for each kind.
func (d directory) evidence(rec *record) ([]idem.Evidence, error) {
	modifications := d.named(rec.modification, rec.ofModification, rec.payment.ref)
	payments := d.named(rec.payment, rec.ofPayment, rec.payment.ref)
	if len(modifications)+len(payments) == 0 {
		return nil, nil
	}
	// A row is about one modification, but a payment and its details are one object.
	modifications = preferRef(rec.modification.ref, modifications, func(_, _ *idem.Operation) bool { return true })
	payments = preferRef(rec.payment.ref, payments, sameKind)
	if err := cmp.Or(rec.checkRounding(rec.modification, modifications), rec.checkRounding(rec.payment, payments)); err != nil {
		return nil, err
	}
	for i := 1; i < len(modifications); i++ {
		// The client weighs operations of one kind against each other, given a reference.
		if a, b := modifications[0], modifications[i]; rec.modification.ref == "" || !sameKind(a, b) {
			return nil, fmt.Errorf("the row fits both %s and %s, and has no reference of Adyen's that tells them apart", a.ID, b.ID)
		}
	}
	pieces := rec.about(rec.modification, rec.ofModification, modifications)
	if len(modifications) == 1 && (rec.modification.ref == "" || modifications[0].ProviderRef == "") {
		pieces[0].Key = modifications[0].Key // Any others with its mark act on other payments.
	}
	if rec.ofModification != nil {
		payments = slices.DeleteFunc(payments, rec.capturesOtherAmount)
	}
	return append(pieces, rec.about(rec.payment, rec.ofPayment, payments)...), nil
}

func sameKind(a, b *idem.Operation) bool { return a.Kind == b.Kind }

// preferRef leaves out an operation that only shares its mark with a rival that
// has the reference.
func preferRef(ref string, ops []*idem.Operation, rivals func(a, b *idem.Operation) bool) []*idem.Operation {
	return slices.DeleteFunc(slices.Clone(ops), func(op *idem.Operation) bool {
		return ref != "" && op.ProviderRef != ref &&
			slices.ContainsFunc(ops, func(o *idem.Operation) bool { return o.ProviderRef == ref && rivals(o, op) })
	})
}

// checkRounding refuses a row that would be tied to an operation by a number whose
// end a spreadsheet may have zeroed, or would give it such a reference for good.
func (rec *record) checkRounding(n names, ops []*idem.Operation) error {
	const advice = "import the file as Adyen wrote it"
	for _, op := range ops {
		byRef, byMark := n.ref != "" && op.ProviderRef == n.ref, n.mark != "" && op.Mark == n.mark
		doubtful := n.ref
		switch {
		case sheet.RoundedFrom(n.ref, op.ProviderRef):
			return fmt.Errorf("a spreadsheet has rounded %s, the reference of %s, to %s; %s", op.ProviderRef, op.ID, n.ref, advice)
		case byRef && (byMark || (n.mark == "" && parentOf(op) == rec.payment.ref)):
			continue
		case !byRef && sheet.MaybeRounded(n.mark):
			doubtful = n.mark
		case !sheet.MaybeRounded(n.ref), !byRef && op.ProviderRef != "":
			continue
		}
		return fmt.Errorf("the row may be about %s, but %s ends in 0 as if a spreadsheet had rounded it; check at Adyen, and resolve %[1]s by hand",
			op.ID, doubtful)
	}
	return nil
}

// capturesOtherAmount recognises the capture of a part of op's payment, or of more,
// as with a tip. It neither confirms the payment's amount nor goes against it.
func (rec *record) capturesOtherAmount(op *idem.Operation) bool {
	return !rec.amount.decimal().Equal(op.Amount) && strings.EqualFold(rec.currency, op.Currency) &&
		op.State != idem.Failed && op.State != idem.Canceled && (op.ProviderRef == "" || op.ProviderRef == rec.payment.ref)
}

// about returns the evidence under the names n, for each kind among ops.
func (rec *record) about(n names, kinds []string, ops []*idem.Operation) (pieces []idem.Evidence) {
	for _, op := range ops {
		e := idem.Evidence{
			ID: rec.id(), Kind: op.Kind, Outcome: rec.outcome, Ref: n.ref, Mark: n.mark,
			Scope: idem.Scope{API: adyenAPI, Account: spelledAs(op.Scope.Account, rec.company), Subaccount: spelledAs(op.Scope.Subaccount, rec.merchant)},
		}
		if !slices.Contains(kinds, op.Kind) {
			e.Kind = kinds[0] // which the client holds against op
		}
		if rec.amount != 0 || rec.outcome == idem.OutcomeExecuted && rec.register != 0 {
			e.Amount, e.Currency = decimal.NewNullDecimal(rec.amount.decimal()), rec.currency
		}
		if rec.outcome == idem.OutcomeDeclined {
			e.Code = rec.name
		} else if undoneSince(op, n.ref) {
			e.Outcome = idem.OutcomeUnknown
		}
		if !slices.ContainsFunc(pieces, func(p idem.Evidence) bool { return p.Kind == e.Kind && p.Scope == e.Scope }) {
			pieces = append(pieces, e)
		}
	}
	return pieces
}

// id is made of values and not of their spelling, and so is the same for one fact
// in any file. The amount is part of it, since a corrected row is news.
func (rec *record) id() string {
	return strings.Join([]string{
		rec.name, rec.payment.ref, cmp.Or(rec.modification.ref, rec.modification.mark), rec.amount.decimal().String(), rec.currency,
		strings.ToLower(rec.merchant),
	}, ":")
}

// spelledAs undoes a change of letter case in an account's name.
func spelledAs(recorded, cell string) string {
	if strings.EqualFold(recorded, cell) {
		return recorded
	}
	return cell
}

// undoneSince reports that op is known to have executed and then been sent back.
// The rows of its execution stay in Adyen's books, and are old news.
func undoneSince(op *idem.Operation, ref string) bool {
	return op.State == idem.Failed && (ref == "" || ref == op.ProviderRef) && slices.ContainsFunc(op.History, func(e idem.Entry) bool {
		t := typeNamed(strings.ReplaceAll(e.Code, "_", "")) // REFUND_FAILED in an event
		return e.Outcome == idem.OutcomeDeclined && t != nil && t.ofPayment == nil && (e.Ref == "" || e.Ref == op.ProviderRef)
	})
}
