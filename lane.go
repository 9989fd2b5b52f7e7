package idem

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// lane is one kind of work, with slots of its own.
type lane struct {
	*worker
	pass  func()
	slots chan struct{}
	tasks sync.WaitGroup
	// listing is held during a lookup of doubts. Those that come due meanwhile
	// stay due, and share the next one.
	listing  sync.Mutex
	underWay sync.Map                  // of revisionOf
	lost     atomic.Pointer[Operation] // the last that another pod claimed first
	done     atomic.Int64              // in this pass
}

func (w *worker) newLane() *lane {
	return &lane{worker: w, slots: make(chan struct{}, w.cfg.Worker.Concurrency)}
}

// start runs task once a slot is free, unless the worker is stopping.
func (l *lane) start(group *sync.WaitGroup, task func()) bool {
	select {
	case l.slots <- struct{}{}:
	case <-l.starting.Done():
		return false
	}
	if l.starting.Err() != nil {
		<-l.slots
		return false
	}
	group.Go(func() {
		defer func() { <-l.slots }()
		task()
	})
	return true
}

// startOn is start for a task on op, unless an earlier pass has one under way.
func (l *lane) startOn(group *sync.WaitGroup, op *Operation, task func()) bool {
	key := revisionOf{op.ID, op.Revision}
	if _, underWay := l.underWay.LoadOrStore(key, nil); underWay {
		return true
	}
	return l.start(group, func() {
		defer l.underWay.Delete(key)
		task()
	})
}

type revisionOf struct {
	id       string
	revision int64
}

// claim is save, from a task. One that takes long lends its slot meanwhile: the row
// may be locked by somebody's transaction, which must not stall the others.
func (l *lane) claim(before, next *Operation) error {
	lending := time.AfterFunc(100*time.Millisecond, func() { <-l.slots })
	err := l.save(l.ctx, before, next)
	if !lending.Stop() {
		l.slots <- struct{}{}
	}
	return err
}

// each runs do for n items at the lane's concurrency, even while it is stopping.
func (l *lane) each(n int, do func(i int)) {
	var group sync.WaitGroup
	workers := min(n, cap(l.slots))
	for first := range workers {
		group.Go(func() {
			for i := first; i < n; i += workers {
				do(i)
			}
		})
	}
	group.Wait()
}

// due calls visit for each operation that q selects, until it returns false.
func (l *lane) due(q Query, visit func(*Operation) bool) {
	for page, err := range l.pages(l.starting, q) {
		if err != nil {
			l.count(nil, nil, err, nil)
		}
		for _, op := range page {
			// Pods that read the same page would fight over every row of it. The
			// loser moves on, and the next pass finds whatever both have left.
			if lost := l.lost.Swap(nil); lost != nil && l.endless && slices.Contains(page, lost) {
				break
			}
			if !visit(op) {
				return
			}
		}
	}
}

// count is the worker's, and notes for the lane how its claim on before went.
func (l *lane) count(before, after *Operation, err error, add func(*Summary)) {
	if errors.Is(err, ErrConflict) {
		l.lost.Store(before)
	} else if err == nil {
		l.done.Add(1)
	}
	l.worker.count(before, after, err, add)
}

// run makes passes until the worker stops.
func (l *lane) run() {
	for poll := l.cfg.Worker.Poll; l.starting.Err() == nil; {
		l.done.Store(0)
		began := time.Now()
		switch l.pass(); {
		case l.done.Load() == 0:
			// Finding nothing is slow beside another lane's backlog, so do it less often.
			sleep(l.starting, min(max(poll, 20*time.Since(began)), 10*poll))
		case l.done.Load() <= 4*int64(cap(l.slots)):
			sleep(l.starting, poll)
		}
	}
	l.tasks.Wait()
}
