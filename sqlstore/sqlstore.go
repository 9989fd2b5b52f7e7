// Package sqlstore is an [idem.Store] on PostgreSQL or SQLite, through your own
// [sql.DB] and driver.
//
//	store, err := sqlstore.NewPostgres(ctx, db)
//	err = store.Migrate(ctx)
//
// Every write is durable when it returns, whatever the connection string says.
// Concurrent writes share a commit, and a lone caller waits for nobody. An idle
// Store holds no goroutine and no connection, so there is nothing to close.
//
// [Store.Tx] and [PgxTx] let Enqueue and Ack join a transaction of yours.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/idem/idem"
)

// Store keeps operations in one table. It is safe for concurrent use, and any
// number of processes can share the table.
type Store struct {
	db      *sql.DB
	dialect dialect
	table   table

	writes      *lane[*write]
	gets, names *lane[*read]
	// Listings, and writes that left their batch, take turns: a pool with no
	// limit would otherwise open a connection for each caller.
	listings, stragglers turns
}

// dialect is what the databases do differently.
type dialect interface {
	syntax
	// schema returns the statements that make the table of operations.
	schema() []string
	// begin starts a transaction whose commit is durable.
	begin(ctx context.Context, conn *sql.Conn) (*sql.Tx, error)
	// lockSchema makes other migrations wait until tx ends.
	lockSchema(ctx context.Context, tx *sql.Tx) error
	// commit makes the writes durable and sets the result of each, or fails as a whole.
	commit(ctx context.Context, writes []*write) error
	// join readies a caller's transaction, and writeIn makes a write in it.
	join(ctx context.Context, tx session) error
	writeIn(ctx context.Context, tx session, w *write) error
	classify(err error) failure
}

// NewPostgres returns a store on PostgreSQL. It changes nothing
// there: call [Store.Migrate], or apply [PostgresMigration], before you use it.
func NewPostgres(ctx context.Context, db *sql.DB, options ...Option) (*Store, error) {
	t, err := newTable(options)
	if err != nil {
		return nil, err
	}
	return open(ctx, &Store{db: db, dialect: newPostgres(db, t), table: t, writes: &lane[*write]{db: db, width: 4}})
}

// NewSQLite returns a store on a file of SQLite 3.38 or later. It changes nothing
// there: call [Store.Migrate], or apply [SQLiteMigration], before you use it.
func NewSQLite(ctx context.Context, db *sql.DB, options ...Option) (*Store, error) {
	t, err := newSQLiteTable(options)
	if err != nil {
		return nil, err
	}
	writes := &lane[*write]{db: db, width: 1} // SQLite has one writer at a time.
	return open(ctx, &Store{db: db, dialect: newSQLite(db, t), table: t, writes: writes})
}

func open(ctx context.Context, s *Store) (*Store, error) {
	if s.db == nil {
		return nil, errors.New("sqlstore: the *sql.DB is nil")
	}
	s.writes.run = s.dialect.commit
	s.gets, s.names = s.readLane(selectByID), s.readLane(selectByName)
	s.listings, s.stragglers = make(turns, 4), make(turns, 4)
	if _, err := s.migrated(ctx); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// Create implements [idem.Store].
func (s *Store) Create(ctx context.Context, op *idem.Operation) error {
	return s.explain(s.write(ctx, op, true))
}

// Update implements [idem.Store].
func (s *Store) Update(ctx context.Context, op *idem.Operation) error {
	return s.explain(s.write(ctx, op, false))
}

// write shares a commit if it can. Once that has failed for what may be a
// neighbour's fault, or a locked row, it goes on alone and holds up nobody.
func (s *Store) write(ctx context.Context, op *idem.Operation, create bool) error {
	w, err := newWrite(op, create)
	if err != nil {
		return err
	}
	var alone bool
	var doubt error
	err = s.retry(ctx, func() (err error) {
		if !alone {
			err = s.writes.do(ctx, w, len(w.record))
			f := s.classify(err)
			alone = f == rejected || f == contended || (err == nil && w.result == deferred)
		}
		if alone {
			err = s.stragglers.take(ctx, func() error { return s.dialect.commit(ctx, []*write{w}) })
		}
		if s.classify(err) == disconnected {
			doubt = err
		}
		return err
	})
	if err != nil {
		return err
	}
	defer spareWrites.Put(w) // Only now is it certain that no batch has it.
	if w.result != applied && doubt != nil {
		// The write in the way may be this very one, so it is no conflict.
		return fmt.Errorf("the connection broke, and the write may have been committed: %w", doubt)
	}
	return w.result.err()
}
