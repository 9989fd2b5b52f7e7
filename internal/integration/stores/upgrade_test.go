package stores

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/sqlstore"
)

// applyUpgradeScript does what goose would.
func applyUpgradeScript(t *testing.T, d database) {
	upgrade := sqlstore.PostgresUpgrade
	if !d.isPostgres() {
		upgrade, d = sqlstore.SQLiteUpgrade, d.with("_pragma=busy_timeout(10000)&_txlock=immediate")
	}
	script, err := upgrade()
	require.NoError(t, err)
	tx, err := d.pool(t).Begin()
	require.NoError(t, err)
	execute(t, tx, script)
	require.NoError(t, tx.Commit())
}

func TestFormat1IsRefusedUntilItIsUpgraded(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, d database) {
		loadFixture(t, d, 1)
		store, err := d.newStore(t, d.pool(t))
		require.NoError(t, err)
		create := func(view idem.TxStore) error { return view.Create(t.Context(), inFlight("a")) }
		for _, err := range []error{create(store), inTx(t, store, create), errOf(store.Get(t.Context(), "succeeded"))} {
			assert.ErrorContains(t, err, "call Migrate")
		}

		applyUpgradeScript(t, d)
		assert.ErrorContains(t, inTx(t, store, create), "call Migrate", "no Subject is held until the rows are converted")
		checkFixture(t, store)
	})
}

func TestTheUpgradedTablesAreLikeNewOnes(t *testing.T) {
	each(t, []driver{pgxStdlib, modernc}, func(t *testing.T, d database) {
		layout := `SELECT group_concat(line, char(10) ORDER BY line) FROM (
			SELECT concat_ws(' ', m.name, c.name, c.type, c."notnull") AS line FROM sqlite_schema m, pragma_table_info(m.name) c WHERE c.name NOT LIKE 'unused%'
			UNION ALL SELECT sql FROM sqlite_schema WHERE type <> 'table')`
		if d.isPostgres() {
			layout = `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
				SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, collation_name) FROM information_schema.columns WHERE table_schema = 'public'
				UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
				UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace) AS lines (line)`
		}
		_, created := d.fresh(t).open(t)
		loadFixture(t, d, 1)
		_, migrated := d.open(t)
		scripted := d.fresh(t)
		loadFixture(t, scripted, 1)
		applyUpgradeScript(t, scripted)
		assert.Equal(t, value[string](t, created, layout), value[string](t, migrated, layout))
		assert.Equal(t, value[string](t, created, layout), value[string](t, scripted.pool(t), layout))
	})
}

// mortal is a driver whose process dies before one of its commits.
type mortal struct {
	database
	inner       sqldriver.Driver
	commitsLeft int
}

type mortalConn struct {
	sqldriver.Conn
	*mortal
}

type mortalTx struct {
	sqldriver.Tx
	*mortal
}

var errDied = errors.New("the process has died")

func (m *mortal) Driver() sqldriver.Driver { return m.inner }

func (m *mortal) Connect(context.Context) (sqldriver.Conn, error) {
	conn, err := m.inner.Open(m.address)
	return mortalConn{conn, m}, err
}

func (c mortalConn) BeginTx(ctx context.Context, options sqldriver.TxOptions) (sqldriver.Tx, error) {
	tx, err := c.Conn.(sqldriver.ConnBeginTx).BeginTx(ctx, options)
	return mortalTx{tx, c.mortal}, err
}

func (tx mortalTx) Commit() error {
	if tx.commitsLeft--; tx.commitsLeft < 0 {
		return errors.Join(errDied, tx.Rollback())
	}
	return tx.Tx.Commit()
}

// emptied is fresh, but quicker.
func (d database) emptied(t *testing.T) database {
	if !d.isPostgres() {
		return d.fresh(t)
	}
	db := d.pool(t)
	defer db.Close()
	execute(t, db, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
	return d
}

// migrateUntil returns errDied, unless Migrate needs no more than so many commits.
func (d database) migrateUntil(t *testing.T, commits int) error {
	db := sql.OpenDB(&mortal{d, d.pool(t).Driver(), commits})
	defer db.Close()
	dying, err := d.newStore(t, db)
	require.NoError(t, err)
	return dying.Migrate(t.Context())
}

func TestAnUpgradeCanStopAfterAnyCommit(t *testing.T) {
	each(t, []driver{libPQ, modernc}, func(t *testing.T, d database) {
		for commits := 0; ; commits++ {
			d := d.emptied(t)
			loadFixture(t, d, 1)
			err := d.migrateUntil(t, commits)
			if err == nil {
				require.Greater(t, commits, 5)
				return
			}
			require.ErrorIs(t, err, errDied)
			store, db := d.open(t)
			checkFixture(t, store)
			require.NoError(t, db.Close())
		}
	})
}

func TestADamagedRecordSurvivesAnUpgradeAndKeepsItsSubject(t *testing.T) {
	each(t, allDrivers(), func(t *testing.T, d database) {
		loadFixture(t, d, 1)
		execute(t, d.pool(t), "UPDATE idem_operations SET record = substr(record, 1, 20) WHERE id IN ('succeeded', 'unknown')")
		store, _ := d.open(t)
		s := newShop(t, store, epoch)

		stats, err := s.Stats(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"unknown"}, stats.Damaged)
		ops, err := store.List(t.Context(), idem.Query{})
		assert.ErrorAs(t, err, new(*idem.DamagedError))
		assert.Len(t, ops, len(fixtureStates)-2)

		intent, req := s.transfer(t, "succeeded")
		intent.ID = "another"
		assert.Error(t, errOf(s.Do(t.Context(), intent, req)))
		assert.Zero(t, s.stripe.WriteCount())
	})
}

// The script waits for an old pod's write. Its copy of the outcomes must then see that write.
func TestTheUpgradeScriptKeepsAnOutcomeThatItWaitedFor(t *testing.T) {
	each(t, []driver{pgxStdlib}, func(t *testing.T, d database) {
		loadFixture(t, d, 1)
		admin := d.pool(t)
		oldPod, err := admin.Begin()
		require.NoError(t, err)
		id := value[string](t, admin, "SELECT min(id) FROM idem_operations WHERE tell_at IS NULL")
		execute(t, oldPod, "UPDATE idem_operations SET tell_at = now() WHERE id = '"+id+"'")
		execute(t, admin, "ALTER DATABASE "+value[string](t, admin, "SELECT current_database()")+" SET default_transaction_isolation = 'repeatable read'")

		var upgrade sync.WaitGroup
		upgrade.Go(func() { applyUpgradeScript(t, d) })
		require.Eventually(t, func() bool {
			return value[bool](t, admin, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')")
		}, time.Minute, time.Millisecond)
		require.NoError(t, oldPod.Commit())
		upgrade.Wait()
		assert.Equal(t, 1, value[int](t, admin, "SELECT count(*) FROM idem_operations_outbox WHERE id = '"+id+"'"))
	})
}
