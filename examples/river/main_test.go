package main

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

func Example() {
	main()
	// Output:
	// Stripe charges order-1, and its answer is lost:
	//   job_snoozed
	//   job_completed
	// The job for order-1 is inserted again:
	//   job_completed
	// And again, with another amount:
	//   job_cancelled
	// Stripe turns order-2 away with a rate limit:
	//   job_failed
	//   job_completed
	// The card for order-3 is declined:
	//   job_cancelled
	// Stripe's ledger:
	//   250.00 USD
	//   40.00 USD
}

func action(err error) string {
	switch {
	case err == nil:
		return "complete"
	case errors.Is(err, &river.JobSnoozeError{}):
		return "snooze"
	case errors.Is(err, &river.JobCancelError{}):
		return "cancel"
	}
	return "retry"
}

func TestEachErrorHasItsVerdict(t *testing.T) {
	for err, want := range map[error]string{
		nil:             "complete",
		idem.ErrUnknown: "snooze", idem.ErrPending: "snooze",
		idem.ErrFailed: "cancel", idem.ErrCanceled: "cancel", idem.ErrInvalid: "cancel", idem.ErrMismatch: "cancel",
		idem.ErrNotExecuted: "retry", idem.ErrSecret: "retry",
	} {
		assert.Equal(t, want, action(verdict(err, time.Minute)), "%v", err)
	}
}

func TestASnoozeGrowsWithTheJobsAgeUpToAnHour(t *testing.T) {
	assert.Equal(t, river.JobSnooze(time.Minute), verdict(idem.ErrUnknown, 2*time.Minute))
	assert.Equal(t, river.JobSnooze(time.Hour), verdict(idem.ErrUnknown, 48*time.Hour))
}

func TestAJobWaitsForAnotherChargeOfItsOrderAndThenGivesWay(t *testing.T) {
	stripe := idemtest.NewStripe(idemtest.StripeConfig{})
	client, err := idem.New(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), Providers: []idem.Provider{stripe.Provider()}, HTTP: stripe.Client(),
	})
	require.NoError(t, err)
	req, err := http.NewRequest(http.MethodPost, stripe.URL()+"/v1/payment_intents",
		strings.NewReader("amount=25000&currency=usd&payment_method=pm_card_visa&confirm=true"))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	_, err = client.Enqueue(t.Context(), idem.Intent{ID: "by-phone", Subject: "order-1", Amount: decimal.NewFromInt(250), Currency: "USD"}, req)
	require.NoError(t, err)

	worker := &chargeWorker{client: client, stripeURL: stripe.URL()}
	job := &river.Job[chargeArgs]{JobRow: &rivertype.JobRow{}, Args: chargeArgs{"order-1", 25000, "pm_card_visa"}}
	assert.Equal(t, "snooze", action(worker.Work(t.Context(), job)))
	_, err = client.Recover(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, "cancel", action(worker.Work(t.Context(), job)))
	assert.Equal(t, 1, stripe.EffectCount())
}
