package providers

import (
	"slices"
	"time"

	"github.com/idem/idem"
)

// PayPalOrders returns the provider for PayPal's Orders v2 API, whose keys last
// six hours. Its access tokens expire, so give them by APIKeyFunc.
func PayPalOrders(cfg Config) idem.Provider {
	const captures, authorizations = "purchase_units.*.payments.captures.*.", "purchase_units.*.payments.authorizations.*."
	order := func(path, kind, amount string, rules ...[]Rule) Endpoint {
		return Endpoint{Path: path, Kind: kind, Get: "/v2/checkout/orders/{ref}", Object: Object{
			ID: "id", Amount: payPalMoney(amount, true), Shared: true,
			// An order is COMPLETED even if its payment is declined. A short answer leaves that to a lookup.
			Rules: append(slices.Concat(rules...), pending(Fields{"status": "COMPLETED", "purchase_units.*.payments": ""})),
		}}
	}
	create := order("/v2/checkout/orders", "order", "purchase_units.*.", payPalAuthorized(authorizations), payPalCaptured(captures), []Rule{
		awaitsCustomer(status("CREATED|SAVED|APPROVED|PAYER_ACTION_REQUIRED")),
		declined(Fields{"status": "VOIDED", "purchase_units.*.payments": ""}),
	})
	create.Amount = payPalMoney("purchase_units.*.", false)
	return New(cfg.apply(payPal("paypal-orders", "/v2/checkout", 6*time.Hour, create,
		order("/v2/checkout/orders/*/capture", "order_capture", captures, payPalCaptured(captures)),
		order("/v2/checkout/orders/*/authorize", "authorization", authorizations, payPalAuthorized(authorizations)),
	)))
}

// PayPalPayments returns the provider for PayPal's Payments v2 API, whose keys
// last 45 days. It can stand beside [PayPalOrders]: each serves its own paths.
func PayPalPayments(cfg Config) idem.Provider {
	action := func(path, kind, made string, rules ...Rule) Endpoint {
		return Endpoint{
			Path: "/v2/payments/" + path, Kind: kind, Amount: payPalMoney("", false), Get: "/v2/payments/" + made + "/{ref}",
			Object: Object{ID: "id", Amount: payPalMoney("", true), Code: []string{"status_details.reason"}, Rules: rules},
		}
	}
	return New(cfg.apply(payPal("paypal-payments", "/v2/payments", 45*24*time.Hour,
		action("authorizations/*/capture", "capture", "captures", payPalCaptured("")...),
		action("authorizations/*/reauthorize", "reauthorization", "authorizations", payPalAuthorized("")...),
		action("captures/*/refund", "refund", "refunds", executed(status("COMPLETED")), pending(status("PENDING")), declined(status("FAILED|CANCELLED"))),
		Endpoint{Path: "/v2/payments/authorizations/*/void", Kind: "void", Object: Object{ID: "id", Parent: "id", Rules: []Rule{
			executed(status("VOIDED")), {Status: []int{204}, Outcome: idem.OutcomeExecuted, Partial: true},
		}}},
	)))
}

func payPalMoney(prefix string, optional bool) Money {
	return Money{Value: prefix + "amount.value", Currency: prefix + "amount.currency_code", Optional: optional}
}

func payPalCaptured(prefix string) []Rule {
	return payPalRules(prefix+"status", "COMPLETED|PARTIALLY_REFUNDED|REFUNDED", "DECLINED|FAILED")
}

func payPalAuthorized(prefix string) []Rule {
	return payPalRules(prefix+"status", "CREATED|CAPTURED|PARTIALLY_CAPTURED", "DENIED")
}

// payPalRules leaves an order of which only some parts were paid unknown.
func payPalRules(path, done, refused string) []Rule {
	return []Rule{executed(Fields{path: done}), pending(Fields{path: done + "|PENDING"}), declined(Fields{path: refused})}
}

func payPal(api, serves string, retention time.Duration, endpoints ...Endpoint) Profile {
	return Profile{
		API: api, Serves: []string{serves}, Endpoints: endpoints, Other: plainObject, RequestID: "Paypal-Debug-Id",
		Key: Key{Header: "PayPal-Request-Id", MaxLength: 108}, Terms: idem.Terms{Retention: retention},
		Errors: Errors{Is: Fields{"name": "*"}, Code: []string{"details.0.issue", "name"}, Rules: []Rule{
			stillRunning,
			{Body: Fields{"details.0.issue": "PREVIOUS_REQUEST_IN_PROGRESS|ORDER_COMPLETION_IN_PROGRESS"}, Retry: true},
			// These say that the thing has been done, and not by whom.
			{Body: Fields{"details.0.issue": "ORDER_ALREADY_AUTHORIZED|ORDER_ALREADY_CAPTURED|ORDER_ALREADY_COMPLETED|DUPLICATE_INVOICE_ID|" +
				"AUTHORIZATION_ALREADY_CAPTURED|CAPTURE_FULLY_REFUNDED|PREVIOUSLY_VOIDED"}},
			unauthorized, rateLimited,
			{Status: []int{400, 404, 422}, Body: Fields{"name": "INVALID_REQUEST|RESOURCE_NOT_FOUND|UNPROCESSABLE_ENTITY"}, Outcome: idem.OutcomeRejected},
			{Body: Fields{"name": "INTERNAL_SERVER_ERROR"}, Retry: true},
		}},
	}
}
