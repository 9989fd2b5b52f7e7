package idem

import (
	"slices"
	"time"
)

// Source says where an entry of the history came from.
type Source string

// The sources.
const (
	SourceAttempt  Source = "attempt"  // a send began
	SourceAnswer   Source = "answer"   // what came of a send
	SourceLookup   Source = "lookup"   // the provider was asked
	SourceEvent    Source = "event"    // the provider told us
	SourceReport   Source = "report"   // a row of the provider's report
	SourceOperator Source = "operator" // Resolve
	SourceCaller   Source = "caller"   // the program enqueued, canceled or replaced it
	SourceIdem     Source = "idem"     // a rule of idem's, such as NotAfter
)

// Entry is one attempt or piece of evidence in an operation's history.
type Entry struct {
	At       time.Time
	Revision int64 // of the write that added it
	Source   Source
	Outcome  Outcome
	// State and Review are the operation's after this entry.
	State  State
	Review Review
	// Attempt numbers a send and its answer, from 1.
	Attempt int
	// ID identifies an event or a report row, so that it is applied once.
	ID string
	// Status is the HTTP status of an answer.
	Status               int
	Ref, RequestID, Code string
	Actor, Note          string
	// Repeats counts further entries that were just the same, the latest at Last.
	Repeats int
	Last    time.Time
	// Extra keeps the fields that a newer release wrote.
	Extra []byte
}

const (
	maxHistory  = 100
	keepHistory = 10 // the first entries tell how it all began
)

// log adds e to the history, without touching the array that earlier revisions share.
func (op *Operation) log(e Entry) {
	e.At, e.Revision, e.State, e.Review = op.Updated, op.Revision, op.State, op.Review
	history := append(make([]Entry, 0, len(op.History)+1), op.History...)
	from := max(len(history)-1, 0)
	if e.ID != "" { // a lookup finds the same objects each time, in whatever order
		from = 0
	}
	if i := slices.IndexFunc(history[from:], e.repeats); i >= 0 {
		history[from+i].Repeats++
		history[from+i].Last = e.At
	} else {
		history = append(history, e)
	}
	if len(history) > maxHistory {
		// Events, rows and decisions have an ID or an actor, and always stay.
		if i := slices.IndexFunc(history[keepHistory:len(history)-keepHistory], Entry.routine); i >= 0 {
			history = slices.Delete(history, keepHistory+i, keepHistory+i+1)
			op.Omitted++
		}
	}
	op.History = history
}

func (e *Entry) repeats(earlier Entry) bool {
	return e.Source == earlier.Source && e.Outcome == earlier.Outcome && e.State == earlier.State &&
		e.Review == earlier.Review && e.Attempt == earlier.Attempt && e.ID == earlier.ID && e.Ref == earlier.Ref &&
		e.Code == earlier.Code && e.Actor == earlier.Actor && e.Note == earlier.Note
}

func (e Entry) routine() bool {
	return e.ID == "" && e.Actor == "" && (e.State == Unknown || (e.Outcome != OutcomeExecuted && e.Outcome != OutcomeDeclined))
}

func (op *Operation) hasSeen(source Source, id string) bool {
	return id != "" && slices.ContainsFunc(op.History, func(e Entry) bool { return e.ID == id && e.Source == source })
}

// decidedKnowing reports whether a person has resolved op with the same word on
// the same object already in its history.
func (op *Operation) decidedKnowing(e *Evidence) bool {
	i := slices.IndexFunc(op.History, func(old Entry) bool { return e.Ref != "" && old.Ref == e.Ref && old.Outcome == e.Outcome })
	return i >= 0 && slices.ContainsFunc(op.History[i+1:], func(later Entry) bool {
		return later.Source == SourceOperator && later.Outcome != OutcomeUnknown
	})
}

// lastChange is the revision that added the last entry. Later revisions hold
// nothing that a person who saw that one would need to know.
func (op *Operation) lastChange() int64 {
	if len(op.History) == 0 {
		return 1
	}
	return op.History[len(op.History)-1].Revision
}
