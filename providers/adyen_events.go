package providers

import (
	"crypto/hmac"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/payload"
)

func adyenKeys(secrets []string) ([][]byte, error) {
	keys := make([][]byte, len(secrets))
	for i, secret := range secrets {
		var err error
		if keys[i], err = hex.DecodeString(strings.TrimSpace(secret)); err != nil || len(keys[i]) == 0 {
			return nil, fmt.Errorf("WebhookSecrets[%d] must be a webhook's HMAC key, in hexadecimal", i)
		}
	}
	return keys, nil
}

func adyenSigned(keys [][]byte, message []byte, signature string) error {
	if len(keys) == 0 {
		return errNoSecret
	}
	got, err := base64.StdEncoding.Strict().DecodeString(signature)
	if err != nil || !slices.ContainsFunc(keys, func(key []byte) bool { return hmac.Equal(got, sign(key, message)) }) {
		return errors.New("the HMAC signature is missing, or fits none of WebhookSecrets")
	}
	return nil
}

// adyenItem has the signed fields of a notification. Nothing else may decide.
type adyenItem struct {
	psp, original, merchant, reference, value, currency, eventCode, success string

	signature string
}

func adyenItems(body []byte) ([]adyenItem, error) {
	// The next handler may read a name that is there twice in another way.
	if _, err := payload.Canonical(nil, payload.JSON, body); err != nil {
		return nil, err
	}
	batch, _ := payload.Parse(payload.JSON, body) // It has just been validated.
	var items []adyenItem
	for wrapper := range batch.Get("notificationItems").Items() {
		item := wrapper.Get("NotificationRequestItem")
		text := func(path string) string { return item.Get(path).Text() }
		items = append(items, adyenItem{
			text("pspReference"), text("originalReference"), text("merchantAccountCode"), text("merchantReference"),
			text("amount.value"), text("amount.currency"), text("eventCode"), text("success"), text("additionalData.hmacSignature"),
		})
	}
	if len(items) == 0 {
		return nil, errors.New("the body has no notificationItems")
	}
	return items, nil
}

func adyenVerifier(keys [][]byte) func(http.Header, []byte, time.Time) error {
	return func(_ http.Header, body []byte, _ time.Time) error {
		items, err := adyenItems(body)
		if err != nil {
			return err
		}
		for i, n := range items {
			fields := []string{n.psp, n.original, n.merchant, n.reference, n.value, n.currency, n.eventCode, n.success}
			message := strings.Join(fields, ":")
			// Fields are joined unescaped, so a colon could be moved from one to the next.
			if strings.Count(message, ":") != len(fields)-1+strings.Count(n.reference, ":") {
				return fmt.Errorf("item %d has a colon outside its merchantReference", i)
			}
			if err := adyenSigned(keys, []byte(message), n.signature); err != nil {
				return fmt.Errorf("item %d: %w", i, err)
			}
		}
		return nil
	}
}

// adyenEventCodes gives the kinds of action that an event can be about.
var adyenEventCodes = map[string]struct {
	kinds []string
	// undoes says that the event reports a failure, and has success when it does.
	undoes bool
}{
	"AUTHORISATION":            {kinds: []string{"payment", "payment_details"}},
	"OFFER_CLOSED":             {kinds: []string{"payment", "payment_details"}, undoes: true},
	"CAPTURE":                  {kinds: []string{"capture"}},
	"REFUND":                   {kinds: []string{"refund"}},
	"CANCELLATION":             {kinds: []string{"cancel"}},
	"CANCEL_OR_REFUND":         {kinds: []string{"reversal"}},
	"TECHNICAL_CANCEL":         {kinds: []string{"technical_cancel"}},
	"AUTHORISATION_ADJUSTMENT": {kinds: []string{"amount_update"}},
	"CAPTURE_FAILED":           {kinds: []string{"capture"}, undoes: true},
	"REFUND_FAILED":            {kinds: []string{"refund", "reversal"}, undoes: true},
	"REFUNDED_REVERSED":        {kinds: []string{"refund", "reversal"}, undoes: true},
}

// adyenEvents takes the mode of the provider whose secret signed the events. The
// body's own word on that is unsigned, so it can only keep an event from fitting.
func adyenEvents(body []byte, mode string) ([]idem.Evidence, error) {
	items, err := adyenItems(body)
	batch, _ := payload.Parse(payload.JSON, body) // An error leaves no items.
	if live := batch.Get("live").Text(); (mode == "live" && live == "false") || (mode == "test" && live == "true") {
		mode = "unclear"
	}
	var events []idem.Evidence
	for _, n := range items {
		code, known := adyenEventCodes[n.eventCode]
		if !known || n.psp == "" || (n.success != "true" && (n.success != "false" || code.undoes)) {
			continue
		}
		ev := idem.Evidence{
			ID: n.eventCode + ":" + n.psp + ":" + n.success, Kind: code.kinds[0], Outcome: idem.OutcomeExecuted,
			Ref: n.psp, Mark: n.reference, Currency: strings.ToUpper(n.currency), Scope: idem.Scope{Subaccount: n.merchant, Mode: mode},
		}
		if ev.Kind != "payment" && ev.Kind != "technical_cancel" { // The others have their payment in the path.
			ev.Parent = n.original
		}
		if code.undoes || n.success == "false" {
			ev.Outcome, ev.Code = idem.OutcomeDeclined, n.eventCode
		}
		value, err := strconv.ParseInt(n.value, 10, 64)
		if decimals, ok := adyenUnits(ev.Currency); ok && err == nil {
			ev.Amount = decimal.NewNullDecimal(decimal.New(value, -decimals))
		} else if ev.Outcome == idem.OutcomeExecuted && !strings.Contains(n.eventCode, "CANCEL") {
			continue // A success whose amount cannot be checked proves nothing.
		}
		for _, kind := range code.kinds[1:] {
			also := ev
			also.Kind, also.Also = kind, nil
			if kind == "payment_details" { // It completes the payment, and names no reference or merchant of its own.
				also.Mark, also.Scope.Subaccount = "", ""
			}
			ev.Also = append(ev.Also, also)
		}
		events = append(events, ev)
	}
	return events, err
}
