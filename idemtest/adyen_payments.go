package idemtest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

type adyenState int

const (
	adyenPending adyenState = iota
	adyenDone
	adyenFailed
)

// adyenEntry is a payment or a modification of one.
type adyenEntry struct {
	psp, merchant, reference string
	key, region              string
	eventCode                string
	kind                     Kind
	state                    adyenState
	amount                   adyenAmount
	booking                  *booking

	// A payment's part. The totals include modifications that are still pending.
	method, shopper                string
	metadata                       map[string]string
	authorisedAt                   time.Time
	authorised, captured, refunded int64
	canceled                       bool

	// A modification's part.
	payment  *adyenEntry
	previous int64 // The hold before an amount update.
}

func (a *adyenAPI) newEntry(c *apiCall, r *adyenRequest, eventCode string) *adyenEntry {
	e := &adyenEntry{
		psp: fmt.Sprintf("PSP%013d", a.next()), merchant: r.MerchantAccount, reference: r.Reference,
		key: c.Key, region: c.Region, eventCode: eventCode,
	}
	if r.Amount != nil {
		e.amount = *r.Amount
	}
	a.entries[e.psp] = e
	return e
}

func (a *adyenAPI) record(c *apiCall, e *adyenEntry) {
	target := e.shopper
	if e.payment != nil {
		target = e.payment.psp
	}
	e.booking = a.book.record(c, Effect{
		Kind: e.kind, ObjectID: e.psp, Key: e.key, Amount: e.amount.major(), Currency: e.amount.Currency, Target: target,
		Metadata: e.metadata, Reference: e.reference, Account: e.merchant, Region: e.region, Live: a.cfg.Live,
		Pending: e.state == adyenPending,
	})
}

func (a *adyenAPI) emit(c *apiCall, e *adyenEntry, eventCode string, success bool, reason string) {
	if c.silent {
		return
	}
	event := Event{
		Type: eventCode, ObjectID: e.psp, Success: success, Account: e.merchant, Live: a.cfg.Live, Time: c.Time,
		world: a.world, reference: e.reference, method: e.method, reason: reason, amount: e.amount,
	}
	if p := e.payment; p != nil {
		event.original, event.reference, event.method = p.psp, cmp.Or(e.reference, p.reference), p.method
	}
	a.outbox = append(a.outbox, event)
}

func (a *adyenAPI) newPayment(c *apiCall, r *adyenRequest, method string, capture bool) *adyenEntry {
	p := a.newEntry(c, r, "AUTHORISATION")
	p.kind, p.method, p.shopper, p.metadata = KindAuthorization, method, r.ShopperReference, r.Metadata
	if capture {
		p.kind = KindPayment
	}
	if method == "" || method == "scheme" {
		p.method = "visa"
	}
	a.byReference[[2]string{p.merchant, p.reference}] = p
	a.note(c, p, "Received")
	return p
}

func (a *adyenAPI) seed(c *apiCall, amount decimal.Decimal, currency string, capture bool) string {
	currency = strings.ToUpper(currency)
	p := a.newPayment(c, &adyenRequest{
		MerchantAccount: a.cfg.MerchantAccount, Reference: fmt.Sprintf("order-%d", a.next()),
		Amount: &adyenAmount{Currency: currency, Value: minorUnits(amount, adyenDecimals(currency))},
	}, "", capture)
	a.authorise(c, p)
	return p.psp
}

// adyenRefusals gives, by holder name, the result code, reason and reason code.
var adyenRefusals = map[string][3]string{
	"DECLINED":           {"Refused", "Refused", "2"},
	"NOT_ENOUGH_BALANCE": {"Refused", "Not enough balance", "12"},
	"ERROR":              {"Error", "Acquirer Error", "4"},
}

// adyenWaits gives, by type, the result code of a method that does not answer at once.
var adyenWaits = map[string]string{"ideal": "RedirectShopper", "blik": "Pending", "mbway": "Pending", "sepadirectdebit": "Received"}

func (a *adyenAPI) pay(c *apiCall, r *adyenRequest) *reply {
	manual := strings.Trim(string(r.AdditionalData.ManualCapture), `"`) == "true"
	p := a.newPayment(c, r, r.PaymentMethod.Type, !manual)
	d := document{"pspReference": p.psp, "merchantReference": p.reference}
	refusal, refused := adyenRefusals[r.PaymentMethod.HolderName]
	result, waits := adyenWaits[p.method]
	switch {
	case refused:
		d["resultCode"], d["refusalReason"], d["refusalReasonCode"] = refusal[0], refusal[1], refusal[2]
		a.refuse(c, p, refusal[0], refusal[1])
	case !waits:
		d["resultCode"], d["amount"] = "Authorised", p.amount
		a.authorise(c, p)
	case result == "RedirectShopper":
		d = document{"resultCode": result, "action": document{
			"type": "redirect", "method": "GET", "paymentMethodType": p.method, "url": "https://bank.invalid/pay",
		}}
	case result == "Received": // The debit is on its way, with nothing left for the shopper to do.
		a.record(c, p)
		fallthrough
	default:
		d["resultCode"] = result
	}
	if p.state == adyenPending {
		a.waiting = append(a.waiting, p.psp)
	}
	return &reply{status: http.StatusOK, body: d.bytes()}
}

func (a *adyenAPI) authorise(c *apiCall, p *adyenEntry) {
	p.state, p.authorised, p.authorisedAt = adyenDone, p.amount.Value, c.Time
	if p.booking == nil {
		a.record(c, p)
	}
	a.book.conclude(p.booking, true)
	a.emit(c, p, p.eventCode, true, "")
	a.note(c, p, "Authorised")
	if p.kind == KindPayment { // An automatic capture sends no event.
		p.captured = p.authorised
		a.note(c, p, "SentForSettle", "Settled")
	}
}

func (a *adyenAPI) refuse(c *apiCall, p *adyenEntry, result, reason string) {
	a.book.conclude(p.booking, false)
	p.state, p.booking = adyenFailed, nil
	a.emit(c, p, p.eventCode, false, reason)
	a.note(c, p, result)
}

var adyenModifications = map[string]struct {
	eventCode string
	kind      Kind
}{
	"captures":      {"CAPTURE", KindCapture},
	"refunds":       {"REFUND", KindRefund},
	"cancels":       {"CANCELLATION", KindCancel},
	"reversals":     {"CANCEL_OR_REFUND", KindCancel},
	"amountUpdates": {"AUTHORISATION_ADJUSTMENT", KindAmountUpdate},
}

func (a *adyenAPI) modify(c *apiCall, r *adyenRequest, psp, resource string) *reply {
	p := a.entries[psp]
	if p == nil || p.payment != nil || p.eventCode != "AUTHORISATION" {
		return adyenInvalid("167", "Original pspReference required for this operation")
	}
	m := a.newEntry(c, r, adyenModifications[resource].eventCode)
	m.payment, m.kind = p, adyenModifications[resource].kind
	d := document{"paymentPspReference": p.psp}
	switch {
	case m.kind != KindCancel:
		d["amount"] = m.amount
	case resource == "reversals" && p.captured > 0:
		m.kind, m.amount = KindRefund, adyenAmount{Currency: p.amount.Currency, Value: p.captured - p.refunded}
	default:
		m.amount = adyenAmount{Currency: p.amount.Currency, Value: p.authorised - p.captured}
	}
	return a.receive(c, m, m.possible(), d)
}

func (a *adyenAPI) cancelByReference(c *apiCall, r *adyenRequest) *reply {
	m := a.newEntry(c, r, "TECHNICAL_CANCEL")
	m.kind = KindCancel
	p := a.byReference[[2]string{r.MerchantAccount, r.PaymentReference}]
	if p != nil {
		m.payment, m.amount = p, adyenAmount{Currency: p.amount.Currency, Value: p.authorised - p.captured}
	}
	possible := p != nil && m.possible() && c.Time.Sub(p.authorisedAt) <= 24*time.Hour
	return a.receive(c, m, possible, document{"paymentReference": r.PaymentReference})
}

// possible reports whether the payment has room for the modification m.
func (m *adyenEntry) possible() bool {
	p := m.payment
	if p.state != adyenDone || m.amount.Currency != p.amount.Currency || m.amount.Value == 0 {
		return false
	}
	switch m.kind {
	case KindRefund:
		return m.amount.Value <= p.captured-p.refunded
	case KindCapture:
		return !p.canceled && m.amount.Value <= p.authorised-p.captured
	case KindAmountUpdate:
		return !p.canceled && p.captured == 0
	default:
		return !p.canceled
	}
}

// reserve counts the modification m in its payment's totals, or takes it out again.
func (m *adyenEntry) reserve(in bool) {
	p, value := m.payment, m.amount.Value
	if !in {
		value = -value
	}
	switch {
	case m.kind == KindRefund:
		p.refunded += value
	case m.kind == KindCapture:
		p.captured += value
	case m.kind == KindCancel:
		p.canceled = in
	case in:
		m.previous, p.authorised = p.authorised, value
	default:
		p.authorised = m.previous
	}
}

// receive queues a modification. The answer is the same whether or not it can be done.
func (a *adyenAPI) receive(c *apiCall, m *adyenEntry, possible bool, d document) *reply {
	if possible {
		m.reserve(true)
		a.record(c, m)
		a.waiting = append(a.waiting, m.psp)
	} else {
		m.state = adyenFailed
		a.emit(c, m, m.eventCode, false, "The payment does not allow this modification")
	}
	d["pspReference"], d["merchantAccount"], d["status"] = m.psp, m.merchant, "received"
	if m.reference != "" {
		d["reference"] = m.reference
	}
	return &reply{status: http.StatusCreated, body: d.bytes()}
}

func (a *adyenAPI) isPending(psp string) bool { return a.entries[psp].state == adyenPending }

// adyenRecordTypes gives the lines that a completed modification adds to the reports.
var adyenRecordTypes = map[Kind][]string{
	KindCapture: {"SentForSettle", "Settled"}, KindRefund: {"SentForRefund", "Refunded"}, KindCancel: {"Cancelled"},
}

// adyenReturns gives the event and the report line for a success that a bank undoes.
var adyenReturns = map[Kind][2]string{
	KindCapture: {"CAPTURE_FAILED", "CaptureFailed"}, KindRefund: {"REFUND_FAILED", "RefundFailed"},
}

func (a *adyenAPI) conclude(c *apiCall, psp string, success bool) error {
	e := a.entries[psp]
	if e == nil {
		return fmt.Errorf("idemtest: Adyen has no pspReference %q", psp)
	}
	isPayment := e.eventCode == "AUTHORISATION"
	undo, returnable := adyenReturns[e.kind]
	switch {
	case isPayment && success && e.state != adyenDone:
		a.authorise(c, e)
		return nil
	case isPayment && e.state == adyenPending:
		a.refuse(c, e, "Refused", "Refused")
		return nil
	case e.state == adyenPending && success:
		a.emit(c, e, e.eventCode, true, "")
		a.note(c, e, adyenRecordTypes[e.kind]...)
	case e.state == adyenPending:
		a.emit(c, e, e.eventCode, false, "The modification was not processed")
	case e.state == adyenDone && !success && returnable:
		a.emit(c, e, undo[0], true, "Rejected by the card scheme") // Here success means that the failure happened.
		a.note(c, e, undo[1])
	default:
		return fmt.Errorf("idemtest: %s %s is not pending", e.kind, psp)
	}
	a.book.conclude(e.booking, success)
	if e.state = adyenDone; !success {
		e.state = adyenFailed
		e.reserve(false)
	}
	return nil
}
