package idemtest

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"
)

// AdyenConfig sets up an [Adyen]. The zero value is ready to use.
type AdyenConfig struct {
	// Now is the simulator's clock. The default is time.Now.
	Now func() time.Time
	// Company owns the API key. The default is "IdemtestCompany".
	Company string
	// MerchantAccount is that of seeded payments. Requests may name any. The default
	// is "IdemtestMerchant".
	MerchantAccount string
	// APIKey defaults to "adyen_idemtest".
	APIKey string
	// WebhookSecret is the HMAC key, in hex. There is a default.
	WebhookSecret string
	// Live puts events and effects in live mode.
	Live bool
	// KeyRetention is when a key is pruned, from 7 to 14 days. The default is 7.
	KeyRetention time.Duration
	// InProgressStatus is the status that comes with error 704: 409, the default, or 422.
	InProgressStatus int
}

// Adyen simulates Adyen's Checkout API: payments, their captures, refunds,
// cancels, reversals and amountUpdates, and the technical /cancels. As at Adyen,
// nothing can be looked up, and a known key gives its first answer whatever the
// payload is now.
//
// The request decides how a payment goes:
//
//	paymentMethod.holderName DECLINED             200, Refused
//	paymentMethod.holderName NOT_ENOUGH_BALANCE   200, Refused
//	paymentMethod.holderName ERROR                200, Error
//	paymentMethod.type ideal                      RedirectShopper, with no pspReference
//	paymentMethod.type blik or mbway              Pending
//	paymentMethod.type sepadirectdebit            Received
//	anything else                                 Authorised
//
// A payment is captured at once, unless additionalData.manualCapture is "true".
// A modification gets a 201 and is pending. One that cannot be done, such as a
// refund of more than was captured, gets the same 201, no effect, and an event
// that says it failed.
type Adyen struct {
	*Simulator
	adyen *adyenAPI
}

type adyenAPI struct {
	*world
	cfg         AdyenConfig
	hmacKey     []byte
	entries     map[string]*adyenEntry
	byReference map[[2]string]*adyenEntry // The latest payment, by merchant account and reference.
	journal     []adyenRecord
}

// NewAdyen returns a simulator that is reached in process, until it is started.
// It panics on a setting that Adyen could not have.
func NewAdyen(cfg AdyenConfig) *Adyen {
	const week = 7 * 24 * time.Hour
	cfg.Company = cmp.Or(cfg.Company, "IdemtestCompany")
	cfg.MerchantAccount = cmp.Or(cfg.MerchantAccount, "IdemtestMerchant")
	cfg.WebhookSecret = cmp.Or(cfg.WebhookSecret, strings.Repeat("1DE37E57", 8))
	cfg.KeyRetention = cmp.Or(cfg.KeyRetention, week)
	cfg.InProgressStatus = cmp.Or(cfg.InProgressStatus, http.StatusConflict)
	hmacKey, err := hex.DecodeString(cfg.WebhookSecret)
	switch {
	case err != nil:
		panic("idemtest: AdyenConfig.WebhookSecret must be in hex")
	case cfg.KeyRetention < week || cfg.KeyRetention > 2*week:
		panic("idemtest: AdyenConfig.KeyRetention must be from 7 to 14 days")
	case cfg.InProgressStatus != http.StatusConflict && cfg.InProgressStatus != http.StatusUnprocessableEntity:
		panic("idemtest: AdyenConfig.InProgressStatus must be 409 or 422")
	}
	api := &adyenAPI{cfg: cfg, hmacKey: hmacKey, entries: map[string]*adyenEntry{}, byReference: map[[2]string]*adyenEntry{}}
	s := newSimulator(api, api.inProcessURL(""), cfg.Now, cmp.Or(cfg.APIKey, "adyen_idemtest"), cfg.WebhookSecret, cfg.KeyRetention)
	api.world = s.world
	return &Adyen{Simulator: s, adyen: api}
}

// StartAdyen returns a simulator that serves on loopback until the test ends.
func StartAdyen(t testing.TB, cfg AdyenConfig) *Adyen {
	t.Helper()
	a := NewAdyen(cfg)
	a.startFor(t)
	return a
}

func (a *adyenAPI) inProcessURL(region string) url.URL {
	host := "checkout-test.adyen.invalid"
	if a.cfg.Live {
		host = "checkout-live.adyen.invalid"
	}
	if region != "" {
		host = region + "-" + host
	}
	return url.URL{Scheme: "https", Host: host, Path: "/v72"}
}

// Company returns the name of the company account.
func (a *Adyen) Company() string { return a.adyen.cfg.Company }

// MerchantAccount returns a merchant account for requests to name.
func (a *Adyen) MerchantAccount() string { return a.adyen.cfg.MerchantAccount }

// Region returns the same Adyen at another host, such as "us". It shares payments,
// ledger, faults and events, but knows none of the other regions' keys. The first
// region's name is empty. A new region is on loopback if a is, and Region panics
// if it finds no port.
func (a *Adyen) Region(name string) *Adyen {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.regions, func(s *Simulator) bool { return s.region == name }); i >= 0 {
		return &Adyen{Simulator: a.regions[i], adyen: a.adyen}
	}
	s := &Simulator{world: a.world, region: name, base: a.adyen.inProcessURL(name)}
	a.regions = append(a.regions, s)
	if a.stop != nil {
		if err := s.listen(); err != nil {
			panic(err)
		}
	}
	return &Adyen{Simulator: s, adyen: a.adyen}
}

// Batch is like [Event.Request], for several events in one notification.
func (a *Adyen) Batch(first Event, more ...Event) *http.Request {
	return a.post(append([]Event{first}, more...))
}

type adyenAmount struct {
	Currency string `json:"currency"`
	Value    int64  `json:"value"`
}

func (m adyenAmount) major() decimal.Decimal { return decimal.New(m.Value, -adyenDecimals(m.Currency)) }

// adyenDecimals differs from ISO 4217: CLP and ISK have two, and CVE and IDR none.
func adyenDecimals(currency string) int32 {
	switch currency {
	case "CVE", "DJF", "GNF", "IDR", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	}
	return 2
}

type adyenRequest struct {
	Amount           *adyenAmount      `json:"amount"`
	MerchantAccount  string            `json:"merchantAccount"`
	Reference        string            `json:"reference"`
	PaymentReference string            `json:"paymentReference"`
	ShopperReference string            `json:"shopperReference"`
	Metadata         map[string]string `json:"metadata"`
	PaymentMethod    *struct {
		Type       string `json:"type"`
		HolderName string `json:"holderName"`
	} `json:"paymentMethod"`
	AdditionalData struct {
		ManualCapture json.RawMessage `json:"manualCapture"`
	} `json:"additionalData"`
}

func adyenError(status int, code, errorType, message string) *reply {
	return &reply{status: status, body: document{"status": status, "errorCode": code, "errorType": errorType, "message": message}.bytes()}
}

func adyenInvalid(code, message string) *reply {
	return adyenError(http.StatusUnprocessableEntity, code, "validation", message)
}

func (a *adyenAPI) problem(_ *apiCall, kind problemKind) *reply {
	switch kind {
	case problemUnauthorized:
		return adyenError(http.StatusUnauthorized, "000", "security", "HTTP Status Response - Unauthorized")
	case problemRateLimited:
		return adyenError(http.StatusTooManyRequests, "705", "security", "Rate limited")
	case problemTransient:
		return adyenError(http.StatusServiceUnavailable, "703", "internal", "Required resource temporarily unavailable").with("Transient-Error", "true")
	case problemRefused:
		return adyenInvalid("137", "Invalid amount specified")
	default:
		return adyenError(http.StatusInternalServerError, "701", "internal", "Internal error")
	}
}

func (a *adyenAPI) authenticate(c *apiCall) *reply {
	if !slices.Contains(a.apiKeys, c.Header.Get("X-API-Key")) {
		return a.problem(c, problemUnauthorized)
	}
	c.account, c.live = a.cfg.Company, a.cfg.Live
	return nil
}

func (a *adyenAPI) stamp(c *apiCall, h http.Header) {
	h.Set("Pspreference", fmt.Sprintf("R%015d", c.serial))
	if c.Key != "" && c.account != "" {
		h.Set("Idempotency-Key", c.Key)
	}
}

func (a *adyenAPI) read(*apiCall) *reply {
	return adyenError(http.StatusNotFound, "000", "validation", "HTTP Status Response - Not Found")
}

func (a *adyenAPI) repeat(_ *apiCall, known *keyEntry) *reply {
	if known.answer == nil {
		return adyenError(a.cfg.InProgressStatus, "704", "validation", "Request already processed or in progress")
	}
	return known.answer
}

var adyenPath = regexp.MustCompile(`^(?:/checkout)?/v\d+/(?:(payments|cancels)|payments/([^/]+)/(captures|refunds|cancels|reversals|amountUpdates))$`)

func (a *adyenAPI) prepare(c *apiCall) (func() *reply, *reply) {
	match := adyenPath.FindStringSubmatch(c.Path)
	if match == nil || c.Method != http.MethodPost {
		return nil, a.read(c)
	}
	resource, payment, modification := match[1], match[2], match[3]
	var r adyenRequest
	if err := json.Unmarshal([]byte(c.Body), &r); err != nil {
		return nil, adyenError(http.StatusBadRequest, "702", "validation", "Structure of the request is invalid: "+err.Error())
	}
	needsAmount := resource != "cancels" && modification != "cancels" && modification != "reversals"
	switch {
	case len(c.Key) > 64:
		return nil, adyenError(http.StatusBadRequest, "702", "validation", "An idempotency key has at most 64 characters")
	case r.MerchantAccount == "":
		return nil, adyenError(http.StatusForbidden, "901", "security", "Invalid Merchant Account")
	case needsAmount && r.Amount == nil:
		return nil, adyenInvalid("100", "Required object 'amount' is not provided")
	case needsAmount && (r.Amount.Value < 0 || r.Amount.Value == 0 && resource != "payments"):
		return nil, adyenInvalid("137", "Invalid amount specified")
	case needsAmount && (len(r.Amount.Currency) != 3 || r.Amount.Currency != strings.ToUpper(r.Amount.Currency)):
		return nil, adyenInvalid("138", "Unsupported currency specified")
	case utf8.RuneCountInString(r.Reference) > 80:
		return nil, adyenInvalid("130", "The reference has at most 80 characters")
	case resource == "payments" && r.Reference == "", resource == "cancels" && r.PaymentReference == "":
		return nil, adyenInvalid("130", "Reference Missing")
	case resource == "payments" && r.PaymentMethod == nil:
		return nil, adyenInvalid("14_006", "Required object 'paymentMethod' is not provided")
	case resource == "payments":
		return func() *reply { return a.pay(c, &r) }, nil
	case resource == "cancels":
		return func() *reply { return a.cancelByReference(c, &r) }, nil
	}
	return func() *reply { return a.modify(c, &r, payment, modification) }, nil
}

func (a *adyenAPI) batches() bool { return true }

func (a *adyenAPI) webhook(events []Event) *http.Request {
	items := make([]document, len(events))
	for i, e := range events {
		item := document{
			"additionalData": document{"hmacSignature": adyenSignature(a.hmacKey, e)},
			"amount":         e.amount, "eventCode": e.Type, "eventDate": e.Time.Format("2006-01-02T15:04:05-07:00"),
			"merchantAccountCode": e.Account, "merchantReference": e.reference, "paymentMethod": e.method,
			"pspReference": e.ObjectID, "reason": e.reason, "success": strconv.FormatBool(e.Success),
		}
		if e.original != "" {
			item["originalReference"] = e.original
		}
		items[i] = document{"NotificationRequestItem": item}
	}
	return webhookRequest(document{"live": strconv.FormatBool(events[0].Live), "notificationItems": items}.bytes())
}

func adyenSignature(key []byte, e Event) string {
	return base64.StdEncoding.EncodeToString(hmacSHA256(key, strings.Join([]string{
		e.ObjectID, e.original, e.Account, e.reference,
		strconv.FormatInt(e.amount.Value, 10), e.amount.Currency, e.Type, strconv.FormatBool(e.Success),
	}, ":")))
}
