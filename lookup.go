package idem

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// Reconcile asks the provider what became of an operation, applies what it finds,
// and returns the record. It never sends the action.
//
// It errs only if it could not ask or could not save: an operation that is still
// in doubt, or whose provider has no lookup, is no error.
func (c *Client) Reconcile(ctx context.Context, id string) (*Operation, error) {
	op, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	r := c.rules(op)
	if !r.Lookup || (op.WindowOpened.IsZero() && op.ProviderRef == "") {
		if step := decide(op, r, c.Now()); step == StepReview || step == StepExpire {
			return c.update(ctx, op, c.touch)
		}
		return op, nil
	}
	found := c.lookup(ctx, []*Operation{op}, inTurn)[0]
	if found.err == nil && found.cause != nil && found.op.State == op.State {
		return found.op, newError(ErrUnknown, found.op, "could not ask the provider about %s", id).because(found.cause)
	}
	return found.op, found.err
}

// inquiry is the lookup of one operation.
type inquiry struct {
	op    *Operation
	hits  []Evidence
	cause error // why the provider could not be asked
	asked bool
	err   error // why the result could not be saved
}

// each calls do for 0 to n-1, and returns when all are done.
type each func(n int, do func(i int))

func inTurn(n int, do func(i int)) {
	for i := range n {
		do(i)
	}
}

// lookup asks one provider about its operations together, and stores what it finds.
func (c *Client) lookup(ctx context.Context, ops []*Operation, each each) []inquiry {
	began := c.Now()
	inquiries := c.inquire(ctx, ops)
	var hits []Evidence
	for _, q := range inquiries {
		hits = append(hits, q.hits...)
	}
	d, err := c.directory(c.detached(ctx), hits)
	each(len(inquiries), func(i int) {
		q := &inquiries[i]
		if q.err = err; err == nil && (len(q.hits) > 0 || ctx.Err() == nil) {
			q.err = c.weigh(c.detached(ctx), q, d, began)
		}
	})
	return inquiries
}

func (c *Client) inquire(ctx context.Context, ops []*Operation) []inquiry {
	l, err := c.reach(ctx, ops[0].Provider)
	inquiries := make([]inquiry, len(ops))
	var served []*Operation
	for i, op := range ops {
		q := &inquiries[i]
		if q.op, q.cause = op, err; err == nil {
			q.cause = l.serves(op)
		}
		if q.asked = q.cause == nil; q.asked {
			served = append(served, op)
		}
	}
	if served == nil {
		return inquiries
	}
	findings := l.provider.Lookup(ctx, c.getter(l), served)
	for i := range inquiries {
		switch q := &inquiries[i]; {
		case !q.asked:
		case len(findings) == 0:
			q.cause = errors.New("the provider gave no finding")
		default:
			q.hits, q.cause, findings = findings[0].Hits, findings[0].Err, findings[1:]
		}
	}
	return inquiries
}

func (c *Client) getter(l link) Getter {
	return func(ctx context.Context, u *url.URL, header http.Header) (*Response, error) {
		if !l.provider.Match(http.MethodGet, u).Served {
			return nil, fmt.Errorf("%s is not the provider's host", u.Host)
		}
		req := &Request{Method: http.MethodGet, URL: u, Header: header.Clone()}
		if req.Header == nil {
			req.Header = http.Header{}
		}
		result := c.exchange(ctx, l, req, time.Now().Add(c.cfg.Retry.Timeout))
		if result.Err != nil {
			return nil, result.Err
		}
		return &Response{StatusCode: result.Status, Header: result.Header, Body: result.Body}, nil
	}
}

// weigh applies an inquiry's hits, or records that it had none.
func (c *Client) weigh(ctx context.Context, q *inquiry, d directory, began time.Time) (err error) {
	prior, told := q.op, false
	// An object that moved money comes first: a refused try beside it is then known for another.
	slices.SortStableFunc(q.hits, func(a, b Evidence) int { return rank(&b) - rank(&a) })
	for _, hit := range q.hits {
		if hit.ID = ""; hit.Outcome == OutcomeExecuted || hit.Outcome == OutcomeDeclined {
			hit.ID = hit.Ref + " " + string(hit.Outcome) // so that it is not held against a decision twice
		}
		for _, v := range match(d, &hit, SourceLookup) {
			v.tidy()
			for _, op := range v.ops {
				f := v.fact
				if op.ID == prior.ID {
					op, f.prior, f.began, told = q.op, prior, began, true
				}
				if op.State.Settled() && f.ID == "" && f.objection == "" && op.objectionTo(&f) == "" {
					continue
				}
				if op, _, err = c.record(ctx, op, &f); err != nil {
					return err
				} else if op.ID == prior.ID {
					q.op = op
				}
			}
		}
	}
	if told || prior.State.Settled() {
		return nil
	}
	f := &fact{source: SourceLookup, prior: prior, began: began}
	switch {
	case !q.asked:
		f.unreachable(q.cause)
	case q.cause != nil:
		f.note = "the provider could not be asked"
	case len(q.hits) > 0:
		f.note = "what was found is about another operation"
	default:
		f.Outcome = OutcomeNotFound
	}
	q.op, _, err = c.record(ctx, q.op, f)
	return err
}

func rank(e *Evidence) int {
	return slices.Index([]Outcome{OutcomeDeclined, OutcomePending, OutcomeExecuted}, e.Outcome)
}
