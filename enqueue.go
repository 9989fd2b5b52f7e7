package idem

import (
	"context"
	"net/http"
)

// Enqueue records the action as Do would, and leaves the sending to the worker.
// A repeat changes nothing. It returns [ErrFailed] or [ErrCanceled] for an ID that
// will never execute, and [ErrUnknown] if that state is under review. Otherwise it
// returns nil once the record is durable.
func (c *Client) Enqueue(ctx context.Context, intent Intent, req *http.Request) (*Operation, error) {
	d, err := c.draft(ctx, &intent, req)
	if err != nil {
		return nil, err
	}
	op, created, err := c.admit(ctx, d, entrance{firstChange: func(bool) change { return enqueue{} }})
	if err != nil {
		return nil, err
	}
	if !created && op.expired(c.Now()) {
		op, err = c.catchUpOn(ctx, op) // The write would cancel it.
	}
	if !created && err == nil {
		op, err = c.changeDurably(ctx, op, enqueue{})
	}
	if err == nil && op.State.hadNoEffect() {
		err = outcomeError(op, nil)
	}
	return op, err
}

// Tx is the part of a [Client] that can join a transaction. Do cannot: its record
// must be committed before it sends, and must outlive a rollback.
type Tx struct{ client *Client }

// Tx returns Enqueue and Ack on a view of the client's store that works inside
// your transaction, such as sqlstore gives. Their writes may yet be rolled back,
// so they are neither logged nor told to OnTransition.
func (c *Client) Tx(store TxStore) Tx { return Tx{c.viewOn(store, txView)} }

// Enqueue is [Client.Enqueue]. The worker sees the operation once you commit.
func (tx Tx) Enqueue(ctx context.Context, intent Intent, req *http.Request) (*Operation, error) {
	return tx.client.Enqueue(ctx, intent, req)
}

// Ack is [Client.Ack]. Roll back if it fails, and what you wrote about the outcome
// is written exactly once.
func (tx Tx) Ack(ctx context.Context, id string, revision int64) error {
	tx.client.acksInTx.Store(true)
	return tx.client.Ack(ctx, id, revision)
}

func (c *Client) viewOn(store TxStore, v view) *Client {
	copied := *c
	copied.store.tx, copied.view = store, v
	return &copied
}

// onlyInTx filters the error of a step that may fail. In a transaction no step may: the
// error can have rolled back all that came before, and the caller must not commit.
func (c *Client) onlyInTx(err error) error {
	if c.view != txView || damagedIDs(err) != nil {
		return nil
	}
	return err
}
