package idemtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

const maxBodyBytes = 8 << 20

var errConnectionLost = fmt.Errorf("idemtest: the connection broke: %w", io.ErrUnexpectedEOF)

// exchange carries one request past its faults, to the provider and back.
type exchange struct {
	*world
	plan    *faultPlan
	request Request
	slow    *Gate // It holds the work of a delayed request.
	answer  *reply
	done    chan struct{}
}

// serve returns what the caller gets: an answer that is its own to change, or why
// it gets none.
func (s *Simulator) serve(r *http.Request, plan *faultPlan) (*reply, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1)); err != nil {
			return nil, fmt.Errorf("idemtest: reading the request: %w", err)
		}
	}
	if len(body) > maxBodyBytes {
		return &reply{status: http.StatusRequestEntityTooLarge, header: http.Header{}, body: []byte("idemtest: the body is over 8 MiB\n")}, nil
	}
	x := &exchange{world: s.world, plan: plan, done: make(chan struct{}), request: Request{
		Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, Key: r.Header.Get("Idempotency-Key"),
		Header: r.Header.Clone(), Body: string(body), Region: s.region,
	}}
	if plan.delay > 0 {
		x.slow = NewGate()
	}
	x.log()
	plan.holdRequest.pass(x.arrive)
	return x.await(r.Context())
}

func (x *exchange) log() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.request.Time = x.now()
	x.book.log(x.request)
}

func (x *exchange) notify(callback func(Request)) {
	if callback != nil {
		r := x.request
		r.Header = r.Header.Clone()
		callback(r)
	}
}

func (x *exchange) arrive() {
	x.notify(x.plan.before)
	finish := func() {}
	if !x.plan.intercepts || x.plan.executes {
		finish = x.begin(x.plan)
	}
	x.plan.holdExecution.pass(func() {
		x.slow.pass(func() {
			finish()
			x.leave()
		})
	})
}

// begin hands the provider one copy of the request, and returns what completes it.
func (x *exchange) begin(plan *faultPlan) (finish func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	c := &apiCall{Request: x.request, serial: x.next()}
	answer, work := x.accept(c, plan)
	return func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if work != nil {
			answer = work()
		}
		x.setAnswer(c, answer)
	}
}

func (x *exchange) setAnswer(c *apiCall, answer *reply) {
	x.answer = answer.with("Content-Type", "application/json")
	x.api.stamp(c, x.answer.header)
}

func (x *exchange) leave() {
	if x.plan.twice && x.answer != nil {
		x.log()
		x.begin(new(faultPlan))()
	}
	if x.plan.upfront != noProblem {
		x.mu.Lock()
		c := &apiCall{Request: x.request, serial: x.next()}
		x.setAnswer(c, x.api.problem(c, x.plan.upfront))
		x.mu.Unlock()
	}
	if canned := x.plan.canned; canned != nil {
		x.answer = &reply{status: canned.status, header: http.Header{}, body: canned.body}
		for name, values := range canned.header {
			for _, value := range values {
				x.answer.header.Add(name, value)
			}
		}
	}
	x.notify(x.plan.after)
	x.plan.holdAnswer.pass(func() { close(x.done) })
}

func (x *exchange) await(ctx context.Context) (*reply, error) {
	if x.slow != nil {
		select {
		case <-time.After(x.plan.delay):
		case <-ctx.Done():
		}
		x.slow.Release()
	}
	switch {
	case x.plan.hang:
		<-ctx.Done()
	case x.plan.lose:
		return nil, errConnectionLost
	default:
		select {
		case <-x.done:
		case <-ctx.Done():
		}
	}
	// An ended context always wins, so that the outcome is never left to select's coin.
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return x.answer, nil
}
