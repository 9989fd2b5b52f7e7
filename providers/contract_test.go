package providers_test

import (
	"context"
	"testing"
	"time"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/providers"
)

const day = 24 * time.Hour

type maker = func(baseURL, account string) idem.Provider

func bearer(f func(providers.Config) idem.Provider, retention time.Duration) maker {
	return func(baseURL, account string) idem.Provider {
		token := func(context.Context) (string, error) { return "token", nil }
		return f(providers.Config{Account: account, BaseURL: baseURL, APIKeyFunc: token, Retention: retention})
	}
}

func stripeBy(f func(providers.StripeConfig) idem.Provider) maker {
	return func(baseURL, account string) idem.Provider {
		return f(providers.StripeConfig{Account: account, BaseURL: baseURL, APIKey: "sk_test_1", WebhookSecrets: []string{"whsec_old", "whsec_test_secret"}})
	}
}

// These are the keys of the examples that Adyen publishes.
var adyenSecrets = []string{
	"DFB1EB5485895CFA84146406857104ABB4CBCABDC8AAF103A624C8F6A3EAAB00", "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056",
}

var makers = map[string]maker{
	"stripe": stripeBy(providers.Stripe), "stripe-v2": stripeBy(providers.StripeV2),
	"adyen": func(baseURL, account string) idem.Provider {
		return providers.Adyen(providers.AdyenConfig{Company: account, BaseURL: baseURL + "/v72", APIKey: "key", WebhookSecrets: adyenSecrets})
	},
	"adyen-transfers": func(baseURL, account string) idem.Provider {
		return providers.AdyenTransfers(providers.AdyenTransfersConfig{BalancePlatform: account, BaseURL: baseURL + "/btl/v4", APIKey: "key", WebhookSecrets: adyenSecrets})
	},
	"paypal-orders": bearer(providers.PayPalOrders, 0), "paypal-payments": bearer(providers.PayPalPayments, 0),
	"square": bearer(providers.Square, 0), "square with a retention": bearer(providers.Square, day),
	"checkout": bearer(providers.CheckoutCom, 0), "increase": bearer(providers.Increase, 0),
	"ledger":  func(baseURL, account string) idem.Provider { return providers.New(ledgerProfile(baseURL, account)) },
	"keyless": func(baseURL, account string) idem.Provider { return providers.Keyless(ledgerProfile(baseURL, account)) },
	"ietf": func(baseURL, account string) idem.Provider {
		return providers.IETF(ledgerProfile(baseURL, account), time.Hour)
	},
}

const (
	credit, booked = `{"cents":1500,"currency":"USD"}`, `{"id":"cr_1","state":"booked","cents":1500,"currency":"USD"}`
	squareMoney    = `"amount_money":{"amount":1500,"currency":"USD"}`
	payPalAmount   = `"amount":{"value":"15.00","currency_code":"USD"}`
	valueAmount    = `"amount":{"value":1500,"currency":"USD"}`
	payPalBusy     = `{"name":"RESOURCE_CONFLICT","details":[{"issue":"PREVIOUS_REQUEST_IN_PROGRESS"}]}`
)

var contracts = map[string]idemtest.Contract{
	"stripe": {
		Path: "/v1/transfers", Body: "amount=1500&currency=usd", KeyHeader: "Idempotency-Key", Retention: day,
		Answer: `{"id":"tr_1","object":"transfer","amount":1500,"currency":"usd","metadata":{"idem_key":"${metadata[idem_key]}"}}`,
		Busy:   `{"error":{"type":"invalid_request_error","code":"idempotency_key_in_use"}}`, Listing: `{"has_more":false,"data":[${objects}]}`,
	},
	"stripe-v2": {
		Path: "/v2/money_management/outbound_payments", Body: "{" + valueAmount + "}", KeyHeader: "Idempotency-Key", Retention: 30 * day,
		Answer:  `{"id":"obp_1","object":"v2.money_management.outbound_payment","status":"processing",` + valueAmount + `,"metadata":{"idem_key":"${metadata.idem_key}"}}`,
		Listing: `{"next_page_url":null,"data":[${objects}]}`, State: idem.Accepted,
	},
	"adyen": {
		Path: "/v72/payments", Body: `{"merchantAccount":"M","reference":"order-1",` + valueAmount + "}", KeyHeader: "Idempotency-Key", Retention: 7 * day,
		Answer: `{"pspReference":"P1","resultCode":"Authorised","merchantReference":"${reference}"}`,
		Busy:   `{"status":422,"errorCode":"704","errorType":"validation"}`, BusyStatus: 422,
	},
	"adyen-transfers": {
		Path: "/btl/v4/transfers", Body: "{" + valueAmount + "}", KeyHeader: "Idempotency-Key", Retention: 7 * day,
		Answer: `{"id":"T1","category":"bank","status":"authorised","reference":"${reference}",` + valueAmount + "}", State: idem.Accepted,
		Busy: `{"status":422,"errorCode":"704","title":"In progress"}`, BusyStatus: 422, Listing: `{"_links":{},"data":[${objects}]}`,
	},
	"paypal-orders": {
		Path: "/v2/checkout/orders/O1/capture", KeyHeader: "PayPal-Request-Id", Retention: 6 * time.Hour, Status: 201, Busy: payPalBusy,
		Answer: `{"id":"O1","status":"COMPLETED","purchase_units":[{"payments":{"captures":[{"id":"C1","status":"COMPLETED",` + payPalAmount + `}]}}]}`,
	},
	"paypal-payments": {
		Path: "/v2/payments/captures/C1/refund", Body: "{" + payPalAmount + "}", KeyHeader: "PayPal-Request-Id", Retention: 45 * day,
		Answer: `{"id":"R1","status":"COMPLETED"}`, Status: 201, Busy: payPalBusy,
	},
	"square": {
		Path: "/v2/refunds", Body: "{" + squareMoney + "}", KeyField: "idempotency_key",
		Answer: `{"refund":{"id":"R1","status":"COMPLETED",` + squareMoney + "}}",
	},
	"square with a retention": {
		Path: "/v2/payments", Body: "{" + squareMoney + "}", KeyField: "idempotency_key", Retention: day,
		Answer: `{"payment":{"id":"P1","status":"COMPLETED","reference_id":"${reference_id}",` + squareMoney + "}}",
	},
	"checkout": {
		Path: "/payments", Body: `{"amount":1500,"currency":"USD"}`, KeyHeader: "Cko-Idempotency-Key", Retention: day, Status: 201,
		Answer:  `{"id":"pay_1","approved":true,"status":"Authorized","amount":1500,"currency":"USD","reference":"${reference}"}`,
		Listing: `{"total_count":0,"data":[${objects}]}`,
	},
	"increase": {
		Path: "/ach_transfers", Body: `{"amount":1500}`, KeyHeader: "Idempotency-Key", Retention: idem.Forever, State: idem.Accepted,
		Answer:  `{"id":"ach_1","type":"ach_transfer","status":"pending_submission","amount":1500,"currency":"USD","idempotency_key":"${key}"}`,
		Listing: `{"next_cursor":null,"data":[${objects}]}`,
	},
	"ledger":  {Path: "/accounts/42/credits", Body: credit, Answer: booked, KeyHeader: "Idempotency-Key", Retention: 2 * day},
	"ietf":    {Path: "/accounts/42/credits", Body: credit, Answer: booked, KeyHeader: "Idempotency-Key", Retention: time.Hour},
	"keyless": {Path: "/accounts/42/credits", Body: credit, Answer: booked},
}

func TestEveryProfileKeepsItsContract(t *testing.T) {
	for name, provider := range makers {
		t.Run(name, func(t *testing.T) {
			c := contracts[name]
			c.Provider, c.Intent = provider, intentOf("op", "15 USD")
			idemtest.TestProfile(t, c)
		})
	}
}
