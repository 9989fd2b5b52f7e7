package idem

import (
	"context"
	"errors"
	"strings"
)

// Cancel makes sure that nothing more is sent for the ID. It returns nil only if
// the ID will never execute: the operation is now Canceled, or had Failed.
//
// For an Unknown operation it returns [ErrUnknown]: sending stops, and the worker
// keeps looking. An Accepted one gives [ErrPending], and a Succeeded one
// [ErrExecuted]. An unseen ID gets a Canceled record, which turns away a Do that
// comes late.
func (c *Client) Cancel(ctx context.Context, id string) (*Operation, error) {
	entry := Entry{Source: SourceCaller, Note: "sending stopped"}
	op, err := c.Get(ctx, id)
	if errors.Is(err, ErrNotFound) {
		now := c.Now()
		unseen := &Operation{Intent: Intent{ID: id, Key: c.box.Key(id)}, State: Ready, Created: now}
		op = stop(unseen, entry, rules{}, now)
		if err = c.save(ctx, unseen, op); errors.Is(err, ErrConflict) {
			op, err = c.Get(ctx, id)
		}
	}
	if err != nil {
		return nil, err
	}
	return c.cancel(ctx, op, entry, func(*Operation) error { return nil })
}

// cancel stops op unless check objects to the stored record, and returns nil only
// if it will never execute.
func (c *Client) cancel(ctx context.Context, op *Operation, entry Entry, check func(*Operation) error) (*Operation, error) {
	op, err := c.update(ctx, op, func(op *Operation) (*Operation, error) {
		return stop(op, entry, c.rules(op), c.Now()), check(op)
	})
	switch {
	case err != nil:
		return op, err
	case op.contested() || !op.State.Settled():
		return op, outcome(op, nil)
	case op.State == Succeeded:
		return op, newError(ErrExecuted, op, "%s has executed, and cannot be canceled", op.ID)
	}
	return op, nil
}

// Decision is a person's word on an operation.
type Decision struct {
	// State is Succeeded if the action executed, and Failed if it did not.
	// Canceled does what [Client.Cancel] does, and records who asked for it.
	State State
	// Actor and Reason are required.
	Actor, Reason string
	// Revision is that of the record that the actor saw. Required.
	Revision int64
	// ProviderRef is the provider's ID for the object, if there is one.
	ProviderRef string
}

// Resolve settles an operation on a person's word, and ends its review.
//
// It returns [ErrConflict] if the history has grown since d.Revision, and refuses
// Failed with [ErrUnresolved] while an attempt could still reach the provider:
// until [Operation.QuietAt].
func (c *Client) Resolve(ctx context.Context, id string, d Decision) (*Operation, error) {
	if err := d.check(); err != nil {
		return nil, newError(ErrInvalid, nil, "the decision is invalid").because(err)
	}
	op, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	if d.State == Canceled {
		return c.cancel(ctx, op, Entry{Source: SourceOperator, Actor: d.Actor, Note: d.Reason}, d.checkRevision)
	}
	f := fact{source: SourceOperator, decision: &d, actor: d.Actor, note: d.Reason}
	if f.Ref, f.Outcome = d.ProviderRef, OutcomeDeclined; d.State == Succeeded {
		f.Outcome = OutcomeExecuted
	}
	if op, _, err = c.record(ctx, op, &f); err == nil && op.Subject != "" && !op.HoldsSubject {
		err = c.passSubject(ctx, Query{Subject: op.Subject})
	}
	return op, err
}

func (d *Decision) check() error {
	switch {
	case !d.State.Settled():
		return errors.New("its State must be Succeeded, Failed or Canceled")
	case strings.TrimSpace(d.Actor) == "":
		return errors.New("it needs an actor")
	case strings.TrimSpace(d.Reason) == "":
		return errors.New("it needs a reason")
	case d.Revision < 1:
		return errors.New("it needs the revision that the actor saw")
	}
	return errors.Join(checkText("the actor", d.Actor, maxName), checkText("the reason", d.Reason, maxText),
		checkText("the provider's reference", d.ProviderRef, maxName))
}

func (d *Decision) checkRevision(op *Operation) error {
	if d.Revision < op.lastChange() || d.Revision > op.Revision {
		return newError(ErrConflict, op, "%s is at revision %d, and the decision was made on %d; look at it again", op.ID, op.Revision, d.Revision)
	}
	return nil
}
