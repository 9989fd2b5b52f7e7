package idem

import (
	"context"
	"errors"
	"strings"

	"github.com/idem/idem/internal/seal"
)

// repeat returns the operation that the draft's ID was first recorded for, if the
// draft is the same action.
func (c *Client) repeat(ctx context.Context, d *draft, first *Operation) (*Operation, error) {
	if err := c.compare(d, first); err != nil || d.op.SentSince.IsZero() || first.Provider == "" {
		return first, err
	}
	return c.update(ctx, first, func(op *Operation) (*Operation, error) {
		r := c.rules(op)
		return learnSent(op, d.op.SentSince, d.sentUnder, d.fingerprint(c.boxes[op.SecretID], op.ID, r), r, c.Now()), nil
	})
}

// compare returns nil if the draft repeats the action that first was recorded for.
func (c *Client) compare(d *draft, first *Operation) error {
	if first.State == Canceled && !d.op.SentSince.IsZero() && !first.knowsSentSince() {
		return newError(ErrUnknown, first, "%s was canceled, but older code may have sent it before that", first.ID)
	}
	if first.Provider == "" {
		return nil // canceled unseen: the ID is closed to every action
	}
	box, err := c.boxOf(first)
	if err != nil {
		return err
	}
	if box != c.box {
		if err := d.hash(box); err != nil {
			return invalid(first.ID, err)
		}
	}
	if d.unreachable != nil {
		subaccount := d.op.Scope.Subaccount
		d.op.Scope = first.Scope
		d.op.Scope.Subaccount = subaccount
	}
	fields := first.differences(&d.op)
	if fields == nil {
		return nil
	}
	list := strings.Join(fields, ", ")
	if i := strings.LastIndex(list, ", "); i >= 0 {
		list = list[:i] + " and" + list[i+1:]
	}
	mismatch := newError(ErrMismatch, first, "%s was recorded with another %s; nothing was sent", first.ID, list)
	mismatch.Fields = fields
	return mismatch
}

// admit returns the operation that has the draft's ID. If there is none, it
// records the one that start makes of the draft, and says so.
func (c *Client) admit(ctx context.Context, d *draft, start func(*Operation) *Operation) (op *Operation, created bool, err error) {
	// Most IDs are new, so write without looking, unless something comes before
	// the write that a repeat must not go through.
	look := d.op.Replaces != "" || d.unreachable != nil || c.cfg.BeforeSend != nil
	for try := range maxConflicts {
		if look || try > 0 {
			if op, err = c.Get(ctx, d.op.ID); err == nil {
				op, err = c.repeat(ctx, d, op)
				return op, false, err
			} else if !errors.Is(err, ErrNotFound) {
				return nil, false, err
			}
			if err = c.makeWay(ctx, d, try > 0); err != nil {
				return nil, false, err
			}
		}
		if d.op.SealedRequest == nil {
			m := message{Response{Header: d.req.Header, Body: d.req.Body}, d.req.URL.RawQuery}
			d.op.SealedRequest = sealMessage(c.box, seal.Request, d.op.ID, &m)
		}
		op = start(&d.op)
		if err = c.save(ctx, &d.op, op); err == nil && op.Replaces != "" {
			// Evidence against the predecessor may have come while there was nobody to warn.
			if old, err := c.Get(ctx, op.Replaces); err == nil {
				_ = c.warnSuccessors(ctx, old) // A failure must not strand the attempt that has begun.
			}
		}
		if !errors.Is(err, ErrConflict) {
			return op, err == nil, err
		}
	}
	return nil, false, storeError(d.op.ID, errors.New("its ID, key or Subject is held by a record that cannot be read yet"))
}

// makeWay finds what would keep a new record out, and then claims the place of
// the one that it replaces: last, since that cannot be taken back.
func (c *Client) makeWay(ctx context.Context, d *draft, conflicted bool) error {
	op := &d.op
	if d.unreachable != nil {
		kind := ErrNotExecuted
		if !op.SentSince.IsZero() {
			kind = ErrUnknown
		}
		return newError(kind, nil, "%s was neither recorded nor sent", op.ID).because(d.unreachable)
	}
	if !conflicted && op.Replaces == "" {
		return nil
	}
	named, err := c.list(ctx, Query{Names: []string{op.Key}})
	if err != nil {
		return err
	}
	for _, other := range named {
		if other.Key == op.Key && other.ID != op.ID {
			return newError(ErrInvalid, other, "the key of %s belongs to %s; nothing was sent", op.ID, other.ID)
		}
	}
	holder, err := c.holder(ctx, op.Subject)
	if err != nil {
		return err
	}
	if holder != nil && holder.ID != op.ID && holder.ID != op.Replaces {
		return newError(ErrUnresolved, holder, "the Subject of %s is taken by %s, which is %s; nothing was sent", op.ID, holder.ID, holder.State)
	}
	if op.Replaces == "" {
		return nil
	}
	return c.claim(ctx, op)
}
