// Package memstore is an [idem.Store] in memory, for tests and experiments.
//
// Its records end with the process, and a forgotten ID can be paid twice: use
// sqlstore where real money moves.
package memstore

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/idem/idem"
)

// Store keeps operations in memory. It is safe for concurrent use.
type Store struct {
	mu      sync.RWMutex
	pages   []*[pageRows]row // not one slice, which would be copied as it grows
	count   int
	index   index
	scratch []byte
}

const pageRows = 128

func (s *Store) row(n int) *row { return &s.pages[n/pageRows][n%pageRows] }

// row has a single pointer, so that a million cost the garbage collector little.
type row struct {
	data     []byte // the ID, then the encoded record
	idLen    int
	revision int64
	places   places
}

// places are the listings that an update can move a record into or out of.
type places [5]place

// New returns an empty store.
func New() *Store {
	s := new(Store)
	s.index = newIndex(func(n int) []byte { return s.row(n).data[:s.row(n).idLen] })
	return s
}

// Create implements [idem.Store].
func (s *Store) Create(ctx context.Context, op *idem.Operation) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, exists := s.find(op.ID); exists || s.subjectTaken(op) ||
		s.has(byKey, op.Key, func(other *idem.Operation) bool { return other.Key == op.Key }) {
		return idem.ErrConflict
	}
	r, err := s.encode(op)
	if err != nil {
		return err
	}
	n, created := s.count, op.Created.UnixMicro()
	if n%pageRows == 0 {
		s.pages = append(s.pages, new([pageRows]row))
	}
	*s.row(n), s.count = r, n+1
	mark := op.Mark
	if mark == op.Key {
		mark = ""
	}
	for _, l := range [...]listing{
		all, named(byID, op.ID), named(byKey, op.Key), named(byMark, mark), named(bySubject, op.Subject), named(byTarget, op.Target),
	} {
		s.index.add(place{l, created}, n)
	}
	s.move(n, places{}, r.places)
	return nil
}

// Update implements [idem.Store].
func (s *Store) Update(ctx context.Context, op *idem.Operation) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n, exists := s.find(op.ID)
	if !exists || s.row(n).revision != op.Revision-1 || s.subjectTaken(op) {
		return idem.ErrConflict
	}
	r, err := s.encode(op)
	if err != nil {
		return err
	}
	s.move(n, s.row(n).places, r.places)
	*s.row(n) = r
	return nil
}

// Get implements [idem.Store].
func (s *Store) Get(ctx context.Context, id string) (*idem.Operation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	n, exists := s.find(id)
	if !exists {
		return nil, idem.ErrNotFound
	}
	return s.decode(n)
}

// List implements [idem.Store].
func (s *Store) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	listings, ordered := plan(&q)
	within, limit := everything, 0
	if ordered {
		within, limit = bounds(&q), q.Limit
	}
	var ops []*idem.Operation
	for _, l := range listings {
		before := len(ops)
		for n := range s.index.rows(l, within) {
			op, err := s.decode(n)
			if err != nil {
				return nil, err
			}
			if q.Match(op) {
				ops = append(ops, op)
			}
			if limit > 0 && len(ops)-before == limit {
				break
			}
		}
	}
	slices.SortFunc(ops, func(a, b *idem.Operation) int { return q.Cursor(a).Compare(q.Cursor(b)) })
	ops = slices.CompactFunc(ops, func(a, b *idem.Operation) bool { return a.ID == b.ID })
	if q.Descending {
		slices.Reverse(ops)
	}
	if q.Limit > 0 {
		ops = ops[:min(len(ops), q.Limit)]
	}
	return ops, nil
}

// plan returns the narrowest listings that together hold every match, and
// whether they are in the query's order.
func plan(q *idem.Query) (listings []listing, ordered bool) {
	byName := func(name string) {
		listings = append(listings, named(byKey, name), named(byMark, name), named(byRef, name))
	}
	switch {
	case len(q.Names) > 0:
		listings = make([]listing, 0, 3*len(q.Names))
		for _, name := range q.Names {
			byName(name)
		}
	case q.Subject != "":
		listings = []listing{named(bySubject, q.Subject)}
	case q.Search != "":
		listings = []listing{named(byID, q.Search), named(bySubject, q.Search), named(byTarget, q.Search)}
		byName(q.Search)
	case !q.WorkDue.IsZero():
		return []listing{work}, true
	case q.Unfinished || q.UnderReview || q.Review != "" ||
		(len(q.States) > 0 && !slices.ContainsFunc(q.States, idem.State.Settled)):
		listings = []listing{unfinished}
	case !q.NewsDue.IsZero():
		return []listing{news}, true
	default:
		listings = []listing{all}
	}
	return listings, q.WorkDue.IsZero() && q.NewsDue.IsZero()
}

// bounds may be a little wide: Match has the last word.
func bounds(q *idem.Query) span {
	s := span{from: bound{at: math.MinInt64}, to: bound{at: math.MaxInt64}, descending: q.Descending}
	var last time.Time
	switch {
	case !q.WorkDue.IsZero():
		last = q.WorkDue
	case !q.NewsDue.IsZero():
		last = q.NewsDue
	default:
		s.from.at, last = q.From.UnixMicro(), q.Before
	}
	if !last.IsZero() {
		s.to.at = last.UnixMicro() + 1
	}
	after := bound{q.After.At.UnixMicro(), []byte(q.After.ID)}
	if q.After.At.Nanosecond()%1000 != 0 {
		after = bound{at: after.at + 1}
	}
	switch {
	case q.After.ID == "":
	case q.Descending && after.at < s.to.at:
		s.to = after
	case !q.Descending && after.at >= s.from.at:
		s.from = after
	}
	return s
}

func (s *Store) find(id string) (int, bool) {
	for n := range s.index.rows(named(byID, id), everything) {
		if string(s.index.id(n)) == id {
			return n, true
		}
	}
	return 0, false
}

// has looks at the records themselves, because names can share a hash.
func (s *Store) has(k kind, name string, match func(*idem.Operation) bool) bool {
	for n := range s.index.rows(named(k, name), everything) {
		if op, err := s.decode(n); err != nil || match(op) {
			return true
		}
	}
	return false
}

func (s *Store) subjectTaken(op *idem.Operation) bool {
	return op.HoldsSubject && s.has(byHolder, op.Subject, func(other *idem.Operation) bool {
		return other.ID != op.ID && other.Subject == op.Subject
	})
}

func (s *Store) encode(op *idem.Operation) (r row, err error) {
	if s.scratch, err = op.AppendBinary(append(s.scratch[:0], op.ID...)); err != nil {
		return row{}, err
	}
	when := func(belongs bool, l listing, at time.Time) place {
		if !belongs {
			return place{}
		}
		return place{l, at.UnixMicro()}
	}
	return row{data: bytes.Clone(s.scratch), idLen: len(op.ID), revision: op.Revision, places: places{
		when(op.ProviderRef != "", named(byRef, op.ProviderRef), op.Created),
		when(op.HoldsSubject, named(byHolder, op.Subject), op.Created),
		when(op.Unfinished(), unfinished, op.Created),
		when(!op.NextAt.IsZero(), work, op.NextAt),
		when(!op.TellAt.IsZero(), news, op.TellAt),
	}}, nil
}

func (s *Store) decode(n int) (*idem.Operation, error) {
	op := new(idem.Operation)
	if err := op.UnmarshalBinary(s.row(n).data[s.row(n).idLen:]); err != nil {
		return nil, err
	}
	return op, nil
}

func (s *Store) move(n int, from, to places) {
	for i := range from {
		if from[i] != to[i] {
			s.index.remove(from[i], n)
			s.index.add(to[i], n)
		}
	}
}
