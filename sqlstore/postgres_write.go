package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

func (p *postgres) commit(ctx context.Context, writes []*write) error {
	mode := modeAlone
	if len(writes) > 1 {
		mode = modeBatch
	}
	return withinPatience(ctx, func(ctx context.Context) error {
		err := p.withConn(ctx, func(conn *sql.Conn) error {
			start := time.Now()
			var seen standby
			err := p.atomically(ctx, conn, func(on session) (err error) {
				seen, err = p.apply(ctx, on, writes, mode)
				return err
			})
			if mode == modeAlone && subjectTaken(writes[0], err) {
				err = p.atomically(ctx, conn, func(on session) (err error) {
					seen, err = askForStandby(ctx, on)
					return err
				})
			}
			if err == nil && seen.inDoubt(writes, time.Since(start)) {
				return p.confirm(ctx, conn)
			}
			return err
		})
		// A commit that is canceled while it waits for a standby reports success.
		return cmp.Or(err, ctx.Err())
	})
}

// subjectTaken reports the one conflict that raises an error.
func subjectTaken(w *write, err error) bool {
	return w.change() == updateOperation && sqlState(err) == uniqueViolation
}

func (p *postgres) writeIn(ctx context.Context, tx session, w *write) error {
	// An error would abort the caller's whole transaction.
	guarded := w.change() == updateOperation && w.holdsSubject
	if guarded {
		if err := tx.exec(ctx, "SAVEPOINT idem"); err != nil {
			return err
		}
	}
	seen, err := p.apply(ctx, tx, []*write{w}, modeJoined)
	if guarded && subjectTaken(w, err) {
		if err = tx.exec(ctx, "ROLLBACK TO SAVEPOINT idem"); err == nil {
			seen, err = askForStandby(ctx, tx)
		}
	}
	if guarded && err == nil {
		err = tx.exec(ctx, "RELEASE SAVEPOINT idem")
	}
	if err == nil && seen.required && w.result == conflicted {
		return tx.exec(ctx, p.waitAtCommit())
	}
	return err
}

// writeMode is where a statement runs.
type writeMode int

const (
	modeAlone writeMode = iota
	modeBatch
	modeJoined // in a caller's transaction
)

// Each write makes its settings for its own transaction, from within its statement.
// That takes no round trip, and leaves nothing on a connection that others share.
const durably = `(current_setting('synchronous_commit') IN ('on', 'remote_apply') OR set_config('synchronous_commit', 'on', true) = 'on')`

// A write that meets a lock gives up and comes back alone, so that it neither holds
// up the others in its batch nor completes a deadlock.
var writeSettings = [...]string{
	modeAlone:  `set_config('lock_timeout', '2ms', true) <> '' AND ` + durably,
	modeBatch:  `set_config('lock_timeout', '20ms', true) <> '' AND ` + durably,
	modeJoined: durably,
}

// shape is all that the text of a statement depends on.
type shape struct {
	mode writeMode
	has  [numChanges]bool
}

// inArrays reports whether the values of a change come as one array for each column.
func (s shape) inArrays(c change) bool { return s.mode == modeBatch || c == addReference }

// apply makes the writes in one statement, and sets the result of each.
func (p *postgres) apply(ctx context.Context, on session, writes []*write, mode writeMode) (standby, error) {
	var rows [numChanges][]*row
	s, blobBytes := shape{mode: mode}, 0
	for _, w := range oneForEachID(writes) {
		w.result = conflicted
		if mode == modeBatch {
			blobBytes += len(w.rows[0].blob)
		}
		for j := range w.rows {
			c := w.rows[j].change
			rows[c], s.has[c] = append(rows[c], &w.rows[j]), true
		}
	}

	args := make([]any, 0, 64)
	blobs := blobBuffers.Get().(*[]byte)
	defer blobBuffers.Put(blobs)
	*blobs = slices.Grow((*blobs)[:0], blobBytes)
	for c := range numChanges {
		switch {
		case !s.has[c]:
		case s.inArrays(c):
			args, *blobs = appendArrays(args, *blobs, rows[c])
		default:
			args = rows[c][0].appendArgs(args)
		}
	}

	if len(*blobs) > 0 {
		args = append(args, *blobs)
	}

	var seen standby
	var id sql.NullString
	var connected bool
	err := on.query(ctx, statement{p.statement(s), args}, []any{&id, &connected}, func() error {
		if !id.Valid {
			seen = standby{required: true, connected: connected}
			return nil
		}
		i, found := slices.BinarySearchFunc(writes, id.String, func(w *write, id string) int { return strings.Compare(w.id(), id) })
		if !found {
			return fmt.Errorf("the database altered the ID %q", id.String)
		}
		writes[i].result = applied
		return nil
	})
	if err != nil {
		writes[0].result = conflicted // for subjectTaken
	}
	return seen, err
}

var blobBuffers = sync.Pool{New: func() any { return new([]byte) }}

// blobsParam is the number of a batch's last parameter, which has all its blobs end to
// end. A driver that meets it last grows its buffers only once for it.
func (s shape) blobsParam() int {
	n := 1
	for c := range numChanges {
		if !s.has[c] {
			continue
		}
		given := changes[c].given
		n += len(given)
		if given[len(given)-1].kind == blob {
			n++
		}
	}
	return n
}

// appendArrays appends a parameter for each column of the rows. A blob goes to blobs,
// and the arrays have its start and length: in an array it would take twice the bytes.
func appendArrays(args []any, blobs []byte, rows []*row) ([]any, []byte) {
	scratch := make([]byte, 0, 64*len(rows))
	addArray := func(element func(array []byte, i int) []byte) {
		scratch = appendArray(scratch[:0], len(rows), element)
		args = append(args, string(scratch))
	}
	for n, c := range changes[rows[0].change].given {
		if c.kind != blob {
			addArray(func(array []byte, i int) []byte {
				if c.isNull(rows[i].values[n]) {
					return append(array, "NULL"...)
				}
				if c.kind != text {
					return append(array, rows[i].values[n]...)
				}
				return appendQuoted(array, rows[i].values[n])
			})
			continue
		}
		addArray(func(array []byte, i int) []byte {
			start := len(blobs) + 1
			blobs = append(blobs, rows[i].blob...)
			return strconv.AppendInt(array, int64(start), 10)
		})
		addArray(func(array []byte, i int) []byte { return strconv.AppendInt(array, int64(len(rows[i].blob)), 10) })
	}
	return args, blobs
}

// unnest turns what appendArrays wrote into rows named given, and returns the number
// of the next parameter. In a select list, unlike in FROM, the arrays are not copied
// to a temporary store first.
func (p *postgres) unnest(d *definition, next, blobsParam int) (string, int) {
	columns := join(d.given, func(c column) string {
		n := next
		if c.kind == blob {
			next += 2
			return fmt.Sprintf("substr($%d::bytea, unnest($%d::int[]), unnest($%d::int[])) AS %s", blobsParam, n, n+1, c.name)
		}
		next++
		return fmt.Sprintf("unnest(%s[]) AS %s", p.param(n, c.kind), c.name)
	})
	// The hidden limit cuts nothing off. It makes the planner expect few rows, and look
	// each up by its key. A scan that was planned for a small table would stay in use.
	limit := onlyIf(d.verb != insert, p.limitTo(strconv.Itoa(maxBatch)))
	return "(SELECT " + columns + limit + ") AS given", next
}

func (p *postgres) statement(s shape) string {
	sql, known := p.statements.Load(s)
	if !known {
		sql = p.buildStatement(s)
		p.statements.Store(s, sql)
	}
	return sql.(string)
}

// buildStatement returns SQL with a part for each change. Its result has a row with
// the ID of each write that was applied: a count would not do, because Citus counts
// a refused insert too. A row with no ID says that a standby must confirm commits.
func (p *postgres) buildStatement(s shape) string {
	var parts, operationIDs []string
	// This comes first, so that the settings are made before anything is written.
	results := []string{fmt.Sprintf("SELECT NULL::text, %s WHERE CASE WHEN %s THEN %s END", standbyConnected, writeSettings[s.mode], standbyRequired)}
	next := 1
	for c := range numChanges {
		if !s.has[c] {
			continue
		}
		d, name := &changes[c], "change"+strconv.Itoa(int(c))
		var rows string
		bind := func(sql string) string { return sql }
		if s.inArrays(c) {
			rows, next = p.unnest(d, next, s.blobsParam())
		} else {
			first := next
			next += len(d.given)
			bind = func(sql string) string {
				return d.substitute(sql, func(c column, i int) string { return p.param(first+i, c.kind) })
			}
		}
		if c.follows() {
			// IS TRUE has the IDs hashed once, where a join could compare every pair.
			written := "(" + bind("given.id") + " IN (" + strings.Join(operationIDs, " UNION ALL ") + ")) IS TRUE"
			parts = append(parts, fmt.Sprintf("%s AS (%s)", name, p.changeRows(d, rows, bind, written)))
			continue
		}
		parts = append(parts, fmt.Sprintf("%s AS (%s RETURNING stored.%s AS id)", name, p.changeRows(d, rows, bind, ""), d.given[0].name))
		results = append(results, "SELECT id, FALSE FROM "+name)
		if d.table == operations {
			operationIDs = append(operationIDs, "SELECT id FROM "+name)
		}
	}
	return "WITH " + strings.Join(parts, ", ") + " " + strings.Join(results, " UNION ALL ")
}

// changeRows returns the SQL of one change. The given values are in rows or, without
// any, are put in by bind. An insert takes only those that meet the condition.
func (p *postgres) changeRows(d *definition, rows string, bind func(string) string, condition string) string {
	target, from := p.tables.of(d.table)+" AS stored", onlyIf(rows != "", " FROM "+rows)
	switch d.verb {
	case insert:
		return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s%s%s %s", target, names(d.given), bind(d.values()), from, where(condition), d.onConflict())
	case update:
		return fmt.Sprintf("UPDATE %s SET %s%s WHERE %s", target, bind(d.set), from, bind(d.where))
	}
	return fmt.Sprintf("DELETE FROM %s%s WHERE %s", target, onlyIf(rows != "", " USING "+rows), bind(d.where))
}
