package idem_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

// backUp copies the store, and returns a function that puts the copy back under the running client.
func (w *world) backUp() (restore func()) {
	w.t.Helper()
	from, to := w.store.Store, memstore.New()
	ops, err := from.List(w.ctx, idem.Query{})
	require.NoError(w.t, err)
	for _, op := range ops {
		last, write := op.Revision, to.Create
		for op.Revision = 1; op.Revision <= last; op.Revision++ {
			require.NoError(w.t, write(w.ctx, op))
			write = to.Update
		}
	}
	checkpoints, err := from.Checkpoints(w.ctx, "log", time.Unix(0, 0), time.Now().AddDate(7000, 0, 0), 100)
	require.NoError(w.t, err)
	start, err := from.Checkpoint(w.ctx, "start", "start")
	require.NoError(w.t, err)
	for _, cp := range append(checkpoints, start) {
		cp.Revision = 1
		require.NoError(w.t, to.PutCheckpoint(w.ctx, cp))
	}
	return func() { w.store.Store = to }
}

// forget makes the payments, and then rolls the store back to before them.
func (w *world) forget(payments ...action) {
	w.t.Helper()
	w.after(0)
	restore := w.backUp()
	for _, a := range payments {
		w.expect(idem.Succeeded, a)
	}
	restore()
}

func (w *world) logReads() int { return w.stripe.RequestCount("GET /v1/events") }

func (w *world) stats() idem.Stats {
	w.t.Helper()
	stats, err := w.Stats(w.ctx)
	require.NoError(w.t, err)
	return stats
}

func TestAForgottenPaymentIsNotMadeAgain(t *testing.T) {
	for _, later := range []time.Duration{2 * time.Hour, 26 * time.Hour, 12 * day} {
		for name, meanwhile := range map[string]func(*world){
			"with no worker": func(*world) {},
			"with a worker":  func(w *world) { w.after(0) },
			"with webhooks":  func(w *world) { w.deliver() },
			"with a new secret": func(w *world) {
				w.restart(func(c *idem.Config) { c.Secret, c.OldSecrets = idem.NewSecret(), []idem.Secret{c.Secret} })
			},
		} {
			t.Run(fmt.Sprint("after ", later, " ", name), func(t *testing.T) {
				w := newWorld(t)
				a := w.transfer("out-1", 90).on("invoice-1")
				w.forget(a)
				w.clock.Advance(later)
				meanwhile(w)
				result, err := w.do(a)
				require.NoError(t, err)
				require.Contains(t, string(result.Response.Body), result.Operation.ProviderRef)
				w.refused(idem.ErrUnresolved, w.transfer("out-2", 90).on("invoice-1"))
				require.Contains(t, w.after(time.Hour), "out-1 succeeded")
				require.Empty(t, w.stats().Counts, "nothing is left for a person")
				w.effects(1)
			})
		}
	}
}

func TestAnUnrecordedPayment(t *testing.T) {
	setUp := func(t *testing.T) (*world, action) {
		w := newWorld(t)
		a := w.transfer("out-1", 90).on("invoice-1")
		w.forget(a)
		heard := w.after(2 * time.Hour)
		require.Len(t, heard, 1)
		require.Regexp(t, "^unrecorded:.* succeeded unrecorded$", heard[0])
		return w, a
	}
	t.Run("holds its Subject", func(t *testing.T) {
		w, _ := setUp(t)
		require.True(t, w.refused(idem.ErrUnresolved, w.transfer("out-2", 90).on("invoice-1")).Operation.Unrecorded)
	})
	t.Run("shows again if a failover loses the operation that takes it over", func(t *testing.T) {
		w, a := setUp(t)
		restore, failedOver := w.backUp(), false
		_, err := w.otherPod(beforeWrites(func(op *idem.Operation) error {
			if failedOver {
				return errStore
			}
			if op.Unrecorded {
				restore()
				failedOver = true
			}
			return nil
		})).do(a)
		require.ErrorIs(t, err, idem.ErrUnknown)
		require.Len(t, w.after(0), 1)
		w.refused(idem.ErrUnresolved, w.transfer("out-2", 90).on("invoice-1"))
	})
	t.Run("is seen by Cancel", func(t *testing.T) {
		w, _ := setUp(t)
		_, err := w.Cancel(w.ctx, "out-1")
		require.ErrorIs(t, err, idem.ErrExecuted)
	})
	t.Run("is taken over by Enqueue", func(t *testing.T) {
		w, a := setUp(t)
		w.enqueue(a)
		require.Equal(t, []string{"out-1 succeeded"}, w.after(day))
		require.Equal(t, 1, w.sends())
	})
	t.Run("is not given to another order that got the same ID", func(t *testing.T) {
		w, a := setUp(t)
		w.refused(idem.ErrMismatch, a.on("invoice-2"))
		w.refused(idem.ErrMismatch, w.transfer("out-1", 91).on("invoice-1"))
	})
	t.Run("of another service raises no alarm", func(t *testing.T) {
		w := newWorld(t)
		w.after(0)
		other := w.otherPod(func(c *idem.Config) { c.Secret, c.Store = idem.NewSecret(), memstore.New() })
		_, err := other.do(w.transfer("out-1", 90))
		require.NoError(t, err)
		w.deliver()
		require.Empty(t, w.after(2*time.Hour))
		w.expect(idem.Succeeded, w.transfer("out-1", 90))
		w.effects(2)
	})
}

func TestTheLogIsReadFromAFirstWriteThatJoinedATransaction(t *testing.T) {
	w := newWorld(t)
	a := w.transfer("out-1", 90)
	backup := w.otherPod(func(c *idem.Config) { c.Store = memstore.New() })
	for _, pod := range []*world{w, backup} {
		_, err := pod.Tx(pod.cfg.Store).Enqueue(w.ctx, a.Intent, a.request())
		require.NoError(t, err)
	}
	w.after(0)
	require.Equal(t, []string{"out-1 succeeded"}, backup.after(2*day))
	w.effects(1)
}

func TestTwoForgottenPaymentsOfOneSubjectStayFlagged(t *testing.T) {
	w := newWorld(t)
	first, second := w.transfer("out-1", 90).on("invoice-1"), w.transfer("out-2", 90).on("invoice-1")
	w.forget(first)
	w.forget(second)
	w.after(2 * time.Hour)
	w.expect(idem.Succeeded, first)
	w.clock.Advance(time.Minute)
	w.expect(idem.Succeeded, second)
	require.Equal(t, idem.ReviewPredecessor, w.get("out-1").Review)
	w.effects(2)
}

func TestTwoForgottenReplacementsOfOneOperationStayFlagged(t *testing.T) {
	w := newWorld(t)
	w.stripe.Inject(idemtest.StoredRefusal())
	w.expect(idem.Failed, w.transfer("out-1", 90))
	correction := func(id string) action { return w.transfer(id, 90).replacing("out-1") }
	w.forget(correction("out-2"))
	w.forget(correction("out-3"))
	w.stripe.Inject(idemtest.StoredRefusal())
	w.expect(idem.Failed, correction("out-4"))
	w.after(2 * time.Hour)
	w.expect(idem.Succeeded, correction("out-2"))
	require.Equal(t, idem.ReviewPredecessor, w.refused(idem.ErrUnknown, correction("out-3")).Operation.Review)
	w.effects(2)
}

func TestAReplacementThatIsForgottenInFlightIsFlaggedForItsRival(t *testing.T) {
	w := newWorld(t)
	w.stripe.Inject(idemtest.StoredRefusal())
	w.expect(idem.Failed, w.transfer("out-1", 90))
	correction := func(id string) action { return w.transfer(id, 90).replacing("out-1") }
	w.forget(correction("out-2"))
	restore := w.backUp()
	sent, release := make(chan struct{}), make(chan struct{})
	w.stripe.Inject(idemtest.BeforeAccepting(func(idemtest.Request) {
		close(sent)
		select {
		case <-release:
		case <-w.ctx.Done():
		}
	}))
	wait := w.inBackground(correction("out-3"))
	<-sent
	restore()
	w.stripe.Inject(idemtest.StoredRefusal())
	w.expect(idem.Failed, correction("out-4"))
	w.after(2 * time.Hour)
	w.expect(idem.Succeeded, correction("out-2"))
	close(release)

	_, err := wait()
	w.effects(2)
	require.Equal(t, idem.ReviewPredecessor, w.is("out-3", idem.Succeeded).Review)
	require.ErrorIs(t, err, idem.ErrUnknown)
}

func TestAForgottenReplacementKeepsItsPlaceBehindADoubt(t *testing.T) {
	w := newWorld(t)
	w.lose(idemtest.LoseRequest(), w.transfer("out-1", 90))
	restore := w.backUp()
	w.clock.Advance(2 * time.Hour)
	_, err := w.resolve("out-1", idem.Failed)
	require.NoError(t, err)
	w.expect(idem.Succeeded, w.transfer("out-2", 90).replacing("out-1"))
	restore()
	w.clock.Advance(2 * day)
	w.expect(idem.Succeeded, w.transfer("out-2", 90).replacing("out-1"))
	_, err = w.resolve("out-1", idem.Failed)
	require.NoError(t, err)
	w.refused(idem.ErrUnresolved, w.transfer("out-3", 90).replacing("out-1"))
	w.effects(1)
}

func TestAfterARollback(t *testing.T) {
	t.Run("an ID that is handed out again is no replay", func(t *testing.T) {
		w := newWorld(t)
		w.forget(w.transfer("out-1", 90).on("order-1"))
		_, err := w.do(w.transfer("out-1", 90).on("order-2"))
		require.ErrorIs(t, err, idem.ErrUnknown)
		w.after(2 * time.Hour)
		require.Equal(t, idem.ReviewKeyConflict, w.is("out-1", idem.Unknown).Review)
	})
	for subject, heard := range map[string]string{"order-1": "out-1 succeeded", "order-2": "out-1 ready key_conflict"} {
		t.Run("and a new secret, an enqueued ID takes over only its own payment, and makes no other: "+subject, func(t *testing.T) {
			w := newWorld(t)
			w.forget(w.transfer("out-1", 90).on("order-1"))
			w.restart(func(c *idem.Config) { c.Secret, c.OldSecrets = idem.NewSecret(), []idem.Secret{c.Secret} })
			w.enqueue(w.transfer("out-1", 90).on(subject))
			require.Contains(t, w.after(2*time.Hour), heard)
			w.after(day)
			_, _ = w.do(w.transfer("out-1", 90).on(subject))
			w.effects(1)
		})
	}
	for name, act := range map[string]func(*world){
		"the worker does not pay it again": func(w *world) { w.after(0) },
		"Cancel does not call it unsent": func(w *world) {
			_, err := w.Cancel(w.ctx, "out-1")
			require.ErrorIs(w.t, err, idem.ErrExecuted)
		},
		"it cannot be replaced": func(w *world) { w.refused(idem.ErrUnresolved, w.transfer("out-2", 90).replacing("out-1")) },
		"NotAfter does not cancel it": func(w *world) {
			w.clock.Advance(2 * day)
			_, err := w.Resume(w.ctx, "out-1")
			require.NoError(w.t, err)
		},
	} {
		t.Run("a payout is Ready again, and "+name, func(t *testing.T) {
			w := newWorld(t)
			w.enqueue(w.transfer("out-1", 90).with(func(a *action) { a.NotAfter = epoch.Add(2 * day) }))
			restore := w.backUp()
			w.after(0)
			restore()
			w.clock.Advance(25 * time.Hour)
			act(w)
			require.Empty(t, w.is("out-1", idem.Succeeded).Review)
			w.effects(1)
		})
	}
	t.Run("a repeat that is lost does not start the window again", func(t *testing.T) {
		w := newWorld(t)
		w.forget(w.transfer("out-1", 90))
		w.clock.Advance(20 * time.Hour)
		w.stripe.InjectReads(idemtest.BadGateway())
		w.lose(idemtest.LoseRequest(), w.transfer("out-1", 90))
		w.clock.Advance(6 * time.Hour)
		w.expect(idem.Succeeded, w.transfer("out-1", 90))
		w.effects(1)
	})
	t.Run("a send whose record was lost meanwhile is in doubt", func(t *testing.T) {
		for _, enqueued := range []bool{true, false} {
			w := newWorld(t)
			w.after(0)
			if enqueued {
				w.enqueue(w.transfer("out-1", 90))
			}
			restore := w.backUp()
			op := w.lose(idemtest.LoseAnswer().With(idemtest.BeforeAccepting(func(idemtest.Request) { restore() })), w.transfer("out-1", 90))
			require.Equal(t, idem.ReviewRolledBack, op.Review)
			_, err := w.Cancel(w.ctx, "out-1")
			require.ErrorIs(t, err, idem.ErrUnknown)
			require.Equal(t, []string{"out-1 succeeded"}, w.after(2*time.Hour))
		}
	})
	t.Run("of one shard, Rewind finds what was lost", func(t *testing.T) {
		w := newWorld(t)
		w.after(0)
		otherShard := w.otherPod(func(c *idem.Config) { c.Store = memstore.New() })
		w.stripe.SetEventLag(3 * time.Hour) // The log is read past the payment, as if its record had been there.
		_, err := otherShard.do(w.transfer("out-1", 90))
		require.NoError(t, err)
		require.Empty(t, w.after(2*time.Hour))
		require.Empty(t, w.after(day))
		require.NoError(t, w.Rewind(w.ctx, epoch.Add(-time.Hour)))
		w.expect(idem.Succeeded, w.transfer("out-1", 90))
		w.effects(1)
	})
}

func TestTheLog(t *testing.T) {
	t.Run("costs a payment that goes well no read and no write", func(t *testing.T) {
		w := newWorld(t)
		w.expect(idem.Succeeded, w.charge("pay-1", 60, "pm_card_visa"))
		require.Zero(t, w.logReads())
		w.after(2 * time.Hour)
		require.Equal(t, 3, w.logReads())
		require.EqualValues(t, 2, w.get("pay-1").Revision)
		require.Less(t, w.stats().LogLag, time.Hour)
		w.clock.Advance(5 * time.Hour)
		require.Greater(t, w.stats().LogLag, 5*time.Hour, "a dead worker shows")
	})
	t.Run("makes up for a lost webhook", func(t *testing.T) {
		w := newWorld(t)
		payout := w.expect(idem.Accepted, w.stripePost("out-1", "/v1/payouts", 90, "amount=9000&currency=usd"))
		require.NoError(t, w.stripe.Succeed(payout.ProviderRef))
		require.Equal(t, []string{"out-1 succeeded"}, w.after(2*time.Hour))
		require.NoError(t, w.stripe.Fail(payout.ProviderRef))
		require.Equal(t, []string{"out-1 failed"}, w.after(2*time.Hour))
		require.True(t, w.get("out-1").Reversed)
	})
	t.Run("that is refused stops nothing, and shows", func(t *testing.T) {
		w := newWorld(t)
		w.after(0)
		w.stripe.RestrictKey("GET /v1/events")
		w.clock.Advance(2 * day)
		for i := range 10 {
			w.expect(idem.Succeeded, w.transfer(fmt.Sprint("out-", i), 90))
		}
		require.LessOrEqual(t, w.logReads(), 2)
		require.Len(t, w.stats().Uncovered, 1)
		require.Equal(t, 1, strings.Count(w.log.String(), "sends go on without the provider's log"))
		w.stripe.RestrictKey()
		w.after(time.Hour)
		require.Empty(t, w.stats().Uncovered)
	})
	t.Run("that fails holds sends for 15 minutes", func(t *testing.T) {
		w := newWorld(t)
		w.after(0)
		w.stripe.InjectAt("GET /v1/events", idemtest.BadGateway().Times(100))
		w.clock.Advance(2 * day)
		w.refused(idem.ErrUnknown, w.transfer("out-1", 90))
		w.clock.Advance(15 * time.Minute)
		w.expect(idem.Succeeded, w.transfer("out-1", 90))
		require.Len(t, w.stats().Uncovered, 1)
	})
	t.Run("keeps its progress when a call runs out of time", func(t *testing.T) {
		w := newWorld(t)
		w.forget(w.transfer("out-1", 90))
		w.clock.Advance(2 * day)
		ctx, cancel := context.WithCancel(w.ctx)
		w.stripe.InjectReads(idemtest.Delay(0), idemtest.Hang().With(idemtest.BeforeAccepting(func(idemtest.Request) { cancel() })))
		a := w.transfer("out-1", 90)
		_, err := w.Do(ctx, a.Intent, a.request())
		require.ErrorIs(t, err, idem.ErrUnknown)
		w.expect(idem.Succeeded, a)
		require.Equal(t, 4, w.logReads(), "three pages, and the one that was cut off")
		w.effects(1)
	})
	t.Run("names what is older than it reaches", func(t *testing.T) {
		w := newWorld(t)
		w.after(0)
		w.clock.Advance(40 * day)
		w.expect(idem.Succeeded, w.transfer("out-1", 90))
		gaps := w.stats().Uncovered
		require.Len(t, gaps, 1)
		require.Equal(t, epoch.Add(10*day), gaps[0].To)
	})
}

func TestAClockThatIsAYearAheadForAMoment(t *testing.T) {
	w := newWorld(t)
	w.after(0)
	wrong := w.otherPod(func(c *idem.Config) { c.Now = func() time.Time { return w.clock.Now().AddDate(1, 0, 0) } })
	wrong.expect(idem.Succeeded, w.transfer("done", 90))
	wrong.lose(idemtest.LoseRequest(), w.transfer("doubt", 90))
	require.ElementsMatch(t, []string{"done succeeded", "doubt unknown clock"}, w.after(time.Minute))
	w.clock.Advance(2 * day)
	w.refused(idem.ErrUnknown, w.transfer("doubt", 90))
	w.effects(1)
}
