package idem

import (
	"context"
	"log/slog"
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
	defer d.release()
	start := func(op *Operation) *Operation { return enqueue(op, c.rules(op), c.Now()) }
	op, _, err := c.admit(ctx, d, start)
	if err != nil {
		return nil, err
	}
	op, err = c.update(ctx, op, func(op *Operation) (*Operation, error) { return start(op), nil })
	if err == nil && op.State.void() {
		err = outcome(op, nil)
	}
	return op, err
}

// Tx is the part of a [Client] that can join a transaction. Do cannot: its record
// must be committed before it sends, and must outlive a rollback.
type Tx struct{ client *Client }

// Tx returns Enqueue and Ack on a view of the client's store that works inside
// your transaction, such as sqlstore gives. Their writes may yet be rolled back,
// so they are neither logged nor told to OnTransition.
func (c *Client) Tx(store Store) Tx { return Tx{c.quietlyOn(store)} }

// Enqueue is [Client.Enqueue]. The worker sees the operation once you commit.
func (tx Tx) Enqueue(ctx context.Context, intent Intent, req *http.Request) (*Operation, error) {
	return tx.client.Enqueue(ctx, intent, req)
}

// Ack is [Client.Ack]. Roll back if it fails, and what you wrote about the outcome
// is written exactly once.
func (tx Tx) Ack(ctx context.Context, id string, revision int64) error {
	return tx.client.Ack(ctx, id, revision)
}

func (c *Client) quietlyOn(store Store) *Client {
	view := *c
	view.cfg.Store, view.cfg.Logger = store, slog.New(slog.DiscardHandler)
	view.cfg.OnTransition, view.cfg.BeforeSend = nil, nil
	return &view
}
