package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
)

// needsFlush reports a conflict that may rest on what a crash would lose. InnoDB shows
// a commit before it flushes it, and only a binary log is flushed earlier. The commit
// of a write that was applied has flushed all earlier ones.
func (m *mysql) needsFlush(writes ...*write) bool {
	return m.noBinlog.Load() && hasResult(writes, conflicted) && !hasResult(writes, applied)
}

// flush returns nil once every earlier commit is durable.
func (m *mysql) flush(ctx context.Context, conn *sql.Conn) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return inTransaction(tx, func(tx session) error { return m.flushAtCommit(ctx, tx) })
}

// flushAtCommit makes a real write that leaves nothing behind. Its row is one that
// nobody else wants, in a table that nobody locks.
func (m *mysql) flushAtCommit(ctx context.Context, tx session) error {
	name, unused := m.tables.of(formats), -1-rand.Int32()
	return execAll(ctx, tx, []string{
		fmt.Sprintf("INSERT INTO %s (format) VALUES (%d)", name, unused),
		fmt.Sprintf("DELETE FROM %s WHERE format = %d", name, unused),
	})
}
