package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (m *mysql) commit(ctx context.Context, writes []*write) error {
	if err := makeReady(writes...); err != nil {
		return err
	}
	return withinPatience(ctx, func(ctx context.Context) error {
		return m.withConn(ctx, func(conn *sql.Conn) error {
			if err := m.commitOn(ctx, conn, writes); err != nil || !m.needsFlush(writes...) {
				return err
			}
			return m.flush(ctx, conn)
		})
	})
}

func (m *mysql) commitOn(ctx context.Context, conn *sql.Conn, writes []*write) error {
	on, w := sqlSession{conn}, writes[0]
	again := w.tried
	for _, w := range writes {
		w.tried = true
	}
	alone := func() error {
		if len(w.rows) == 1 {
			return m.apply(ctx, on, w) // One statement commits by itself.
		}
		return transact(ctx, conn, writes, func() error { return m.apply(ctx, on, w) })
	}
	switch {
	case m.vitess:
		limited := impatient{conn, firstTimeout}
		if again {
			limited.timeout = laterTimeout
		}
		return transact(ctx, conn, writes, func() error { return m.apply(ctx, sqlSession{limited}, w) })
	case len(writes) > 1:
		return withBriefWaits(ctx, conn, func() error {
			return transact(ctx, conn, writes, func() error { return m.applyBatch(ctx, on, writes) })
		})
	case again:
		// Its row may be locked for long. It is better to come back than to keep
		// others waiting for their turn.
		if err := m.failIfLocked(ctx, on, &w.rows[0]); err != nil {
			return err
		}
		return withBriefWaits(ctx, conn, alone)
	}
	return alone()
}

// failIfLocked fails at once if another transaction has a row with r's ID, key or Subject.
func (m *mysql) failIfLocked(ctx context.Context, on session, r *row) error {
	d := &changes[r.change]
	var probes []string
	for _, x := range []index{{table: d.table, columns: "id"}, byKey, byHeldSubject} {
		i := slices.IndexFunc(d.given, func(c column) bool { return c.name == x.first() })
		if i >= 0 && r.values[i] != "" {
			probes = append(probes, fmt.Sprintf("(SELECT 1 FROM %s WHERE %s = %s FOR UPDATE NOWAIT)", m.through(x), x.first(), literal(text, r.values[i])))
		}
	}
	if len(probes) == 0 {
		return nil
	}
	return on.exec(ctx, strings.Join(probes, " UNION ALL "))
}

// makeReady refuses what MySQL, in some modes, would silently cut short. It also makes
// a reference of a claim, which lets Vitess find that without asking every shard.
func makeReady(writes ...*write) error {
	for _, w := range writes {
		if w.unheldClaim != "" {
			w.rows = append(w.rows, row{change: addReference, values: []string{w.id(), w.unheldClaim}})
			w.unheldClaim = ""
		}
		for i, value := range w.rows[0].values {
			if len(value) > maxMySQLText {
				return tooLong{changes[w.change()].given[i].name, w.id()}
			}
		}
	}
	return nil
}

type tooLong struct{ column, id string }

func (e tooLong) Error() string {
	return fmt.Sprintf("the %s of %.100q has more than %d bytes", e.column, e.id, maxMySQLText)
}

// transact commits what work has done, unless it fails or has applied no write.
func transact(ctx context.Context, conn *sql.Conn, writes []*write, work func() error) error {
	on := sqlSession{conn}
	if err := on.exec(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	err := work()
	if err != nil || !hasResult(writes, applied) {
		cleanUp(ctx, conn, "ROLLBACK")
		if err != nil {
			return rowError{err}
		}
		return nil
	}
	if err := on.exec(ctx, "COMMIT"); err != nil {
		discard(conn)
		return failedCommit{err}
	}
	return nil
}

// cleanUp runs a statement without which the connection is not fit for the pool.
func cleanUp(ctx context.Context, conn *sql.Conn, statement string) {
	if _, err := conn.ExecContext(ctx, statement); err != nil {
		discard(conn)
	}
}

// withBriefWaits keeps work from waiting long for a row that another transaction
// has. A second is the least that MySQL allows.
func withBriefWaits(ctx context.Context, conn *sql.Conn, work func() error) error {
	if _, err := conn.ExecContext(ctx, "SET @idem_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = 1"); err != nil {
		return err
	}
	defer cleanUp(ctx, conn, "SET innodb_lock_wait_timeout = @idem_wait")
	return work()
}

func (m *mysql) writeIn(ctx context.Context, tx session, w *write) error {
	if err := makeReady(w); err != nil {
		return err
	}
	if err := m.applyIn(ctx, tx.(sqlSession), w); err != nil || !m.needsFlush(w) { // join has checked the type.
		return err
	}
	return m.flushAtCommit(ctx, tx)
}

// applyIn makes the whole write in a caller's transaction, or none of it.
func (m *mysql) applyIn(ctx context.Context, tx sqlSession, w *write) error {
	if w.change() == deleteNotice && w.rows[0].values[1] == "0" {
		// No notice has revision 0. The search could lock a gap, which is much of the outbox.
		w.result = conflicted
		return nil
	}
	on := tx
	if m.sharded {
		on = sqlSession{impatient{tx.on, joinedTimeout}}
	}
	if len(w.rows) == 1 && !m.takesSubjectLater(w) {
		return m.apply(ctx, on, w)
	}
	// After an error MySQL goes on, and the caller could commit an outcome without its notice.
	if err := tx.exec(ctx, "SAVEPOINT idem"); err != nil {
		return err
	}
	err := m.apply(ctx, on, w)
	if (err != nil || w.result != applied) && errorNumber(err) != deadlock { // A deadlock has undone everything.
		err = errors.Join(err, tx.exec(context.WithoutCancel(ctx), "ROLLBACK TO SAVEPOINT idem"))
	}
	return err
}

// apply makes one write, and sets its result.
func (m *mysql) apply(ctx context.Context, on sqlSession, w *write) error {
	if err := m.decide(ctx, on, w); err != nil {
		return err
	}
	return m.follow(ctx, on, []*write{w})
}

// decide writes the first row of w, and sets the result.
func (m *mysql) decide(ctx context.Context, on sqlSession, w *write) error {
	w.result = conflicted
	result, err := m.execFirstRow(ctx, on, w)
	if isDuplicate(err) {
		return nil
	}
	if err != nil {
		return err
	}
	count, err := result.RowsAffected()
	if err == nil && count == 0 && w.change() == updateNotice {
		// MySQL does not count a row that has the new values already. Every other
		// update changes the revision.
		unchanged := changes[updateNotice].where + " AND due_at = given.due_at AND leased = given.leased AND tries = given.tries"
		count, err = queryOne[int64](ctx, on, writeSQL(func(sql *sqlWriter) {
			sql.text("SELECT count(*) FROM ", m.tables.of(outbox), " WHERE ")
			sql.fill(mysqlTemplate(updateNotice, unchanged), func(i int) { sql.value(&w.rows[0], i) })
		}))
	}
	if count > 0 {
		w.result = applied
	}
	return err
}

func (m *mysql) execFirstRow(ctx context.Context, on sqlSession, w *write) (sql.Result, error) {
	if m.takesSubjectLater(w) {
		return m.insertThenTakeSubject(ctx, on, &w.rows[0])
	}
	return on.on.ExecContext(ctx, m.statement(mysqlRows{&w.rows[0]}))
}

// follow writes the further rows of the writes that were applied.
func (m *mysql) follow(ctx context.Context, on session, writes []*write) error {
	var followers [numChanges]mysqlRows
	for _, w := range writes {
		for i := 1; i < len(w.rows) && w.result == applied; i++ {
			r := &w.rows[i]
			followers[r.change] = append(followers[r.change], r)
		}
	}
	for _, rows := range followers {
		if len(rows) == 0 {
			continue
		}
		if err := on.exec(ctx, m.statement(rows)); err != nil {
			return err
		}
	}
	return nil
}
