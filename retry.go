package idem

import (
	"hash/crc32"
	"math/bits"
	"time"
)

// Step is what idem does next with an operation.
type Step string

// The steps.
const (
	StepNone   Step = ""       // settled, or waiting for a caller, an event or a person
	StepWait   Step = "wait"   // for the attempt in flight
	StepSend   Step = "send"   // under the operation's key
	StepLookup Step = "lookup" // ask the provider
	StepReview Step = "review" // hand it to a person
	StepExpire Step = "expire" // cancel it, since NotAfter has passed
)

// rules is all that the pure functions know besides the record and the time.
type rules struct {
	Terms
	timeout time.Duration // of one attempt
}

const defaultPatience = 72 * time.Hour

// decide returns the step that is safe for op at the given time.
func decide(op *Operation, r rules, now time.Time) Step {
	switch op.State {
	case Ready:
		if op.expired(now) {
			return StepExpire
		}
		if !op.contested() {
			return StepSend
		}
	case Unknown, Accepted:
		switch {
		case now.Before(op.LeaseUntil):
			return StepWait
		case op.State == Unknown && mayResend(op, r, now) && !op.LookFirst:
			return StepSend
		case r.Lookup:
			return StepLookup
		case op.Review == "" && stuck(op, r, now) != "":
			return StepReview
		}
	}
	return StepNone
}

// mayResend reports whether an attempt that starts now ends while the provider
// is certain to know the key. After that it would execute a second time.
func mayResend(op *Operation, r rules, now time.Time) bool {
	return !op.Stopped && !op.expired(now) && !op.contested() && !windowClosed(op, r, now)
}

// windowClosed consults no clock about a window that was shut or never open: a
// pod whose clock is behind would find time left in it.
func windowClosed(op *Operation, r rules, now time.Time) bool {
	return r.Retention <= r.Margin() || !op.WindowCloses.After(op.WindowOpened) || !now.Before(lastResend(op, r))
}

// lastResend takes the earlier of the recorded window and the one that the
// profile gives today, in case a provider has shortened its retention.
func lastResend(op *Operation, r rules) time.Time {
	return earliest(op.WindowCloses, r.closes(op.WindowOpened)).Add(-r.timeout)
}

func (r rules) closes(opened time.Time) time.Time {
	return instant(opened.Add(max(min(r.Retention, Forever)-r.Margin(), 0)))
}

// quiet is when an attempt that begins now can no longer arrive.
func (r rules) quiet(now time.Time) time.Time { return instant(now.Add(r.timeout + r.Margin())) }

func (op *Operation) expired(now time.Time) bool {
	return !op.NotAfter.IsZero() && now.After(op.NotAfter)
}

// stuck returns the reason for review that op has if no lookup helps, or "".
func stuck(op *Operation, r rules, now time.Time) Review {
	switch {
	case op.State == Accepted && !op.AwaitsCustomer && !now.Before(overdueAt(op, r)):
		return ReviewOverdue
	case op.State != Unknown || now.Before(op.LeaseUntil):
		return ""
	case r.Retention == 0:
		return ReviewNoResend
	case windowClosed(op, r, now):
		return ReviewWindowClosed
	case !r.Lookup && (!mayResend(op, r, now) || op.LookFirst):
		return ReviewNoResend
	case !now.Before(overdueAt(op, r)) && (r.Retention >= Forever || !mayResend(op, r, now)):
		return ReviewOverdue // a long window must not hide a doubt for ever
	}
	return ""
}

func overdueAt(op *Operation, r rules) time.Time {
	if r.Patience == 0 {
		return op.Since.Add(defaultPatience)
	}
	return op.Since.Add(r.Patience)
}

// plan returns the worker's next step for op, and its time.
func plan(op *Operation, r rules, now time.Time) (Step, time.Time) {
	var at time.Time
	switch step := decide(op, r, now); {
	case step == StepWait:
		at = op.LeaseUntil
	case step == StepLookup:
		at = nextLookup(op, now)
	case step == StepSend && op.State == Ready && !op.Enqueued:
		return expiry(op) // only its caller may start it
	case step == StepSend:
		at = nextSend(op, r, now)
	case op.State == Ready:
		return expiry(op)
	case op.State == Accepted && op.Review == "" && !op.AwaitsCustomer:
		at = overdueAt(op, r)
	default:
		return StepNone, time.Time{}
	}
	at = instant(at)
	if step := decide(op, r, at); step != StepNone {
		return step, at
	}
	return StepReview, at // a pod with another configuration may see more to do
}

func expiry(op *Operation) (Step, time.Time) {
	if op.NotAfter.IsZero() {
		return StepNone, time.Time{}
	}
	return StepExpire, op.NotAfter.Add(time.Microsecond)
}

func nextSend(op *Operation, r rules, now time.Time) time.Time {
	at := latest(now.Add(jitter(op, pollDelay(now.Sub(op.Created)))), op.NotBefore)
	if op.State == Ready {
		_, expires := expiry(op)
		return earliest(at, expires)
	}
	if last := lastResend(op, r); at.After(last) {
		if r.Lookup {
			return nextLookup(op, last)
		}
		return last
	}
	return at
}

// nextLookup rounds to a grid, so that operations of about the same age come due
// together and share their listings.
func nextLookup(op *Operation, now time.Time) time.Time {
	seconds := max(pollDelay(now.Sub(op.Since))/time.Second, 8)
	grid := time.Second << (bits.Len64(uint64(seconds)) - 1)
	return now.Truncate(grid).Add(grid)
}

// pollDelay grows with age: a quarter of it, at most an hour in the first day,
// and later a 24th. Forgotten operations then cost next to nothing.
func pollDelay(age time.Duration) time.Duration {
	return max(min(age/4, max(time.Hour, age/24)), time.Second)
}

// backoff doubles base for each try after the first, up to limit.
func backoff(base, limit time.Duration, try int) time.Duration {
	for ; try > 1 && base < limit; try-- {
		base *= 2
	}
	return min(base, limit)
}

// jitter returns between half of d and all of it. The key is as good as random,
// and keeps the decision a pure function.
func jitter(op *Operation, d time.Duration) time.Duration {
	share := crc32.Update(uint32(op.Revision), crc32.IEEETable, []byte(op.Key)) % 1024
	return d/2 + d/2048*time.Duration(share)
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
