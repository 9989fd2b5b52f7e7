package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// vitessWriters is how many writes may run at once. Each can take a few of a tablet's
// transactions, of which there are 20 by default.
const vitessWriters = 8

// Vitess writes a lookup and its row on separate connections. So two writes can wait
// for each other, and MySQL sees no deadlock. This makes one give up and come back.
// A later try gets longer, in case the server is only slow.
const firstTimeout, laterTimeout = "/*vt+ QUERY_TIMEOUT_MS=1000 */", "/*vt+ QUERY_TIMEOUT_MS=4000 */"

// A caller's transaction can even wait for itself. It cannot come back, so it gets the usual patience.
const joinedTimeout = "/*vt+ QUERY_TIMEOUT_MS=10000 */"

// Without this, Vitess can answer a query with the result of an equal one that began
// earlier, and so before the caller's last write. To MySQL it is a comment.
const afresh = "/*vt+ CONSOLIDATOR=disabled */"

func hasTooManyRows(err error) bool {
	return err != nil && strings.Contains(strings.ToLower(err.Error()), "row count exceeded")
}

// lacksPrimary reports what Vitess says while a shard restarts or fails over. Much of that
// has only the number for an unknown error, and many wordings.
func lacksPrimary(err error) bool {
	const unknown, noSocket, noHost, readOnly = 1105, 2002, 2003, 1290
	return slices.Contains([]int{unknown, noSocket, noHost, readOnly}, errorNumber(err)) || errors.Is(err, errReadOnly)
}

// isDuplicate leaves out a duplicate after which Vitess has given up the whole transaction.
func isDuplicate(err error) bool {
	return errorNumber(err) == duplicateKey && !strings.Contains(err.Error(), "transaction rolled back to reverse changes")
}

// takesSubjectLater reports that w would add to two unique lookups in one statement. If
// the second has an entry that a crash has left, Vitess undoes the first and goes on.
func (m *mysql) takesSubjectLater(w *write) bool {
	return m.sharded && w.change() == createOperation && w.holdsSubject
}

// insertThenTakeSubject writes the new operation in r. After an error the caller must roll back.
func (m *mysql) insertThenTakeSubject(ctx context.Context, on sqlSession, r *row) (sql.Result, error) {
	i := slices.IndexFunc(operations.columns, func(c column) bool { return c.name == byHeldSubject.first() })
	unheld := row{r.change, slices.Clone(r.values), r.blob}
	unheld.values[i] = ""
	result, err := on.on.ExecContext(ctx, m.statement(mysqlRows{&unheld}))
	if err != nil {
		return nil, err
	}
	subject, id := literal(text, r.values[i]), literal(text, r.values[0])
	return result, on.exec(ctx, "UPDATE "+m.tables.of(operations)+" SET held_subject = "+subject+" WHERE id = "+id)
}

// impatient is a session whose writes time out.
type impatient struct {
	querier
	timeout string
}

func (s impatient) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	verb, rest, _ := strings.Cut(query, " ")
	return s.querier.ExecContext(ctx, verb+" "+s.timeout+" "+rest, args...)
}

// streaming runs work in the mode in which a shard may return more than 10,000 rows.
func streaming(ctx context.Context, conn *sql.Conn, work func() error) error {
	if _, err := conn.ExecContext(ctx, "SET workload = olap"); err != nil {
		return err
	}
	defer cleanUp(ctx, conn, "SET workload = oltp")
	return work()
}

// findKeyspace returns the keyspace of the tables, or "" if the server is not Vitess.
// Its version would not tell, because that can be set to anything.
func (m *mysql) findKeyspace(ctx context.Context, on sqlSession) (name string, sharded bool, err error) {
	keyspaces, err := show(ctx, on, "SHOW VSCHEMA KEYSPACES")
	switch {
	case errorNumber(err) == syntaxError && strings.Contains(err.Error(), "vttablet"): // Vitess has passed it on.
		return "", false, errors.New("the connection leads to a single shard: name the whole keyspace")
	case errorNumber(err) == syntaxError:
		return "", false, nil
	case err != nil:
		return "", false, err
	}
	target, err := queryOne[sql.NullString](ctx, on, "SELECT database()")
	if err != nil {
		return "", false, err
	}
	name, tablets, _ := strings.Cut(target.String, "@")
	switch {
	case tablets != "" && !strings.EqualFold(tablets, "primary"):
		return "", false, fmt.Errorf("the connection leads to %s, a replica, whose records can be out of date: connect to the primary", target.String)
	case m.tables.schema != "":
		name = m.tables.schema
	case name == "" && len(keyspaces) == 1:
		name = keyspaces[0]["Keyspace"]
	}
	for _, keyspace := range keyspaces {
		if keyspace["Keyspace"] == name {
			return name, keyspace["Sharded"] == "true", nil
		}
	}
	return "", false, fmt.Errorf("there is no keyspace %q in Vitess: name one in the connection string, or with WithSchema", name)
}

// checkVSchema refuses a keyspace in which two shards could have the same key or Subject,
// or in which an operation could be committed without its row of the outbox.
func (m *mysql) checkVSchema(ctx context.Context, on sqlSession) error {
	if err := m.tables.checkVitessName(); err != nil {
		return err
	}
	want := newVSchema(m.tables)
	for _, x := range m.allTables() {
		name := m.tables.name + x.suffix
		found, err := show(ctx, on, "SHOW VSCHEMA VINDEXES ON "+m.tables.of(x))
		if err != nil && errorNumber(err) != noSuchTable {
			return err
		}
		for i, wanted := range want.Tables[name].ColumnVindexes {
			v := want.Vindexes[wanted.Name]
			at := slices.IndexFunc(found, func(row map[string]string) bool { return v.isShownBy(row, wanted) })
			if at < 0 || (at == 0) != (i == 0) { // The first decides the shard.
				return fmt.Errorf("the VSchema lacks the %s vindex %s on %s.%s: apply sqlstore.VitessVSchema", v.Type, wanted.Name, name, wanted.Column)
			}
		}
	}
	return nil
}

// isShownBy reports whether a row of SHOW VSCHEMA VINDEXES has v on the column.
func (v vindex) isShownBy(row map[string]string, on columnVindex) bool {
	params := strings.Split(row["Params"], "; ")
	for name, value := range v.Params {
		if name != "table" && !slices.Contains(params, name+"="+value) { // The table may have been moved.
			return false
		}
	}
	return row["Columns"] == on.Column && row["Name"] == on.Name && row["Type"] == v.Type && row["Owner"] == v.Owner
}

// checkShards checks the server and the tables of each shard. Vitess would ask only one.
func (m *mysql) checkShards(ctx context.Context, conn *sql.Conn, keyspace string) error {
	on := sqlSession{conn}
	shards, err := show(ctx, on, "SHOW VITESS_SHARDS")
	if err != nil {
		return err
	}
	defer discard(conn) // It is left with a shard as its target.
	for _, row := range shards {
		shard, ours := strings.CutPrefix(row["Shards"], keyspace+"/")
		if !ours {
			continue
		}
		if err := on.exec(ctx, "USE "+m.tables.quote(keyspace+":"+shard)); err != nil {
			return err
		}
		if err := errors.Join(m.checkSettings(ctx, on), m.checkTables(ctx, on)); err != nil {
			return fmt.Errorf("shard %s: %w", shard, err)
		}
	}
	return nil
}
