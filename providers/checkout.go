package providers

import (
	"strings"
	"time"

	"github.com/idem/idem"
)

// CheckoutCom returns the provider for Checkout.com's payments. It stores only
// successes under a key and runs a request again after a 5xx, so a resend waits
// for a lookup that finds nothing.
func CheckoutCom(cfg Config) idem.Provider {
	amount, ownHeader := Money{Value: "amount", Currency: "currency"}, Fields{"Cko-Request-Id": "*"}
	action := func(actionType string, amount Money) Endpoint {
		kind := strings.ToLower(actionType)
		return Endpoint{
			Path: "/payments/*/" + kind + "s", Kind: kind, Amount: amount, Mark: "reference", List: "/payments/{id}/actions",
			Object: Object{
				Is: Fields{"type": actionType + "|"}, ID: "id", Amount: Money{Value: "amount"}, Mark: "reference", Created: "processed_on", Code: []string{"response_code"},
				Rules: []Rule{
					{Status: []int{202}, Body: Fields{"action_id": "*"}, Outcome: idem.OutcomePending, Partial: true, Ref: []string{"action_id"}},
					executed(Fields{"type": actionType, "approved": "true"}), declined(Fields{"type": actionType, "approved": "false"}),
				},
			},
		}
	}
	return New(cfg.apply(Profile{
		API: "checkout", Key: Key{Header: "Cko-Idempotency-Key"}, RequestID: "Cko-Request-Id", OwnReference: true,
		Terms: idem.Terms{Retention: 24 * time.Hour, LookFirst: true, MinDelay: 30 * time.Second},
		// CLP counts in hundredths here, unlike in ISO 4217.
		Units: unitTable(map[int32]string{0: wholeCurrencies + "BIF ISK UGX", 3: milleCurrencies + "IQD LYD", unknownUnit: "CLF"}),
		Endpoints: []Endpoint{
			{
				Path: "/payments", Kind: "payment", Amount: amount, Mark: "reference", Get: "/payments/{ref}", List: "/payments?limit=100&reference={mark}",
				Paging: Paging{Items: "data", Param: "skip", Total: "total_count"},
				Object: Object{ID: "id", Amount: amount, Mark: "reference", Created: "requested_on", Code: []string{"response_code"}, Rules: []Rule{
					partial(awaitsCustomer(Fields{"status": "Pending", "id": "*", "_links.redirect": "*"})),
					partial(pending(Fields{"status": "Pending", "id": "*"})),
					executed(Fields{"approved": "true", "status": "Authorized|Card Verified|Captured|Partially Captured|Refunded|Partially Refunded|Voided|Paid"}),
					declined(Fields{"approved": "false|", "status": "Declined|Expired|Canceled"}),
				}},
			},
			action("Capture", Money{Value: "amount"}), action("Refund", Money{Value: "amount"}), action("Void", Money{}),
		},
		Guarded: []string{"/payments/*/authorizations", "/payments/*/reversals", "/transfers"},
		Other:   plainObject,
		// Most errors have no body, so the header has to show whose they are.
		Errors: Errors{Code: []string{"error_codes.0", "error_type"}, Rules: []Rule{
			{Status: []int{409}, Header: ownHeader, Retry: true},
			{Status: []int{401, 403}, Header: ownHeader, Outcome: idem.OutcomeNotRun},
			{Status: []int{429}, Header: ownHeader, Outcome: idem.OutcomeNotRun, Retry: true},
			{Status: []int{422}, Body: Fields{"error_type": "request_invalid"}, Outcome: idem.OutcomeRejected},
		}},
	}))
}
