package idem

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/idem/idem/internal/seal"
)

// Result comes from [Client.Do] with nil and with each outcome error.
type Result struct {
	// Operation is the record as it is stored. It is nil if the call was refused,
	// and may be after an error of the store.
	Operation *Operation
	// Response is the provider's answer that agrees with the operation's state, or
	// while that is Unknown, the last one that this call got. It is nil if there
	// is none, as when a person or a report settled the operation.
	Response *Response
}

// Do makes the action that intent describes happen at most once, by sending req.
// It closes req's body.
//
// For an ID that it has seen, it does whatever is safe now: it returns the
// stored result, waits for a concurrent caller's, resends, or asks the provider.
// Only nil means that the action is done; the package's documentation has a table
// of the errors.
func (c *Client) Do(ctx context.Context, intent Intent, req *http.Request) (Result, error) {
	d, err := c.draft(ctx, &intent, req)
	if err != nil {
		return Result{}, err
	}
	defer d.release()
	// A new operation and its first attempt are recorded in one write.
	first := &d.first
	first.link, first.req, first.attended = d.link, d.req, true
	op, created, err := c.admit(ctx, d, func(op *Operation) *Operation {
		r := c.rules(op)
		if first.prior, first.cause = nil, nil; decide(op, r, c.Now()) == StepSend {
			first.cause = c.permit(ctx, op)
		}
		if now := c.Now(); first.cause == nil && decide(op, r, now) == StepSend {
			return first.begin(c, op, r, now)
		}
		return touch(op, r, c.Now())
	})
	switch {
	case err != nil:
		return Result{}, err
	case !created || (first.prior == nil && first.cause == nil):
		return c.drive(ctx, op, nil)
	case first.prior != nil:
		if op, err = c.send(ctx, op, first); err != nil {
			return Result{Operation: op}, err
		}
	}
	return c.drive(ctx, op, first)
}

// Resume is Do by ID, with the request that was stored.
func (c *Client) Resume(ctx context.Context, id string) (Result, error) {
	op, err := c.Get(ctx, id)
	if err == nil && op.SecretID != "" {
		_, err = c.boxOf(op)
	}
	if err != nil {
		return Result{}, err
	}
	return c.drive(ctx, op, nil)
}

// call is the progress of one Do.
type call struct {
	*Client
	op     *Operation
	last   *attempt
	sends  int
	looked bool
	cause  error // what keeps op from getting further
}

// drive takes the steps that are safe for op, until the call should return.
func (c *Client) drive(ctx context.Context, op *Operation, first *attempt) (Result, error) {
	k := call{Client: c, op: op, last: first}
	if first != nil {
		k.sends, k.cause = 1, first.cause
	}
	for more := !op.State.Settled(); more; {
		var err error
		if more, err = k.step(ctx); err != nil {
			return Result{Operation: k.op}, err
		}
	}
	return k.result(ctx)
}

func (k *call) step(ctx context.Context) (more bool, err error) {
	switch decide(k.op, k.rules(k.op), k.Now()) {
	case StepWait:
		return k.await(ctx)
	case StepSend:
		if k.last != nil && k.last.answer.futile() {
			_, err = k.lookUp(ctx)
			return false, err
		}
		return k.sendAgain(ctx)
	case StepLookup:
		if k.sends == 0 {
			return k.lookUp(ctx)
		}
	case StepReview, StepExpire:
		k.op, err = k.update(ctx, k.op, k.touch)
	}
	return false, err
}

func (c *Client) touch(op *Operation) (*Operation, error) {
	return touch(op, c.rules(op), c.Now()), nil
}

// await watches another caller's attempt until it ends or its lease does.
func (k *call) await(ctx context.Context) (more bool, err error) {
	lease := k.op.LeaseUntil
	// The count of real time ends the wait even under a clock that stands still.
	left := lease.Sub(k.Now())
	for pause := 2 * time.Millisecond; k.op.LeaseUntil.Equal(lease) && k.Now().Before(lease); pause = min(pause*3/2, time.Second/4) {
		if left < 0 || !sleep(ctx, pause) {
			return false, nil
		}
		left -= pause
		if k.op, err = k.reread(ctx, k.op); err != nil {
			return false, err
		}
	}
	// What the other caller has just learnt is as fresh as a lookup.
	return k.op.State != Accepted, nil
}

func (k *call) sendAgain(ctx context.Context) (more bool, err error) {
	policy := k.cfg.Retry
	if k.sends >= policy.Attempts || (k.last != nil && !k.last.answer.Retry) {
		return false, nil
	}
	wait := time.Duration(0)
	if !k.op.NotBefore.IsZero() {
		wait = k.op.NotBefore.Sub(k.Now())
	}
	if k.sends > 0 {
		wait = max(wait, jitter(k.op, backoff(policy.Delay, policy.MaxDelay, k.sends)))
	}
	if deadline, ok := ctx.Deadline(); wait > policy.MaxDelay || (ok && time.Until(deadline) < wait) || (wait > 0 && !sleep(ctx, wait)) {
		return false, nil
	}
	a := &attempt{attended: true}
	if k.op, err = k.resend(ctx, k.op, a); errors.Is(err, ErrConflict) {
		k.op, err = k.reread(ctx, k.op)
		return true, err
	}
	k.last, k.cause = a, a.cause
	k.sends++
	return true, err
}

func (k *call) lookUp(ctx context.Context) (more bool, err error) {
	if k.looked || !k.rules(k.op).Lookup {
		return false, nil
	}
	k.looked = true
	found := k.lookup(ctx, []*Operation{k.op}, inTurn)[0]
	k.op, k.cause = found.op, found.cause
	return true, found.err
}

func (k *call) result(ctx context.Context) (Result, error) {
	op := k.op
	result := Result{Operation: op}
	switch {
	case k.last != nil && k.last.answer.Response != nil && (op.State == Unknown || bytes.Equal(k.last.answer.sealed, op.SealedResponse)):
		result.Response = k.last.answer.Response
	case len(op.SealedResponse) > 0:
		m, err := k.unseal(op, seal.Response, op.SealedResponse)
		if err != nil {
			return result, err
		}
		result.Response = &m.Response
	}
	if k.cause == nil {
		k.cause = ctx.Err()
	}
	return result, outcome(op, k.cause)
}
