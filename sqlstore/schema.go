package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// format is the layout of the tables. It changes only if this release would
// misuse the new one: columns and indexes can be added without.
const format = 1

// Option chooses where the operations are kept.
type Option func(*table)

// WithTable names the table, which is idem_operations by default. A second
// table and the indexes take this name with a suffix.
func WithTable(name string) Option { return func(t *table) { t.name = name } }

// WithSchema names a PostgreSQL schema. By default the search path decides.
func WithSchema(name string) Option { return func(t *table) { t.schema = name } }

type table struct{ schema, name string }

// PostgreSQL silently cuts a name at 63 bytes, and ours need room for a suffix.
const maxSchemaName, maxTableName = 63, 48

func newTable(options []Option) (table, error) {
	t := table{name: "idem_operations"}
	for _, option := range options {
		option(&t)
	}
	switch {
	case t.name == "" || len(t.name) > maxTableName || !storable(t.name):
		return t, fmt.Errorf("sqlstore: the table's name %q must be text of 1 to %d bytes", t.name, maxTableName)
	case strings.Contains(t.name, "."):
		return t, fmt.Errorf("sqlstore: the table's name %q has a dot: name a schema with WithSchema", t.name)
	case len(t.schema) > maxSchemaName || !storable(t.schema):
		return t, fmt.Errorf("sqlstore: the schema's name %q must be text of at most %d bytes", t.schema, maxSchemaName)
	}
	return t, nil
}

func newSQLiteTable(options []Option) (table, error) {
	t, err := newTable(options)
	if err == nil && t.schema != "" {
		err = errors.New("sqlstore: SQLite has no schemas: use WithTable")
	}
	return t, err
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (t table) quoted(suffix string) string {
	if t.schema == "" {
		return quote(t.name + suffix)
	}
	return quote(t.schema) + "." + quote(t.name+suffix)
}

// index is paid for by every write that it covers, so most are partial.
type index struct {
	suffix, columns, where string
	unique                 bool
}

var (
	byKey    = index{"_key", "idempotency_key", "", true}
	byMark   = index{"_mark", "mark", "mark IS NOT NULL", false}
	byRef    = index{"_ref", "provider_ref", "provider_ref IS NOT NULL", false}
	byTarget = index{"_target", "target, created_at, id", "target IS NOT NULL", false}
	byWork   = index{"_work", "next_at, id", "next_at IS NOT NULL", false}
	byNews   = index{"_news", "tell_at, id", "tell_at IS NOT NULL", false}
	// It finds all of a Subject's operations, and admits one holder.
	bySubject = index{"_subject", "subject, holds_subject", "subject IS NOT NULL", true}
	// One half lists what is unfinished, and the two merged list everything.
	byAge = index{"_age", "unfinished, created_at, id", "", false}
)

// create returns the statements for the table and its indexes.
func (t table) create(declare func(sqlType) string) []string {
	// Columns of a fixed size come first, where they need no padding.
	ordered := withRecord(true)
	rank := map[sqlType]int{integer: -2, timestamp: -2, boolean: -1}
	slices.SortStableFunc(ordered, func(a, b column) int { return cmp.Compare(rank[a.kind], rank[b.kind]) })
	var definition strings.Builder
	for _, c := range ordered {
		definition.WriteString("\t" + c.name + " " + declare(c.kind))
		if c.required {
			definition.WriteString(" NOT NULL")
		}
		definition.WriteString(",\n")
	}
	statements := []string{fmt.Sprintf("CREATE TABLE %s (\n%s\tPRIMARY KEY (id)\n)", t.quoted(""), &definition)}
	for _, x := range []index{byKey, bySubject, byMark, byRef, byTarget, byWork, byNews, byAge} {
		kind, where := "INDEX", ""
		if x.unique {
			kind = "UNIQUE INDEX"
		}
		if x.where != "" {
			where = " WHERE " + x.where
		}
		statements = append(statements, fmt.Sprintf("CREATE %s %s ON %s (%s)%s", kind, quote(t.name+x.suffix), t.quoted(""), x.columns, where))
	}
	return statements
}

// migration lists every statement. The first can be repeated.
func migration(d dialect, t table) []string {
	return slices.Concat(
		[]string{"CREATE TABLE IF NOT EXISTS " + t.quoted("_format") + " (format integer PRIMARY KEY)"},
		d.schema(),
		[]string{fmt.Sprintf("INSERT INTO %s (format) VALUES (%d)", t.quoted("_format"), format)})
}

// PostgresMigration returns the SQL that [Store.Migrate] runs on an empty
// database, for a tool such as goose or Atlas. A chosen schema must exist.
func PostgresMigration(options ...Option) (string, error) {
	t, err := newTable(options)
	if err != nil {
		return "", err
	}
	return script(newPostgres(nil, t), t), nil
}

// SQLiteMigration is [PostgresMigration] for SQLite.
func SQLiteMigration(options ...Option) (string, error) {
	t, err := newSQLiteTable(options)
	if err != nil {
		return "", err
	}
	return script(newSQLite(nil, t), t), nil
}

func script(d dialect, t table) string { return strings.Join(migration(d, t), ";\n") + ";\n" }

// Migrate creates the tables, and a chosen schema, unless they exist. Any number
// of processes may call it at once. On a database that is up to date it only reads.
func (s *Store) Migrate(ctx context.Context) error {
	if done, err := s.migrated(ctx); done || err != nil {
		return s.explain(err)
	}
	return s.explain(s.retry(ctx, func() error {
		return withConn(ctx, s.db, func(conn *sql.Conn) error { return s.migrate(ctx, conn) })
	}))
}

func (s *Store) migrate(ctx context.Context, conn *sql.Conn) error {
	tx, err := s.dialect.begin(ctx, conn)
	if err != nil {
		return err
	}
	defer rollback(tx)
	if err := s.dialect.lockSchema(ctx, tx); err != nil {
		return err
	}
	statements := migration(s.dialect, s.table)
	if _, err := tx.ExecContext(ctx, statements[0]); err != nil {
		return err
	}
	if done, err := s.readFormat(ctx, sqlSession{tx}); done || err != nil {
		return err
	}
	for _, statement := range statements[1:] {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (s *Store) migrated(ctx context.Context) (done bool, err error) {
	err = s.retry(ctx, func() error {
		return withConn(ctx, s.db, func(conn *sql.Conn) error {
			done, err = s.readFormat(ctx, sqlSession{conn})
			return err
		})
	})
	if s.classify(err) == unmigrated {
		return false, nil
	}
	return done, err
}

func (s *Store) readFormat(ctx context.Context, from session) (current bool, err error) {
	found, err := queryOne[int](ctx, from, "SELECT coalesce(max(format), 0) FROM "+s.table.quoted("_format"))
	if err == nil && found > format {
		err = fmt.Errorf("%s has format %d, and this release reads format %d: upgrade idem", s.table.quoted(""), found, format)
	}
	return found == format, err
}
