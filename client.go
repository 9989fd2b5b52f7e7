package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/idem/idem/internal/breaker"
	"github.com/idem/idem/internal/cache"
	"github.com/idem/idem/internal/flight"
	"github.com/idem/idem/internal/seal"
)

// Client records, sends and reconciles operations. It is safe for concurrent
// use, starts nothing in the background, and needs no closing.
type Client struct {
	cfg   Config // with its defaults filled in
	store timedStore
	inner http.RoundTripper
	// boxes are the secrets. The first is for new records.
	boxes []*seal.Box
	// view is set in the copy of a client that Tx or DryRun makes.
	view view
	// inWorker is set in the copy that Run or Recover works with.
	inWorker *workerMemory
	*podState
}

// workerMemory spares the worker a question for each of many operations.
type workerMemory struct {
	// unknownTenants has when ProviderFor last said that it lacks a name.
	unknownTenants *cache.Cache[string, moment]
}

// view says that a client's writes may never take effect. Such a client changes
// nothing at a provider, and reads no log.
type view int

const (
	noView view = iota
	txView
	dryRunView
)

// podState is what one process keeps in memory. Nothing in it is needed for safety.
type podState struct {
	accounts accounts
	tokens   tokens
	logs     logCache
	outages  *breaker.Set
	hosts    breaker.Hosts
	troubles troubles
	unsaved  unsavedAnswers
	// calls lets the callers of one ID share their attempts.
	calls flight.Group[string, *call]
	// acksInTx says that Tx.Ack has been called.
	acksInTx atomic.Bool
	// notifier is that of Run, while it runs with a handler.
	notifier atomic.Pointer[notifier]
}

// Get returns the operation with the ID, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, id string) (*Operation, error) {
	if err := checkID(id); err != nil {
		return nil, invalid(id, err)
	}
	op, err := c.store.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, newError(ErrNotFound, nil, "no operation has the ID %s", id)
	case err != nil:
		return nil, storeError(id, err)
	}
	return op, nil
}

// find is Get, but returns nil and no error if there is no such operation.
func (c *Client) find(ctx context.Context, id string) (*Operation, error) {
	op, err := c.Get(ctx, id)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return op, err
}

const (
	defaultPage = 100
	maxPage     = 1000
)

// List returns one page of operations: 100 if q.Limit is 0, and at most 1,000.
// For the next page, set q.After to q.Cursor of the last one, or use [Client.All].
//
// If some records cannot be read, it returns the others, and an error that wraps
// a [*DamagedError].
func (c *Client) List(ctx context.Context, q Query) ([]*Operation, error) {
	if err := q.prepare(maxPage); err != nil {
		return nil, err
	}
	if q.Limit == 0 {
		q.Limit = defaultPage
	}
	return c.list(ctx, q)
}

// Totals counts and adds up the operations that match q, in the database. With a
// Limit it counts at most that many.
func (c *Client) Totals(ctx context.Context, q Query) ([]Total, error) {
	if err := q.prepare(max(q.Limit, 0)); err != nil {
		return nil, err
	}
	totals, err := c.store.Totals(ctx, q)
	if err != nil {
		return nil, newError(ErrUnknown, nil, "could not count operations").because(err)
	}
	return totals, nil
}

// prepare checks a caller's query, and lets it search by a whole mark.
func (q *Query) prepare(maxLimit int) error {
	err := errors.Join(
		checkText("Search", q.Search, maxName), checkText("Subject", q.Subject, maxName),
		checkText("Provider", q.Provider, maxName), checkText("Subaccount", q.Subaccount, maxName),
		checkText("Kind", q.Kind, maxName), checkText("Currency", q.Currency, maxName),
		checkText("Review", string(q.Review), maxName), checkText("After", q.After.ID, maxName))
	if q.Limit < 0 || q.Limit > maxLimit {
		err = fmt.Errorf("the Limit must be between 0 and %d", maxPage)
	}
	if err != nil {
		return newError(ErrInvalid, nil, "the query is invalid").because(err)
	}
	q.Search, q.Currency = keyOfMark(q.Search), strings.ToUpper(q.Currency)
	return nil
}

func (c *Client) list(ctx context.Context, q Query) ([]*Operation, error) {
	ops, err := c.store.List(ctx, q)
	if err != nil {
		return ops, newError(ErrUnknown, nil, "could not list operations").because(err)
	}
	return ops, nil
}

// All yields every operation that matches q, reading q.Limit at a time. It ends with
// the first error, except that you may go on after one that wraps a [*DamagedError].
func (c *Client) All(ctx context.Context, q Query) iter.Seq2[*Operation, error] {
	return func(yield func(*Operation, error) bool) {
		for page, err := range pages(ctx, &q, c.List) {
			if err != nil && !yield(nil, err) {
				return
			}
			for _, op := range page {
				if !yield(op, nil) {
					return
				}
			}
		}
	}
}

// pages reads q anew for each page, so the caller may narrow it on the way.
func pages(ctx context.Context, q *Query, list func(context.Context, Query) ([]*Operation, error)) iter.Seq2[[]*Operation, error] {
	return func(yield func([]*Operation, error) bool) {
		for after := q.After; ; {
			next := *q
			next.After, next.Limit = after, cmp.Or(q.Limit, 500)
			page, err := list(ctx, next)
			more := len(page) == next.Limit
			if more {
				after = q.Cursor(page[len(page)-1])
			}
			if !yield(page, err) || !more {
				return
			}
		}
	}
}

// damagedIDs returns the records that err names as unreadable, if it is about those.
func damagedIDs(err error) []string {
	if err == nil {
		return nil
	}
	var damaged *DamagedError
	if errors.As(err, &damaged) {
		return damaged.IDs
	}
	return nil
}

// Now returns the time by the client's clock, as records are dated.
func (c *Client) Now() time.Time { return instant(c.cfg.Now()) }

// moment is a time by the client's clock and in real time, since either may stand still.
type moment struct{ clock, real time.Time }

func (c *Client) moment() moment { return moment{c.Now(), time.Now()} }

// isWithin reports whether m lies less than d back, by both clocks.
func (c *Client) isWithin(m moment, d time.Duration) bool {
	return time.Since(m.real) < d && c.Now().Sub(m.clock).Abs() < d
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
