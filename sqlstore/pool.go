package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"sync/atomic"
	"time"
)

// connect takes a connection from the pool. Statements never run on the pool
// itself, which would silently repeat one that may have been committed.
func connect(ctx context.Context, db *sql.DB) (*sql.Conn, error) {
	return fromPool(ctx, db, db.Conn)
}

// fromPool limits the wait for a connection. The limit may be that of another pool
// behind db, as with pgxpool, so only an idle connection proves that there is no wait.
func fromPool[T any](ctx context.Context, db *sql.DB, take func(context.Context) (T, error)) (T, error) {
	if db.Stats().Idle > 0 {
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

// discard keeps a connection from going back to the pool.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // That error is the signal.
}

// identity returns the driver's connection, only to know it again. If that cannot be
// compared, it returns a value that equals no other.
func identity(conn *sql.Conn) any {
	var found any = new(byte)
	_ = conn.Raw(func(driverConn any) error { // If conn is closed, its next statement says so.
		if reflect.TypeOf(driverConn).Kind() == reflect.Pointer {
			found = driverConn
		}
		return nil
	})
	return found
}

// remotePool is the pool of a database across a network, where a connection can fall
// silent and stay open.
type remotePool struct {
	db       *sql.DB
	sweeping atomic.Bool
}

// suspicious is a silence after which the idle connections are checked.
const suspicious = 2 * time.Second

// with runs use on a connection, and returns when ctx ends even if use does not:
// lib/pq goes on reading from a silent connection. So after an error the caller must
// not touch what use writes to.
func (p *remotePool) with(ctx context.Context, use func(*sql.Conn) error) error {
	done := make(chan error, 1)
	go func() { done <- withConn(ctx, p.db, use) }()
	sweep := time.AfterFunc(suspicious, p.sweep)
	defer sweep.Stop()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sweep pings all idle connections at once. What silenced one has often silenced
// them all, and each would otherwise cost a later call its whole deadline.
func (p *remotePool) sweep() {
	if p.sweeping.Swap(true) {
		return
	}
	defer p.sweeping.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), suspicious)
	defer cancel()
	idle := p.db.Stats().Idle
	// None is given back before all are taken, or a sound one would be pinged twice.
	var taken atomic.Int64
	allTaken := make(chan struct{})
	for range idle {
		go func() {
			conn, err := p.db.Conn(ctx)
			if taken.Add(1) == int64(idle) {
				close(allTaken)
			}
			if err != nil {
				return
			}
			defer conn.Close()
			if conn.PingContext(ctx) != nil {
				discard(conn)
			}
			<-allTaken
		}()
	}
	<-ctx.Done()
}
