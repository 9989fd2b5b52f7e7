package stores

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/mysqltest"
	"github.com/idem/idem/sqlstore"
)

// refusal is the error with which a new process fails to open the store.
func (d database) refusal(t *testing.T) error { return errOf(d.newStore(t, d.pool(t))) }

func TestAnUnsafeMySQLServerIsRefusedByName(t *testing.T) {
	t.Parallel()
	for _, driver := range mysqlDrivers {
		t.Run(string(driver), func(t *testing.T) {
			d := database{driver, mysqltest.Private(t, mysqltest.Flavor(driver)).Database(t)}
			running, db := d.open(t)
			for _, c := range []struct{ setting, unsafe, safe, want string }{
				{"innodb_flush_log_at_trx_commit", "2", "1", "does not flush at commit: innodb_flush_log_at_trx_commit is 2"},
				{"sync_binlog", "0", "1", "sync_binlog is 0"},
				{"read_only", "1", "0", "read_only set, as a replica has"},
			} {
				execute(t, db, "SET GLOBAL "+c.setting+" = "+c.unsafe)
				assert.ErrorContains(t, d.refusal(t), c.want)

				// A store that is open notices too, on the connections that it has.
				require.EventuallyWithT(t, func(collect *assert.CollectT) {
					assert.ErrorContains(collect, errOf(running.Get(t.Context(), "a")), c.want)
				}, time.Minute, 50*time.Millisecond)
				create := func(view idem.TxStore) error { return view.Create(t.Context(), inFlight("a")) }
				assert.ErrorContains(t, create(running), c.want)
				assert.ErrorContains(t, inTx(t, running, create), c.want)

				execute(t, db, "SET GLOBAL "+c.setting+" = "+c.safe)
				assert.ErrorIs(t, errOf(running.Get(t.Context(), "a")), idem.ErrNotFound)
			}

			execute(t, db, "CREATE USER plain@'127.0.0.1'")
			execute(t, db, "GRANT SELECT, INSERT, UPDATE, DELETE ON * TO plain@'127.0.0.1'")
			_, address, _ := strings.Cut(d.address, "@")
			plain, _ := database{driver, "plain@" + address}.open(t)
			require.NoError(t, wholeCycle(t.Context(), plain, inFlight("a")), "the store needs no other privilege")

			// Only the thread that applies changes is started, so nothing is dialed.
			source := map[bool]string{true: "REPLICATION SOURCE TO SOURCE_HOST", false: "MASTER TO MASTER_HOST"}[driver == onMySQL]
			execute(t, db, "CHANGE "+source+" = '127.0.0.1'")
			execute(t, db, "START REPLICA SQL_THREAD")
			assert.ErrorContains(t, d.refusal(t), "the server is a replica")
			execute(t, db, "STOP REPLICA")
			assert.NoError(t, d.refusal(t), "it has been promoted")
		})
	}
}

func TestAnUnsafeMySQLSessionIsRefusedByName(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		isolation := map[driver]string{onMySQL: "transaction_isolation", onMariaDB: "tx_isolation"}[d.driver]
		for setting, want := range map[string]string{
			"autocommit=0": "autocommit is off", "unique_checks=0": "unique_checks is off", isolation + "='READ-UNCOMMITTED'": "READ UNCOMMITTED",
			"completion_type='CHAIN'": "completion_type is CHAIN", "completion_type='RELEASE'": "completion_type is RELEASE",
		} {
			assert.ErrorContains(t, d.with(setting).refusal(t), want)
		}
	})
}

func TestATableThatIsNotInnoDBIsRefusedByName(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		early, err := d.newStore(t, d.pool(t))
		require.NoError(t, err)
		_, db := d.with("default_storage_engine=MyISAM").open(t)
		execute(t, db, "CREATE TABLE theirs (id integer)")
		require.NoError(t, d.refusal(t), "Migrate names its engine, and other tables do not matter")

		execute(t, db, "ALTER TABLE idem_operations_outbox MODIFY id VARBINARY(255) NOT NULL, ENGINE=MyISAM")
		const want = "idem_operations_outbox has the engine MyISAM"
		assert.ErrorContains(t, d.refusal(t), want)
		assert.ErrorContains(t, early.Create(t.Context(), inFlight("a")), want)
	})
}

// runScript runs exported SQL as a migration tool would.
func (d database) runScript(t *testing.T, script string) {
	db := d.pool(t)
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		execute(t, db, statement)
	}
}

func TestMySQLsExportedSQLStandsInForMigrate(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		db, name := d.pool(t), sqlstore.WithTable("payouts")
		d.runScript(t, d.migration(t, name))
		store, err := d.newStore(t, db, name)
		require.NoError(t, err)
		require.NoError(t, createAndSettle(t.Context(), store, inFlight("OP-18")))
		assert.Equal(t, "OP-18 succeeded 12.5 USD tr_OP-18 2026-03-01 12:00:00.123456", value[string](t, db,
			"SELECT concat_ws(' ', id, state, amount, currency, provider_ref, settled_at) FROM payouts"))

		execute(t, db, "UPDATE payouts_format SET format = 3")
		assert.ErrorContains(t, errOf(d.newStore(t, db, name)), "has format 3, and this release reads format 2")
	})
}

func TestMigrateFinishesWhatAStoppedOneBeganOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		firstHalf, _, found := strings.Cut(d.migration(t), "CREATE TABLE IF NOT EXISTS `idem_operations_outbox`")
		require.True(t, found)
		d.runScript(t, firstHalf)
		store, err := d.newStore(t, d.pool(t))
		require.NoError(t, err)
		require.ErrorContains(t, store.Create(t.Context(), inFlight("a")), "call Migrate")
		require.NoError(t, store.Migrate(t.Context()))
		assert.NoError(t, wholeCycle(t.Context(), store, inFlight("a")))
	})
}

func TestNamesStayNamesOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		const odd = "My `ops`; -- ?1:0 '' %s"
		schema := value[string](t, d.pool(t), "SELECT database()") + odd
		for _, option := range []sqlstore.Option{sqlstore.WithTable(odd), sqlstore.WithTable(strings.Repeat("n", 48)), sqlstore.WithSchema(schema)} {
			store, _ := d.open(t, option)
			require.NoError(t, createAndSettle(t.Context(), store, inFlight("a")), "each table is apart from the others")
			found, err := store.List(t.Context(), idem.Query{Names: []string{"tr_a"}})
			require.NoError(t, err)
			assert.Len(t, found, 1)
		}
	})
}

func TestMySQLNeverCutsANameShort(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, _ := d.with("sql_mode=''").open(t)
		longest := inFlight("a")
		longest.Key = strings.Repeat("k", 1024)
		require.NoError(t, store.Create(t.Context(), longest))
		longer := inFlight("b")
		longer.Key = longest.Key + "k"
		assert.ErrorContains(t, store.Create(t.Context(), longer), `the idempotency_key of "b" has more than 1024 bytes`)
	})
}
