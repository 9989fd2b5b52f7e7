package idem_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
)

func TestNoEndpointIsLeftOut(t *testing.T) {
	w := newWorld(t)
	stripe := func(path, body string) action { return w.stripePost(path, "/v1/"+path, 15, "%s", body) }
	created := func(a action) string {
		return w.expect(idem.Succeeded, a.with(func(a *action) { a.ID = "for " + a.body })).ProviderRef
	}
	const amount = "amount=1500&currency=usd"
	held := func() string { return w.stripe.SeedAuthorization(money(15), "usd") }
	declined := w.expect(idem.Failed, w.charge("declined", 15, "pm_card_chargeDeclined")).ProviderRef
	adyen := func(payment, path string) action { return w.adyenPost(path, "/payments/"+payment+path, 15, "") }
	whole := func(a *action) { a.body = `{"merchantAccount":"` + w.adyen.MerchantAccount() + `"}` }

	for _, a := range []action{
		w.charge("payment", 15, "pm_card_visa"),
		stripe("payment_intents/"+declined+"/confirm", "payment_method=pm_card_visa"),
		stripe("payment_intents/"+held()+"/capture", "amount_to_capture=1500"),
		stripe("payment_intents/"+held()+"/cancel", ""),
		stripe("charges", amount+"&source=tok_visa"),
		stripe("charges/"+created(stripe("charges", amount+"&source=tok_visa&capture=false"))+"/capture", "amount=1500"),
		w.refund("refund", 15),
		w.transfer("transfer", 15),
		stripe("transfers/"+created(w.transfer("", 15))+"/reversals", "amount=1500"),
		stripe("payouts", amount),
		stripe("customers/cus_1/balance_transactions", amount),
		stripe("topups", amount),
		stripe("invoices/"+w.stripe.SeedInvoice(money(15), "usd")+"/pay", ""),
		w.adyenPayment("adyen", 15, "order-1", ""),
		adyen(w.adyen.SeedAuthorization(money(15), "EUR"), "/captures"),
		adyen(w.adyen.SeedAuthorization(money(10), "EUR"), "/amountUpdates"),
		adyen(w.adyen.SeedAuthorization(money(15), "EUR"), "/cancels").with(whole),
		adyen(w.adyen.SeedPayment(money(15), "EUR"), "/refunds"),
		adyen(w.adyen.SeedPayment(money(15), "EUR"), "/reversals").with(whole),
	} {
		simulator := w.adyen.Simulator
		if strings.HasPrefix(a.url, w.stripe.URL()) {
			simulator = w.stripe.Simulator
		}
		before := w.sends()
		_, err := w.viaSDK(w.ctx, a)
		require.ErrorIs(t, err, idem.ErrNoIntent, a.url)
		require.Equal(t, before, w.sends(), a.url)

		ctx := idem.WithIntent(w.ctx, a.Intent)
		simulator.Inject(idemtest.LoseAnswer())
		_, err = w.viaSDK(ctx, a)
		require.ErrorIs(t, err, idem.ErrUnknown, a.url)
		status, err := w.viaSDK(ctx, a)
		require.NoError(t, err, a.url)
		require.Equal(t, 2, status/100, a.url)
		key := w.get(a.ID).Key
		require.Len(t, simulator.RequestsOf(key), 2, a.url)
		require.Len(t, simulator.EffectsOf(key), 1, a.url)
	}
}

func TestTheSDKSeesOnlyWhatAgreesWithTheState(t *testing.T) {
	w := newWorld(t)
	call := func(a action) (int, error) { return w.viaSDK(idem.WithIntent(w.ctx, a.Intent), a) }
	answers := func(want int, a action) {
		t.Helper()
		status, err := call(a)
		require.NoError(t, err)
		require.Equal(t, want, status)
	}
	w.stripe.Inject(idemtest.Unauthorized())
	answers(401, w.transfer("out-1", 90))
	w.lose(idemtest.LoseAnswer(), w.transfer("out-1", 90))
	w.stripe.Inject(idemtest.Unauthorized())
	_, err := call(w.transfer("out-1", 90))
	require.ErrorIs(t, err, idem.ErrUnknown)
	w.deliver()
	answers(200, w.transfer("out-1", 90))
	answers(402, w.charge("pay-1", 20, "pm_card_chargeDeclined"))
	answers(402, w.charge("pay-1", 20, "pm_card_chargeDeclined"))

	pay := w.adyenPayment("pay-2", 30, "order-1", "")
	w.lose(idemtest.LoseAnswer(), pay)
	w.deliver()
	_, err = call(pay)
	require.ErrorIs(t, err, idem.ErrExecuted)
	require.ErrorContains(t, err, "pay-2 has succeeded")
	w.effects(2)
}

func TestResultOfSaysWhatTheSDKCannot(t *testing.T) {
	w := newWorld(t)
	sdk := &http.Client{Transport: w.Transport(), Timeout: time.Second}
	for _, c := range []struct {
		fault  idemtest.Fault
		method string
		want   error
	}{
		{method: "pm_card_visa"},
		{method: "pm_card_chargeDeclined", want: idem.ErrFailed},
		{method: "pm_card_authenticationRequired", want: idem.ErrPending},
		{idemtest.Hang(), "pm_card_mastercard", idem.ErrUnknown},
	} {
		a := w.charge(c.method, 20, c.method)
		ctx := idem.WithIntent(w.ctx, a.Intent)
		_, err := idem.ResultOf(ctx)
		require.ErrorIs(t, err, idem.ErrUnknown, "before the write")
		w.stripe.Inject(c.fault)
		if resp, err := sdk.Do(a.request().WithContext(ctx)); err == nil {
			require.NoError(t, resp.Body.Close())
		}
		result, err := idem.ResultOf(ctx)
		require.ErrorIs(t, err, c.want)
		require.Equal(t, w.get(a.ID).State, result.Operation.State)
	}
}

func TestWhatPassesThrough(t *testing.T) {
	w := newWorld(t, func(c *idem.Config) {
		c.AllowWithoutIntent = func(req *http.Request) bool { return req.URL.Path == "/v1/transfers" }
	})
	signed := func(a *action) { a.header = http.Header{"Authorization": {"Bearer " + w.stripe.APIKey()}} }
	for _, a := range []action{w.stripePost("", "/v1/customers", 0, ""), w.transfer("", 90)} {
		status, err := w.viaSDK(w.ctx, a.with(signed))
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, status)
	}
	_, err := w.viaSDK(w.ctx, w.refund("", 8).with(signed))
	require.ErrorIs(t, err, idem.ErrNoIntent)

	ctx := idem.WithIntent(w.ctx, idem.Intent{ID: "read"})
	read, err := http.NewRequestWithContext(ctx, http.MethodGet, w.stripe.URL()+"/v1/transfers", nil)
	require.NoError(t, err)
	resp, err := w.Transport().RoundTrip(read)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	require.Equal(t, http.StatusUnauthorized, resp.StatusCode, "no credential is added")
	_, err = w.viaSDK(ctx, w.transfer("", 90).with(func(a *action) { a.url = "http://127.0.0.1:1/v1/transfers" }))
	require.ErrorIs(t, err, idem.ErrInvalid)

	stored, err := w.List(w.ctx, idem.Query{})
	require.NoError(t, err)
	require.Empty(t, stored)
}

func TestTransportCanGoIntoTheClientThatItWraps(t *testing.T) {
	w := newWorld(t)
	w.cfg.HTTP.Transport = w.Transport()
	a := w.transfer("out-1", 90)
	resp, err := w.cfg.HTTP.Do(a.request().WithContext(idem.WithIntent(w.ctx, a.Intent)))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	w.effects(1)
}

func TestALayerBeneathThatRepeats(t *testing.T) {
	for name, detach := range map[string]bool{"in our sight": false, "with a context of its own": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			inner := w.cfg.HTTP.Transport
			w.restart(func(c *idem.Config) {
				c.HTTP = &http.Client{Transport: roundTripper(func(req *http.Request) (resp *http.Response, err error) {
					body, _ := io.ReadAll(req.Body)
					if detach {
						req = req.WithContext(context.Background())
					}
					for err = errors.New("no try yet"); err != nil && w.sends() < 4; {
						try := req.Clone(req.Context())
						try.Body = io.NopCloser(bytes.NewReader(body))
						resp, err = inner.RoundTrip(try)
					}
					return resp, err
				})}
			})
			w.stripe.Inject(idemtest.LoseAnswer(), idemtest.Unauthorized())
			w.expect(idem.Unknown, w.transfer("out-1", 90))
			w.effects(1)
		})
	}
}
