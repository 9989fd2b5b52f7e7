package idem_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/providers"
)

func TestBadInputIsRefusedByNameBeforeAnythingIsStored(t *testing.T) {
	w := newWorld(t)
	many := map[string]string{}
	for i := range 33 {
		many[fmt.Sprint(i)] = ""
	}
	for _, c := range []struct {
		cause string
		spoil func(*action)
	}{
		{"the ID is empty", func(a *action) { a.ID = " " }},
		{"ID has 256 bytes", func(a *action) { a.ID = strings.Repeat("x", 256) }},
		{"Key has 256 bytes", func(a *action) { a.Key = strings.Repeat("x", 256) }},
		{"Target contains a NUL", func(a *action) { a.Target = "a\x00" }},
		{"Subject is not valid UTF-8", func(a *action) { a.Subject = "\xff" }},
		{"Labels has 33 entries", func(a *action) { a.Labels = many }},
		{"in Params, a value has 1025 bytes", func(a *action) { a.Params = map[string]string{"a": strings.Repeat("x", 1025)} }},
		{"exponent", func(a *action) { a.Amount = decimal.New(1, 2_000_000_000) }},
		{"64 digits", func(a *action) { a.Amount = decimal.RequireFromString(strings.Repeat("9", 65)) }},
		{"no Currency", func(a *action) { a.Currency = "" }},
		{"replace itself", func(a *action) { a.Replaces = a.ID }},
		{"in the future", func(a *action) { a.Key, a.SentSince = "K-1", epoch.Add(day) }},
		{`no provider is named "paypal"`, func(a *action) { a.Provider = "paypal" }},
		{"not under the base URL", func(a *action) { a.Provider = "stripe" }},
		{"limit is 1048576 bytes", func(a *action) { a.body += strings.Repeat(" ", 1<<20) }},
		{"64", func(a *action) {
			a.body = a.body[:len(a.body)-1] + `,"deep":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + "}"
		}},
		{"control character", func(a *action) { a.header = http.Header{"X-Note": {"a\r\nHost: b"}} }},
		{"limit is 65536", func(a *action) { a.header = http.Header{"X-Note": {strings.Repeat("x", 64<<10)}} }},
	} {
		require.ErrorContains(t, w.refused(idem.ErrInvalid, w.adyenPayment("pay-1", 30, "order-1", "").with(c.spoil)).err, c.cause)
	}
	stored, err := w.List(w.ctx, idem.Query{})
	require.NoError(t, err)
	require.Empty(t, stored)
}

type endless struct{ closed bool }

func (*endless) Read(p []byte) (int, error) { return len(p), nil }

func (e *endless) Close() error {
	e.closed = true
	return nil
}

func TestAnEndlessBodyIsRefusedAndClosed(t *testing.T) {
	w := newWorld(t)
	a, body := w.transfer("out-1", 90), &endless{}
	req, err := http.NewRequest(http.MethodPost, a.url, io.ReadCloser(body))
	require.NoError(t, err)
	_, err = w.Do(w.ctx, a.Intent, req)
	require.ErrorIs(t, err, idem.ErrInvalid)
	require.True(t, body.closed)
}

func TestWhatAProviderSaysIsMadeFitToStore(t *testing.T) {
	w := newWorld(t)
	w.stripe.Inject(idemtest.Respond(402, nil, `{"error":{"type":"card_error","code":"a\u0000`+strings.Repeat("é", 1000)+`"}}`))
	code := w.expect(idem.Failed, w.charge("pay-1", 20, "pm_card_visa")).Code
	require.LessOrEqual(t, len(code), 255)
	require.NotContains(t, code, "\x00")
}

func TestAnErrorIsNeverOfTwoKinds(t *testing.T) {
	w := newWorld(t)
	_, declined := w.do(w.charge("pay-1", 20, "pm_card_chargeDeclined"))
	w.stripe.Close()
	w.restart(func(c *idem.Config) {
		c.HTTP = &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) { return nil, errors.Join(declined, io.EOF) })}
	})
	_, err := w.do(w.transfer("out-1", 90))
	require.ErrorIs(t, err, idem.ErrUnknown)
	require.ErrorIs(t, err, io.EOF)
	require.NotErrorIs(t, err, idem.ErrFailed)
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	w := newWorld(t)
	for cause, spoil := range map[string]func(*idem.Config){
		"Config.Store":       func(c *idem.Config) { c.Store = nil },
		"Config.Secret":      func(c *idem.Config) { c.Secret = idem.Secret{} },
		"Config.OldSecrets":  func(c *idem.Config) { c.OldSecrets = []idem.Secret{{}} },
		"Config.Retry":       attempts(-1),
		"at least one":       withProviders(),
		`two named "stripe"`: withProviders(w.stripe.Provider(), w.stripe.Provider()),
		"BaseURL":            withProviders(providers.Stripe(providers.StripeConfig{Account: "acct_1", APIKey: "sk_test_1", BaseURL: "http://stripe.invalid"})),
	} {
		cfg := w.cfg
		spoil(&cfg)
		_, err := idem.New(cfg)
		require.ErrorContains(t, err, cause)
	}
}

func TestASecretSurvivesItsText(t *testing.T) {
	secret := idem.NewSecret()
	parsed, err := idem.ParseSecret(secret.Base64() + "\n")
	require.NoError(t, err)
	require.Equal(t, secret.Base64(), parsed.Base64())
	_, err = idem.ParseSecret(secret.Base64()[4:])
	require.ErrorContains(t, err, "32 bytes")
}
