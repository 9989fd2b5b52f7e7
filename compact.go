package idem

import (
	"context"
	"sync/atomic"
	"time"
)

// Compact drops the stored responses of the operations that were settled before
// the given time, are acknowledged and need no review, and returns their number.
// The records stay, so their IDs cannot be paid again, and a repeat still gets its
// outcome or ErrMismatch.
func (c *Client) Compact(ctx context.Context, before time.Time) (int, error) {
	if before.IsZero() {
		return 0, nil
	}
	var dropped atomic.Int64
	w, stop := c.newWorker(ctx)
	defer stop()
	l := w.newLane()
	l.due(Query{Before: before, HasBodies: true}, func(op *Operation) bool {
		if op.Unfinished() || op.News != 0 || !op.Since.Before(before) {
			return true
		}
		return l.start(&l.tasks, func() {
			l.count(op, op, c.save(w.ctx, op, compact(op, c.Now())), func(*Summary) { dropped.Add(1) })
		})
	})
	l.tasks.Wait()
	return int(dropped.Load()), w.result()
}

// Erase does to one settled operation what Compact does, whatever its age and
// whether or not it is acknowledged. An open one gives [ErrUnresolved]: its
// request may be needed yet.
func (c *Client) Erase(ctx context.Context, id string) (*Operation, error) {
	op, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.update(ctx, op, func(op *Operation) (*Operation, error) {
		switch {
		case !op.State.Settled():
			return nil, newError(ErrUnresolved, op, "%s is %s; its bodies can be erased once it is settled", op.ID, op.State)
		case op.Compacted:
			return nil, nil
		}
		return compact(op, c.Now()), nil
	})
}

func compact(op *Operation, now time.Time) *Operation {
	next := op.advance(now)
	next.SealedRequest, next.SealedResponse, next.Compacted = nil, nil, true
	return next
}
