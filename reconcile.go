package idem

import (
	"cmp"
	"slices"
	"time"
)

// Effect is what a piece of evidence did.
type Effect string

// The effects.
const (
	EffectUnmatched  Effect = "unmatched"  // it names no operation
	EffectRepeated   Effect = "repeated"   // it had been applied before
	EffectAgreed     Effect = "agreed"     // it fits, and settles nothing new
	EffectSettled    Effect = "settled"    // it settled an open operation
	EffectConflicted Effect = "conflicted" // it does not fit, and has set Review
)

// fact is evidence that has found its operation, with what idem knows about it.
type fact struct {
	Evidence
	source      Source
	sealed      []byte // Evidence.Response
	actor, note string
	// objection is a reason for review that was found on the way here.
	objection Review
	// closesWindow says that the key can no longer be relied on.
	closesWindow bool
	// askProvider brings the next lookup forward.
	askProvider bool

	// For an answer:
	attempt   int
	status    int
	repeated  bool // a layer beneath may have sent it more than once
	attended  bool // a caller waits for it
	notBefore time.Time

	// For an answer or a lookup, the record as it was before, and for a lookup
	// the time at which it began.
	prior *Operation
	began time.Time

	decision *Decision
}

// futile recognises an error that the provider has stored, and only repeats.
func (f *fact) futile() bool {
	return f.attempt > 1 && f.Outcome == OutcomeUnknown && !f.Retry && f.status >= 500
}

// apply is the one way in for evidence of every kind. It returns op's next
// revision, or nil if f changes nothing.
func apply(op *Operation, f *fact, r rules, now time.Time) (*Operation, Effect, error) {
	next, effect, note := op.advance(now), EffectAgreed, f.note
	objection := cmp.Or(f.objection, op.objectionTo(f))
	switch {
	case f.decision != nil:
		if err := next.resolve(op, f); err != nil {
			return nil, "", err
		}
	case objection != "":
		next.flag(objection)
		effect = EffectConflicted
		if objection == ReviewMismatch && note == "" {
			note = "the evidence is for " + f.money()
		}
	case !op.aboutAnotherObject(f):
		next.accept(f)
	}
	switch f.source {
	case SourceAnswer:
		next.endAttempt(f, r)
	case SourceLookup:
		next.endLookup(f, r)
	}
	if f.closesWindow {
		next.WindowCloses = next.WindowOpened
	}
	if next.State.Settled() && !op.State.Settled() {
		effect = EffectSettled
		if next.Review.weight() < grave {
			next.Review = ""
		}
	} else if op.hasSeen(f.source, f.ID) && (f.source != SourceLookup || op.State.Settled()) {
		// A repeat counts only if it fits now and did not before, or if it is a
		// lookup of an open operation, which shows the present.
		return nil, EffectRepeated, nil
	}
	next.conclude(op, Entry{
		Source: f.source, Outcome: f.Outcome, Attempt: f.attempt, ID: f.ID, Status: f.status,
		Ref: f.Ref, RequestID: f.RequestID, Code: f.Code, Actor: f.actor, Note: storable(note, maxText),
	}, r, f.attended)
	switch {
	case f.askProvider && next.Next == StepLookup:
		next.NextAt = now
	case next.Next == StepSend && next.State == Unknown && r.Lookup && (f.futile() || f.source == SourceLookup):
		// Another lookup is likely to follow the resend, so keep to their grid.
		next.NextAt = latest(nextLookup(next, now), next.NotBefore)
	}
	return next, effect, nil
}

func (op *Operation) otherRef(e *Evidence) bool {
	return e.Ref != "" && op.ProviderRef != "" && e.Ref != op.ProviderRef
}

// aboutAnotherObject recognises the refusal of another try under the same mark.
// It moved no money, and says nothing of op's own object.
func (op *Operation) aboutAnotherObject(f *fact) bool {
	return f.Outcome == OutcomeDeclined && op.otherRef(&f.Evidence) && f.source != SourceAnswer && f.Key != op.Key
}

// objectionTo returns the reason why f cannot simply be believed, or "".
func (op *Operation) objectionTo(f *fact) Review {
	declined := f.Outcome == OutcomeDeclined
	switch {
	case !f.hasObject() && !declined, declined && op.State.void(), op.aboutAnotherObject(f):
		return ""
	case f.source == SourceReport && op.State.Settled() && f.fitsMoney(op) && op.decidedKnowing(&f.Evidence):
		return "" // a report restates what events have told
	case op.State.void():
		if f.Outcome == OutcomePending && op.ProviderRef != "" && !op.otherRef(&f.Evidence) {
			return "" // old news of the object that has failed since
		}
		return ReviewContradicted
	case !f.fitsMoney(op):
		return ReviewMismatch
	case declined && (op.State == Succeeded || op.otherRef(&f.Evidence)):
		return ReviewContradicted
	case op.otherRef(&f.Evidence):
		return ReviewDuplicate
	case op.State.Settled():
		return ""
	}
	return op.objectionInHistory(f)
}

// objectionInHistory finds evidence that was set aside when it came, and that f
// must not settle op over.
func (op *Operation) objectionInHistory(f *fact) Review {
	for i := range op.History {
		e := &op.History[i]
		sameObject := f.Ref != "" && e.Ref == f.Ref
		switch {
		case e.Outcome == OutcomeDeclined && f.Outcome == OutcomeExecuted && sameObject && !f.Shared,
			e.Outcome == OutcomeExecuted && f.Outcome == OutcomeDeclined && (sameObject || e.Source == SourceAnswer):
			return ReviewContradicted
		case e.Outcome == OutcomeKeyConflict && f.source != SourceAnswer && !f.byMark(op) && op.SentSince.IsZero():
			return ReviewKeyConflict // what has the key is the other request's
		}
	}
	return ""
}

// accept believes what f says of the provider's object.
func (op *Operation) accept(f *fact) {
	var to State
	switch f.Outcome {
	case OutcomeExecuted:
		to = Succeeded
	case OutcomePending:
		to = Accepted
	case OutcomeDeclined:
		if op.State == Ready || op.State == Canceled {
			return // none of our attempts ran, so it is not about them
		}
		to = Failed
	default:
		return
	}
	op.ProviderRef = cmp.Or(op.ProviderRef, f.Ref)
	switch {
	case op.State.Settled():
		// An event has overtaken the answer, which the caller is still owed.
		if op.SealedResponse == nil && (to == op.State || (f.source == SourceAnswer && op.State == Succeeded)) {
			op.keepResponse(f.sealed)
		}
	case to != op.State || f.AwaitsCustomer != op.AwaitsCustomer:
		op.move(to, f)
	case f.sealed != nil:
		op.keepResponse(f.sealed)
	}
}

// endAttempt settles the account of the attempt that f answers.
func (op *Operation) endAttempt(f *fact, r rules) {
	if op.State != Unknown {
		return
	}
	last := f.attempt == op.Attempts
	if last {
		op.LeaseUntil = time.Time{}
	}
	op.NotBefore = latest(op.NotBefore, f.notBefore)
	if f.Outcome == OutcomeKeyConflict {
		// The other request may have moved money, and started the key's retention
		// at a time that we do not know.
		op.flag(ReviewKeyConflict)
		op.WindowCloses = op.WindowOpened
	}
	if f.Outcome == OutcomeUnsent && last && !slices.Contains(op.Doubts, 0) {
		op.QuietAt = f.prior.QuietAt
		if f.prior.WindowOpened.IsZero() {
			op.WindowOpened, op.WindowCloses = time.Time{}, time.Time{}
		}
	}
	harmless := f.Outcome == OutcomeUnsent || f.Outcome == OutcomeNotRun || f.Outcome == OutcomeRejected
	if harmless && !f.repeated {
		op.Doubts = slices.DeleteFunc(slices.Clone(op.Doubts), func(attempt int) bool { return attempt == f.attempt })
	}
	switch {
	case len(op.Doubts) > 0: // a refusal speaks for its own attempt alone
		if r.MinDelay > 0 {
			op.NotBefore = latest(op.NotBefore, instant(op.Updated.Add(r.MinDelay)))
		}
	case f.Outcome == OutcomeRejected:
		op.move(Failed, f)
	default:
		op.move(Ready, f)
	}
}

// endLookup weighs a lookup that has left op open.
func (op *Operation) endLookup(f *fact, r rules) {
	switch {
	case f.prior == nil: // a hit that was found for another operation
		return
	case f.Outcome == OutcomeNotFound && op.State == Unknown && op.Attempts == f.prior.Attempts && !f.began.Before(f.prior.LeaseUntil):
		op.LookFirst = false
		if r.AbsentAfter > 0 && f.began.After(op.QuietAt.Add(r.AbsentAfter)) && op.Review.weight() <= stalled {
			op.move(Ready, f)
		}
	case f.Outcome == OutcomeUnknown && f.Ref == "":
		// It failed. Once is bad luck, and the next may well settle the matter.
		if n := len(op.History); n == 0 || op.History[n-1].Source != SourceLookup {
			return
		}
	}
	op.flag(stuck(op, r, op.Updated))
}

// resolve applies a person's decision to the next revision of before.
func (op *Operation) resolve(before *Operation, f *fact) error {
	d := f.decision
	if err := d.checkRevision(before); err != nil {
		return err
	}
	if d.State == Failed && op.State == Unknown && op.Updated.Before(op.QuietAt) {
		return newError(ErrUnresolved, before,
			"an attempt of %s could reach the provider until %s; cancel it to stop further attempts, and check again after that",
			op.ID, op.QuietAt.Format(time.RFC3339))
	}
	if d.State != op.State && (d.State == Succeeded || op.State != Canceled) {
		op.move(d.State, f)
	}
	op.Review, op.ProviderRef = "", cmp.Or(d.ProviderRef, op.ProviderRef)
	return nil
}
