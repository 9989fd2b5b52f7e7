package idem

import (
	"slices"
	"time"
)

// This file holds the changes that idem or its caller makes. Those that the
// provider or a person causes are in reconcile_evidence.go.

// timePassed changes nothing but what follows from the time alone.
type timePassed struct{}

func (timePassed) apply(*revision) error { return nil }

// admission makes the first revision of a record.
type admission struct {
	holdsSubject, sharesKey bool
	sent                    *sentEarlier // or nil
	then                    change
}

func (a admission) apply(next *revision) error {
	next.HoldsSubject, next.SharesKey = a.holdsSubject, a.sharesKey
	if a.sent != nil {
		a.sent.assume(next)
	}
	return a.then.apply(next)
}

// maxTrackedAttempts bounds the record. Past it, attempts can no longer be cleared one by one.
const maxTrackedAttempts = 8

// beginAttempt makes the record that must be durable before a send. It says Unknown
// already, so a crash leaves nothing to repair.
type beginAttempt struct{ credentialHash []byte }

func (b beginAttempt) apply(next *revision) error {
	r := next.rules
	if decide(&next.Operation, r, next.now) != StepSend {
		next.unchanged = next.before.Revision > 0
		return nil
	}
	if next.State == Ready {
		next.move(Unknown, noEvidence)
		next.credentialHash = b.credentialHash
		// Of two operations that start at once on a Subject, the store lets one through.
		next.HoldsSubject = next.Subject != ""
	}
	if next.Review.endsOnProgress() && stuckReason(next.before, r, next.now) == "" {
		next.Review = ""
	}
	if next.WindowOpened.IsZero() {
		next.WindowOpened, next.WindowCloses = next.now, r.windowEnd(next.now)
	}
	next.Attempts++
	if len(next.unresolvedAttempts) >= maxTrackedAttempts {
		next.unresolvedAttempts = []int{untrackedAttempts}
	}
	next.unresolvedAttempts = append(slices.Clip(next.unresolvedAttempts), next.Attempts)
	next.leaseUntil = instant(next.now.Add(r.timeout + r.timeout/4))
	next.QuietAt = latest(next.QuietAt, r.quietAt(next.now))
	next.notBefore, next.lookFirst = time.Time{}, r.LookFirst
	next.entry = Entry{Source: SourceAttempt, Attempt: next.Attempts}
	return nil
}

// sentEarlier says that older code may have sent the request: see [Intent.SentSince].
type sentEarlier struct {
	since time.Time
	// key is the one that it was sent under, or "" if that is not known.
	key            string
	credentialHash []byte
}

const sentSinceEntry = "SentSince"

// apply is for a repeat that knows more than the first call did.
func (s sentEarlier) apply(next *revision) error {
	known := !next.SentSince.IsZero() || next.hasSeen(SourceCaller, sentSinceEntry)
	switch {
	case !known && next.State.sendable():
		s.assume(next)
	case !known && next.State.hadNoEffect():
		// Our own attempts had no effect. That says nothing of the older code's.
		next.flag(ReviewContradicted)
		next.WindowOpened = earliest(next.WindowOpened, s.since)
		next.QuietAt = latest(next.QuietAt, next.rules.quietAt(next.now))
		next.closeWindow()
	default:
		next.unchanged = true
	}
	next.entry = Entry{Source: SourceCaller, ID: sentSinceEntry, Note: "older code may have sent it"}
	return nil
}

func (s sentEarlier) assume(next *revision) {
	if next.State == Ready {
		next.credentialHash = s.credentialHash
	}
	next.addUntrackedAttempt(s.since)
	if s.key != next.Key {
		next.closeWindow() // The provider would not recognise a resend under our key.
	}
}

// enqueue hands the first send to the worker.
type enqueue struct{}

func (enqueue) apply(next *revision) error {
	isRepeat := next.before.Revision > 0
	next.unchanged = isRepeat && (next.Enqueued || !next.State.sendable())
	next.Enqueued, next.callerWaits = true, true
	next.entry = Entry{Source: SourceCaller, Note: "enqueued"}
	if decide(&next.Operation, next.rules, next.now) == StepSend {
		next.dueAt = latest(next.now, next.notBefore)
	}
	return nil
}

// stop forbids further sends. That cancels the operation as soon as it is Ready, or
// as soon as what its customer could pay is closed.
type stop struct {
	// decision is set if a person asked for it.
	decision *Decision
}

func (s stop) apply(next *revision) error {
	next.entry = Entry{Source: SourceCaller, Note: "sending stopped"}
	if d := s.decision; d != nil {
		if err := d.checkRevision(next.before); err != nil {
			return err
		}
		next.entry = Entry{Source: SourceOperator, Actor: d.Actor, Note: d.Reason}
	}
	stoppable := next.State.sendable() || canClose(&next.Operation, next.rules)
	next.unchanged = next.Stopped || !stoppable || next.Unrecorded
	next.Stopped = true
	return nil
}

// replace claims the operation's place for a successor that is about to be recorded.
type replace struct{ by *Operation }

func (r replace) apply(next *revision) error {
	if err := checkReplaceable(r.by, next.before, next.rules, next.now); err != nil {
		return err
	}
	if next.ReplacedBy == r.by.ID {
		next.unchanged = true
		return nil
	}
	next.ReplacedBy, next.Stopped = r.by.ID, true
	// Otherwise a third operation could take the Subject before the successor is
	// recorded, and this one would have been canceled for nothing.
	next.heldForSuccessor = next.HoldsSubject && next.Subject == r.by.Subject
	next.entry = Entry{Source: SourceCaller, Note: "replaced by " + r.by.ID}
	switch {
	case next.State != Accepted:
	case r.by.continues(next.before):
		next.move(Canceled, &fact{Evidence: Evidence{Payable: true}}) // The successor takes the object over.
	case !next.rules.Close:
		next.move(Canceled, noEvidence) // The offer has run out.
	}
	return nil
}

// releaseSubject ends a hand-over: the successor is recorded, or will not be.
type releaseSubject struct{}

func (releaseSubject) apply(next *revision) error {
	next.unchanged = !next.heldForSuccessor
	next.heldForSuccessor = false
	return nil
}

// abandonReplacement takes back the claim of a successor that was refused, because
// the customer had paid first.
type abandonReplacement struct{ by string }

func (a abandonReplacement) apply(next *revision) error {
	paid := next.State == Succeeded || (next.State == Accepted && !next.AwaitsCustomer)
	next.unchanged = next.ReplacedBy != a.by || !paid
	next.ReplacedBy, next.heldForSuccessor = "", false
	return nil
}

// supersede says that a later operation now answers for the Subject or the object.
// A payment that still comes for this one needs a person.
type supersede struct{}

func (supersede) apply(next *revision) error {
	next.unchanged = !next.Payable || !next.State.Settled()
	next.Payable = false
	return nil
}

// obstacle records why a step could not be taken, or warns of another operation.
type obstacle struct {
	reason Review // or "" if it may pass by itself
	note   string
	// id keeps the same warning from being given twice.
	id           string
	closesWindow bool
	// stops forbids every further send.
	stops bool
	// replacedBy takes the operation's place for a payment that was made already, if nothing has it.
	replacedBy string
	// passesSoon keeps an old operation from waiting as long as its age would have it.
	passesSoon bool
}

const maxShortWait = 2 * time.Minute

func (o obstacle) apply(next *revision) error {
	next.unchanged = next.hasSeen(SourceIdem, o.id)
	next.flag(o.reason)
	if o.stops && next.State != Ready {
		next.flag(ReviewPredecessor) // It was started after all.
	}
	next.Stopped = next.Stopped || o.stops
	if next.ReplacedBy == "" {
		next.ReplacedBy = o.replacedBy
	}
	if o.closesWindow {
		next.closeWindow()
	}
	if o.passesSoon && pollDelay(next.now.Sub(next.Created)) > maxShortWait {
		next.dueAt = next.now.Add(maxShortWait)
	}
	next.entry = Entry{Source: SourceIdem, ID: o.id, Note: o.note}
	return nil
}

// lostWrite is for a record that is older in the store than a caller has seen it.
// Whatever else the store lost may have been a send.
type lostWrite struct {
	seen *Operation
	// displaced says that the whole record is gone, and that another has its key or Subject.
	displaced bool
	// hasRival says that another forgotten payment has replaced the same predecessor.
	hasRival bool
}

func (l lostWrite) apply(next *revision) error {
	lostAttempt := l.seen.Attempts > next.Attempts || slices.ContainsFunc(l.seen.History, func(e Entry) bool {
		return e.Source == SourceAttempt && !next.hasEntry(&e)
	})
	switch {
	case next.State.sendable():
		next.addUntrackedAttempt(earliest(l.seen.WindowOpened, next.before.Updated))
		next.flag(ReviewRolledBack)
		next.Stopped = next.Stopped || l.seen.Stopped
		if lostAttempt {
			next.credentialHash = l.seen.credentialHash
		}
	case next.State == Accepted:
		next.flag(ReviewRolledBack)
	case next.State.hadNoEffect() && (lostAttempt || l.seen.State == Succeeded):
		next.flag(ReviewContradicted)
	}
	if l.hasRival && !next.State.hadNoEffect() {
		next.flag(ReviewPredecessor)
	}
	next.Attempts = max(next.Attempts, l.seen.Attempts)
	if next.before.Revision == 0 {
		next.outcomeRevision = 0 // Its row of the outbox is gone too.
	}
	// The handler may have acknowledged a revision that has since been used again.
	next.notify = next.State.Settled() || next.Review != ""
	if l.displaced {
		next.HoldsSubject, next.SharesKey = false, true
	}
	next.entry = Entry{Source: SourceIdem, Note: "the store lost a write to this record"}
	return nil
}

// postpone moves the worker's next step, to claim it or to give it back.
type postpone struct{ until time.Time }

func (p postpone) apply(next *revision) error {
	next.dueAt = p.until
	return nil
}

// leaveToLog skips a lookup, because the provider's log has been read up to a time.
type leaveToLog struct{ through time.Time }

func (l leaveToLog) apply(next *revision) error {
	if next.State == Unknown {
		next.ListedTo = latest(next.ListedTo, l.through)
	}
	next.dueAt = nextLogCheck(&next.Operation, next.rules, next.now)
	return nil
}

// listAgain makes the next lookup start from the beginning, for an object that the
// provider listed late. A listing that is under way keeps its place.
type listAgain struct{}

func (listAgain) apply(next *revision) error {
	next.unchanged = next.ListedTo.IsZero() || next.lookupNow || next.State.Settled()
	next.ListedTo = time.Time{}
	return nil
}

// notifyAgain is for a handler that may have written an old outcome over a newer one.
type notifyAgain struct{ seen int64 }

func (n notifyAgain) apply(next *revision) error {
	next.unchanged = next.outcomeRevision <= n.seen
	next.notify = true
	return nil
}

// dropBodies is Compact and Erase.
type dropBodies struct{}

func (dropBodies) apply(next *revision) error {
	if !next.State.Settled() {
		return newError(ErrUnresolved, next.before, "%s is %s; its bodies can be erased once it is settled", next.ID, next.State)
	}
	next.unchanged = next.Compacted
	next.SealedRequest, next.SealedResponse, next.Compacted = nil, nil, true
	return nil
}
