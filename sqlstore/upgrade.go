package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idem/idem"
)

// The upgrade from format 1 changes the table in place, so that grants, foreign keys
// and views on it stay. It has four steps, and each can be repeated:
//
//  1. Add the new tables, columns and indexes. A row is unconverted while its stage is NULL.
//  2. Convert the rows, which takes Go: only the record has the new columns' values.
//     Processes of the earlier release keep working. A trigger marks a row that they
//     update as unconverted again.
//  3. Cut over: move the unacknowledged outcomes to the outbox, and take away columns
//     that every write of the earlier release names.
//  4. Convert the rows that were written since step 2. No store is ready before that.
//
// The exported SQL is steps 1 and 3, and leaves all rows to step 4.

// upgrader is a dialect that had format 1.
type upgrader interface {
	dialect
	declare(kind sqlType) string
	// addedTables returns the statements that make the tables that format 1 lacked.
	addedTables() []string
	hasTable(ctx context.Context, tx session, x *table) (bool, error)
	// createTrigger returns the statements that set some columns of a row to NULL
	// whenever an update names its tell_at. dropTrigger undoes them.
	createTrigger(nulled []string) []string
	dropTrigger() []string
	// retire takes a column's name out of use.
	retire(column string) string
	// makeWay gives other writers their turn, after a step that kept them waiting so long.
	makeWay(held time.Duration)
}

var (
	addedFields = slices.DeleteFunc(slices.Clone(operationFields), func(f field) bool {
		return !slices.Contains([]string{"settled_at", "claims_subject", "held_subject", "stage", "request_id", "subaccount", "kind"}, f.name)
	})
	addedIndexes = []index{byCreated, byNextAt, bySettled, byRequestID, byHeldSubject, byUnheldSubject, byClaim}
)

func additions(d upgrader, t tables) []string {
	statements := d.addedTables()
	for _, f := range addedFields {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", t.of(operations), f.name, d.declare(f.kind)))
	}
	return statements
}

func cutover(d upgrader, t tables) []string {
	// The first statement locks the table, so that no outcome is written after the copy.
	statements := []string{"DROP INDEX " + t.qualified("_age")}
	// A handler is given the record as it is, so the present revision stands for the outcome's.
	statements = append(statements, fmt.Sprintf("INSERT INTO %s (%s) "+
		"SELECT id, revision, coalesce(updated_at, tell_at), tell_at, FALSE, 0 FROM %s WHERE tell_at IS NOT NULL",
		t.of(outbox), names(outbox.columns), t.of(operations)))
	for _, suffix := range []string{"_work", "_news", "_subject", "_mark"} {
		statements = append(statements, "DROP INDEX "+t.qualified(suffix))
	}
	return append(statements, d.retire("tell_at"), d.retire("holds_subject"), d.retire("mark"), t.recordFormat())
}

func upgradeScript(d upgrader, t tables) string {
	return script(slices.Concat(additions(d, t), t.createIndexes(addedIndexes), cutover(d, t)))
}

// PostgresUpgrade returns the SQL that brings the tables from format 1 to format 2,
// for a tool such as goose or Atlas. Run it in one transaction, as they do. From then
// on the writes of the earlier release fail, so it sends nothing.
//
// SQL cannot read the records. So the first [NewPostgres] after it fills the new
// columns, which needs no right to change tables. Nothing is written until it is
// done. [Store.Migrate] does most of that work while the earlier release still runs.
func PostgresUpgrade(options ...Option) (string, error) {
	t, err := newTables(options)
	if err != nil {
		return "", err
	}
	// An earlier snapshot would hide the outcomes that are written while the script waits for the table.
	// Outside a transaction the LOCK fails, before anything is changed.
	start := script([]string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "LOCK TABLE " + t.of(operations)})
	return start + upgradeScript(newPostgres(nil, t), t), nil
}

// SQLiteUpgrade is [PostgresUpgrade] for SQLite.
func SQLiteUpgrade(options ...Option) (string, error) {
	t, err := newSQLiteTables(options)
	if err != nil {
		return "", err
	}
	return upgradeScript(newSQLite(nil, t), t), nil
}

// upgrade makes the first three steps.
func (s *Store) upgrade(ctx context.Context) error {
	d, ok := s.dialect.(upgrader)
	if !ok {
		return errors.New("no release has written format 1 to this kind of database")
	}
	politely := func(ctx context.Context, work func(tx session) error) error {
		start := time.Now()
		defer func() { d.makeWay(time.Since(start)) }()
		return s.exclusively(ctx, work)
	}
	err := s.whileFormat1(ctx, politely, func(tx session) error {
		if added, err := d.hasTable(ctx, tx, outbox); added || err != nil {
			return err
		}
		return execAll(ctx, tx, append(additions(d, s.tables), d.createTrigger([]string{"stage", "held_subject"})...))
	})
	if err != nil {
		return err
	}
	// Writes wait while an index is built, so they get a turn after each.
	for _, sql := range s.tables.createIndexes(addedIndexes) {
		if err := s.whileFormat1(ctx, politely, func(tx session) error { return tx.exec(ctx, sql) }); err != nil {
			return err
		}
	}
	// The second pass takes what was written during the first. That leaves little for
	// step 4, in which nobody can write.
	for range 2 {
		if err := s.convertRows(ctx, politely); err != nil {
			return err
		}
	}
	return s.whileFormat1(ctx, s.exclusively, func(tx session) error {
		return execAll(ctx, tx, append(d.dropTrigger(), cutover(d, s.tables)...))
	})
}

// transactor runs work as [Store.exclusively] does.
type transactor func(ctx context.Context, work func(tx session) error) error

// whileFormat1 leaves work out if another process has cut over.
func (s *Store) whileFormat1(ctx context.Context, transact transactor, work func(tx session) error) error {
	return transact(ctx, func(tx session) error {
		if found, err := s.readFormat(ctx, tx); err != nil || found == format {
			return err
		}
		return work(tx)
	})
}

// convertBatch is how many rows are converted in one transaction.
const convertBatch = 500

// convertRows passes once over the unconverted rows. Several processes take turns at
// the batches, and each finds gone what the others have done.
func (s *Store) convertRows(ctx context.Context, transact transactor) error {
	var after idem.Cursor
	for more := true; more; {
		var rows []unconvertedRow
		err := transact(ctx, func(tx session) (err error) {
			if rows, err = s.readUnconverted(ctx, tx, after); err != nil {
				return err
			}
			return s.convert(ctx, tx, rows)
		})
		if err != nil {
			return err
		}
		if more = len(rows) == convertBatch; more {
			last := rows[len(rows)-1]
			after = idem.Cursor{At: last.created, ID: last.id}
		}
	}
	return nil
}

type unconvertedRow struct {
	stored
	revision int64
	created  time.Time
}

func (s *Store) readUnconverted(ctx context.Context, tx session, after idem.Cursor) ([]unconvertedRow, error) {
	b := s.newBuilder()
	sql := "SELECT id, record, revision, created_at FROM " + b.through(byCreated) +
		where("stage IS NULL", b.beyond("created_at", after, false)) + " ORDER BY stage, created_at, id" + b.limit(convertBatch)
	return queryAll(ctx, tx, b.finish(sql), func(r *unconvertedRow) []any {
		return []any{&r.id, &r.record, &r.revision, timeScanner{&r.created}}
	})
}

// convert fills the new columns of the rows that are still as they were read. It
// leaves the records alone: every later release reads format 1.
func (s *Store) convert(ctx context.Context, tx session, rows []unconvertedRow) error {
	var converted, named [][]string
	for _, row := range rows {
		op, err := row.decode()
		if err != nil {
			if err := s.convertDamaged(ctx, tx, row); err != nil {
				return err
			}
			continue
		}
		values := valuesOf(op, addedFields)
		for i, value := range values {
			values[i] = onlyIf(storable(value), value)
		}
		converted = append(converted, append([]string{row.id, formatInt(row.revision)}, values...))
		for _, name := range otherReferences(op) {
			named = append(named, []string{row.id, name})
		}
	}
	added := columnsOf(addedFields)
	err := s.execWithRows(ctx, tx, append([]column{idColumn, revisionColumn}, added...), converted, fmt.Sprintf(
		"UPDATE %s AS stored SET %s FROM given WHERE stored.id = given.id AND stored.revision = given.revision",
		s.tables.of(operations), assignGiven(added)))
	if err != nil {
		return err
	}
	return s.execWithRows(ctx, tx, references.columns, named, fmt.Sprintf(
		"INSERT INTO %s (id, name) SELECT id, name FROM given WHERE TRUE ON CONFLICT DO NOTHING", s.tables.of(references)))
}

// convertDamaged keeps a record that cannot be read in the listings, which name it.
// It may have paid its Subject, so it claims that.
func (s *Store) convertDamaged(ctx context.Context, tx session, row unconvertedRow) error {
	b := s.newBuilder()
	sql := fmt.Sprintf("UPDATE %s SET stage = CASE WHEN unfinished THEN '%s' ELSE '%s' END, claims_subject = subject IS NOT NULL "+
		"WHERE id = %s AND revision = %s",
		s.tables.of(operations), idem.StageAttention, idem.StageFinished, b.text(row.id), b.add(row.revision, integer))
	return tx.exec(ctx, sql, b.args...)
}

// execWithRows runs a statement that reads the rows as a table named given.
func (s *Store) execWithRows(ctx context.Context, tx session, columns []column, rows [][]string, sql string) error {
	const maxRows = 100 // The SQLite drivers bind parameters in quadratic time.
	for chunk := range slices.Chunk(rows, maxRows) {
		b := s.newBuilder()
		tuples := make([]string, len(chunk))
		for i, values := range chunk {
			params := make([]string, len(columns))
			for j, c := range columns {
				params[j] = b.add(c.arg(values[j]), c.kind)
			}
			tuples[i] = "(" + strings.Join(params, ", ") + ")"
		}
		with := fmt.Sprintf("WITH given (%s) AS (VALUES %s) ", names(columns), strings.Join(tuples, ", "))
		if err := tx.exec(ctx, with+sql, b.args...); err != nil {
			return err
		}
	}
	return nil
}
