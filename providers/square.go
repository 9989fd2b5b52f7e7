package providers

import "github.com/idem/idem"

// Square returns the provider for Square's payments and refunds. Square does not
// say how long it keeps a key, so nothing is resent unless cfg has a Retention.
func Square(cfg Config) idem.Provider {
	amount := Money{Value: "amount_money.amount", Currency: "amount_money.currency"}
	object := func(name, done, open, failed string) Object {
		return Object{
			ID: name + ".id", Amount: Money{Value: name + "." + amount.Value, Currency: name + "." + amount.Currency},
			Rules: []Rule{executed(Fields{name + ".status": done}), pending(Fields{name + ".status": open}), declined(Fields{name + ".status": failed})},
		}
	}
	payment := object("payment", "APPROVED|COMPLETED", "PENDING", "FAILED")
	payment.Mark = "payment.reference_id"
	act := func(verb, done string) Endpoint {
		return Endpoint{Path: "/v2/payments/*/" + verb, Kind: verb, NoKey: true, Object: Object{
			ID: payment.ID, Amount: payment.Amount, Parent: payment.ID, Shared: true, Rules: []Rule{executed(Fields{"payment.status": done})},
		}}
	}
	return New(cfg.apply(Profile{
		API: "square", Key: Key{Field: "idempotency_key", MaxLength: 45}, Units: ISO4217, OwnReference: true,
		Endpoints: []Endpoint{
			{
				Path: "/v2/payments", Kind: "payment", Amount: amount, Mark: "reference_id", Object: payment,
				Get: "/v2/payments/{ref}", List: "/v2/payments?begin_time={from}&end_time={to}",
				Paging: Paging{Items: "payments", OmitsEmpty: true, Wrap: "payment", Param: "cursor", Cursor: "cursor"},
			},
			{Path: "/v2/refunds", Kind: "refund", Amount: amount, Object: object("refund", "COMPLETED", "PENDING", "REJECTED|FAILED"), Get: "/v2/refunds/{ref}"},
			act("complete", "COMPLETED"), act("cancel", "CANCELED"),
		},
		Errors: Errors{Is: Fields{"errors.*.category": "*", "errors.*.code": "*"}, Code: []string{"errors.0.code"}, Rules: []Rule{
			{Body: Fields{"errors.0.code": "IDEMPOTENCY_KEY_REUSED"}, Outcome: idem.OutcomeKeyConflict},
			{Body: Fields{"errors.0.code": "TEMPORARY_ERROR"}, Retry: true},
			unauthorized, rateLimited,
			{Status: []int{400, 402}, Body: Fields{"payment.status": "FAILED"}, Outcome: idem.OutcomeDeclined, Ref: []string{payment.ID}},
			{Status: []int{400, 402, 404, 422}, Body: Fields{"errors.*.category": "INVALID_REQUEST_ERROR|PAYMENT_METHOD_ERROR|REFUND_ERROR"}, Outcome: idem.OutcomeRejected},
		}},
		LookupHeaders: []string{"Square-Version"},
	}))
}
