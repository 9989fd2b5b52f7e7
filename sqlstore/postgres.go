package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
)

type postgres struct {
	db    *sql.DB
	table table
	// There are statements for one row, for a batch, and for a caller's transaction.
	one, many, joined statements
	mixed             string // for a batch of both creates and updates
	buffers           chan *[]byte
}

type statements struct{ create, update string }

func (s statements) of(w *write) string {
	if w.create {
		return s.create
	}
	return s.update
}

var postgresTypes = [...]string{
	text: "text", integer: "bigint", boolean: "boolean", timestamp: "timestamptz", number: "numeric", blob: "bytea",
}

// Each write sets these for its own transaction, from within its statement: that
// takes no round trip, and leaves nothing on a connection that others share.
const (
	durably = `(current_setting('synchronous_commit') IN ('on', 'remote_apply') OR set_config('synchronous_commit', 'on', true) = 'on')`
	// A write that meets a lock gives up and comes back alone, so that it
	// neither holds up its neighbours nor completes a deadlock.
	aloneSettings = `set_config('lock_timeout', '2ms', true) <> '' AND ` + durably
	batchSettings = `(SELECT set_config('lock_timeout', '20ms', true) <> '' AND ` + durably + `)`
)

func newPostgres(db *sql.DB, t table) *postgres {
	p := &postgres{db: db, table: t, buffers: make(chan *[]byte, 3)}
	insert := func(create bool, values, settings string) string {
		return fmt.Sprintf("INSERT INTO %s AS old (%s) SELECT %s WHERE %s", t.quoted(""), names(withRecord(create)), values, settings)
	}
	create := func(values, settings string) string {
		return insert(true, values, settings) + " ON CONFLICT DO NOTHING"
	}
	// An upsert finds its row by the primary key with no plan, whereas the plan
	// of an UPDATE, cached while the table was small, would go on scanning it
	// whole. Only a row that it has inserted lacks created_at: the division then
	// undoes the statement.
	update := func(values, settings string) string {
		set := join(withRecord(false)[1:], func(c column, _ int) string { return c.name + " = excluded." + c.name })
		return insert(false, values, settings) + " ON CONFLICT (id) DO UPDATE SET " + set +
			" WHERE old.revision = excluded.revision - 1 RETURNING CASE WHEN 1 / num_nonnulls(created_at) = 1 THEN id END"
	}
	p.one = statements{create(params(p, withRecord(true)), aloneSettings), update(params(p, withRecord(false)), aloneSettings)}
	many := func(creates, updates, packed string) statements {
		return statements{create(unnest(true, creates, packed), batchSettings) + " RETURNING id", update(unnest(false, updates, packed), batchSettings)}
	}
	p.many = many("$1", "$1", "$2")
	halves := many("$1", "$2", "$3")
	p.mixed = fmt.Sprintf("WITH created AS (%s), updated AS (%s) TABLE created UNION ALL TABLE updated", halves.create, halves.update)
	p.joined = statements{
		create(params(p, withRecord(true)), durably),
		"UPDATE " + t.quoted("") + " " + compareAndSwap(p) + " AND " + durably,
	}
	return p
}

func (p *postgres) commit(ctx context.Context, writes []*write) error {
	err := withConn(ctx, p.db, func(conn *sql.Conn) error {
		if len(writes) > 1 {
			return p.commitBatch(ctx, sqlSession{conn}, writes)
		}
		w := writes[0]
		rows, err := sqlSession{conn}.exec(ctx, p.one.of(w), w.args()...)
		if state := sqlState(err); !w.create && (state == uniqueViolation || state == divisionByZero) {
			err = nil // The Subject is taken, or there is no such record.
		}
		w.result = outcome(rows)
		return err
	})
	// A commit that is canceled while it waits for a standby reports success.
	return cmp.Or(err, ctx.Err())
}

func (p *postgres) begin(ctx context.Context, conn *sql.Conn) (*sql.Tx, error) {
	tx, err := conn.BeginTx(ctx, nil)
	if err == nil {
		if _, err = tx.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			rollback(tx)
		}
	}
	return tx, err
}

func (p *postgres) join(context.Context, session) error { return nil }

func (p *postgres) writeIn(ctx context.Context, tx session, w *write) error {
	// A taken Subject is the one conflict that raises an error, which would
	// abort the whole transaction.
	guarded := !w.create && w.holdsSubject
	if guarded {
		if _, err := tx.exec(ctx, "SAVEPOINT idem"); err != nil {
			return err
		}
	}
	rows, err := tx.exec(ctx, p.joined.of(w), w.args()...)
	if guarded && sqlState(err) == uniqueViolation {
		_, err = tx.exec(ctx, "ROLLBACK TO SAVEPOINT idem")
	}
	if guarded && err == nil {
		_, err = tx.exec(ctx, "RELEASE SAVEPOINT idem")
	}
	if err != nil {
		return err
	}
	return outcome(rows).err()
}

func (p *postgres) schema() []string {
	name := "ALTER TABLE " + p.table.quoted("")
	return append(p.table.create(func(kind sqlType) string {
		if kind == text {
			return `text COLLATE "C"` // the order of bytes, and the fastest
		}
		return postgresTypes[kind]
	}),
		// Ciphertext does not compress, and a record stays in its row if it can.
		name+" ALTER COLUMN record SET STORAGE EXTERNAL, ALTER COLUMN record SET STATISTICS 0",
		name+" SET (toast_tuple_target = 8160)",
		// Statistics of a tiny table would yield plans that scan it. Later, the
		// work that is done must leave the indexes of what is due at a rate
		// that does not depend on how much is stored.
		name+" SET (autovacuum_analyze_threshold = 1000, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_scale_factor = 0.02)")
}

func (p *postgres) lockSchema(ctx context.Context, tx *sql.Tx) error {
	const lock = 0x6964656d // "idem"
	_, err := tx.ExecContext(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d), %s", lock, durably))
	if err != nil || p.table.schema == "" {
		return err
	}
	// Even with IF NOT EXISTS, creating takes a privilege that the user may lack.
	exists, err := queryOne[bool](ctx, sqlSession{tx}, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", p.table.schema)
	if err == nil && !exists {
		_, err = tx.ExecContext(ctx, "CREATE SCHEMA "+quote(p.table.schema))
	}
	return err
}

func (p *postgres) param(n int, kind sqlType) string {
	return "$" + strconv.Itoa(n) + "::" + postgresTypes[kind]
}

func (p *postgres) set(texts []string) string {
	buf := []byte{'{'}
	for i, s := range texts {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = appendElement(buf, s)
	}
	return string(append(buf, '}'))
}

func (p *postgres) members(n int) string { return "= ANY (" + p.param(n, text) + "[])" }

func (p *postgres) through(index) string { return p.table.quoted("") }

// The OFFSET keeps the planner from trading a probe for each name for a scan.
func (p *postgres) lookup(x index, set int) string {
	return fmt.Sprintf("unnest(%s[]) AS sought, LATERAL (SELECT * FROM %s WHERE %s = sought OFFSET 0) AS hit",
		p.param(set, text), p.table.quoted(""), x.columns)
}

const (
	uniqueViolation = "23505"
	divisionByZero  = "22012"
)

func sqlState(err error) string {
	if err == nil {
		return ""
	}
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

func (p *postgres) classify(err error) failure {
	state := sqlState(err)
	switch state {
	case "40001", "40P01", "55P03": // serialization failure, deadlock, lock timeout
		return contended
	case "53300": // too many connections
		return busy
	case "57P01", "57P02": // the server has ended the session
		return disconnected
	case "25006":
		return readOnly
	case "42P01", "3F000": // no such table, or schema
		return unmigrated
	case "57014": // canceled, as by a statement timeout that a smaller statement may meet
		return rejected
	}
	switch state[:min(2, len(state))] {
	case "21", "22", "23", "42", "54", "P0": // bad data, a constraint, a policy, a limit, a trigger
		return rejected
	case "08":
		return disconnected
	}
	// A server that cannot be dialled is reported at once.
	if broken := (*net.OpError)(nil); errors.Is(err, io.ErrUnexpectedEOF) || (errors.As(err, &broken) && broken.Op != "dial") {
		return disconnected
	}
	return unexplained
}
