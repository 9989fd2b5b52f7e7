package idemtest_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem/idemtest"
)

const card = `"type":"scheme"`

func newAdyen(t *testing.T, cfg idemtest.AdyenConfig) (*idemtest.Adyen, caller, *idemtest.Clock) {
	clock := idemtest.NewClock(noon)
	cfg.Now, cfg.MerchantAccount = clock.Now, "Shop"
	adyen := idemtest.NewAdyen(cfg)
	return adyen, callerOf(t, adyen.Simulator), clock
}

func adyenPayment(method string) string {
	return `{"merchantAccount":"Shop","reference":"order-7","amount":{"currency":"EUR","value":3000},"paymentMethod":{` + method + `}}`
}

func adyenModification(value int) string {
	return fmt.Sprintf(`{"merchantAccount":"Shop","reference":"mod-1","amount":{"currency":"EUR","value":%d}}`, value)
}

func outcomes(events []idemtest.Event) (got []string) {
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Type, " ", e.Success))
	}
	return got
}

func TestAdyenAnswers200WhateverTheResult(t *testing.T) {
	for method, want := range map[string]struct {
		result           string
		effects, pending int
	}{
		card: {"Authorised", 1, 0}, `"holderName":"DECLINED"`: {"Refused", 0, 0}, `"holderName":"ERROR"`: {"Error", 0, 0},
		`"type":"ideal"`: {"RedirectShopper", 0, 1}, `"type":"blik"`: {"Pending", 0, 1}, `"type":"sepadirectdebit"`: {"Received", 1, 1},
	} {
		adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
		a := c.post("/payments", "K", adyenPayment(method))
		require.Equal(t, 200, a.status)
		require.Equal(t, want.result, a.at("resultCode"))
		require.Equal(t, want.effects, adyen.EffectCount(), method)
		require.Len(t, adyen.Pending(), want.pending)
		for _, psp := range adyen.Pending() {
			require.NoError(t, adyen.Succeed(psp))
			require.Len(t, adyen.EffectsOf("K"), 1)
			require.Equal(t, []string{"AUTHORISATION true"}, outcomes(adyen.TakeEvents()))
		}
	}
}

func TestAdyenGivesAKeyItsFirstAnswerUntilItIsPruned(t *testing.T) {
	for configured, retention := range map[time.Duration]time.Duration{0: 7 * day, 14 * day: 14 * day} {
		adyen, c, clock := newAdyen(t, idemtest.AdyenConfig{KeyRetention: configured})
		first := c.post("/payments", "K", adyenPayment(card))
		clock.Advance(retention - time.Second)
		require.Equal(t, first.body, c.post("/payments/"+first.at("pspReference")+"/refunds", "K", adyenModification(1)).body)
		require.Equal(t, 1, adyen.EffectCount())
		clock.Advance(time.Second)
		c.post("/payments", "K", adyenPayment(card))
		require.Equal(t, 2, adyen.EffectCount())
	}
	require.Panics(t, func() { idemtest.NewAdyen(idemtest.AdyenConfig{KeyRetention: day}) })
}

func TestAdyenRegionsShareALedgerButNoKeys(t *testing.T) {
	for _, adyen := range []*idemtest.Adyen{idemtest.NewAdyen(idemtest.AdyenConfig{}), idemtest.StartAdyen(t, idemtest.AdyenConfig{})} {
		home, us := callerOf(t, adyen.Simulator), callerOf(t, adyen.Region("us").Simulator)
		us.client = home.client
		if strings.HasPrefix(us.sim.URL(), "http://127.0.0.1:") {
			us.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		}
		for _, c := range []caller{home, us, home, us} {
			c.post("/payments", "K", adyenPayment(card))
		}
		effects := adyen.Effects()
		require.Len(t, effects, 2)
		require.Equal(t, "us", effects[1].Region)
	}
}

func TestAdyenAnswers704WhileTheFirstRequestRuns(t *testing.T) {
	for _, status := range []int{409, 422} {
		adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{InProgressStatus: status})
		gate := idemtest.NewGate()
		adyen.Inject(idemtest.HoldExecution(gate).With(idemtest.LoseAnswer()))
		_, err := c.try(t.Context(), http.MethodPost, "/payments", "K", adyenPayment(card))
		require.Error(t, err)
		duplicate := c.post("/payments", "K", adyenPayment(card))
		require.Equal(t, status, duplicate.status)
		require.Equal(t, "704", duplicate.at("errorCode"))
		gate.Release()
		require.Equal(t, "Authorised", c.post("/payments", "K", adyenPayment(card)).at("resultCode"))
		require.Equal(t, 1, adyen.EffectCount())
	}
}

func TestAdyenErrors(t *testing.T) {
	adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
	require.Equal(t, 401, c.with("X-API-Key", "wrong").post("/payments", "K", adyenPayment(card)).status)
	require.Equal(t, "702", c.post("/payments", "K", "{").at("errorCode"))
	require.Equal(t, "901", c.post("/payments", "K", "{}").at("errorCode"))
	require.Equal(t, 400, c.post("/payments", strings.Repeat("k", 65), adyenPayment(card)).status)
	require.Equal(t, "167", c.post("/payments/NONE/refunds", "", adyenModification(1)).at("errorCode"))

	adyen.Inject(idemtest.TransientError(), idemtest.StoredServerError().AfterExecuting())
	require.Equal(t, "true", c.post("/payments", "K", adyenPayment(card)).header.Get("Transient-Error"))
	require.Zero(t, adyen.EffectCount())
	for range 2 {
		stored := c.post("/payments", "K", adyenPayment(card))
		require.Equal(t, 500, stored.status)
		require.Empty(t, stored.header.Get("Transient-Error"))
	}
	require.Equal(t, 1, adyen.EffectCount())
	require.Equal(t, 404, c.get("/payments/"+adyen.Effects()[0].ObjectID).status, "there is no lookup")
}

func TestAdyenHasItsOwnMinorUnits(t *testing.T) {
	for currency, want := range map[string]string{"EUR": "30", "CLP": "30", "ISK": "30", "IDR": "3000", "UGX": "3000", "IQD": "3"} {
		adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
		c.post("/payments", "", strings.Replace(adyenPayment(card), "EUR", currency, 1))
		require.Equal(t, want, adyen.Effects()[0].Amount.String(), currency)
	}
}

func TestAdyenModificationsAreOnlyReceived(t *testing.T) {
	for _, tc := range []struct {
		resource, event, amount string
		captured                bool
		kind                    idemtest.Kind
	}{
		{"captures", "CAPTURE", "10", false, idemtest.KindCapture},
		{"refunds", "REFUND", "10", true, idemtest.KindRefund},
		{"cancels", "CANCELLATION", "30", false, idemtest.KindCancel},
		{"reversals", "CANCEL_OR_REFUND", "30", false, idemtest.KindCancel},
		{"reversals", "CANCEL_OR_REFUND", "30", true, idemtest.KindRefund},
		{"amountUpdates", "AUTHORISATION_ADJUSTMENT", "10", false, idemtest.KindAmountUpdate},
	} {
		adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
		payment := adyen.SeedAuthorization(major("30"), "EUR")
		if tc.captured {
			payment = adyen.SeedPayment(major("30"), "EUR")
		}
		submit := func() string {
			a := c.post("/payments/"+payment+"/"+tc.resource, "", adyenModification(1000))
			require.Equal(t, 201, a.status)
			require.Equal(t, []string{"received", payment, "mod-1"}, []string{a.at("status"), a.at("paymentPspReference"), a.at("reference")})
			return a.at("pspReference")
		}
		require.NoError(t, adyen.Fail(submit()))
		require.Zero(t, adyen.EffectCount())
		psp := submit()
		effect := adyen.Effects()[0]
		require.True(t, effect.Pending)
		require.Equal(t, []string{string(tc.kind), tc.amount, payment}, []string{string(effect.Kind), effect.Amount.String(), effect.Target})
		require.NoError(t, adyen.Succeed(psp))
		require.Equal(t, []string{tc.event + " false", tc.event + " true"}, outcomes(adyen.TakeEvents()))
	}
}

func TestAdyenPassesDuplicatePartialRefundsUpToTheCapture(t *testing.T) {
	adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
	path := "/payments/" + adyen.SeedPayment(major("25"), "EUR") + "/refunds"
	for range 3 {
		require.Equal(t, 201, c.post(path, "", adyenModification(1000)).status)
	}
	require.Equal(t, 2, adyen.EffectCount())
	require.Equal(t, []string{"REFUND false"}, outcomes(adyen.TakeEvents()))
}

func TestAdyenTechnicalCancelLapsesAfter24Hours(t *testing.T) {
	for wait, effects := range map[time.Duration]int{day: 1, day + time.Second: 0} {
		adyen, c, clock := newAdyen(t, idemtest.AdyenConfig{})
		c.post("/payments", "", `{"additionalData":{"manualCapture":"true"},`+adyenPayment(card)[1:])
		clock.Advance(wait)
		require.Equal(t, 201, c.post("/cancels", "K", `{"merchantAccount":"Shop","paymentReference":"order-7"}`).status)
		require.Len(t, adyen.EffectsOf("K"), effects)
	}
}

func TestAdyenChangesItsMindUnderOneReference(t *testing.T) {
	adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
	payment := c.post("/payments", "", adyenPayment(`"holderName":"DECLINED"`)).at("pspReference")
	require.NoError(t, adyen.Succeed(payment))
	refund := c.post("/payments/"+payment+"/refunds", "", adyenModification(1000)).at("pspReference")
	require.NoError(t, adyen.Succeed(refund))
	require.NoError(t, adyen.Fail(refund))
	require.Error(t, adyen.Fail(refund))
	require.Error(t, adyen.Fail(payment))
	require.Equal(t, []string{"AUTHORISATION false", "AUTHORISATION true", "REFUND true", "REFUND_FAILED true"}, outcomes(adyen.TakeEvents()))
	require.Equal(t, 1, adyen.EffectCount())
}

func TestAdyenReportsFollowTheLedger(t *testing.T) {
	adyen, c, _ := newAdyen(t, idemtest.AdyenConfig{})
	payment := c.post("/payments", "", adyenPayment(card)).at("pspReference")
	refund := c.post("/payments/"+payment+"/refunds", "", adyenModification(1250)).at("pspReference")
	require.NoError(t, adyen.Succeed(refund))
	c.post("/payments/"+payment+"/refunds", "", adyenModification(1))

	read := func(write func(io.Writer) error, columns ...string) (got []string) {
		var file bytes.Buffer
		require.NoError(t, write(&file))
		rows, err := csv.NewReader(&file).ReadAll()
		require.NoError(t, err)
		for _, row := range rows[1:] {
			var cells []string
			for _, column := range columns {
				cells = append(cells, row[slices.Index(rows[0], column)])
			}
			got = append(got, strings.NewReplacer(payment, "P", refund, "R").Replace(strings.Join(cells, "|")))
		}
		return got
	}
	require.Equal(t, []string{
		"Received|P|30.00||", "Authorised|P|30.00||", "SentForSettle|P|30.00||", "Settled|P|30.00||",
		"SentForRefund|P|12.50|R|mod-1", "Refunded|P|12.50|R|mod-1",
	}, read(adyen.WritePaymentAccountingReport, "Record Type", "Psp Reference", "Main Amount", "Modification Psp Reference", "Modification Merchant Reference"))
	require.Equal(t, []string{
		"Settled|P||30.00|", "Refunded|R|12.50||12.50", "Fee|Transaction Fees|||0.02", "MerchantPayout|Batch 1|||17.48",
	}, read(adyen.WriteSettlementDetailsReport, "Type", "Modification Reference", "Gross Debit (GC)", "Gross Credit (GC)", "Net Debit (NC)"))
}
