package providers

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/idem/idem"
)

// AdyenConfig sets up [Adyen].
type AdyenConfig struct {
	// Company is the company account, in which keys are unique. Required.
	Company string
	// APIKey is the credential, unless APIKeyFunc gives it.
	APIKey     string
	APIKeyFunc CredentialFunc
	// BaseURL is like https://checkout-test.adyen.com/v72. Regions do not share
	// keys, so an operation is resent only to the host that it was recorded for. Required.
	BaseURL string
	// WebhookSecrets are the webhooks' HMAC keys, in hexadecimal.
	WebhookSecrets []string
	// Name defaults to "adyen".
	Name string
}

// Adyen returns the provider for Adyen's Checkout API, for a company and all of
// its merchant accounts. The API has no lookup: a doubt that outlives the key
// ends only by a webhook, a report or a person.
func Adyen(cfg AdyenConfig) idem.Provider {
	keys, err := adyenKeys(cfg.WebhookSecrets)
	return build(Profile{
		API: "adyen", Name: cfg.Name, BaseURL: cfg.BaseURL, AnyVersion: true,
		Account: cfg.Company, Subaccount: Subaccount{Field: "merchantAccount"},
		Auth: adyenAuth(cfg.BaseURL, cfg.APIKey, cfg.APIKeyFunc), Key: adyenKey, Terms: adyenTerms, Units: adyenUnits,
		OwnReference: true, Endpoints: adyenEndpoints, Guarded: []string{"/donations"}, Errors: adyenErrors, RequestID: "Pspreference",
		Other: Object{Rules: append(slices.Clone(adyenResults),
			Rule{Body: Fields{"resultCode": "", "id": "*", "status": "|active|completed"}, Outcome: idem.OutcomeExecuted, Ref: []string{"id"}},
		)},
		Verify: adyenVerifier(keys), Events: func(body []byte) ([]idem.Evidence, error) { return adyenEvents(body, adyenMode(cfg.BaseURL)) },
	}, required(cfg.Company, "Company", "the name of the company account"), err)
}

func adyenAuth(baseURL, apiKey string, apiKeyFunc CredentialFunc) Auth {
	mode := adyenMode(baseURL)
	return Auth{Header: "X-API-Key", APIKey: apiKey, APIKeyFunc: apiKeyFunc, Mode: func(string) (string, error) { return mode, nil }}
}

// adyenMode returns "" for a host that does not say, such as a proxy.
func adyenMode(baseURL string) (mode string) {
	if u, err := url.Parse(strings.ToLower(baseURL)); err == nil {
		label, _, _ := strings.Cut(u.Hostname(), ".")
		// A live host begins with the company's name, so only the last word counts.
		for word := range strings.SplitSeq(label, "-") {
			if word == "live" || word == "test" {
				mode = word
			}
		}
	}
	return mode
}

var (
	adyenKey = Key{Header: "Idempotency-Key", MaxLength: 64, Methods: []string{http.MethodPost}}
	// Adyen keeps a key for 7 to 14 days.
	adyenTerms = idem.Terms{Retention: 7 * 24 * time.Hour}
	// CLP and ISK count in hundredths here, and CVE and IDR in whole units, unlike in ISO 4217.
	adyenUnits = unitTable(map[int32]string{0: wholeCurrencies + "CVE IDR UGX", 3: milleCurrencies + "IQD LYD", unknownUnit: "BIF MGA"})
	adyenMoney = Money{Value: "amount.value", Currency: "amount.currency"}
)

var adyenResults = []Rule{
	executed(Fields{"resultCode": "Authorised", "pspReference": "*"}),
	// It has a smaller amount than was asked for, which puts it under review.
	executed(Fields{"resultCode": "PartiallyAuthorised", "pspReference": "*", "amount.value": "*"}),
	partial(declined(Fields{"resultCode": "Refused|Cancelled|Error"})),
	partial(pending(Fields{"resultCode": "Received"})),
	partial(awaitsCustomer(Fields{"resultCode": "Pending|PresentToShopper|RedirectShopper|IdentifyShopper|ChallengeShopper"})),
}

var adyenPayment = Object{
	ID: "pspReference", Amount: Money{Value: "amount.value", Currency: "amount.currency", Optional: true},
	Mark: "merchantReference", Code: []string{"refusalReasonCode", "resultCode"}, Rules: adyenResults,
}

// adyenModification declares a request that Adyen only queues.
func adyenModification(path, kind string, amount Money) Endpoint {
	return Endpoint{Path: path, Kind: kind, Amount: amount, Mark: "reference", Object: Object{
		ID: "pspReference", Amount: adyenPayment.Amount, Mark: "reference", Parent: "paymentPspReference",
		// Only an amount update can be decided at once.
		Rules: []Rule{pending(status("received")), executed(status("authorised")), declined(status("refused"))},
	}}
}

var adyenEndpoints = []Endpoint{
	{Path: "/payments", Kind: "payment", Amount: adyenMoney, Mark: "reference", Object: adyenPayment},
	{Path: "/payments/details", Kind: "payment_details", Object: adyenPayment},
	adyenModification("/payments/*/captures", "capture", adyenMoney),
	adyenModification("/payments/*/refunds", "refund", adyenMoney),
	adyenModification("/payments/*/amountUpdates", "amount_update", adyenMoney),
	adyenModification("/payments/*/cancels", "cancel", Money{}),
	adyenModification("/payments/*/reversals", "reversal", Money{}),
	adyenModification("/cancels", "technical_cancel", Money{}),
}

var (
	// The first request is running or done, though the error may say "validation".
	adyenStillRunning = Rule{Body: Fields{"errorCode": "704"}, Retry: true}
	adyenTransient    = Rule{Header: Fields{"Transient-Error": "true"}, Outcome: idem.OutcomeNotRun, Retry: true}
)

var adyenErrors = Errors{
	Is: Fields{"errorCode": "*"}, Code: []string{"errorCode"},
	Rules: []Rule{
		adyenStillRunning, stillRunning, anyFormat(adyenTransient), unauthorized, unauthenticated, anyFormat(rateLimited),
		{Status: []int{400, 422}, Body: Fields{"errorType": "validation|configuration|"}, Outcome: idem.OutcomeRejected},
	},
}
