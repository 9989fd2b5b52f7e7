package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

type sqlite struct {
	db    *sql.DB
	table table
	one   statements
	// writer queues this process's writers in order. SQLite's own wait is a
	// poll, which a busy neighbour can win for ever.
	writer chan struct{}

	mu             sync.Mutex
	create, update *sql.Stmt
	// configured has the driver's latest connections, only to know them again.
	configured []any
}

const (
	busyTimeout       = 5 * time.Second
	maxConfigured     = 16
	defaultCheckpoint = 1000  // pages
	defaultCache      = -2000 // KiB, which SQLite writes as a negative number
	syncFull          = 2     // as PRAGMA synchronous reports it
)

var sqliteTypes = [...]string{
	text: "TEXT", integer: "INTEGER", boolean: "INTEGER", timestamp: "TEXT", number: "TEXT", blob: "BLOB",
}

func newSQLite(db *sql.DB, t table) *sqlite {
	s := &sqlite{db: db, table: t, writer: make(chan struct{}, 1)}
	s.one = statements{
		create: fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ON CONFLICT DO NOTHING", t.quoted(""), names(withRecord(true)), params(s, withRecord(true))),
		update: "UPDATE OR IGNORE " + t.quoted("") + " " + compareAndSwap(s),
	}
	return s
}

// prepared waits for the first write, because the table may not exist before.
func (s *sqlite) prepared(ctx context.Context) (create, update *sql.Stmt, err error) {
	s.mu.Lock()
	create, update = s.create, s.update
	s.mu.Unlock()
	if create != nil {
		return create, update, nil
	}
	if create, err = s.prepare(ctx, s.one.create); err != nil {
		return nil, nil, err
	}
	if update, err = s.prepare(ctx, s.one.update); err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.create, s.update = create, update
	return create, update, nil
}

func (s *sqlite) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	statement, err := fromPool(ctx, s.db, func(ctx context.Context) (*sql.Stmt, error) { return s.db.PrepareContext(ctx, query) })
	if err == nil { // The pool would keep it for as long as it is open.
		runtime.AddCleanup(s, func(statement *sql.Stmt) { statement.Close() }, statement)
	}
	return statement, err
}

func (s *sqlite) commit(ctx context.Context, writes []*write) error {
	defer runtime.KeepAlive(s)
	create, update, err := s.prepared(ctx)
	if err != nil {
		return err
	}
	conn, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer s.endTurn(conn)
	// A driver watches a context with a goroutine. That is worth it only for the
	// first write, which may have to wait for the lock.
	unwatched := context.WithoutCancel(ctx)
	tx, err := s.begin(unwatched, conn)
	if err != nil {
		return err
	}
	defer rollback(tx)
	bound := map[*sql.Stmt]*sql.Stmt{}
	for _, w := range writes {
		statement := update
		if w.create {
			statement = create
		}
		if bound[statement] == nil {
			bound[statement] = tx.StmtContext(ctx, statement)
		}
		rows, err := rowsAffected(bound[statement].ExecContext(ctx, w.args()...))
		if err != nil {
			return rowError{err}
		}
		w.result, ctx = outcome(rows), unwatched
	}
	return tx.Commit()
}

// takeTurn returns a connection for this process's one writer.
func (s *sqlite) takeTurn(ctx context.Context) (*sql.Conn, error) {
	select {
	case s.writer <- struct{}{}: // which spares a lone writer the timer
	default:
		select {
		case s.writer <- struct{}{}:
		case <-time.After(patience):
			return nil, errors.New("database is locked by a transaction from Begin")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	conn, err := connect(ctx, s.db)
	if err != nil {
		<-s.writer
	}
	return conn, err
}

// endTurn waits for a transaction on conn to end.
func (s *sqlite) endTurn(conn *sql.Conn) {
	conn.Close()
	<-s.writer
}

// rowError is from before the commit, so nothing was written.
type rowError struct{ error }

func (e rowError) Unwrap() error { return e.error }

func (s *sqlite) begin(ctx context.Context, conn *sql.Conn) (*sql.Tx, error) {
	if err := s.configure(ctx, conn); err != nil {
		return nil, err
	}
	// Each time, because the connection's other users may have lowered it.
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = FULL"); err != nil {
		return nil, err
	}
	return conn.BeginTx(ctx, nil)
}

// configure makes the settings that are needed once for a connection.
func (s *sqlite) configure(ctx context.Context, conn *sql.Conn) error {
	var identity any
	if err := conn.Raw(func(driverConn any) error {
		if reflect.TypeOf(driverConn).Kind() == reflect.Pointer {
			identity = driverConn
		}
		return nil
	}); err != nil {
		return err
	}
	s.mu.Lock()
	known := identity != nil && slices.Contains(s.configured, identity)
	s.mu.Unlock()
	if known {
		return nil
	}
	if err := waitWhenBusy(ctx, sqlSession{conn}); err != nil {
		return err
	}
	// Without fullfsync, a sync on macOS stops at the drive's cache.
	if _, err := conn.ExecContext(ctx, "PRAGMA fullfsync = ON"); err != nil {
		return err
	}
	if err := tune(ctx, sqlSession{conn}); err != nil {
		return err
	}
	mode, err := queryOne[string](ctx, sqlSession{conn}, "PRAGMA journal_mode = WAL")
	if err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("the database stays in journal mode %q, so it is read-only or not a durable file (for tests, use memstore)", mode)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = slices.Insert(s.configured[:min(len(s.configured), maxConfigured-1)], 0, identity)
	return nil
}

// tune is for keys and references, which scatter over their indexes: a larger cache
// keeps the upper pages, and a longer log copies each page to the database less
// often. It changes only what is at SQLite's default.
func tune(ctx context.Context, conn session) error {
	cache, cacheErr := queryOne[int](ctx, conn, "PRAGMA cache_size")
	pages, pagesErr := queryOne[int](ctx, conn, "PRAGMA wal_autocheckpoint")
	level, levelErr := queryOne[int](ctx, conn, "PRAGMA synchronous")
	err := errors.Join(cacheErr, pagesErr, levelErr)
	if err == nil && cache == defaultCache {
		_, err = conn.exec(ctx, fmt.Sprint("PRAGMA cache_size = ", 8*defaultCache))
	}
	// Not where it would leave checkpoints to connections of the pool that never sync.
	if err == nil && pages == defaultCheckpoint && level > 0 {
		_, err = conn.exec(ctx, fmt.Sprint("PRAGMA wal_autocheckpoint = ", 4*defaultCheckpoint))
	}
	return err
}

// waitWhenBusy gives the connection a busy timeout, and keeps a longer one.
func waitWhenBusy(ctx context.Context, conn session) error {
	current, err := queryOne[int64](ctx, conn, "PRAGMA busy_timeout")
	if err == nil && current < busyTimeout.Milliseconds() {
		_, err = conn.exec(ctx, fmt.Sprint("PRAGMA busy_timeout = ", busyTimeout.Milliseconds()))
	}
	return err
}

func (s *sqlite) join(ctx context.Context, tx session) error {
	if err := waitWhenBusy(ctx, tx); err != nil {
		return err
	}
	// A transaction that reads before it writes cannot wait for the write lock,
	// and fails if anybody has written since. So take the lock first.
	if _, err := tx.exec(ctx, "DELETE FROM "+s.table.quoted("_format")+" WHERE FALSE"); err != nil {
		return err
	}
	// Neither setting can be changed inside a transaction.
	level, levelErr := queryOne[int](ctx, tx, "PRAGMA synchronous")
	mode, modeErr := queryOne[string](ctx, tx, "PRAGMA journal_mode")
	if err := errors.Join(levelErr, modeErr); err != nil {
		return err
	}
	if level < syncFull || mode == "off" || mode == "memory" {
		return fmt.Errorf("this transaction's commit would not be durable (synchronous is %d, journal_mode is %s): "+
			"start it with Store.Begin, or ask for WAL and synchronous FULL in the connection string", level, mode)
	}
	return nil
}

func (s *sqlite) writeIn(ctx context.Context, tx session, w *write) error {
	rows, err := tx.exec(ctx, s.one.of(w), w.args()...)
	if err != nil {
		return err
	}
	return outcome(rows).err()
}

func (s *sqlite) schema() []string {
	return s.table.create(func(kind sqlType) string { return sqliteTypes[kind] })
}

// The first write locks the whole database, and the loser of a race starts again.
func (s *sqlite) lockSchema(context.Context, *sql.Tx) error { return nil }

func (s *sqlite) param(n int, _ sqlType) string { return "?" + strconv.Itoa(n) }

func (s *sqlite) set(texts []string) string {
	encoded, _ := json.Marshal(texts) // Strings cannot fail.
	return string(encoded)
}

func (s *sqlite) members(n int) string {
	return "IN (SELECT value FROM json_each(" + s.param(n, text) + "))"
}

func (s *sqlite) through(x index) string {
	if x == byID {
		return s.table.quoted("")
	}
	return s.table.quoted("") + " INDEXED BY " + quote(s.table.name+x.suffix)
}

func (s *sqlite) lookup(x index, set int) string {
	return fmt.Sprintf("(SELECT * FROM %s WHERE %s %s)", s.through(x), x.columns, s.members(set))
}

// The drivers share no error type, but all pass on SQLite's own words.
func (s *sqlite) classify(err error) failure {
	switch message := err.Error(); {
	case strings.Contains(message, "database is locked"), strings.Contains(message, "table is locked"):
		return busy
	case strings.Contains(message, "readonly database"):
		return readOnly
	case strings.Contains(message, "no such table"):
		return unmigrated
	case errors.As(err, new(rowError)):
		return rejected
	}
	return unexplained
}
