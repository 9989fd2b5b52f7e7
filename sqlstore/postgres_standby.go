package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// With a synchronous standby, a commit is durable only once the standby has it. But
// if the wait is canceled, PostgreSQL reports success, with a warning that
// database/sql does not pass on. The rows are visible, and a failover loses them.

const (
	standbyRequired = "current_setting('synchronous_standby_names') <> ''"
	// A role without pg_read_all_stats sees that a standby is connected, but not its state.
	standbyConnected = "EXISTS (SELECT FROM pg_stat_get_wal_senders() WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum'))"

	// A commit that takes longer than briefCommit may have been canceled while it
	// waited for a standby that is connected but silent. So may a confirmation that
	// takes longer than briefConfirmation, which leaves time for a distant standby.
	briefCommit       = 20 * time.Millisecond
	briefConfirmation = 500 * time.Millisecond
)

// standby is what a statement saw of synchronous replication.
type standby struct{ required, connected bool }

// askForStandby is for after a statement that has failed, and so has returned no rows.
func askForStandby(ctx context.Context, on session) (seen standby, err error) {
	query := statement{sql: "SELECT " + standbyRequired + ", " + standbyConnected}
	err = on.query(ctx, query, []any{&seen.required, &seen.connected}, func() error { return nil })
	return seen, err
}

// inDoubt reports whether the standby may lack what the callers are about to rely on.
// After a conflict that is the row in the way, whose own wait may have been canceled.
func (s standby) inDoubt(writes []*write, took time.Duration) bool {
	if !s.required {
		return false
	}
	return !s.connected || took > briefCommit || hasResult(writes, conflicted)
}

// waitAtCommit is a statement after which a commit waits for the standby, and so for
// all earlier commits. It takes the weakest lock on any row, which is logged like a
// write and keeps no writer waiting.
func (p *postgres) waitAtCommit() string {
	return "SELECT " + standbyConnected + " FROM (SELECT count(*) FROM (SELECT FROM " + p.tables.of(operations) +
		" ORDER BY id LIMIT 1 FOR KEY SHARE SKIP LOCKED) AS locked) AS counted WHERE " + durably
}

// confirm returns nil once the standby has all that was committed before.
func (p *postgres) confirm(ctx context.Context, conn *sql.Conn) error {
	for {
		start := time.Now()
		var connected bool
		err := p.atomically(ctx, conn, func(on session) (err error) {
			connected, err = queryOne[bool](ctx, on, p.waitAtCommit())
			return err
		})
		if err = errors.Join(err, ctx.Err()); err != nil {
			return unconfirmed{err}
		}
		if connected && time.Since(start) < briefConfirmation {
			return nil
		}
		time.Sleep(briefCommit) // With no row to lock, the commit does not wait.
	}
}

// unconfirmed is the error of a write that the primary has committed.
type unconfirmed struct{ cause error }

func (e unconfirmed) Error() string {
	return "the synchronous standby has not confirmed the write: " + e.cause.Error()
}
