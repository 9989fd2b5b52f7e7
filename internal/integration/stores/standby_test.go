package stores

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/pgtest"
)

func TestAStandbyIsNeverRead(t *testing.T) {
	t.Parallel()
	primary := pgtest.Private(t)
	address := primary.Database(t)
	database{pgxStdlib, address}.open(t)
	stale := primary.Standby(t).Address(t, address)
	for _, driver := range postgresDrivers {
		d := database{driver, stale}
		_, err := d.newStore(t, d.pool(t))
		assert.ErrorContains(t, err, "standby")

		// The address of an open store can come to lead to a standby, and back again.
		proxy := pgtest.NewProxy(t, address)
		store, _ := database{driver, proxy.URL()}.open(t)
		proxy.SwitchTo(stale)
		for name, call := range cheapCalls(t.Context(), store) {
			assert.ErrorContains(t, call(), "standby", name)
		}
		assert.ErrorContains(t, errOf(store.Get(t.Context(), "a")), "standby")
		assert.ErrorContains(t, errOf(store.Checkpoint(t.Context(), "log", "a")), "standby")
		assert.ErrorContains(t, store.Create(t.Context(), inFlight("a")), "standby")
		proxy.SwitchTo(address)
		assert.NoError(t, store.Create(t.Context(), inFlight(string(driver))))
	}
}

// cancelWaits cancels each commit that waits for the standby, until stop is called.
func cancelWaits(t *testing.T, admin *sql.DB) (stop func() (canceled int)) {
	ctx, cancel := context.WithCancel(t.Context())
	total := make(chan int)
	go func() {
		canceled := 0
		for ctx.Err() == nil {
			var n int
			assert.NoError(t, admin.QueryRow("SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").Scan(&n))
			canceled += n
			time.Sleep(2 * time.Millisecond)
		}
		total <- canceled
	}()
	return func() int {
		cancel()
		return <-total
	}
}

func TestAWriteThatTheSynchronousStandbyLacksIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	primary := pgtest.Private(t)
	address := primary.Database(t)
	_, admin := database{pgxStdlib, address}.open(t)
	standby := primary.Standby(t)
	primary.Set(t, "synchronous_standby_names", "*")

	for _, driver := range postgresDrivers {
		store, _ := database{driver, address}.open(t)
		id := func(name string) string { return string(driver) + "-" + name }
		briefly := func(write func(context.Context, *idem.Operation) error, op *idem.Operation) error {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			return write(ctx, op)
		}
		create := func(name string) error { return briefly(store.Create, inFlight(id(name))) }
		holder, rival := inFlight(id("holder")), inFlight(id("rival"))
		holder.Subject, holder.HoldsSubject, rival.Subject = id("invoice"), true, id("invoice")
		require.NoError(t, store.Create(t.Context(), rival))
		rival.Revision, rival.HoldsSubject = 2, true
		require.NoError(t, store.Create(t.Context(), inFlight(id("confirmed"))))
		require.ErrorIs(t, store.Create(t.Context(), inFlight(id("confirmed"))), idem.ErrConflict)
		require.NoError(t, standby.Stop())

		require.ErrorIs(t, create("repeated"), context.DeadlineExceeded)
		stop := cancelWaits(t, admin)
		assert.ErrorIs(t, create("canceled"), context.DeadlineExceeded)
		assert.ErrorIs(t, briefly(store.Create, holder), context.DeadlineExceeded)
		assert.Positive(t, stop())
		assert.ErrorIs(t, briefly(store.Update, rival), context.DeadlineExceeded, "a conflict would say that the holder is safe")
		require.NoError(t, errOf(store.Get(t.Context(), id("repeated"))), "the primary shows it")
		assert.ErrorIs(t, create("repeated"), context.DeadlineExceeded, "a conflict would say that the record is safe")

		// In a caller's transaction, it is the commit that waits.
		committed := make(chan error, 2)
		for _, write := range []func(idem.TxStore) error{
			func(view idem.TxStore) error { return view.Create(t.Context(), inFlight(id("repeated"))) },
			func(view idem.TxStore) error { return view.Update(t.Context(), rival) },
		} {
			go func() {
				committed <- inTx(t, store, func(view idem.TxStore) error {
					assert.ErrorIs(t, write(view), idem.ErrConflict)
					return nil
				})
			}()
		}
		select {
		case err := <-committed:
			t.Fatal("the transaction did not wait for the standby: ", err)
		case <-time.After(200 * time.Millisecond):
		}
		require.NoError(t, standby.Restart())
		require.NoError(t, errors.Join(<-committed, <-committed))
		assert.ErrorIs(t, store.Create(t.Context(), inFlight(id("repeated"))), idem.ErrConflict)
	}
}

func TestNothingIsPromisedOrSentWithoutTheSynchronousStandby(t *testing.T) {
	t.Parallel()
	primary := pgtest.Private(t)
	store, admin := database{pgxStdlib, primary.Database(t)}.open(t)
	s := newShop(t, store, epoch)
	intent, req := s.transfer(t, "earlier")
	require.NoError(t, errOf(s.Do(t.Context(), intent, req)))
	intent, req = s.transfer(t, "canceled")
	require.NoError(t, errOf(s.Enqueue(t.Context(), intent, req)))
	primary.Set(t, "synchronous_standby_names", "*")

	briefly := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	stop := cancelWaits(t, admin)
	for range 2 {
		intent, req = s.transfer(t, "enqueued")
		assert.Error(t, errOf(s.Enqueue(briefly(), intent, req)))
		intent, req = s.transfer(t, "sent")
		assert.Error(t, errOf(s.Do(briefly(), intent, req)))
		assert.Error(t, errOf(s.Cancel(briefly(), "canceled")))
	}
	assert.Positive(t, stop())
	require.NoError(t, errOf(store.Get(t.Context(), "enqueued")), "the primary shows it")
	assert.Equal(t, 1, s.stripe.WriteCount())
}
