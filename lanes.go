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
	listing sync.Mutex
	lost    atomic.Pointer[Operation] // the last that another pod claimed first
	done    atomic.Int64              // in this pass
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

// lanes gives each provider one for its doubts and one for the rest, so that
// neither a slow provider nor a long queue lets a window close.
func (w *worker) lanes() []*lane {
	var lanes []*lane
	add := func(q Query, pass func(*lane, Query)) {
		l := w.newLane()
		l.pass = func() {
			q.WorkDue = w.Now()
			pass(l, q)
		}
		lanes = append(lanes, l)
	}
	for _, name := range w.names {
		add(Query{Provider: name, States: []State{Unknown}}, (*lane).passDoubts)
		add(Query{Provider: name, States: []State{Ready, Accepted}}, (*lane).passInOrder)
	}
	add(Query{ExceptProviders: w.names}, (*lane).passInOrder) // to be flagged, not forgotten
	return lanes
}

// passDoubts resends first what has the least time left, and then looks up all
// the rest together.
func (l *lane) passDoubts(q Query) {
	var sends, lookups []*Operation
	l.due(q, func(op *Operation) bool {
		if op.SealedRequest = nil; decide(op, l.rules(op), q.WorkDue) == StepLookup {
			lookups = append(lookups, op)
		} else {
			sends = append(sends, op)
		}
		return true
	})
	slices.SortStableFunc(sends, func(a, b *Operation) int { return a.WindowCloses.Compare(b.WindowCloses) })

	// The bodies were let go, to hold many records at once; fresh reads them again.
	var sending sync.WaitGroup
	futile := make([]*Operation, len(sends))
	for i, op := range sends {
		l.start(&sending, func() {
			if op = l.fresh(op); op != nil {
				futile[i] = l.work(op)
			}
		})
	}
	finish := func() {
		if sending.Wait(); !l.listing.TryLock() {
			return
		}
		defer l.listing.Unlock()
		l.lookUp(append(lookups, only(futile, func(op *Operation) bool { return op != nil })...), l.fresh)
	}
	if len(sends)+len(lookups) > 0 {
		l.tasks.Go(finish)
	}
}

// fresh reads op again, and returns nil if somebody has dealt with it meanwhile.
func (l *lane) fresh(op *Operation) *Operation {
	stored, err := l.Get(l.ctx, op.ID)
	if err != nil {
		l.count(op, nil, err, nil)
		return nil
	}
	if stored.Revision != op.Revision {
		return nil
	}
	return stored
}

func (l *lane) passInOrder(q Query) {
	var lookups []*Operation
	flush := func() {
		if batch := lookups; batch != nil {
			l.start(&l.tasks, func() { l.lookUp(batch, func(op *Operation) *Operation { return op }) })
		}
		lookups = nil
	}
	l.due(q, func(op *Operation) bool {
		if decide(op, l.rules(op), q.WorkDue) != StepLookup {
			return l.start(&l.tasks, func() { l.work(op) })
		}
		if lookups = append(lookups, op); len(lookups) == lookupBatch {
			flush()
		}
		return true
	})
	flush()
}

// work takes any step but a lookup. It returns op if only a lookup can get further.
func (l *lane) work(op *Operation) *Operation {
	r, now := l.rules(op), l.Now()
	step := decide(op, r, now)
	if step == StepLookup { // the window has closed while it waited for a slot
		return op
	}
	if step != StepSend || (op.State == Ready && !op.Enqueued) || now.Before(op.NotBefore) {
		next := touch(op, r, now)
		l.count(op, next, l.save(l.ctx, op, next), nil)
		return nil
	}
	a := &attempt{gate: l.starting}
	next, err := l.resend(l.ctx, op, a)
	l.count(op, next, err, func(s *Summary) { s.Sent += next.Attempts - op.Attempts })
	if err == nil && a.answer.futile() && r.Lookup && next.State == Unknown {
		return next
	}
	return nil
}

// lookUp claims the operations, so that no other pod lists for them too, and asks
// their provider. load returns the whole record, or nil to leave it.
func (l *lane) lookUp(ops []*Operation, load func(*Operation) *Operation) {
	l.each(len(ops), func(i int) {
		op := ops[i]
		if ops[i] = nil; l.starting.Err() != nil {
			return
		}
		if op = load(op); op == nil {
			return
		}
		claimed := op.advance(l.Now())
		claimed.NextAt = claimed.Updated.Add(lookupLease)
		if err := l.save(l.ctx, op, claimed); err != nil {
			l.count(op, nil, err, nil)
			return
		}
		ops[i] = claimed
	})
	if ops = only(ops, func(op *Operation) bool { return op != nil }); ops == nil {
		return
	}
	for i, q := range l.lookup(l.ctx, ops, l.each) {
		l.count(ops[i], q.op, q.err, func(s *Summary) {
			if s.LookedUp++; q.cause != nil {
				s.Errors++
				l.cfg.Logger.WarnContext(l.ctx, "idem: could not ask the provider", "id", q.op.ID, "error", q.cause)
			}
		})
	}
}
