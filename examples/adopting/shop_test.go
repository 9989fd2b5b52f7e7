package adopting

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

func TestALostAnswerChargesOnce(t *testing.T) {
	sim := idemtest.NewStripe(idemtest.StripeConfig{})
	shop, err := NewShop(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(),
		Providers: []idem.Provider{sim.Provider()}, HTTP: sim.Client(),
	}, sim.APIKey(), sim.URL())
	require.NoError(t, err)
	sim.Inject(idemtest.LoseAnswer())

	status, _, err := shop.Pay(t.Context(), Attempt{ID: "1", Order: "7", PaymentMethod: "pm_card_visa", Cents: 5000})

	require.NoError(t, err)
	require.Equal(t, Done, status)
	require.Equal(t, 2, sim.WriteCount())
	require.Equal(t, 1, sim.EffectCount())
}

type fixture struct {
	*Shop
	t     *testing.T
	sim   *idemtest.Stripe
	clock *idemtest.Clock
}

func newFixture(t *testing.T) fixture {
	clock := idemtest.NewClock(time.Now())
	sim := idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now})
	shop, err := NewShop(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), Providers: []idem.Provider{sim.Provider()},
		HTTP: sim.Client(), Now: clock.Now, Retry: idem.RetryPolicy{Attempts: 1},
	}, sim.APIKey(), sim.URL())
	require.NoError(t, err)
	return fixture{shop, t, sim, clock}
}

func attempt(id, paymentMethod string) Attempt {
	return Attempt{ID: id, Order: "7", PaymentMethod: paymentMethod, Cents: 5000}
}

func (f fixture) pay(a Attempt, want Status) (*stripe.PaymentIntent, error) {
	f.t.Helper()
	status, payment, err := f.Pay(f.t.Context(), a)
	require.Equal(f.t, want, status, "%v", err)
	return payment, err
}

func (f fixture) payQuietly(a Attempt, want Status) *stripe.PaymentIntent {
	f.t.Helper()
	payment, _ := f.pay(a, want)
	return payment
}

// payTheOldWay is the shop before idem.
func (f fixture) payTheOldWay(a Attempt) {
	f.t.Helper()
	old := stripe.NewClient(f.sim.APIKey(), stripe.WithBackends(stripe.NewBackendsWithConfig(
		&stripe.BackendConfig{URL: stripe.String(f.sim.URL()), HTTPClient: f.sim.Client()})))
	params := &stripe.PaymentIntentCreateParams{
		Amount: &a.Cents, Currency: stripe.String("usd"), PaymentMethod: &a.PaymentMethod, Confirm: stripe.Bool(true),
	}
	params.SetIdempotencyKey(a.OldKey)
	_, err := old.V1PaymentIntents.Create(f.t.Context(), params)
	require.NoError(f.t, err)
}

func TestOnlyListedCallSitesPassWithoutAnIntent(t *testing.T) {
	f := newFixture(t)
	_, err := f.Stripe.V1Payouts.Create(t.Context(), &stripe.PayoutCreateParams{Amount: stripe.Int64(100), Currency: stripe.String("usd")})
	require.NoError(t, err)
	_, err = f.Stripe.V1Customers.Create(t.Context(), &stripe.CustomerCreateParams{})
	require.NoError(t, err)
	_, err = f.Stripe.V1Refunds.Create(t.Context(), &stripe.RefundCreateParams{PaymentIntent: stripe.String("pi_1")})
	require.ErrorIs(t, err, idem.ErrNoIntent)
	assert.Equal(t, 2, f.sim.WriteCount())
}

func TestADeclineIsStripesOwnErrorAndANewAttemptPays(t *testing.T) {
	f := newFixture(t)
	_, err := f.pay(attempt("1", "pm_card_chargeDeclined"), Declined)
	require.ErrorAs(t, err, new(*stripe.Error))
	require.NotErrorIs(t, err, idem.ErrFailed)
	_, err = f.pay(attempt("1", "pm_card_visa"), Blocked)
	require.ErrorIs(t, err, idem.ErrMismatch)

	next := attempt("2", "pm_card_visa")
	next.Previous = "1"
	f.payQuietly(next, Done)
	_, err = f.pay(attempt("3", "pm_card_visa"), Blocked)
	require.ErrorIs(t, err, idem.ErrUnresolved)
	assert.Equal(t, 1, f.sim.EffectCount())
}

func TestNoOtherCardIsChargedWhileAnAttemptIsInDoubt(t *testing.T) {
	f := newFixture(t)
	f.sim.Inject(idemtest.LoseAnswer())
	_, err := f.pay(attempt("1", "pm_card_visa"), Confirming)
	require.ErrorIs(t, err, idem.ErrUnknown)
	f.payQuietly(attempt("2", "pm_card_mastercard"), Blocked)

	require.NoError(t, f.sim.Deliver(f.Idem.Webhook("stripe", nil)))
	f.payQuietly(attempt("1", "pm_card_visa"), Done)
	assert.Equal(t, 1, f.sim.EffectCount())
}

func TestAnEndedContextLeavesTheCustomerConfirming(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.sim.Inject(idemtest.BeforeAnswering(func(idemtest.Request) { cancel() }).With(idemtest.LoseAnswer()))
	status, _, _ := f.Pay(ctx, attempt("1", "pm_card_visa"))
	assert.Equal(t, Confirming, status)
	assert.Equal(t, 1, f.sim.EffectCount())
}

func TestAnAttemptThatWasTurnedAwayCanBeReplaced(t *testing.T) {
	f := newFixture(t)
	f.sim.Inject(idemtest.RateLimited())
	_, err := f.pay(attempt("1", "pm_card_visa"), TryAgain)
	var refusal *stripe.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusTooManyRequests, refusal.HTTPStatusCode)

	next := attempt("2", "pm_card_mastercard")
	next.Previous = "1"
	f.payQuietly(next, Done)
	_, err = f.pay(attempt("1", "pm_card_visa"), Declined)
	require.ErrorIs(t, err, idem.ErrCanceled)
	assert.Equal(t, 1, f.sim.EffectCount())
}

func TestAnAbandonedChallengeHoldsTheOrderUntilItIsCanceledAtStripe(t *testing.T) {
	f := newFixture(t)
	payment, err := f.pay(attempt("1", "pm_card_authenticationRequired"), Pending)
	require.NoError(t, err)
	f.payQuietly(attempt("2", "pm_card_visa"), Blocked)

	ctx := idem.WithIntent(t.Context(), idem.Intent{ID: "cancel/1"})
	_, err = f.Stripe.V1PaymentIntents.Cancel(ctx, payment.ID, &stripe.PaymentIntentCancelParams{})
	require.NoError(t, err)
	_, err = f.Idem.Reconcile(t.Context(), "pay/1")
	require.NoError(t, err)
	f.payQuietly(attempt("2", "pm_card_visa"), Done)
	effects := f.sim.Effects()
	require.Len(t, effects, 2)
	assert.Equal(t, idemtest.KindCancel, effects[0].Kind)
	assert.Equal(t, idemtest.KindPayment, effects[1].Kind)
}

func TestTwoEqualRefundsAreMadeOnceEach(t *testing.T) {
	f := newFixture(t)
	payment := f.payQuietly(attempt("1", "pm_card_visa"), Done)
	for _, id := range []string{"a", "a", "b", "b"} {
		status, err := f.Refund(t.Context(), id, payment.ID, 1000)
		require.NoError(t, err)
		require.Equal(t, Done, status)
	}
	assert.Equal(t, 3, f.sim.EffectCount())
}

func TestWhatTheOldCodeSentIsNotPaidAgain(t *testing.T) {
	for name, key := range map[string]string{"its own key": "order-7-1", "a key from stripe-go": stripe.NewIdempotencyKey()} {
		for _, age := range []time.Duration{time.Minute, 48 * time.Hour} {
			t.Run(name+" after "+age.String(), func(t *testing.T) {
				f := newFixture(t)
				a := attempt("1", "pm_card_visa")
				a.OldKey, a.OldSince = key, f.clock.Now()
				f.payTheOldWay(a)
				f.clock.Advance(age)
				f.payQuietly(a, Done)
				assert.Equal(t, 1, f.sim.EffectCount())
			})
		}
	}
}

func TestWhatTheOldCodeNeverSentIsSentOnlyInsideTheWindow(t *testing.T) {
	for age, want := range map[time.Duration]struct {
		status  Status
		review  idem.Review
		effects int
	}{22 * time.Hour: {Done, "", 1}, 23 * time.Hour: {Confirming, idem.ReviewWindowClosed, 0}} {
		f := newFixture(t)
		a := attempt("1", "pm_card_visa")
		a.OldKey, a.OldSince = "order-7-1", f.clock.Now().Add(-age)
		f.payQuietly(a, want.status)
		op, err := f.Idem.Get(t.Context(), "pay/1")
		require.NoError(t, err)
		assert.Equal(t, want.review, op.Review)
		assert.Equal(t, want.effects, f.sim.EffectCount())
	}
}

func TestACancelDoesNotHideWhatTheOldCodeSent(t *testing.T) {
	f := newFixture(t)
	a := attempt("1", "pm_card_visa")
	a.OldKey, a.OldSince = "order-7-1", f.clock.Now()
	f.payTheOldWay(a)
	_, err := f.Idem.Cancel(t.Context(), "pay/1")
	require.NoError(t, err)
	f.payQuietly(a, Confirming)
}

func TestAnOldPodThatComesSecondDoesNotPayAgain(t *testing.T) {
	f := newFixture(t)
	a := attempt("1", "pm_card_visa")
	a.OldKey = "order-7-1"
	f.payQuietly(a, Done)
	f.payTheOldWay(a)
	assert.Equal(t, 1, f.sim.EffectCount())
}
