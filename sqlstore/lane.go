package sqlstore

import (
	"context"
	"database/sql"
	"runtime"
	"sync"
	"time"
)

const (
	fairBatch     = 24 // large enough to be worth a commit of its own
	maxBatch      = 256
	maxBatchBytes = 1 << 20
	maxLoneTurn   = time.Second
	maxBatchTime  = 2 * patience
)

// lane gathers the jobs that arrive while the database is busy, and runs them
// together. Nobody waits for company: a batch is as large as the load makes it.
type lane[Job any] struct {
	run func(context.Context, []Job) error
	db  *sql.DB
	// width is how many batches may run at once.
	width int

	mu      sync.Mutex
	running int
	waiting []*batch[Job]
	crowded bool // the last batch had several jobs
	lone    *loneTurn
}

// loneTurn is the time in which a caller who found the lane idle runs its own
// job. Others wait only so long for it: its connection may be dead.
type loneTurn struct{ overdue *time.Timer }

type batch[Job any] struct {
	jobs    []Job
	callers []context.Context
	bytes   int
	done    chan struct{}
	err     error
}

func (b *batch[Job]) full() bool { return len(b.jobs) >= maxBatch || b.bytes >= maxBatchBytes }

// mayRun reports whether b is to run beside so many others, rather than grow.
func (l *lane[Job]) mayRun(b *batch[Job], others int) bool {
	switch {
	case others >= l.width:
		return false
	case others == 0 || b.full():
		return true
	}
	// A further batch keeps the database at work while the others sync. That
	// does not pay if the pool throws idle connections away, as it does by default.
	return len(b.jobs) >= fairBatch*others*others && l.db.Stats().MaxIdleClosed == 0
}

// do returns the error of the batch that ran job. If ctx ends first, the job may
// still be running, and the caller must not touch it again.
func (l *lane[Job]) do(ctx context.Context, job Job, bytes int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	if l.running == 0 && !l.crowded {
		turn := new(loneTurn)
		l.running, l.lone = 1, turn
		l.mu.Unlock()
		defer l.handOver(turn)
		return l.run(ctx, []Job{job})
	}
	if turn := l.lone; turn != nil && turn.overdue == nil {
		turn.overdue = time.AfterFunc(maxLoneTurn, func() { l.handOver(turn) })
	}
	if n := len(l.waiting); n == 0 || l.waiting[n-1].full() {
		l.waiting = append(l.waiting, &batch[Job]{done: make(chan struct{})})
	}
	b := l.waiting[len(l.waiting)-1]
	b.jobs, b.callers, b.bytes = append(b.jobs, job), append(b.callers, ctx), b.bytes+bytes
	if l.mayRun(b, l.running) {
		l.running++
		go l.drain()
	}
	l.mu.Unlock()
	select {
	case <-b.done:
		if err := ctx.Err(); err != nil {
			return err // The job may have been left out.
		}
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// handOver ends a lone caller's turn, without making it serve those who came meanwhile.
func (l *lane[Job]) handOver(turn *loneTurn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lone != turn {
		return
	}
	l.lone = nil
	if turn.overdue != nil {
		turn.overdue.Stop()
	}
	if len(l.waiting) > 0 {
		go l.drain()
	} else {
		l.running--
	}
}

func (l *lane[Job]) drain() {
	for {
		runtime.Gosched() // Callers that are ready to run can still join.
		b := l.next()
		if b == nil {
			return
		}
		wanted := b.jobs[:0]
		for i, job := range b.jobs {
			if b.callers[i].Err() == nil {
				wanted = append(wanted, job)
			}
		}
		if len(wanted) > 0 {
			// No caller's context may end the work of the others.
			ctx, cancel := context.WithTimeout(context.Background(), maxBatchTime)
			b.err = l.run(ctx, wanted)
			cancel()
		}
		close(b.done)
	}
}

func (l *lane[Job]) next() *batch[Job] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 || !l.mayRun(l.waiting[0], l.running-1) {
		l.running--
		return nil
	}
	b := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	l.crowded = len(b.jobs) > 1
	return b
}

// turns lets as many callers work at once as it has capacity.
type turns chan struct{}

func (t turns) take(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
