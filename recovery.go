package idem

import (
	"slices"
	"sync"
	"time"
)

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
		l.startOn(&sending, op, func() {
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
			return l.startOn(&l.tasks, op, func() { l.work(op) })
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
		l.count(op, next, l.claim(op, next), nil)
		return nil
	}
	if l.cfg.BeforeSend != nil {
		// The hook may wait for a limiter, whose tokens other pods would waste on op.
		claimed := postpone(op, now, now.Add(hookLease))
		if err := l.claim(op, claimed); err != nil {
			l.count(op, nil, err, nil)
			return nil
		}
		op = claimed
	}
	a := &attempt{gate: l.starting}
	next, err := l.resend(l.ctx, op, a)
	l.count(op, next, err, func(s *Summary) { s.Sent += next.Attempts - op.Attempts })
	if err == nil && next == op && l.cfg.BeforeSend != nil {
		l.release(op)
	}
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
		now := l.Now()
		claimed := postpone(op, now, now.Add(lookupLease))
		if err := l.save(l.ctx, op, claimed); err != nil {
			l.count(op, nil, err, nil)
			return
		}
		ops[i] = claimed
	})
	if ops = only(ops, func(op *Operation) bool { return op != nil }); ops == nil {
		return
	}
	inquiries := l.lookup(l.ctx, ops, l.each)
	l.each(len(ops), func(i int) {
		if inquiries[i].op == ops[i] && l.starting.Err() != nil {
			l.release(ops[i])
		}
	})
	for i, q := range inquiries {
		l.count(ops[i], q.op, q.err, func(s *Summary) {
			if s.LookedUp++; q.cause != nil {
				s.Errors++
				l.cfg.Logger.WarnContext(l.ctx, "idem: could not ask the provider", "id", q.op.ID, "error", q.cause)
			}
		})
	}
}

// release gives back a claim that was not used. If that fails, the claim runs out.
func (l *lane) release(claimed *Operation) {
	now := l.Now()
	_ = l.save(l.detached(l.ctx), claimed, postpone(claimed, now, now))
}

func postpone(op *Operation, now, until time.Time) *Operation {
	next := op.advance(now)
	next.NextAt = until
	return next
}
