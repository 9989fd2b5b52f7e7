package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idem/idem"
)

// patience bounds a wait for a connection or a lock. What is waited
// for may be the caller's own transaction, and would then never come.
const patience = 10 * time.Second

// failure is what an error of the database means.
type failure int

const (
	unexplained  failure = iota // nothing is known, not even that nothing was written
	disconnected                // as unexplained, but another connection may work
	rejected                    // nothing was written, perhaps because of a single row
	contended                   // nothing was written, because another transaction has a row
	busy                        // nothing was written, because others have the whole database, or all of its connections
	readOnly
	unmigrated
)

var errNoConnection = errors.New("no connection came free in time (does the caller's own transaction hold the last one?)")

func (s *Store) classify(err error) failure {
	switch {
	case err == nil:
		return unexplained
	case errors.Is(err, driver.ErrBadConn):
		return disconnected
	}
	return s.dialect.classify(err)
}

// explain puts the cause in words that say what to do.
func (s *Store) explain(err error) error {
	if err == nil || errors.Is(err, idem.ErrConflict) {
		return err
	}
	switch s.classify(err) {
	case readOnly:
		return fmt.Errorf("sqlstore: the database is read-only: %w", err)
	case unmigrated:
		return fmt.Errorf("sqlstore: the database is not migrated: call Migrate to create %s: %w", s.table.quoted(""), err)
	case contended, busy:
		return fmt.Errorf("sqlstore: another transaction is in the way (is it the caller's own?): %w", err)
	}
	return fmt.Errorf("sqlstore: %w", err)
}

// retry repeats try while it fails for a reason that passes. It holds no
// connection while it waits.
func (s *Store) retry(ctx context.Context, try func() error) error {
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := try()
		if err == nil || time.Since(start) > patience {
			return err
		}
		if f := s.classify(err); f != contended && f != busy && f != disconnected {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// connect takes a connection from the pool. Statements never run on the pool
// itself, which would silently repeat one that may have been committed.
func connect(ctx context.Context, db *sql.DB) (*sql.Conn, error) {
	return fromPool(ctx, db, db.Conn)
}

// fromPool limits a wait for a full pool. Otherwise it spares the timer, which
// wakes another thread.
func fromPool[T any](ctx context.Context, db *sql.DB, take func(context.Context) (T, error)) (T, error) {
	if stats := db.Stats(); stats.MaxOpenConnections == 0 || stats.InUse < stats.MaxOpenConnections {
		return take(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	taken, err := take(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = errNoConnection
	}
	return taken, err
}

func withConn(ctx context.Context, db *sql.DB, use func(*sql.Conn) error) error {
	conn, err := connect(ctx, db)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}
