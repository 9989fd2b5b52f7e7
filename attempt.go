package idem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idem/idem/internal/seal"
	"github.com/idem/idem/internal/send"
)

// attempt is one send, from before its record to its answer.
type attempt struct {
	link
	req *Request
	// gate, if set, ends when the attempt may no longer start.
	gate context.Context
	// deadline is in real time. It is fixed before the record is written, so that it
	// lies inside the lease however long the write takes.
	deadline time.Time
	answer   answer
	// cause is why there is no answer, or why nothing was sent.
	cause error
}

// begin returns the change that records the attempt on op.
func (c *Client) begin(op *Operation, a *attempt) change {
	a.answer.prior, a.deadline = op, time.Now().Add(c.cfg.Retry.Timeout)
	return beginAttempt{a.credentialHash(c.boxNamed(op.secretID), op)}
}

// resend makes one attempt from the stored request, if that is still the next
// step. It returns a bare ErrConflict, having sent nothing, if op is out of date.
func (c *Client) resend(ctx context.Context, op *Operation, a *attempt) (*Operation, error) {
	gate := ctx
	if a.gate != nil {
		gate = a.gate
	}
	op, inTheWay, err := c.prepareSend(gate, op, a)
	switch {
	case gate.Err() != nil:
		return op, nil
	case err != nil:
		return op, err
	case inTheWay != nil:
		op, _, err = c.tryUpdate(ctx, op, *inTheWay) // It was found for this revision, and may not hold for a later one.
		return op, err
	}
	next, _, err := c.tryUpdate(ctx, op, c.begin(op, a))
	if err != nil || next.Attempts == op.Attempts { // BeforeSend may have waited past the window.
		return next, err
	}
	return c.send(ctx, next, a)
}

// prepareSend gets all that a send needs, or returns what stands in its way.
func (c *Client) prepareSend(ctx context.Context, op *Operation, a *attempt) (_ *Operation, inTheWay *obstacle, err error) {
	if inTheWay := c.openRequest(ctx, op, a); inTheWay != nil {
		return op, inTheWay, nil
	}
	if a.cause = c.askBeforeSend(ctx, op); a.cause != nil {
		return op, &obstacle{note: "held by BeforeSend"}, nil
	}
	// What follows comes last, because BeforeSend may wait for long.
	began := c.Now()
	if a.cause = c.coverLogFor(ctx, a.link, op); a.cause != nil {
		if op.State == Ready && op.expired(c.Now()) {
			return op, nil, logError(op.ID, a.cause) // Any write would cancel it.
		}
		a.cause = logError(op.ID, a.cause)
		return op, &obstacle{note: "waits until the provider's log has been read", passesSoon: true}, nil
	}
	if len(c.boxes) > 1 {
		if op, inTheWay, err = c.checkOlderKeys(ctx, op, a); err != nil || inTheWay != nil || !op.State.sendable() {
			return op, inTheWay, err
		}
	}
	predecessor, err := c.clearRelated(ctx, op, true)
	var refusal *conflict
	if errors.As(err, &refusal) {
		a.cause = refusal.err
		found := refusal.obstacleFor(op)
		if errors.Is(refusal, errScopeChanged) { // The offer can never be closed, so the wait would not end.
			found.reason = ReviewScopeChanged
		}
		return op, &found, nil
	}
	if err == nil && predecessor != nil {
		_, err = c.change(ctx, predecessor, releaseSubject{})
	}
	if err == nil && c.checksAreStale(began) {
		err = ErrConflict // The caller starts over.
	}
	return op, nil, err
}

// checkOlderKeys looks for a payment that op's ID has made under an older secret. It takes
// over op's own. That of another action keeps op from starting, since an ID pays only once.
func (c *Client) checkOlderKeys(ctx context.Context, op *Operation, a *attempt) (*Operation, *obstacle, error) {
	owners, err := c.ownersOfKeys(ctx, op)
	if err == nil {
		op, err = c.takeOverAmong(ctx, op, owners)
	}
	if err != nil || op.State != Ready || !slices.ContainsFunc(owners, op.isAnotherActionThan) {
		return op, nil, err
	}
	a.cause = errors.New("another action was sent under its ID, and the store has forgotten it")
	return op, &obstacle{reason: ReviewKeyConflict, note: a.cause.Error()}, nil
}

// openRequest gets the link and the stored request.
func (c *Client) openRequest(ctx context.Context, op *Operation, a *attempt) *obstacle {
	if a.link, a.cause = c.linkToSend(ctx, op); a.cause != nil {
		found := unreachable(a.cause)
		return &found
	}
	m, err := c.unseal(op, seal.Request, op.SealedRequest)
	if err == nil {
		a.req, err = m.request(op)
	}
	if err != nil {
		a.cause = err
		return &obstacle{reason: ReviewSecretMissing, note: "the stored request cannot be opened"}
	}
	if op.State == Unknown && !bytes.Equal(op.credentialHash, a.credentialHash(c.boxNamed(op.secretID), op)) {
		return &obstacle{reason: ReviewScopeChanged, closesWindow: true, note: "the key was sent under another credential"}
	}
	return nil
}

// unreachable says why linkTo failed, without the text of a user's error.
func unreachable(err error) obstacle {
	for _, lacking := range []error{errScopeChanged, errNoTokenOfGrant} {
		if errors.Is(err, lacking) {
			return obstacle{reason: ReviewScopeChanged, note: lacking.Error()}
		}
	}
	return obstacle{note: "could not get the credential"}
}

func (c *Client) askBeforeSend(ctx context.Context, op *Operation) error {
	if c.cfg.BeforeSend == nil {
		return nil
	}
	if err := c.callHook(ctx, "BeforeSend", func() error { return c.cfg.BeforeSend(ctx, op.Clone()) }); err != nil {
		return fmt.Errorf("held by BeforeSend: %w", err)
	}
	return nil
}

var errTooLate = errors.New("the time for the attempt ran out before it was sent")

// send makes the attempt that op, which is durable, has begun, and saves its answer.
func (c *Client) send(ctx context.Context, op *Operation, a *attempt) (*Operation, error) {
	// The process may have been frozen since it fixed the deadline, which real
	// time does not always show.
	result := send.Result{Err: errTooLate, Unsent: true}
	if now := c.Now(); !op.expired(now) && now.Before(op.Updated.Add(c.cfg.Retry.Timeout)) {
		result = c.exchange(ctx, a.link, a.req, a.deadline)
		c.watchForOutage(ctx, op, result)
	}
	a.read(op, result, c.Now())
	return c.saveAnswer(ctx, op, &a.answer)
}

// read turns what came of the request into the attempt's answer.
func (a *attempt) read(op *Operation, result send.Result, now time.Time) {
	ans := &a.answer
	ans.source, ans.attempt, ans.status, ans.repeated = SourceAnswer, op.Attempts, result.Status, result.Repeated
	a.cause = result.Err
	if result.Err != nil {
		ans.Retry, ans.note = !errors.Is(result.Err, send.ErrTooLarge), result.Err.Error()
		if result.Unsent {
			ans.Outcome = OutcomeUnsent
		}
		return
	}
	resp := &Response{StatusCode: result.Status, Header: result.Header, Body: result.Body}
	if result.Status/100 != 3 { // A redirect may come before or after the action.
		ans.Evidence = a.Read(op, resp)
	}
	ans.ID, ans.Response, ans.notBefore = "", resp, retryAfter(resp.Header, now)
	ans.makeStorable()
	if ans.repeated {
		ans.note = "the underlying HTTP transport may have sent it more than once"
	}
	if ans.hasObject() {
		a.lastAccepted.Store(now.UnixMicro())
	}
}
