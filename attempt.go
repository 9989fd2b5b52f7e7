package idem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/idem/idem/internal/seal"
	"github.com/idem/idem/internal/send"
)

// link is a provider with its present credential.
type link struct {
	provider   Provider
	credential Credential
}

func (l *link) authorize(ctx context.Context) (err error) {
	if l.credential, err = l.provider.Credential(ctx); err != nil {
		return fmt.Errorf("no credential: %w", err)
	}
	if !isFieldValue(l.credential.Value) {
		return errors.New("the credential has a control character, such as a line break")
	}
	l.credential.Header = http.CanonicalHeaderKey(l.credential.Header)
	return nil
}

func (l *link) fingerprint(box *seal.Box, id string, r rules) []byte {
	if !r.PerCredential {
		return nil
	}
	return box.Hash(seal.Credential, id, []byte(l.credential.Value))
}

var errScopeChanged = errors.New("the host, account or mode that it was recorded in is not configured")

// serves returns nil if the link acts in the scope that op was recorded in.
func (l *link) serves(op *Operation) error {
	scope := l.credential.Scope
	if scope.Subaccount = op.Scope.Subaccount; scope != op.Scope {
		return errScopeChanged
	}
	return nil
}

// reach returns the link to the named provider.
func (c *Client) reach(ctx context.Context, name string) (link, error) {
	l := link{provider: c.provider(name)}
	if l.provider == nil {
		return l, errScopeChanged
	}
	return l, l.authorize(ctx)
}

// exchange makes one request with the credential, which it adds to req.Header.
func (c *Client) exchange(ctx context.Context, l link, req *Request, deadline time.Time) send.Result {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if l.credential.Header != "" {
		req.Header[l.credential.Header] = []string{l.credential.Value}
	}
	return send.Once(ctx, c.inner, req.Method, req.URL, req.Header, req.Body, maxAnswer)
}

// attempt is one send, from before its record to its answer.
type attempt struct {
	link
	req      *Request
	attended bool
	// gate, if set, ends when the attempt may no longer start.
	gate context.Context

	prior    *Operation
	deadline time.Time // in real time

	answer fact
	// cause is why there is no answer, or why nothing was sent.
	cause error
}

// begin fixes the deadline before the write, so that it lies inside the lease
// however long the write takes.
func (a *attempt) begin(c *Client, op *Operation, r rules, now time.Time) *Operation {
	a.prior, a.deadline = op, time.Now().Add(r.timeout)
	return begin(op, a.fingerprint(c.boxes[op.SecretID], op.ID, r), r, now)
}

func (c *Client) permit(ctx context.Context, op *Operation) error {
	if c.cfg.BeforeSend == nil {
		return nil
	}
	if err := c.cfg.BeforeSend(ctx, op.Clone()); err != nil {
		return fmt.Errorf("held by BeforeSend: %w", err)
	}
	return nil
}

// resend makes one attempt from the stored request, if that is still the next
// step. It returns ErrConflict, having sent nothing, if op is out of date.
func (c *Client) resend(ctx context.Context, op *Operation, a *attempt) (*Operation, error) {
	gate := ctx
	if a.gate != nil {
		gate = a.gate
	}
	hold := c.clear(gate, op, a)
	if gate.Err() != nil {
		return op, nil
	}
	if hold != nil {
		op, _, err := c.record(ctx, op, hold)
		return op, err
	}
	r, now := c.rules(op), c.Now()
	if decide(op, r, now) != StepSend { // BeforeSend may have waited for long
		return op, nil
	}
	next := a.begin(c, op, r, now)
	if err := c.save(ctx, op, next); err != nil {
		return op, err
	}
	return c.send(ctx, next, a)
}

// clear gets all that a send needs, or returns the fact that stands in its way.
func (c *Client) clear(ctx context.Context, op *Operation, a *attempt) *fact {
	hold := &fact{source: SourceIdem, attended: a.attended}
	if a.link, a.cause = c.reach(ctx, op.Provider); a.cause == nil {
		a.cause = a.serves(op)
	}
	if a.cause != nil {
		return hold.unreachable(a.cause)
	}
	m, err := c.unseal(op, seal.Request, op.SealedRequest)
	if err == nil {
		a.req, err = m.request(op)
	}
	if a.cause = err; err != nil {
		hold.objection, hold.note = ReviewSecretMissing, "the stored request cannot be opened"
		return hold
	}
	if op.State == Unknown && !bytes.Equal(op.CredentialHash, a.fingerprint(c.boxes[op.SecretID], op.ID, c.rules(op))) {
		hold.objection, hold.closesWindow, hold.note = ReviewScopeChanged, true, "the key was sent under another credential"
		return hold
	}
	if a.cause = c.permit(ctx, op); a.cause != nil {
		hold.note = "held by BeforeSend"
		return hold
	}
	return nil
}

// unreachable notes why reach or serves failed, without the text of a user's error.
func (f *fact) unreachable(err error) *fact {
	f.note = "no credential could be had"
	if errors.Is(err, errScopeChanged) {
		f.objection, f.note = ReviewScopeChanged, errScopeChanged.Error()
	}
	return f
}

// send makes the attempt that op, which is durable, has begun, and saves its answer.
func (c *Client) send(ctx context.Context, op *Operation, a *attempt) (*Operation, error) {
	// The process may have been frozen since it fixed the deadline, which real
	// time does not always show.
	result := send.Result{Err: errors.New("the time for the attempt ran out before it was sent"), Unsent: true}
	if now := c.Now(); !op.expired(now) && now.Before(op.Updated.Add(c.cfg.Retry.Timeout)) {
		result = c.exchange(ctx, a.link, a.req, a.deadline)
	}
	f := &a.answer
	*f = fact{source: SourceAnswer, attempt: op.Attempts, prior: a.prior, attended: a.attended, status: result.Status, repeated: result.Repeated}
	switch a.cause = result.Err; {
	case result.Err != nil:
		f.Retry, f.note = !errors.Is(result.Err, send.ErrTooLarge), result.Err.Error()
		if result.Unsent {
			f.Outcome = OutcomeUnsent
		}
	default:
		resp := &Response{StatusCode: result.Status, Header: result.Header, Body: result.Body}
		if result.Status/100 != 3 { // a redirect may come before or after the action
			f.Evidence = a.provider.Read(op, resp)
		}
		f.ID, f.Response, f.notBefore = "", resp, retryAfter(resp.Header, c.Now)
		if f.repeated {
			f.note = "a layer beneath idem may have sent it more than once"
		}
		f.tidy()
	}
	op, _, err := c.record(c.detached(ctx), op, f)
	return op, err
}

// maxRetryAfter keeps a wild header from shelving an operation.
const maxRetryAfter = time.Hour

func retryAfter(header http.Header, now func() time.Time) time.Time {
	value := header.Get("Retry-After")
	if value == "" {
		return time.Time{}
	}
	at, _ := http.ParseTime(value)
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		at = now().Add(time.Duration(seconds) * time.Second)
	}
	if at.IsZero() {
		return at
	}
	return instant(earliest(at, now().Add(maxRetryAfter)))
}
