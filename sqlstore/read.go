package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/idem/idem"
)

// read is a request for the records that have any of some names.
type read struct {
	names   []string
	records [][]byte
}

// A selector makes the statement that returns each name that it finds, and its record.
type selector func(s syntax, names []string) (statement string, args []any)

// readLane lets concurrent reads share a statement, as writes do.
func (s *Store) readLane(by selector) *lane[*read] {
	return &lane[*read]{db: s.db, width: 4, run: func(ctx context.Context, reads []*read) error {
		return withConn(ctx, s.db, func(conn *sql.Conn) error { return s.fetch(ctx, sqlSession{conn}, by, reads) })
	}}
}

func (s *Store) read(ctx context.Context, l *lane[*read], names []string) ([][]byte, error) {
	var r *read
	if err := s.retry(ctx, func() error {
		r = &read{names: names}
		return l.do(ctx, r, 0)
	}); err != nil {
		return nil, s.explain(err)
	}
	return r.records, nil
}

func (s *Store) fetch(ctx context.Context, from session, by selector, reads []*read) error {
	names := make([]string, 0, len(reads))
	for _, r := range reads {
		names = append(names, r.names...)
	}
	records := make(map[string][][]byte, len(names))
	var name string
	var record []byte
	statement, args := by(s.dialect, names)
	err := from.query(ctx, statement, args, []any{&name, &record}, func() error {
		records[name] = append(records[name], record)
		return nil
	})
	for _, r := range reads {
		for _, name := range r.names {
			r.records = append(r.records, records[name]...)
		}
	}
	return err
}

// Get implements [idem.Store].
func (s *Store) Get(ctx context.Context, id string) (*idem.Operation, error) {
	records, err := s.read(ctx, s.gets, []string{id})
	if err != nil {
		return nil, err
	}
	return sole(records)
}

func sole(records [][]byte) (*idem.Operation, error) {
	if len(records) == 0 {
		return nil, idem.ErrNotFound
	}
	return decode(records[0])
}

// listNamed is for the few names of a webhook, of which many come at once.
func (s *Store) listNamed(ctx context.Context, q *idem.Query) (ops []*idem.Operation, err error) {
	records, err := s.read(ctx, s.names, slices.Clone(q.Names)) // The batch may outlive the call.
	if err != nil {
		return nil, err
	}
	// One snapshot has one record for an ID, so equal bytes mean the same operation.
	slices.SortFunc(records, bytes.Compare)
	for _, record := range slices.CompactFunc(records, bytes.Equal) {
		op, err := decode(record)
		if err != nil {
			return nil, s.explain(err)
		}
		if q.Match(op) {
			ops = append(ops, op)
		}
	}
	slices.SortFunc(ops, func(a, b *idem.Operation) int { return q.Cursor(a).Compare(q.Cursor(b)) })
	if q.Descending {
		slices.Reverse(ops)
	}
	return ops, nil
}

// List implements [idem.Store].
func (s *Store) List(ctx context.Context, q idem.Query) (ops []*idem.Operation, err error) {
	if len(q.Names) > 0 && len(q.Names) <= maxBatch && q.Limit == 0 {
		return s.listNamed(ctx, &q)
	}
	err = s.retry(ctx, func() error {
		return s.listings.take(ctx, func() error {
			return withConn(ctx, s.db, func(conn *sql.Conn) error {
				ops, err = s.list(ctx, sqlSession{conn}, &q)
				return err
			})
		})
	})
	return ops, s.explain(err)
}

// list reads past records that it cannot decode, so that one does not stop the
// worker for good, and returns the first such error beside the others.
func (s *Store) list(ctx context.Context, from session, q *idem.Query) ([]*idem.Operation, error) {
	for wider := *q; ; {
		var ops []*idem.Operation
		var record []byte
		var unreadable error
		rows := 0
		statement, args := selectMatches(s.dialect, &wider)
		if err := from.query(ctx, statement, args, []any{&record}, func() error {
			op, err := decode(record)
			if rows, unreadable = rows+1, cmp.Or(unreadable, err); err == nil && (q.Limit == 0 || len(ops) < q.Limit) {
				ops = append(ops, op)
			}
			return nil
		}); err != nil {
			return nil, err
		}
		if len(ops) >= q.Limit || rows < wider.Limit {
			return ops, unreadable
		}
		wider.Limit *= 2
	}
}
