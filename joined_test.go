package idem_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
)

// victim is a transaction in which one call fails. Like MySQL after a deadlock, it takes later calls.
type victim struct {
	idem.TxStore
	callsLeft int
}

func (v *victim) fails() bool {
	v.callsLeft--
	return v.callsLeft == -1
}

func (v *victim) Update(ctx context.Context, op *idem.Operation) error {
	if v.fails() {
		return errStore
	}
	return v.TxStore.Update(ctx, op)
}

func (v *victim) Get(ctx context.Context, id string) (*idem.Operation, error) {
	if v.fails() {
		return nil, errStore
	}
	return v.TxStore.Get(ctx, id)
}

func (v *victim) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	if v.fails() {
		return nil, errStore
	}
	return v.TxStore.List(ctx, q)
}

func TestAJoinedEnqueueReportsEveryErrorOfItsTransaction(t *testing.T) {
	for name, adjust := range map[string]func(action) action{
		"on a new Subject":            func(a action) action { return a.on("invoice-2") },
		"replacing":                   func(a action) action { return a.replacing("out-1") },
		"replacing, with the Subject": func(a action) action { return a.replacing("out-1").on("invoice-1") },
	} {
		t.Run(name, func(t *testing.T) {
			for calls := 0; ; calls++ {
				w := newWorld(t)
				w.enqueue(w.transfer("out-1", 90).on("invoice-1"))
				a, tx := adjust(w.transfer("out-2", 90)), &victim{w.store, calls}
				_, err := w.Tx(tx).Enqueue(w.ctx, a.Intent, a.request())
				if tx.callsLeft >= 0 {
					require.NoError(t, err)
					return
				}
				require.ErrorIs(t, err, errStore, "after %d calls", calls)
			}
		})
	}
}
