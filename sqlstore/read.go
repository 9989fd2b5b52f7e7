package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/idem/idem"
)

// stored is an operation as it was read.
type stored struct {
	id     string
	record []byte
}

// finder is a way to find operations by exact names. Many callers use these at
// once, so their reads share statements as writes do.
type finder int

const (
	findByID finder = iota
	findByName
	findClaims

	numFinders
)

// selectNamed returns queries for each name that is found, with the ID and the record.
// A write can move a name out of a column's index, and then the last query has it. So
// they miss nothing if they run in order, even without a snapshot.
func (b *builder) selectNamed(by finder, names []string) []string {
	if by == findByID && len(names) == 1 {
		return []string{"SELECT id AS name, id, record FROM " + b.through(byID) + " WHERE id = " + b.text(names[0])}
	}
	set := addSet(b, names)
	probe := func(x index) string { return "SELECT " + x.first() + " AS name, id, record FROM " + b.lookup(x, set) }
	var probes []string
	switch by {
	case findByID:
		probes = []string{probe(byID)}
	case findByName:
		probes = []string{probe(byKey), probe(byProviderRef), probe(byRequestID), "SELECT name, id, record FROM " + b.referenced(set)}
	case findClaims:
		probes = []string{probe(byHeldSubject), probe(byClaim)}
	}
	if b.noUnion {
		return probes
	}
	return []string{strings.Join(probes, " UNION ALL ")}
}

// search is one caller's part of a shared read.
type search struct {
	names []string
	found []stored
}

func (s *Store) find(ctx context.Context, by finder, names []string) ([]stored, error) {
	if err := s.checkReady(ctx); err != nil {
		return nil, err
	}
	names = slices.Clone(names) // The batch may outlive the call.
	var own *search
	err := s.retry(ctx, failure.passes, func() error {
		own = &search{names: names}
		return s.searches[by].do(ctx, own, 0)
	})
	if err != nil {
		return nil, s.explain(err)
	}
	return own.found, nil
}

func (s *Store) searchLane(by finder) *lane[*search] {
	return &lane[*search]{db: s.db, width: maxReaders, run: func(ctx context.Context, searches []*search) error {
		return withinPatience(ctx, func(ctx context.Context) error {
			return s.dialect.read(ctx, func(ctx context.Context, from session) error {
				return s.newBuilder().runSearches(ctx, from, by, searches)
			})
		})
	}}
}

func (b *builder) runSearches(ctx context.Context, from session, by finder, searches []*search) error {
	names := make([]string, 0, len(searches))
	for _, one := range searches {
		names = append(names, one.names...)
	}
	found := make(map[string][]stored, len(names))
	var name string
	var row stored
	for _, sql := range b.selectNamed(by, names) {
		err := from.query(ctx, b.finish(sql), []any{&name, &row.id, &row.record}, func() error {
			found[name] = append(found[name], row)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, one := range searches {
		for _, name := range one.names {
			one.found = append(one.found, found[name]...)
		}
	}
	return nil
}

// read runs a query that shares no statement with others.
func (s *Store) read(ctx context.Context, work func(context.Context, session) error) error {
	if err := s.checkReady(ctx); err != nil {
		return err
	}
	return s.explain(s.retry(ctx, failure.passes, func() error {
		return s.listings.take(ctx, func() error { return s.dialect.read(ctx, work) })
	}))
}

// collect returns the rows of a query. fields says where the columns of a row go.
func collect[T any](ctx context.Context, from access, query statement, fields func(*T) []any) ([]T, error) {
	var rows []T
	err := from.read(ctx, func(ctx context.Context, on session) (err error) {
		rows, err = queryAll(ctx, on, query, fields)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Get implements [idem.Store].
func (s *Store) Get(ctx context.Context, id string) (*idem.Operation, error) { return get(ctx, s, id) }

func get(ctx context.Context, from access, id string) (*idem.Operation, error) {
	found, err := from.find(ctx, findByID, []string{id})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, idem.ErrNotFound
	}
	op, err := found[0].decode()
	if err != nil {
		return nil, &idem.DamagedError{IDs: []string{id}, Err: err}
	}
	return op, nil
}

func (s stored) decode() (*idem.Operation, error) {
	op := new(idem.Operation)
	if err := op.UnmarshalBinary(s.record); err != nil {
		return nil, err
	}
	if op.ID != s.id {
		return nil, errOtherRecord
	}
	return op, nil
}

// List implements [idem.Store].
func (s *Store) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	return list(ctx, s, &q)
}

func list(ctx context.Context, from access, q *idem.Query) ([]*idem.Operation, error) {
	switch {
	case len(q.Names) > 0:
		return listNamed(ctx, from, q, findByName, q.Names)
	case len(q.ClaimsOn) > 0:
		return listNamed(ctx, from, q, findClaims, q.ClaimsOn)
	}
	// A row that is damaged, or not wanted after all, must not shorten the page:
	// the caller would take that for the end.
	for wider := *q; ; wider.Limit *= 2 {
		b := from.newBuilder()
		query := b.finish(b.selectMatches(&wider, "id, record"))
		rows, err := collect(ctx, from, query, func(row *stored) []any { return []any{&row.id, &row.record} })
		if err != nil {
			return nil, err
		}
		ops, err := decodeMatches(rows, q, q.Limit)
		if len(ops) >= q.Limit || len(rows) < wider.Limit {
			return ops, err
		}
	}
}

// listNamed reads all that has one of the names, which is little, and leaves the
// rest of the query to Match.
func listNamed(ctx context.Context, from access, q *idem.Query, by finder, names []string) ([]*idem.Operation, error) {
	rows, err := from.find(ctx, by, names)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b stored) int { return strings.Compare(a.id, b.id) })
	ops, err := decodeMatches(rows, q, 0)
	slices.SortFunc(ops, func(a, b *idem.Operation) int { return q.Cursor(a).Compare(q.Cursor(b)) })
	if q.Descending {
		slices.Reverse(ops)
	}
	if q.Limit > 0 {
		ops = ops[:min(len(ops), q.Limit)]
	}
	return ops, err
}

// decodeMatches returns the first operations that match q, and names the damaged
// records among them in its error. Rows with one ID must be next to each other.
func decodeMatches(rows []stored, q *idem.Query, limit int) ([]*idem.Operation, error) {
	var ops []*idem.Operation
	var damaged idem.DamagedError
	for i, row := range rows {
		if limit > 0 && len(ops) == limit {
			break
		}
		if i > 0 && row.id == rows[i-1].id {
			continue
		}
		op, err := row.decode()
		switch {
		case err != nil && damaged.Err == nil:
			damaged = idem.DamagedError{IDs: []string{row.id}, Err: err}
		case err != nil:
			damaged.IDs = append(damaged.IDs, row.id)
		case q.Match(op):
			ops = append(ops, op)
		}
	}
	if damaged.Err != nil {
		return ops, &damaged
	}
	return ops, nil
}
