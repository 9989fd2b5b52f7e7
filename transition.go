package idem

import (
	"slices"
	"time"
)

// This file and reconcile.go hold every change of state. Their functions touch
// no store, network or clock, and leave the revision that they are given as it is.

// advance starts op's next revision.
func (op *Operation) advance(now time.Time) *Operation {
	next := *op
	next.Revision++
	next.Updated = now
	return &next
}

// move enters a state. f is the fact that brought it about.
func (op *Operation) move(to State, f *fact) {
	op.State, op.Since = to, op.Updated
	op.RequestID, op.Code, op.AwaitsCustomer = f.RequestID, f.Code, f.AwaitsCustomer && to == Accepted
	op.keepResponse(f.sealed)
	if op.Review.weight() == stalled {
		op.Review = ""
	}
	if to != Unknown {
		op.Doubts, op.LeaseUntil, op.LookFirst = nil, time.Time{}, false
	}
	if !to.sendable() {
		op.SealedRequest, op.NotBefore = nil, time.Time{}
	}
}

func (op *Operation) keepResponse(sealed []byte) {
	if !op.Compacted {
		op.SealedResponse = sealed
	}
}

// flag sets a reason for review, unless a graver or earlier one stands.
func (op *Operation) flag(reason Review) {
	if reason.weight() > op.Review.weight() && (reason.weight() > stalled || !op.State.Settled()) {
		op.Review, op.Flagged = reason, op.Updated
	}
}

// conclude draws the consequences of what has changed since before, logs entry,
// and plans the next step. attended says that a caller learns of the change.
func (op *Operation) conclude(before *Operation, entry Entry, r rules, attended bool) *Operation {
	now := op.Updated
	if reason := stuck(op, r, now); reason != "" && decide(op, r, now) != StepLookup {
		op.flag(reason) // where a lookup is still to come, endLookup does this
	}
	if entry.Source != "" {
		op.log(entry)
	}
	if op.State == Ready && (op.Stopped || op.expired(now)) {
		note := "NotAfter has passed"
		if op.Stopped {
			note = "canceled before it executed"
		}
		op.move(Canceled, &fact{})
		op.log(Entry{Source: SourceIdem, Note: note})
	} else if entry.Source == "" && op.Review != before.Review {
		op.log(Entry{Source: SourceIdem})
	}
	op.HoldsSubject = op.wantsSubject()
	op.Next, op.NextAt = plan(op, r, now)

	moved, reviewed := op.State != before.State, op.Review != before.Review
	if (op.State.Settled() && (moved || reviewed)) || (reviewed && op.Review != "") || (moved && op.State == Ready && !attended) {
		op.News, op.TellAt, op.Tells = op.Revision, now, 0
	}
	return op
}

// touch returns op as the passing of time alone leaves it.
func touch(op *Operation, r rules, now time.Time) *Operation {
	return op.advance(now).conclude(op, Entry{}, r, false)
}

// maxDoubts bounds the record. Past it, attempts can no longer be cleared one by one.
const maxDoubts = 8

// begin returns the record that must be durable before a send. It says Unknown
// already, so a crash leaves nothing to repair.
func begin(op *Operation, credential []byte, r rules, now time.Time) *Operation {
	next := op.advance(now)
	if op.State == Ready {
		next.move(Unknown, &fact{})
		next.CredentialHash = credential
	}
	if next.Review.weight() == stalled && stuck(op, r, now) == "" {
		next.Review = ""
	}
	if op.WindowOpened.IsZero() {
		next.WindowOpened, next.WindowCloses = now, r.closes(now)
	}
	next.Attempts++
	if len(op.Doubts) >= maxDoubts {
		next.Doubts = []int{0}
	}
	next.Doubts = append(slices.Clip(next.Doubts), next.Attempts)
	next.LeaseUntil = instant(now.Add(r.timeout + r.timeout/4))
	next.QuietAt = latest(op.QuietAt, r.quiet(now))
	next.NotBefore, next.LookFirst = time.Time{}, r.LookFirst
	return next.conclude(op, Entry{Source: SourceAttempt, Attempt: next.Attempts}, r, true)
}

// assumeSent puts op in doubt for what older code may have sent under a key.
func (op *Operation) assumeSent(since time.Time, key string, credential []byte, r rules, now time.Time) {
	if op.State == Ready {
		op.State, op.Since, op.CredentialHash, op.SealedResponse = Unknown, now, credential, nil
	}
	op.Doubts, op.LookFirst = append(slices.Clip(op.Doubts), 0), r.LookFirst
	op.WindowOpened = earliest(op.WindowOpened, earliest(since, now))
	if op.WindowCloses = earliest(op.WindowCloses, r.closes(op.WindowOpened)); key != op.Key {
		op.WindowCloses = op.WindowOpened // a resend under ours would not be recognised
	}
	op.QuietAt = latest(op.QuietAt, r.quiet(now))
}

const sentSinceEntry = "SentSince"

func (op *Operation) knowsSentSince() bool {
	return !op.SentSince.IsZero() || op.hasSeen(SourceCaller, sentSinceEntry)
}

// learnSent is assumeSent for a repeat that knows more than the first call did.
func learnSent(op *Operation, since time.Time, key string, credential []byte, r rules, now time.Time) *Operation {
	if op.knowsSentSince() || !op.State.sendable() {
		return nil
	}
	next := op.advance(now)
	next.assumeSent(since, key, credential, r, now)
	return next.conclude(op, Entry{Source: SourceCaller, ID: sentSinceEntry, Note: "older code may have sent it"}, r, true)
}

// enqueue hands the first send to the worker.
func enqueue(op *Operation, r rules, now time.Time) *Operation {
	if op.Revision > 0 && (op.Enqueued || !op.State.sendable()) {
		return nil
	}
	next := op.advance(now)
	next.Enqueued = true
	next.conclude(op, Entry{Source: SourceCaller, Note: "enqueued"}, r, true)
	if next.Next == StepSend && !now.Before(next.LeaseUntil) {
		next.NextAt = latest(now, next.NotBefore)
	}
	return next
}

// stop forbids further sends, which cancels op as soon as it is Ready.
func stop(op *Operation, entry Entry, r rules, now time.Time) *Operation {
	if op.Stopped || !op.State.sendable() {
		return nil
	}
	next := op.advance(now)
	next.Stopped = true
	return next.conclude(op, entry, r, true)
}

// replace claims op's place for the ID by.
func replace(op *Operation, by string, r rules, now time.Time) (*Operation, error) {
	why := ""
	switch {
	case op.ReplacedBy != "" && op.ReplacedBy != by:
		why = "it has been replaced by " + op.ReplacedBy
	case op.State != Ready && !op.State.void():
		why = "it is " + string(op.State)
	case op.Review.weight() > stalled:
		why = "it is under review (" + string(op.Review) + ")"
	case op.ReplacedBy == by:
		return nil, nil
	}
	if why != "" {
		return nil, newError(ErrUnresolved, op, "%s cannot replace %s: %s; nothing was sent", by, op.ID, why)
	}
	next := op.advance(now)
	next.ReplacedBy, next.Stopped = by, true
	return next.conclude(op, Entry{Source: SourceCaller, Note: "replaced by " + by}, r, true), nil
}
