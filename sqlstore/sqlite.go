package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

type sqlite struct {
	standardSyntax
	db         *sql.DB
	tables     tables
	statements [numChanges]string
	// writer queues this process's writers in order. SQLite's own wait is a
	// poll, which a busy neighbour can win for ever.
	writer chan struct{}

	mu       sync.Mutex
	prepared [numChanges]*sql.Stmt
	// configured has the driver's latest connections, only to know them again.
	configured []any
}

func newSQLite(db *sql.DB, t tables) *sqlite {
	s := &sqlite{db: db, tables: t, writer: make(chan struct{}, 1)}
	for c := range numChanges {
		s.statements[c] = s.statement(c)
	}
	return s
}

func (s *sqlite) statement(c change) string {
	d := &changes[c]
	bind := func(sql string) string {
		return d.substitute(sql, func(c column, i int) string { return s.param(i+1, c.kind) })
	}
	target := s.tables.of(d.table) + " AS stored"
	switch d.verb {
	case insert:
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) %s", target, names(d.given), bind(d.values()), d.onConflict())
	case update: // IGNORE makes a taken Subject a conflict like any other.
		return fmt.Sprintf("UPDATE OR IGNORE %s SET %s WHERE %s", target, bind(d.set), bind(d.where))
	}
	return fmt.Sprintf("DELETE FROM %s WHERE %s", target, bind(d.where))
}

// prepare waits for the first write, because the tables may not exist before.
func (s *sqlite) prepare(ctx context.Context) ([numChanges]*sql.Stmt, error) {
	s.mu.Lock()
	prepared := s.prepared
	s.mu.Unlock()
	if prepared[0] != nil {
		return prepared, nil
	}
	for c, query := range s.statements {
		statement, err := fromPool(ctx, s.db, func(ctx context.Context) (*sql.Stmt, error) { return s.db.PrepareContext(ctx, query) })
		if err != nil {
			return prepared, err
		}
		// The pool would keep it for as long as it is open.
		runtime.AddCleanup(s, func(statement *sql.Stmt) { statement.Close() }, statement)
		prepared[c] = statement
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prepared = prepared
	return prepared, nil
}

func (s *sqlite) commit(ctx context.Context, writes []*write) error {
	defer runtime.KeepAlive(s)
	prepared, err := s.prepare(ctx)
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
	tx, err := s.beginOn(unwatched, conn)
	if err != nil {
		return err
	}
	defer rollback(tx)
	var bound [numChanges]*sql.Stmt
	statement := func(c change) (*sql.Stmt, error) {
		if bound[c] == nil {
			bound[c] = tx.StmtContext(unwatched, prepared[c])
		}
		return bound[c], nil
	}
	for _, w := range writes {
		if err := applyRows(ctx, w, statement); err != nil {
			return rowError{err}
		}
		ctx = unwatched
	}
	return tx.Commit()
}

// applyRows makes a write with one statement for each row, and sets its result.
func applyRows(ctx context.Context, w *write, statement func(change) (*sql.Stmt, error)) error {
	w.result = conflicted
	args := make([]any, 0, len(operations.columns))
	for i, r := range w.rows {
		prepared, err := statement(r.change)
		if err != nil {
			return err
		}
		changed, err := run(ctx, prepared, r.appendArgs(args))
		if err != nil || (i == 0 && !changed) {
			return err
		}
		ctx = context.WithoutCancel(ctx) // Only the first row can have to wait for the lock.
	}
	w.result = applied
	return nil
}

// run trusts the count, in which SQLite never includes a refused row. RETURNING
// would cost a tenth of the rate.
func run(ctx context.Context, statement *sql.Stmt, args []any) (changed bool, err error) {
	result, err := statement.ExecContext(ctx, args...)
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}

func (s *sqlite) writeIn(ctx context.Context, tx session, w *write) error {
	caller, ok := tx.(sqlSession)
	if !ok {
		return errors.New("a pgx.Tx cannot join a store on SQLite")
	}
	// An interrupt would roll back the caller's whole transaction. It has the lock, so nothing waits.
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if len(w.rows) == 1 {
		return s.applyIn(ctx, caller, w)
	}
	// After an error SQLite goes on, and the caller could commit an outcome without its notice.
	if err := tx.exec(ctx, "SAVEPOINT idem"); err != nil {
		return err
	}
	err := s.applyIn(ctx, caller, w)
	if err != nil {
		err = errors.Join(err, tx.exec(ctx, "ROLLBACK TO SAVEPOINT idem"))
	}
	return errors.Join(err, tx.exec(ctx, "RELEASE SAVEPOINT idem"))
}

func (s *sqlite) applyIn(ctx context.Context, tx sqlSession, w *write) error {
	var last *sql.Stmt
	closeLast := func() {
		if last != nil {
			last.Close()
		}
	}
	defer closeLast()
	return applyRows(ctx, w, func(c change) (_ *sql.Stmt, err error) {
		closeLast()
		last, err = tx.on.PrepareContext(ctx, s.statements[c])
		return last, err
	})
}

func (s *sqlite) read(ctx context.Context, work func(context.Context, session) error) error {
	return withConn(ctx, s.db, func(conn *sql.Conn) error { return work(ctx, sqlSession{conn}) })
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

func (s *sqlite) begin(ctx context.Context) (*sql.Tx, error) {
	conn, err := s.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { go s.endTurn(conn) }()
	tx, err := s.beginOn(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := s.join(ctx, sqlSession{tx}); err != nil {
		rollback(tx)
		return nil, err
	}
	return tx, nil
}

// beginOn starts a transaction whose commit is durable.
func (s *sqlite) beginOn(ctx context.Context, conn *sql.Conn) (*sql.Tx, error) {
	if err := s.configure(ctx, conn); err != nil {
		return nil, err
	}
	// Each time, because the connection's other users may have lowered it.
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = FULL"); err != nil {
		return nil, err
	}
	return conn.BeginTx(ctx, nil)
}

func (s *sqlite) param(n int, _ sqlType) string { return "?" + strconv.Itoa(n) }

func (s *sqlite) set(texts []string) string {
	encoded, _ := json.Marshal(texts) // Strings cannot fail.
	return string(encoded)
}

func (s *sqlite) members(n int) string {
	return "IN (SELECT value FROM json_each(" + s.param(n, text) + "))"
}

func (s *sqlite) through(x index) string {
	if x.suffix == "" {
		return s.tables.of(x.table)
	}
	return s.tables.of(x.table) + " INDEXED BY " + s.tables.quote(s.tables.name+x.suffix)
}

func (s *sqlite) lookup(x index, set int) string {
	return "(SELECT * FROM " + s.through(x) + where(x.first()+" "+s.members(set), x.where) + ") AS hit"
}

// CROSS fixes the order of the join.
func (s *sqlite) referenced(set int) string {
	return fmt.Sprintf("(SELECT hit.name, op.* FROM %s CROSS JOIN %s AS op ON op.id = hit.id) AS found",
		s.lookup(byReference, set), s.tables.of(operations))
}

func (s *sqlite) limitTo(param string) string { return " LIMIT " + param }

// SQLite would add the amounts as floats.
func (s *sqlite) sum(string) string { return "" }

func (s *sqlite) complete(query statement) statement { return query }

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
