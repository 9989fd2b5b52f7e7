package idem

import (
	"context"
	"time"
)

// saveTimeout is the least time that a write gets after its caller has gone.
const saveTimeout = 30 * time.Second

// grace is a deadline that many writes share, which spares each its own timer.
type grace struct {
	context.Context
	cancel context.CancelFunc // never needed: it ends by itself
	stale  time.Time
}

// detached returns a context for saving an outcome, which the caller's going away
// must not lose. It has ctx's values.
func (c *Client) detached(ctx context.Context) context.Context {
	g := c.grace.Load()
	if g == nil || time.Until(g.stale) <= 0 {
		g = &grace{stale: time.Now().Add(saveTimeout / 2)}
		g.Context, g.cancel = context.WithDeadline(context.Background(), g.stale.Add(saveTimeout))
		c.grace.Store(g)
	}
	return &withValues{g.Context, ctx}
}

type withValues struct {
	context.Context
	values context.Context
}

// Value asks the deadline first, since package context finds a parent to watch by it.
func (w *withValues) Value(key any) any {
	if v := w.Context.Value(key); v != nil {
		return v
	}
	return w.values.Value(key)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
