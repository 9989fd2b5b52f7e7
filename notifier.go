package idem

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// handlerTime is what a handler has. Its lease is longer by maxLeaseAge, so that
	// it need not be renewed after a short wait for a slot.
	handlerTime = time.Minute
	maxLeaseAge = 10 * time.Second
	// maxHandlerDelay bounds the wait before a handler that failed is called again.
	maxHandlerDelay = time.Hour
	// outcomesPerSlot bounds the outcomes that wait for a slot or for their acknowledgement.
	outcomesPerSlot = 32
)

// notifier brings the rows of the outbox to the handler.
type notifier struct {
	*worker
	handler Handler // nil if the outcomes are to wait for another worker
	slots   chan struct{}
	// room has an element for each outcome that is under way.
	room  chan struct{}
	woken chan struct{}
	calls sync.WaitGroup

	underWayMu sync.Mutex
	underWay   map[string]bool // by ID
	stopped    bool
}

func newNotifier(w *worker, handler Handler) *notifier {
	width := w.cfg.Worker.Concurrency
	return &notifier{
		worker: w, handler: handler, underWay: map[string]bool{},
		slots: make(chan struct{}, width), room: make(chan struct{}, outcomesPerSlot*width), woken: make(chan struct{}, 1),
	}
}

// run makes passes until the worker stops. Meanwhile, it takes the outcomes of this
// process straight from the writes that store them.
func (n *notifier) run() {
	if n.handler == nil {
		return
	}
	n.notifier.CompareAndSwap(nil, n)
	defer n.notifier.CompareAndSwap(n, nil)
	ticker := time.NewTicker(n.cfg.Worker.Poll)
	defer ticker.Stop()
	for n.starting.Err() == nil {
		n.pass()
		select {
		case <-n.starting.Done():
		case <-ticker.C:
			n.notifier.CompareAndSwap(nil, n) // Another Run on this client may have ended.
		case <-n.woken:
		}
	}
	n.underWayMu.Lock()
	defer n.underWayMu.Unlock()
	n.stopped = true
}

func (n *notifier) wake() {
	select {
	case n.woken <- struct{}{}:
	default:
	}
}

// pass starts on every row that is due.
func (n *notifier) pass() { n.startAll(NoticeQuery{DueBy: n.Now()}) }

// passFutureDated starts on the rows that a wrong clock has put too far ahead.
func (n *notifier) passFutureDated() {
	n.startAll(NoticeQuery{After: Cursor{At: n.Now().Add(maxHandlerDelay + minMargin)}})
}

func (n *notifier) startAll(q NoticeQuery) {
	q.Limit = 500
	for more := n.handler != nil; more; {
		page, err := n.store.Notices(n.starting, q)
		n.stored(err)
		for _, notice := range page {
			select {
			case n.room <- struct{}{}:
			case <-n.starting.Done():
				return
			}
			if n.enter(notice.ID) {
				go n.deliver(notice, nil)
			}
			q.After = Cursor{notice.DueAt, notice.ID}
		}
		more = len(page) == q.Limit
	}
}

// enter is called with an element put into room. It takes that out again, and returns
// false, if the operation has an outcome under way already.
func (n *notifier) enter(id string) bool {
	n.underWayMu.Lock()
	defer n.underWayMu.Unlock()
	if n.underWay[id] || n.stopped {
		<-n.room
		return false
	}
	n.underWay[id] = true
	n.calls.Add(1)
	return true
}

func (n *notifier) leave(id string) {
	n.underWayMu.Lock()
	defer n.underWayMu.Unlock()
	delete(n.underWay, id)
	<-n.room
}

// reserve puts the handler's lease into the write of an operation's first outcome,
// which spares a write and a read. With any later outcome, another pod may have the lease.
func (n *notifier) reserve(before, next *Operation) bool {
	if next.Notice.Revision == 0 || before.outcomeRevision != 0 {
		return false
	}
	select {
	case n.room <- struct{}{}:
	default:
		return false
	}
	if !n.enter(next.ID) {
		return false
	}
	next.Notice = leased(next.Notice, next.Updated)
	return true
}

// handOver follows reserve, once the write has ended.
func (n *notifier) handOver(notice Notice, op *Operation, stored bool) {
	if stored {
		go n.deliver(notice, op.Clone())
		return
	}
	n.leave(op.ID)
	n.calls.Done()
}

func leased(n Notice, now time.Time) Notice {
	n.DueAt, n.Leased = now.Add(handlerTime+maxLeaseAge), true
	n.Tries++
	return n
}

// deliver takes one outcome to the handler. op is set if notice is leased to this pod already.
func (n *notifier) deliver(notice Notice, op *Operation) {
	finished := sync.OnceFunc(n.calls.Done)
	defer finished()
	defer n.leave(notice.ID)

	n.slots <- struct{}{}
	freeSlot := sync.OnceFunc(func() { <-n.slots })
	defer freeSlot()
	if n.starting.Err() != nil {
		if op != nil {
			n.giveBack(notice, n.Now())
		}
		return
	}
	began := n.moment()
	notice, op, ok := n.lease(notice, op)
	if !ok {
		return
	}

	ctx, cancel := context.WithTimeout(n.ctx, handlerTime)
	defer cancel()
	// A handler that ignores its context keeps only its own operation waiting.
	inTime := context.AfterFunc(ctx, func() {
		n.tried(trouble{what: "get the handler to return"}, notice.ID, ctx.Err())
		freeSlot()
		if sleep(n.ctx, time.Second) { // One that heeds its context is waited for.
			finished()
		}
	})
	var failure error
	told := *op // The handler may change its record. Of the history, only the last entry is needed.
	told.History = slices.Clone(op.History[max(len(op.History)-1, 0):])
	if op.Stage() != StageHidden {
		failure = n.callHook(ctx, "the handler", func() error { return n.handler(ctx, op) })
	}
	wasInTime := inTime()
	freeSlot()
	n.finish(notice, &told, began, failure)
	if !wasInTime || !n.Now().Before(notice.DueAt) {
		n.report(n.ctx, trouble{what: "get the handler to return"}, nil)
		// A handler that acknowledges in its transaction cannot write an old outcome, and
		// would book a repeated one twice.
		if failure == nil && !n.acksInTx.Load() {
			n.makeUpForOverlap(notice.ID, told.Revision)
		}
	}
}

// lease makes sure that this pod has the lease for a whole handlerTime, and returns the record.
func (n *notifier) lease(notice Notice, op *Operation) (Notice, *Operation, bool) {
	if op == nil && notice.Leased && isPending(notice.DueAt, n.Now()) {
		return notice, nil, false // A slow search for wrong dates has found a lease that is sound.
	}
	var err error
	if now := n.Now(); op == nil || now.Sub(op.Updated).Abs() > maxLeaseAge {
		next := leased(notice, now)
		if !n.stored(bare(n.store.UpdateNotice(n.ctx, notice, next))) {
			return notice, nil, false
		}
		notice = next
		op, err = n.Get(n.ctx, notice.ID)
	}
	if err == nil {
		op, err = n.checkTakeOver(n.ctx, op)
	}
	if err == nil {
		err = n.warnSuccessors(n.ctx, op)
	}
	if !n.stored(err) {
		n.giveBack(notice, n.retryAt(notice))
		return notice, nil, false
	}
	// If the reads have used up the lease, another pod may be calling the handler by now.
	return notice, op, n.Now().Before(notice.DueAt)
}

// finish acknowledges the outcome, or plans the next call.
func (n *notifier) finish(notice Notice, told *Operation, began moment, failure error) {
	n.tried(trouble{what: callTheHandler}, notice.ID, failure)
	if failure != nil {
		n.giveBack(notice, n.retryAt(notice))
		return
	}
	err := n.acknowledge(told, began)
	if lostRace(err) {
		// The handler has acknowledged it in its own transaction, or there is a newer outcome.
		err = nil
		if n.giveBack(notice, n.Now()) {
			defer n.wake()
		}
	}
	if n.stored(err) && told.Stage() != StageHidden {
		n.count(func(s *Summary) { s.Told++ })
	}
}

// acknowledge returns a bare ErrConflict if the outcome is not the one in the outbox. After
// a slow call it reads the record first: since a failover, a new outcome may have a lower revision.
func (n *notifier) acknowledge(told *Operation, began moment) error {
	ctx := context.WithoutCancel(n.ctx)
	if !n.isWithin(began, trustCopyFor) {
		stored, err := n.find(ctx, told.ID)
		if err != nil {
			return err
		}
		if stored == nil || !stored.follows(told) {
			return ErrConflict
		}
	}
	return bare(n.store.Acknowledge(ctx, told.ID, told.Revision))
}

// retryAt lets the next pass try a first failure again, and doubles the delay after that.
func (n *notifier) retryAt(notice Notice) time.Time {
	if notice.Tries <= 1 {
		return n.Now()
	}
	delay := backoff(time.Second, maxHandlerDelay, notice.Tries)
	return instant(n.Now().Add(spread(delay, notice.ID, int64(notice.Tries))))
}

// giveBack ends this pod's lease, and reports whether it still had it. If the write
// fails, the lease runs out.
func (n *notifier) giveBack(notice Notice, due time.Time) bool {
	next := notice
	next.DueAt, next.Leased = due, false
	return n.stored(bare(n.store.UpdateNotice(context.WithoutCancel(n.ctx), notice, next)))
}

// makeUpForOverlap is for a handler that ran past its lease. Another pod may have
// delivered a newer outcome meanwhile, which this call may then have overwritten.
func (n *notifier) makeUpForOverlap(id string, seen int64) {
	ctx := context.WithoutCancel(n.ctx)
	op, err := n.Get(ctx, id)
	if err == nil {
		_, err = n.change(ctx, op, notifyAgain{seen})
	}
	n.stored(err)
}
