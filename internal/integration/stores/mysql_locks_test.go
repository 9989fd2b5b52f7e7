package stores

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/mysqltest"
)

// The outbox is nearly empty, so a lock on one of its gaps would stop every outcome.
func TestAJoinedRepeatKeepsNoOutcomeWaiting(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.open(t)
		s := newShop(t, store, epoch)
		require.NoError(t, s.enqueueOn(t, s, "a", ""))
		savesAnOutcome := func(beside *sql.Tx, id string) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			assert.NoError(t, wholeCycle(ctx, store, inFlight(id)), id)
			require.NoError(t, beside.Commit())
		}

		tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		require.NoError(t, err)
		require.NoError(t, s.enqueueOn(t, s.Tx(store.Tx(tx)), "a", ""))
		savesAnOutcome(tx, "beside an Enqueue")

		tx, err = store.Begin(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, s.Tx(store.Tx(tx)).Ack(t.Context(), "a", 1), idem.ErrConflict)
		savesAnOutcome(tx, "beside an Ack")
	})
}

func TestBeginKeepsALevelThatIsNeeded(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.with("binlog_format='STATEMENT'").open(t)
		assert.NoError(t, inTx(t, store, func(view idem.TxStore) error { return createAndSettle(t.Context(), view, inFlight("a")) }))

		isolation := map[driver]string{onMySQL: "transaction_isolation", onMariaDB: "tx_isolation"}[d.driver]
		store, _ = d.with(isolation + "='SERIALIZABLE'").open(t)
		require.NoError(t, inTx(t, store, func(view idem.TxStore) error {
			err := errOf(view.Get(t.Context(), "a"))
			assert.Error(t, errOf(db.Exec("SELECT id FROM idem_operations FOR UPDATE NOWAIT")), "a plain read has locked the row")
			return err
		}))
	})
}

// Without a binary log, InnoDB shows a commit before it has flushed it.
func TestWhatARefusedWriteHasSeenSurvivesACrashOfMariaDB(t *testing.T) {
	t.Parallel()
	server := mysqltest.Private(t, mysqltest.MariaDB)
	server.Flags = []string{"--skip-log-bin", "--innodb-flush-log-at-timeout=2700"}
	crash := func() {
		require.NoError(t, server.Crash())
		require.NoError(t, server.Restart())
	}
	crash()
	d := database{onMariaDB, server.Database(t)}
	for _, id := range []string{"alone", "joined"} {
		store, db := d.open(t)
		require.NoError(t, store.Create(t.Context(), inFlight(id)))
		// This leaves a commit as it is just before its flush.
		execute(t, db, "SET GLOBAL innodb_flush_log_at_trx_commit = 0")
		execute(t, db, "UPDATE idem_operations SET state = 'seen'")
		execute(t, db, "SET GLOBAL innodb_flush_log_at_trx_commit = 1")

		refuse := func(to idem.TxStore) error {
			require.ErrorIs(t, to.Acknowledge(t.Context(), id, 0), idem.ErrConflict)
			return nil
		}
		if id == "joined" {
			require.NoError(t, inTx(t, store, refuse))
		} else {
			require.NoError(t, refuse(store))
		}
		crash()
		assert.Equal(t, "seen", value[string](t, d.pool(t), "SELECT state FROM idem_operations WHERE id = '"+id+"'"), id)
	}
	assert.Equal(t, "2", value[string](t, d.pool(t), "SELECT group_concat(format) FROM idem_operations_format"))
}
