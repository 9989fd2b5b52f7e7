package idem

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Store keeps operations. It holds no rules about states, and has no Delete: a
// forgotten ID can be paid twice. Prove one with idemtest.TestStore.
//
// Its methods are called concurrently. A write returns nil only once it is
// durable, and every later read sees it. A store neither changes nor keeps an
// operation that it is given, and hands out copies. [Operation.MarshalBinary]
// encodes a whole record.
type Store interface {
	// Create adds op. It changes nothing and returns [ErrConflict] if an
	// operation has the same ID or the same Key, or if both have HoldsSubject set
	// and the same Subject.
	Create(ctx context.Context, op *Operation) error
	// Update replaces the record that has op's ID and the revision before
	// op.Revision. It changes nothing and returns [ErrConflict] if there is no
	// such record, or if op would hold a Subject that another holds.
	//
	// The Intent, Mark and Created of a record never change.
	Update(ctx context.Context, op *Operation) error
	// Get returns the operation, or [ErrNotFound].
	Get(ctx context.Context, id string) (*Operation, error)
	// List returns the first operations that match q, in the order of
	// [Query.Cursor]: all of them if Limit is 0. Beside an error about records that
	// it cannot read, it may return that many of the others, for the worker to go on with.
	List(ctx context.Context, q Query) ([]*Operation, error)
}

// Query selects operations. They must match every field that is set.
//
// A store answers a query with Names, Subject, Search, Unfinished, UnderReview,
// Review, WorkDue, NewsDue or only open States at a cost that does not grow with
// the number of other, finished operations.
type Query struct {
	States   []State
	Provider string
	// ExceptProviders leaves these providers' operations out.
	ExceptProviders []string
	// Unfinished selects operations that are open or under review, UnderReview
	// those with any reason for review, and Review those with that one.
	Unfinished, UnderReview bool
	Review                  Review
	// Search selects by the whole of an ID, Key, Mark, Subject, Target or ProviderRef.
	Search string
	// Names selects operations whose Key, Mark or ProviderRef is among them.
	Names   []string
	Subject string
	// From and Before select by Created: From or later, and earlier than Before.
	From, Before time.Time
	// HasBodies selects operations with a SealedRequest or a SealedResponse.
	HasBodies bool

	// WorkDue selects operations whose NextAt is set and no later, and orders by it.
	WorkDue time.Time
	// NewsDue selects operations whose TellAt is set and no later, and orders by it.
	NewsDue time.Time

	// Descending reverses the order.
	Descending bool
	// After continues a listing: it is the Cursor of the last operation read.
	After Cursor
	Limit int
}

// Cursor is a position in a listing. Times have a precision of a microsecond.
type Cursor struct {
	At time.Time
	ID string
}

// Compare orders cursors by time, then by the bytes of the ID.
func (c Cursor) Compare(other Cursor) int {
	if order := c.At.Compare(other.At); order != 0 {
		return order
	}
	return strings.Compare(c.ID, other.ID)
}

// Cursor is op's position in the listing: by Created, unless q selects what is due.
func (q *Query) Cursor(op *Operation) Cursor {
	switch {
	case !q.WorkDue.IsZero():
		return Cursor{op.NextAt, op.ID}
	case !q.NewsDue.IsZero():
		return Cursor{op.TellAt, op.ID}
	}
	return Cursor{op.Created, op.ID}
}

// Match reports whether op belongs to the listing. It defines the meaning of
// every field but Limit.
func (q *Query) Match(op *Operation) bool {
	named := func(name string) bool {
		return name != "" && (name == op.Key || name == op.Mark || name == op.ProviderRef)
	}
	due := func(at, by time.Time) bool { return by.IsZero() || (!at.IsZero() && !at.After(by)) }
	order := q.Cursor(op).Compare(q.After)
	if q.Descending {
		order = -order
	}
	return (q.After.ID == "" || order > 0) &&
		(len(q.States) == 0 || slices.Contains(q.States, op.State)) &&
		(q.Provider == "" || q.Provider == op.Provider) && !slices.Contains(q.ExceptProviders, op.Provider) &&
		(!q.Unfinished || op.Unfinished()) && (!q.UnderReview || op.Review != "") &&
		(q.Review == "" || q.Review == op.Review) &&
		(q.Search == "" || named(q.Search) || q.Search == op.ID || q.Search == op.Subject || q.Search == op.Target) &&
		(len(q.Names) == 0 || slices.ContainsFunc(q.Names, named)) &&
		(q.Subject == "" || q.Subject == op.Subject) &&
		!op.Created.Before(q.From) && (q.Before.IsZero() || op.Created.Before(q.Before)) &&
		(!q.HasBodies || len(op.SealedRequest)+len(op.SealedResponse) > 0) &&
		due(op.NextAt, q.WorkDue) && due(op.TellAt, q.NewsDue)
}
