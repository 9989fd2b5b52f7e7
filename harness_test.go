package idem_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

// TestMain fails the run if a goroutine of idem's outlives the tests.
func TestMain(m *testing.M) {
	code := m.Run()
	stacks := make([]byte, 1<<20)
	for patience := time.Now().Add(2 * time.Second); code == 0; time.Sleep(10 * time.Millisecond) {
		_, others, _ := bytes.Cut(stacks[:runtime.Stack(stacks, true)], []byte("\n\n"))
		if !bytes.Contains(others, []byte("idem/idem")) && !bytes.Contains(others, []byte("net/http")) {
			break
		}
		if time.Now().After(patience) {
			fmt.Printf("goroutines were left behind:\n%s\n", others)
			code = 1
		}
	}
	os.Exit(code)
}

const (
	day       = 24 * time.Hour
	pastLease = 2 * time.Minute
)

var (
	epoch    = time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	errStore = errors.New("the store is read-only")
)

// world is a client with both providers' simulators on loopback. A call makes one
// send, unless a test says otherwise.
type world struct {
	*idem.Client
	t      *testing.T
	ctx    context.Context
	cfg    idem.Config
	clock  *idemtest.Clock
	store  *faultyStore
	stripe *idemtest.Stripe
	adyen  *idemtest.Adyen
	log    syncBuffer
}

func newWorld(t *testing.T, options ...func(*idem.Config)) *world {
	t.Helper()
	w := &world{t: t, ctx: t.Context(), clock: idemtest.NewClock(epoch), store: &faultyStore{Store: memstore.New()}}
	w.stripe = idemtest.StartStripe(t, idemtest.StripeConfig{Now: w.clock.Now})
	w.adyen = idemtest.StartAdyen(t, idemtest.AdyenConfig{Now: w.clock.Now})
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	w.configure(&http.Client{Transport: transport})
	w.cfg.Now, w.cfg.Retry = w.clock.Now, idem.RetryPolicy{Attempts: 1, Delay: time.Millisecond}
	w.restart(options...)
	return w
}

func (w *world) configure(client *http.Client) {
	w.cfg = idem.Config{
		Store: w.store, Secret: idem.NewSecret(), HTTP: client,
		Providers: []idem.Provider{w.stripe.Provider(), w.adyen.Provider()},
		Logger:    slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
}

// restart replaces the client, as a deploy does. The store stays.
func (w *world) restart(options ...func(*idem.Config)) {
	w.t.Helper()
	for _, option := range options {
		option(&w.cfg)
	}
	var err error
	w.Client, err = idem.New(w.cfg)
	require.NoError(w.t, err)
}

func attempts(n int) func(*idem.Config) { return func(c *idem.Config) { c.Retry.Attempts = n } }

func withProviders(p ...idem.Provider) func(*idem.Config) {
	return func(c *idem.Config) { c.Providers = p }
}

// action is an intent and the makings of its request.
type action struct {
	idem.Intent
	url, contentType, body string
	header                 http.Header
}

func (a action) request() *http.Request {
	req, err := http.NewRequest(http.MethodPost, a.url, strings.NewReader(a.body))
	if err != nil {
		panic(err)
	}
	for name, values := range a.header {
		req.Header[name] = values
	}
	req.Header.Set("Content-Type", a.contentType)
	return req
}

func (a action) with(change func(*action)) action {
	change(&a)
	return a
}

func (a action) replacing(id string) action { return a.with(func(a *action) { a.Replaces = id }) }
func (a action) on(subject string) action   { return a.with(func(a *action) { a.Subject = subject }) }

func money(amount int64) decimal.Decimal { return decimal.NewFromInt(amount) }

func (w *world) stripePost(id, path string, amount int64, format string, args ...any) action {
	return action{
		Intent: idem.Intent{ID: id, Target: "acct_42", Action: "pay", Amount: money(amount), Currency: "usd"},
		url:    w.stripe.URL() + path, contentType: "application/x-www-form-urlencoded", body: fmt.Sprintf(format, args...),
	}
}

func (w *world) transfer(id string, amount int64) action {
	return w.stripePost(id, "/v1/transfers", amount, "amount=%d&currency=usd&destination=acct_42", amount*100)
}

func (w *world) charge(id string, amount int64, method string) action {
	return w.stripePost(id, "/v1/payment_intents", amount, "amount=%d&currency=usd&confirm=true&payment_method=%s", amount*100, method)
}

func (w *world) refund(id string, amount int64) action {
	return w.stripePost(id, "/v1/refunds", amount, "amount=%d&payment_intent=%s", amount*100, w.stripe.SeedPayment(money(amount), "usd"))
}

func (w *world) capture(id, payment string) action {
	return w.stripePost(id, "/v1/payment_intents/"+payment+"/capture", 40, "amount_to_capture=4000")
}

func (w *world) adyenPost(id, path string, amount int64, fields string) action {
	return action{
		Intent: idem.Intent{ID: id, Target: "shopper-1", Action: "pay", Amount: money(amount), Currency: "EUR"},
		url:    w.adyen.URL() + path, contentType: "application/json",
		body: fmt.Sprintf(`{"merchantAccount":%q,"amount":{"currency":"EUR","value":%d}%s}`, w.adyen.MerchantAccount(), amount*100, fields),
	}
}

func (w *world) adyenPayment(id string, amount int64, reference, holder string) action {
	return w.adyenPost(id, "/payments", amount, fmt.Sprintf(
		`,"reference":%q,"returnUrl":"https://shop.example","paymentMethod":{"type":"scheme","encryptedCardNumber":"cipher-1","holderName":%q}`, reference, holder))
}

func (w *world) adyenRefund(id string, amount int64) action {
	return w.adyenPost(id, "/payments/"+w.adyen.SeedPayment(money(amount), "EUR")+"/refunds", amount, "")
}

func (w *world) do(a action) (idem.Result, error) { return w.Do(w.ctx, a.Intent, a.request()) }

var errorOf = map[idem.State]error{
	idem.Ready: idem.ErrNotExecuted, idem.Unknown: idem.ErrUnknown, idem.Accepted: idem.ErrPending,
	idem.Failed: idem.ErrFailed, idem.Canceled: idem.ErrCanceled,
}

// expect calls Do, and requires that it leaves the state, returns that state's
// error and no other's, and tells what the store holds.
func (w *world) expect(state idem.State, a action) *idem.Operation {
	w.t.Helper()
	result, err := w.do(a)
	require.ErrorIs(w.t, err, errorOf[state])
	for other, kind := range errorOf {
		require.Equal(w.t, other == state, errors.Is(err, kind), "%v", err)
	}
	op := w.is(a.ID, state)
	require.Equal(w.t, op.Revision, result.Operation.Revision)
	return op
}

type refusal struct {
	Operation *idem.Operation
	Fields    []string
	err       error
}

// refused calls Do, and requires the error and that nothing was sent.
func (w *world) refused(kind error, a action) refusal {
	w.t.Helper()
	before := w.sends()
	result, err := w.do(a)
	require.ErrorIs(w.t, err, kind)
	require.Equal(w.t, before, w.sends(), "nothing is sent")
	if !errors.Is(kind, idem.ErrUnknown) {
		require.Nil(w.t, result.Operation)
	}
	var e *idem.Error
	require.ErrorAs(w.t, err, &e)
	return refusal{e.Operation, e.Fields, err}
}

// lose leaves the action in doubt, with the fault deciding whether it executed.
func (w *world) lose(fault idemtest.Fault, a action) *idem.Operation {
	w.t.Helper()
	if strings.HasPrefix(a.url, w.stripe.URL()) {
		w.stripe.Inject(fault)
	} else {
		w.adyen.Inject(fault)
	}
	return w.expect(idem.Unknown, a)
}

func (w *world) get(id string) *idem.Operation {
	w.t.Helper()
	op, err := w.Get(w.ctx, id)
	require.NoError(w.t, err)
	return op
}

func (w *world) is(id string, state idem.State) *idem.Operation {
	w.t.Helper()
	op := w.get(id)
	require.Equal(w.t, state, op.State, "%+v", op.History)
	return op
}

func (w *world) absent(id string) {
	w.t.Helper()
	_, err := w.Get(w.ctx, id)
	require.ErrorIs(w.t, err, idem.ErrNotFound)
}

func (w *world) sends() int { return w.stripe.WriteCount() + w.adyen.WriteCount() }

func (w *world) effects(n int) {
	w.t.Helper()
	require.Equal(w.t, n, w.stripe.EffectCount()+w.adyen.EffectCount(), "effects in the ledger")
}

// after moves the clock, makes one pass, and returns what the handler heard.
func (w *world) after(d time.Duration) []string {
	w.t.Helper()
	w.clock.Advance(d)
	var mu sync.Mutex
	var heard []string
	_, err := w.Recover(w.ctx, func(_ context.Context, op *idem.Operation) error {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, strings.TrimSpace(fmt.Sprint(op.ID, " ", op.State, " ", op.Review)))
		return nil
	})
	require.NoError(w.t, err)
	return heard
}

func (w *world) deliver(faults ...idemtest.DeliveryFault) {
	w.t.Helper()
	require.NoError(w.t, w.stripe.Deliver(w.Webhook("stripe", nil), faults...))
	require.NoError(w.t, w.adyen.Deliver(w.Webhook("adyen", nil), faults...))
}

func (w *world) resolve(id string, state idem.State) (*idem.Operation, error) {
	return w.Resolve(w.ctx, id, idem.Decision{State: state, Actor: "on-call", Reason: "checked the dashboard", Revision: w.get(id).Revision})
}

// viaSDK posts as an SDK on Transport does, and returns the status.
func (w *world) viaSDK(ctx context.Context, a action) (int, error) {
	resp, err := (&http.Client{Transport: w.Transport()}).Do(a.request().WithContext(ctx))
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// inBackground starts Do, and returns a function that waits for it.
func (w *world) inBackground(a action) func() (idem.Result, error) {
	var result idem.Result
	var err error
	var done sync.WaitGroup
	client := w.Client
	done.Go(func() { result, err = client.Do(w.ctx, a.Intent, a.request()) })
	return func() (idem.Result, error) {
		done.Wait()
		return result, err
	}
}

// faultyStore fails its writes while down is set, and counts what it lists.
type faultyStore struct {
	idem.Store
	down      atomic.Bool
	committed atomic.Bool // a failing write commits all the same
	listed    atomic.Int64
}

func (s *faultyStore) write(ctx context.Context, op *idem.Operation, write func(context.Context, *idem.Operation) error) error {
	if !s.down.Load() {
		return write(ctx, op)
	}
	if s.committed.Load() {
		_ = write(ctx, op)
	}
	return errStore
}

func (s *faultyStore) Create(ctx context.Context, op *idem.Operation) error {
	return s.write(ctx, op, s.Store.Create)
}

func (s *faultyStore) Update(ctx context.Context, op *idem.Operation) error {
	return s.write(ctx, op, s.Store.Update)
}

func (s *faultyStore) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	ops, err := s.Store.List(ctx, q)
	s.listed.Add(int64(len(ops)))
	return ops, err
}

func (s *faultyStore) goDown(idemtest.Request) { s.down.Store(true) }

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// otherTerms is a provider whose contract a test has changed.
type otherTerms struct {
	idem.Provider
	change func(*idem.Terms)
}

func (p otherTerms) Terms(op *idem.Operation) idem.Terms {
	terms := p.Provider.Terms(op)
	p.change(&terms)
	return terms
}

func (w *world) withStripeTerms(change func(*idem.Terms)) {
	w.restart(withProviders(otherTerms{w.stripe.Provider(), change}))
}

func jsonFault(status int, body string) idemtest.Fault {
	return idemtest.Respond(status, http.Header{"Content-Type": {"application/json"}}, body)
}
