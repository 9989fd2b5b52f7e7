package idemtest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem/idemtest"
)

const (
	day          = 24 * time.Hour
	transferForm = "amount=25000&currency=usd&destination=acct_42"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func major(amount string) decimal.Decimal { return decimal.RequireFromString(amount) }

// caller talks to a simulator as an SDK would.
type caller struct {
	t      *testing.T
	sim    *idemtest.Simulator
	client *http.Client
	header http.Header
}

func callerOf(t *testing.T, sim *idemtest.Simulator) caller {
	return caller{t, sim, sim.Client(), http.Header{"Authorization": {"Bearer " + sim.APIKey()}, "X-Api-Key": {sim.APIKey()}}}
}

func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

type answered struct {
	status int
	header http.Header
	body   string
}

// at returns the JSON value at a dotted path, as text, or "" if there is none.
func (a answered) at(path string) string {
	var value any
	decoder := json.NewDecoder(strings.NewReader(a.body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err.Error()
	}
	for name := range strings.SplitSeq(path, ".") {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[name]
		case []any:
			if i, _ := strconv.Atoi(name); i < len(parent) {
				value = parent[i]
			} else {
				value = nil
			}
		}
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (c caller) try(ctx context.Context, method, path, key, body string) (answered, error) {
	r, err := http.NewRequestWithContext(ctx, method, c.sim.URL()+path, strings.NewReader(body))
	if err != nil {
		return answered{}, err
	}
	r.Header = c.header.Clone()
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	response, err := c.client.Do(r)
	if err != nil {
		return answered{}, err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	return answered{response.StatusCode, response.Header, string(got)}, err
}

func (c caller) post(path, key, body string) answered {
	c.t.Helper()
	a, err := c.try(c.t.Context(), http.MethodPost, path, key, body)
	require.NoError(c.t, err)
	return a
}

func (c caller) get(path string) answered {
	c.t.Helper()
	a, err := c.try(c.t.Context(), http.MethodGet, path, "", "")
	require.NoError(c.t, err)
	return a
}

func (c caller) transfer(ctx context.Context) (answered, error) {
	return c.try(ctx, http.MethodPost, "/v1/transfers", "K", transferForm)
}

func newStripe(t *testing.T) (*idemtest.Stripe, caller, *idemtest.Clock) {
	clock := idemtest.NewClock(noon)
	stripe := idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now})
	return stripe, callerOf(t, stripe.Simulator), clock
}

// bothWays runs a test in process and over a socket.
func bothWays(t *testing.T, test func(*testing.T, *idemtest.Stripe, caller)) {
	t.Run("in process", func(t *testing.T) {
		stripe, c, _ := newStripe(t)
		test(t, stripe, c)
	})
	t.Run("loopback", func(t *testing.T) {
		stripe := idemtest.StartStripe(t, idemtest.StripeConfig{})
		c := callerOf(t, stripe.Simulator)
		c.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		test(t, stripe, c)
	})
}

func TestEachFaultHasItsEffectAndItsAnswer(t *testing.T) {
	for name, tc := range map[string]struct {
		fault                        idemtest.Fault
		status, effects              int // No status is an error.
		retryStatus, effectsInTheEnd int
		requests                     int
	}{
		"none":                {idemtest.Fault{}, 200, 1, 200, 1, 2},
		"no times":            {idemtest.BadGateway().Times(0), 200, 1, 200, 1, 2},
		"lost request":        {idemtest.LoseRequest(), 0, 0, 200, 1, 2},
		"lost answer":         {idemtest.LoseAnswer(), 0, 1, 200, 1, 2},
		"cut answer":          {idemtest.CutAnswer(), 0, 1, 200, 1, 2},
		"refused":             {idemtest.RefuseConnection(), 0, 0, 200, 1, 1},
		"delay":               {idemtest.Delay(time.Millisecond), 200, 1, 200, 1, 2},
		"502":                 {idemtest.BadGateway(), 502, 0, 200, 1, 2},
		"502 twice":           {idemtest.BadGateway().Times(2), 502, 0, 502, 0, 2},
		"502 after executing": {idemtest.BadGateway().AfterExecuting(), 502, 1, 200, 1, 2},
		"401":                 {idemtest.Unauthorized(), 401, 0, 200, 1, 2},
		"429":                 {idemtest.RateLimited(), 429, 0, 200, 1, 2},
		"lock timeout":        {idemtest.TransientError(), 429, 0, 200, 1, 2},
		"canned":              {idemtest.Respond(418, nil, "tea"), 418, 0, 200, 1, 2},
		"stored 400":          {idemtest.StoredRefusal(), 400, 0, 400, 0, 2},
		"stored 400, lost":    {idemtest.StoredRefusal().With(idemtest.LoseAnswer()), 0, 0, 400, 0, 2},
		"stored 500":          {idemtest.StoredServerError(), 500, 0, 500, 0, 2},
		"stored 500, done":    {idemtest.StoredServerError().AfterExecuting(), 500, 1, 500, 1, 2},
		"delivered twice":     {idemtest.DeliverTwice(), 200, 1, 200, 1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, stripe *idemtest.Stripe, c caller) {
				stripe.Inject(tc.fault)
				a, err := c.transfer(t.Context())
				if tc.status == 0 {
					require.Error(t, err)
				} else {
					require.NoError(t, err)
					require.Equal(t, tc.status, a.status)
				}
				require.Equal(t, tc.effects, stripe.EffectCount())
				require.Equal(t, tc.retryStatus, c.post("/v1/transfers", "K", transferForm).status)
				require.Len(t, stripe.EffectsOf("K"), tc.effectsInTheEnd)
				require.Len(t, stripe.RequestsOf("K"), tc.requests)
			})
		})
	}
}

func TestAHangLastsUntilTheCallerGivesUp(t *testing.T) {
	for effects, hang := range []idemtest.Fault{idemtest.Hang(), idemtest.Hang().AfterExecuting()} {
		bothWays(t, func(t *testing.T, stripe *idemtest.Stripe, c caller) {
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			stripe.Inject(hang.With(idemtest.BeforeAnswering(func(idemtest.Request) { giveUp() })))
			_, err := c.transfer(ctx)
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, effects, stripe.EffectCount())
		})
	}
}

func TestAHeldExecutionOutlivesItsCallerAndKeepsItsKeyInUse(t *testing.T) {
	bothWays(t, func(t *testing.T, stripe *idemtest.Stripe, c caller) {
		gate := idemtest.NewGate()
		stripe.Inject(idemtest.HoldExecution(gate))
		ctx, giveUp := context.WithCancel(t.Context())
		go func() { <-gate.Reached(); giveUp() }()
		_, err := c.transfer(ctx)
		require.ErrorIs(t, err, context.Canceled)

		duplicate := c.post("/v1/transfers", "K", transferForm)
		require.Equal(t, 409, duplicate.status)
		require.Equal(t, "idempotency_key_in_use", duplicate.at("error.code"))
		require.Equal(t, "invalid_request_error", duplicate.at("error.type"))
		require.Zero(t, stripe.EffectCount())

		gate.Release()
		require.Equal(t, 1, stripe.EffectCount())
		require.Equal(t, "true", c.post("/v1/transfers", "K", transferForm).header.Get("Idempotent-Replayed"))
	})
}

func TestARequestHeldPastItsKeyPaysAgain(t *testing.T) {
	stripe, c, clock := newStripe(t)
	gate := idemtest.NewGate()
	stripe.Inject(idemtest.HoldRequest(gate).With(idemtest.LoseAnswer()))
	_, err := c.transfer(t.Context())
	require.Error(t, err)
	require.Equal(t, 200, c.post("/v1/transfers", "K", transferForm).status)
	clock.Advance(day)
	gate.Release()
	require.Equal(t, 2, stripe.EffectCount())
}

func TestAnEventOvertakesAHeldAnswer(t *testing.T) {
	bothWays(t, func(t *testing.T, stripe *idemtest.Stripe, c caller) {
		gate, result := idemtest.NewGate(), make(chan error, 1)
		stripe.Inject(idemtest.HoldAnswer(gate))
		go func() { _, err := c.transfer(t.Context()); result <- err }()
		<-gate.Reached()
		require.Len(t, stripe.TakeEvents(), 1)
		require.Empty(t, result)
		gate.Release()
		require.NoError(t, <-result)
	})
}

func TestCallbacksStandOnEitherSideOfTheEffect(t *testing.T) {
	stripe, c, _ := newStripe(t)
	var seen []string
	note := func(r idemtest.Request) { seen = append(seen, fmt.Sprint(r.Key, stripe.EffectCount())) }
	stripe.Inject(idemtest.BeforeAccepting(note).With(idemtest.BeforeAnswering(note)))
	c.post("/v1/transfers", "K", transferForm)
	require.Equal(t, []string{"K0", "K1"}, seen)
}

func TestReadsAndWritesHaveTheirOwnFaults(t *testing.T) {
	stripe, c, _ := newStripe(t)
	stripe.Inject(idemtest.RateLimited().Times(5))
	stripe.InjectReads(idemtest.Fault{}, idemtest.StoredServerError())
	require.Equal(t, 200, c.get("/v1/transfers").status)
	require.Equal(t, 500, c.get("/v1/transfers").status)
	require.Equal(t, "global-rate", c.post("/v1/transfers", "", transferForm).header.Get("Stripe-Rate-Limited-Reason"))
	stripe.ClearFaults()
	require.Equal(t, 200, c.post("/v1/transfers", "", transferForm).status)
	require.Len(t, stripe.Requests(), 4)
	require.Equal(t, 2, stripe.WriteCount())
}

func TestOnlyARefusedConnectionOmitsGotConn(t *testing.T) {
	stripe, c, _ := newStripe(t)
	var hooks []string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { hooks = append(hooks, "get") },
		GotConn: func(httptrace.GotConnInfo) { hooks = append(hooks, "got") },
	})
	stripe.Inject(idemtest.RefuseConnection(), idemtest.LoseRequest(), idemtest.DeliverTwice())
	_, err := c.transfer(ctx)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	_, err = c.transfer(ctx)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = c.transfer(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"get", "get", "got", "get", "got"}, hooks)
}

func TestCloseEndsAHangAndStartResumesOnTheSamePort(t *testing.T) {
	stripe := idemtest.StartStripe(t, idemtest.StripeConfig{})
	c := callerOf(t, stripe.Simulator)
	c.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	url, executed, result := stripe.URL(), make(chan struct{}), make(chan error)
	stripe.Inject(idemtest.Hang().AfterExecuting().With(idemtest.BeforeAnswering(func(idemtest.Request) { close(executed) })))
	go func() { _, err := c.transfer(t.Context()); result <- err }()
	<-executed
	stripe.Close()
	require.Error(t, <-result)
	require.NoError(t, stripe.Start())
	require.Equal(t, url, stripe.URL())
	require.Equal(t, "true", c.post("/v1/transfers", "K", transferForm).header.Get("Idempotent-Replayed"))
}

func TestTheSameRequestsGiveTheSameBytesWithNoGoroutine(t *testing.T) {
	run := func() []answered {
		stripe, c, _ := newStripe(t)
		before := runtime.NumGoroutine()
		stripe.Inject(idemtest.BeforeAnswering(func(idemtest.Request) { require.LessOrEqual(t, runtime.NumGoroutine(), before) }))
		return []answered{
			c.post("/v1/payment_intents", "", "amount=900&currency=usd&confirm=true&payment_method=pm_card_visa&metadata[a]=1&metadata[b]=2"),
			c.post("/v1/transfers", "K", transferForm), c.get("/v1/events?limit=100"), c.get("/v1/events?x=1&y=2"),
		}
	}
	require.Equal(t, run(), run())
}

func TestConcurrentCopiesOfOneKeyExecuteOnce(t *testing.T) {
	stripe, c, _ := newStripe(t)
	var copies sync.WaitGroup
	for range 32 {
		copies.Go(func() { _, _ = c.transfer(t.Context()) })
	}
	copies.Wait()
	require.Equal(t, 32, stripe.WriteCount())
	require.Equal(t, 1, stripe.EffectCount())
}

func TestAnOversizedBodyIsRefused(t *testing.T) {
	stripe, c, _ := newStripe(t)
	require.Equal(t, 413, c.post("/v1/transfers", "K", transferForm+"&description="+strings.Repeat("x", 8<<20)).status)
	require.Zero(t, stripe.EffectCount())
}

func BenchmarkStripeTransferInProcess(b *testing.B) {
	c := callerOf(nil, idemtest.NewStripe(idemtest.StripeConfig{}).Simulator)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if a, err := c.try(b.Context(), http.MethodPost, "/v1/transfers", strconv.Itoa(i), transferForm); a.status != 200 {
			b.Fatal(a.status, err)
		}
	}
}
