package idem

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/idem/idem/internal/seal"
)

// Client records, sends and reconciles operations. It is safe for concurrent
// use, starts nothing in the background, and needs no closing.
type Client struct {
	cfg   Config   // with its defaults filled in
	names []string // of cfg.Providers
	inner http.RoundTripper
	box   *seal.Box            // for new records
	boxes map[string]*seal.Box // by name
	grace *atomic.Pointer[grace]
}

// Get returns the operation with the ID, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, id string) (*Operation, error) {
	if err := checkID(id); err != nil {
		return nil, invalid(id, err)
	}
	op, err := c.cfg.Store.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, newError(ErrNotFound, nil, "no operation has the ID %s", id)
	case err != nil:
		return nil, storeError(id, err)
	}
	return op, nil
}

// List returns one page of operations: 100 if q.Limit is 0, and at most 1,000.
// For the next page, set q.After to q.Cursor of the last one, or use [Client.All].
func (c *Client) List(ctx context.Context, q Query) ([]*Operation, error) {
	err := errors.Join(checkText("Search", q.Search, maxName), checkText("Subject", q.Subject, maxName),
		checkText("Provider", q.Provider, maxName), checkText("Review", string(q.Review), maxName),
		checkText("After", q.After.ID, maxName))
	if q.Limit < 0 || q.Limit > maxPage {
		err = fmt.Errorf("the Limit must be between 0 and %d", maxPage)
	}
	if err != nil {
		return nil, newError(ErrInvalid, nil, "the query is invalid").because(err)
	}
	if q.Limit == 0 {
		q.Limit = 100
	}
	return c.list(ctx, q)
}

const maxPage = 1000

func (c *Client) list(ctx context.Context, q Query) ([]*Operation, error) {
	ops, err := c.cfg.Store.List(ctx, q)
	if err != nil {
		return ops, newError(ErrUnknown, nil, "could not list operations").because(err)
	}
	return ops, nil
}

// All yields every operation that matches q, reading q.Limit at a time. It ends
// with the first error.
func (c *Client) All(ctx context.Context, q Query) iter.Seq2[*Operation, error] {
	return func(yield func(*Operation, error) bool) {
		for page, err := range c.pages(ctx, q) {
			if err != nil {
				yield(nil, err)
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

func (c *Client) pages(ctx context.Context, q Query) iter.Seq2[[]*Operation, error] {
	if q.Limit == 0 {
		q.Limit = 500
	}
	return func(yield func([]*Operation, error) bool) {
		for q := q; ; {
			page, err := c.List(ctx, q)
			more := len(page) == q.Limit
			if more {
				q.After = q.Cursor(page[len(page)-1])
			}
			if !yield(page, err) || !more {
				return
			}
		}
	}
}

// Now returns the time by the client's clock, as records are dated.
func (c *Client) Now() time.Time { return instant(c.cfg.Now()) }

func (c *Client) provider(name string) Provider {
	if i := slices.Index(c.names, name); i >= 0 {
		return c.cfg.Providers[i]
	}
	return nil
}

func (c *Client) rules(op *Operation) rules {
	// Without its provider an operation keeps its recorded window and stays on the
	// schedule: reach stops each step here, and another pod may have the provider.
	r := rules{Terms{Retention: Forever, Lookup: true}, c.cfg.Retry.Timeout}
	if p := c.provider(op.Provider); p != nil {
		r.Terms = p.Terms(op)
	}
	return r
}

// maxConflicts ends a loop that cannot win, as inside a transaction whose
// snapshot hides the write that came first.
const maxConflicts = 200

// change makes the next revision of a record, or returns nil to leave it.
type change func(op *Operation) (*Operation, error)

// update stores what edit makes of op, and starts over from the stored record
// whenever another write came first. It returns the latest record that it knows.
func (c *Client) update(ctx context.Context, op *Operation, edit change) (*Operation, error) {
	for range maxConflicts {
		next, err := edit(op)
		if next == nil || err != nil {
			return op, err
		}
		if err = c.save(ctx, op, next); err == nil {
			return next, nil
		} else if !errors.Is(err, ErrConflict) {
			return op, err
		}
		if op, err = c.reread(ctx, op); err != nil {
			return op, err
		}
	}
	return op, storeError(op.ID, errors.New("other writes keep coming first"))
}

// reread returns the stored record, or op itself beside an error.
func (c *Client) reread(ctx context.Context, op *Operation) (*Operation, error) {
	stored, err := c.Get(ctx, op.ID)
	if err != nil {
		return op, newError(ErrUnknown, nil, "could not read %s again", op.ID).because(err)
	}
	return stored, nil
}

// save makes one write: next in place of before, or as a new record if that has
// no revision yet. It returns a bare ErrConflict if another write came first.
func (c *Client) save(ctx context.Context, before, next *Operation) (err error) {
	from := before.State
	if before.Revision == 0 {
		from, err = "", c.cfg.Store.Create(ctx, next)
	} else {
		if next.HoldsSubject && !before.HoldsSubject {
			// It has let go of its Subject, and must not fail for another having taken it.
			holder, err := c.holder(ctx, next.Subject)
			if err != nil {
				return err
			}
			next.HoldsSubject = holder == nil || holder.ID == next.ID
		}
		err = c.cfg.Store.Update(ctx, next)
	}
	switch {
	case errors.Is(err, ErrConflict):
		return ErrConflict
	case err != nil:
		return storeError(next.ID, err)
	case from != next.State || before.Review != next.Review:
		c.announce(ctx, from, next, next.Review != "" && next.Review != before.Review)
	}
	if before.HoldsSubject && !next.HoldsSubject {
		// The write stands, and the worker does this again before it tells the handler.
		_ = c.passSubject(ctx, Query{Subject: next.Subject, UnderReview: true})
	}
	return nil
}

func (c *Client) announce(ctx context.Context, from State, op *Operation, flagged bool) {
	level, text := slog.LevelDebug, "idem: transition"
	if flagged {
		level, text = slog.LevelWarn, "idem: needs review"
	}
	if c.cfg.Logger.Enabled(ctx, level) {
		c.cfg.Logger.Log(ctx, level, text, "id", op.ID, "provider", op.Provider,
			"from", from, "state", op.State, "review", op.Review, "attempts", op.Attempts)
	}
	if c.cfg.OnTransition != nil {
		c.cfg.OnTransition(ctx, from, op.Clone())
	}
}

// record applies a fact to op, and passes on what that means for others.
func (c *Client) record(ctx context.Context, op *Operation, f *fact) (*Operation, Effect, error) {
	op, effect, err := c.recordAlone(ctx, op, f)
	if err == nil {
		err = c.warnSuccessors(ctx, op)
	}
	return op, effect, err
}

func (c *Client) recordAlone(ctx context.Context, op *Operation, f *fact) (*Operation, Effect, error) {
	f.sealed = c.sealResponse(op, f.Response)
	var effect Effect
	op, err := c.update(ctx, op, func(op *Operation) (next *Operation, err error) {
		next, effect, err = apply(op, f, c.rules(op), c.Now())
		return next, err
	})
	return op, effect, err
}
