package providers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/payload"
)

const stripeTolerance = 300 * time.Second

var errNoSecret = errors.New("WebhookSecrets is empty, so no event is accepted")

func sign(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func stripeVerifier(secrets []string) func(http.Header, []byte, time.Time) error {
	keys := mapped(secrets, func(secret string) []byte { return []byte(strings.TrimSpace(secret)) })
	return func(header http.Header, body []byte, now time.Time) error {
		if len(keys) == 0 {
			return errNoSecret
		}
		var timestamp string
		var signatures [][]byte
		for pair := range strings.SplitSeq(header.Get("Stripe-Signature"), ",") {
			switch scheme, value, _ := strings.Cut(strings.TrimSpace(pair), "="); scheme {
			case "t":
				timestamp = value
			case "v1":
				if signature, err := hex.DecodeString(value); err == nil {
					signatures = append(signatures, signature)
				}
			}
		}
		seconds, err := strconv.ParseInt(timestamp, 10, 64)
		if err != nil || len(signatures) == 0 {
			return errors.New("the request has no valid Stripe-Signature header")
		}
		for _, key := range keys {
			want := sign(key, []byte(timestamp+"."), body)
			if slices.ContainsFunc(signatures, func(got []byte) bool { return hmac.Equal(got, want) }) {
				if seconds < now.Add(-stripeTolerance).Unix() {
					return errors.New("the signature is more than five minutes old")
				}
				return nil
			}
		}
		return errors.New("the signature fits none of WebhookSecrets")
	}
}

// stripeEventTypes lists, for each kind of action, the events that can prove
// something about it. Any other snapshot may be older than the action.
var stripeEventTypes = []struct {
	kind  string
	types []string
}{
	{"confirmation", strings.Fields(stripeIntentEvents)},
	{"payment_intent", strings.Fields(stripeIntentEvents + " payment_intent.created")},
	{"capture", strings.Fields("payment_intent.succeeded")},
	{"cancel", strings.Fields("payment_intent.canceled")},
	{"charge", strings.Fields("charge.succeeded charge.pending charge.failed")},
	{"charge_capture", strings.Fields("charge.captured")},
	{"refund", strings.Fields("refund.created refund.updated refund.failed charge.refund.updated charge.refunded")},
	{"transfer", strings.Fields("transfer.created")},
	{"transfer_reversal", strings.Fields("transfer.reversed")},
	{"payout", strings.Fields("payout.created payout.updated payout.paid payout.failed payout.canceled")},
	{"topup", strings.Fields("topup.created topup.succeeded topup.failed topup.canceled topup.reversed")},
	{"invoice_payment", strings.Fields("invoice.paid invoice.payment_succeeded invoice.payment_failed")},
}

const stripeIntentEvents = "payment_intent.succeeded payment_intent.amount_capturable_updated payment_intent.processing " +
	"payment_intent.requires_action payment_intent.payment_failed payment_intent.canceled"

func (p *provider) stripeEvents(body []byte) ([]idem.Evidence, error) {
	event, err := payload.Parse(payload.JSON, body)
	if err != nil {
		return nil, err
	}
	id, eventType := event.Get("id").Text(), event.Get("type").Text()
	if id == "" {
		return nil, errors.New("the body is not a Stripe event: it has no id")
	}
	scope := idem.Scope{Mode: map[string]string{"true": "live", "false": "test"}[event.Get("livemode").Text()]}
	// Before 2017 the connected account was in user_id.
	if account := lastID(firstText(event, []string{"account", "context", "user_id"})); account != p.Account {
		scope.Subaccount = account
	}
	var readings []idem.Evidence
	for _, row := range stripeEventTypes {
		if !slices.Contains(row.types, eventType) {
			continue
		}
		if ev := p.readStripeEvent(row.kind, event); ev.Outcome != idem.OutcomeUnknown {
			ev.ID, ev.Scope = id, scope
			readings = append(readings, ev)
		}
	}
	if len(readings) == 0 {
		return nil, nil
	}
	first := readings[0]
	first.Also = readings[1:]
	return []idem.Evidence{first}, nil
}

// readStripeEvent says what an event of one of the kind's types proves about that kind.
func (p *provider) readStripeEvent(kind string, event payload.Value) idem.Evidence {
	e, object, key := p.byKind[kind][0], event.Get("data.object"), event.Get("request.idempotency_key").Text()
	eventType := event.Get("type").Text()
	if list := map[string]string{"charge.refunded": "refunds", "transfer.reversed": "reversals"}[eventType]; list != "" {
		// The event has the parent. Its key is an entry's only if there is no other entry.
		if object.Get(list+".data.1").Exists() || object.Get(list+".has_more").Text() != "false" {
			key = ""
		}
		object = object.Get(list + ".data.0")
	}
	ev := p.readFound(e, object, money{})
	if ev.Outcome == idem.OutcomePending && eventType == "invoice.payment_failed" {
		// The invoice stays open, and Stripe may try again. Only this request's own try is over.
		ev.Outcome, ev.Code, ev.Response = idem.OutcomeDeclined, "payment_failed", nil
	}
	ev.Kind, ev.Key, ev.Mark = kind, key, object.Get(e.Object.Mark).Text()
	ev.RequestID = firstText(event, []string{"request.id", "request"})
	return ev
}

// searchStripeEvents finds operations by the key that events record, which is
// the only trace of a request that could not be marked.
func searchStripeEvents(s *search, queries []*query) {
	listings := map[string]string{}
	for _, row := range stripeEventTypes {
		listings[row.kind] = "/v1/events" + stripeCreated + "&types%5B%5D=" + strings.Join(row.types, "&types%5B%5D=")
	}
	newest := map[*query][]idem.Evidence{}
	s.scan(queries, func(q *query) string { return listings[q.op.Kind] }, func(group []*query) func(payload.Value) {
		byKey := map[string]*query{}
		for _, q := range group {
			byKey[q.op.Key] = q
		}
		return func(event payload.Value) {
			q := byKey[event.Get("request.idempotency_key").Text()]
			if q == nil {
				return
			}
			ev := s.readStripeEvent(q.op.Kind, event)
			if ev.Outcome != idem.OutcomeUnknown && ev.Key != "" &&
				!slices.ContainsFunc(newest[q], func(newer idem.Evidence) bool { return newer.Ref == ev.Ref }) {
				ev.Scope, ev.Mark = q.op.Scope, ""
				newest[q] = append(newest[q], ev)
			}
		}
	})
	for _, q := range queries {
		for _, snapshot := range newest[q] {
			s.addCurrent(q, snapshot)
		}
	}
}

// addCurrent adds the present state of an object that an event has tied to q's key.
func (s *search) addCurrent(q *query, snapshot idem.Evidence) {
	// What has happened to a shared object since is the work of other requests,
	// unless it is the end of the very charge that was under way.
	charge, oneTry := "", snapshot.Shared && q.op.Kind != "payment_intent"
	if snapshot.Response != nil {
		then, _ := payload.Parse(payload.JSON, snapshot.Response.Body) // It was cut from valid JSON.
		charge = then.Get("latest_charge").Text()
	}
	final := !slices.ContainsFunc(q.endpoint.rules, func(r rule) bool { return r.Outcome != idem.OutcomeExecuted })
	if final || (snapshot.Shared && (snapshot.Outcome != idem.OutcomePending || (oneTry && charge == ""))) {
		q.add(snapshot)
		return
	}
	object, err := s.fetch(s.expand(q.endpoint.Get, q, snapshot.Ref), q.op.LookupHeader)
	if err != nil {
		q.fail(err)
		return
	}
	current := s.hit(q, object)
	if (oneTry && object.Get("latest_charge").Text() != charge) ||
		(current.Outcome == idem.OutcomeUnknown && snapshot.Outcome == idem.OutcomePending) {
		current = snapshot
	}
	current.Key, current.RequestID = snapshot.Key, snapshot.RequestID
	q.add(current)
}
