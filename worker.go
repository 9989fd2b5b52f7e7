package idem

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// Recover makes one pass over what is due. It resends, looks up and escalates
// Unknown and Accepted operations, sends enqueued ones, and tells handler
// the news. It never starts an operation that was not enqueued.
//
// The error is the first that the store gave. What the provider or the handler
// failed to do is counted in the summary, and tried again later.
func (c *Client) Recover(ctx context.Context, handler Handler) (Summary, error) {
	w, stop := c.newWorker(ctx)
	defer stop()
	var lanes sync.WaitGroup
	for _, l := range w.lanes() {
		lanes.Go(func() {
			l.pass()
			l.tasks.Wait()
		})
	}
	working, done := context.WithCancel(context.Background())
	go func() {
		lanes.Wait()
		done()
	}()
	if handler != nil {
		l := w.newsLane(handler)
		for sleep(working, c.cfg.Worker.Poll) { // a slow provider must not hold up the news
			l.pass()
		}
		l.pass()
		l.tasks.Wait()
	}
	<-working.Done()
	return w.summary, w.result()
}

// Run does what Recover does until ctx ends, and then returns nil. It logs errors
// and carries on. Any number of processes may run it on one store.
//
// Once ctx has ended it starts nothing. What is in flight gets five seconds to
// finish, and its outcome is saved.
func (c *Client) Run(ctx context.Context, handler Handler) error {
	w, stop := c.newWorker(ctx)
	defer stop()
	w.endless = true
	all := w.lanes()
	if handler != nil {
		all = append(all, w.newsLane(handler))
	}
	var lanes sync.WaitGroup
	for _, l := range all {
		lanes.Go(l.run)
	}
	lanes.Wait()
	return nil
}

// Summary counts what a pass did.
type Summary struct {
	// Sent counts attempts, and LookedUp the operations that a provider was asked about.
	Sent, LookedUp int
	// Settled and Flagged count operations that the pass settled, and put under review.
	Settled, Flagged int
	// Told counts the news that the handler acknowledged.
	Told int
	// Errors counts what has to be tried again, because the store, a lookup or the
	// handler failed.
	Errors int
}

const (
	// stopGrace lets an answer that is on its way arrive: cutting it off makes a doubt.
	stopGrace = 5 * time.Second
	// lookupLease keeps other pods from making the same listings.
	lookupLease = 5 * time.Minute
	hookLease   = time.Minute
	// lookupBatch is for operations that are not in doubt. Each is read by its
	// reference, so they have no listing to share.
	lookupBatch = 100
)

type worker struct {
	*Client
	starting context.Context // ends when nothing more may start
	ctx      context.Context // for what has started
	endless  bool            // another pass will follow

	mu      sync.Mutex
	summary Summary
	err     error
}

func (c *Client) newWorker(ctx context.Context) (*worker, func()) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleep(work, stopGrace)
		cancel()
	})
	return &worker{Client: c, starting: ctx, ctx: work}, func() {
		stop()
		cancel()
	}
}

// result is for when all tasks have ended.
func (w *worker) result() error { return cmp.Or(w.starting.Err(), w.err) }

// count adds to the summary what became of an operation.
func (w *worker) count(before, after *Operation, err error, add func(*Summary)) {
	if errors.Is(err, ErrConflict) { // another pod has it
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		if w.starting.Err() == nil {
			id := cmp.Or(before, &Operation{}).ID
			w.cfg.Logger.WarnContext(w.ctx, "idem: the worker could not use the store", "id", id, "error", err)
		}
		w.summary.Errors++
		w.err = cmp.Or(w.err, err)
		return
	}
	if after.State.Settled() && !before.State.Settled() {
		w.summary.Settled++
	}
	if after.Review != "" && after.Review != before.Review {
		w.summary.Flagged++
	}
	if add != nil {
		add(&w.summary)
	}
}
