package providers

import (
	"net/http"
	"strings"

	"github.com/idem/idem"
)

// Increase returns the provider for Increase's transfers. The key is a field of
// the transfer, so it does not expire, and a transfer can be looked up by it.
func Increase(cfg Config) idem.Provider {
	const open = "pending_approval|pending_transfer_session_confirmation|pending_creating|pending_submission|pending_reviewing|" +
		"pending_mailing|requires_attention|submitted"
	transfer := func(kind, done string) Endpoint {
		path := "/" + kind + "s"
		return Endpoint{
			Path: path, Kind: kind, Amount: Money{Value: "amount"}, Get: path + "/{ref}", List: path + "?idempotency_key={key}",
			Paging: Paging{Items: "data", Param: "cursor", Cursor: "next_cursor"},
			Object: Object{
				Is: Fields{"type": kind}, ID: "id", Amount: Money{Value: "amount", Currency: "currency"}, Key: "idempotency_key",
				Rules: []Rule{executed(status(done)), pending(status(open)), declined(status("canceled|rejected|returned|reversed|stopped"))},
			},
		}
	}
	refused := "malformed_request_error|invalid_parameters_error|invalid_operation_error|object_not_found_error"
	return New(cfg.apply(Profile{
		API: "increase", Terms: idem.Terms{Retention: idem.Forever},
		Key: Key{
			Header: "Idempotency-Key", MaxLength: 200, Methods: []string{http.MethodPost},
			Minted: func(key string) bool { return strings.HasPrefix(key, "increase-go-") },
		},
		Units: func(currency string) (int32, bool) { return 2, currency == "USD" },
		Endpoints: []Endpoint{
			transfer("ach_transfer", "submitted"), transfer("wire_transfer", "complete"), transfer("account_transfer", "complete"),
			transfer("real_time_payments_transfer", "complete"), transfer("check_transfer", "mailed|deposited"),
		},
		Guarded: []string{"/fednow_transfers", "/swift_transfers", "/card_push_transfers"},
		Other:   Object{Is: Fields{"type": "*"}, ID: "id", Rules: []Rule{executed(status("|complete")), pending(status(open))}},
		Errors: Errors{Is: Fields{"type": "*", "title": "*"}, Code: []string{"type"}, RetryHeader: "X-Should-Retry", Rules: []Rule{
			{Body: Fields{"type": "idempotency_key_already_used_error"}, Outcome: idem.OutcomeKeyConflict},
			unauthorized, rateLimited,
			{Status: []int{400, 404, 409}, Body: Fields{"type": refused}, Outcome: idem.OutcomeRejected},
			{Status: []int{409, 500}, Retry: true},
		}},
	}))
}
