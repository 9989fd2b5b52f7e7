package stores

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/sqlstore"
)

func inTx(t *testing.T, store *sqlstore.Store, work func(view idem.Store) error) error {
	tx, err := store.Begin(t.Context())
	if err != nil {
		return err
	}
	if err := work(store.Tx(tx)); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// transaction is a caller's, of either kind.
type transaction struct {
	view             idem.Store
	exec             func(statement string) error
	commit, rollback func() error
}

type beginFunc func(*testing.T, *sqlstore.Store) transaction

func eachTx(t *testing.T, test func(*testing.T, database, beginFunc)) {
	each(t, allDrivers(), func(t *testing.T, d database) {
		test(t, d, func(t *testing.T, store *sqlstore.Store) transaction {
			tx, err := store.Begin(t.Context())
			require.NoError(t, err)
			return transaction{store.Tx(tx), func(s string) error { _, err := tx.Exec(s); return err }, tx.Commit, tx.Rollback}
		})
	})
	t.Run("pgx.Tx", func(t *testing.T) {
		d := pgxStdlib.fresh(t)
		test(t, d, func(t *testing.T, store *sqlstore.Store) transaction {
			ctx := t.Context()
			conn, err := pgx.Connect(ctx, d.address)
			require.NoError(t, err)
			t.Cleanup(func() { conn.Close(ctx) })
			tx, err := conn.Begin(ctx)
			require.NoError(t, err)
			return transaction{
				sqlstore.PgxTx(store, tx), func(s string) error { _, err := tx.Exec(ctx, s); return err },
				func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) },
			}
		})
	})
}

// The suite goes on after every kind of conflict, so none may abort the transaction.
func TestConformanceInsideATransaction(t *testing.T) {
	eachTx(t, func(t *testing.T, d database, begin beginFunc) {
		store, _ := d.open(t)
		idemtest.TestStore(t, func(t *testing.T) idem.Store { return begin(t, store).view })
	})
}

func TestTheCallersRowsAndOursCommitTogether(t *testing.T) {
	eachTx(t, func(t *testing.T, d database, begin beginFunc) {
		store, db := d.open(t)
		execute(t, db, "CREATE TABLE ledger (revision integer)")
		revisions := func() string {
			return value[string](t, db, "SELECT (SELECT count(*) FROM ledger) || ' ' || coalesce(max(revision), 0) FROM idem_operations")
		}
		for done, write := range []func(view idem.Store) error{
			func(view idem.Store) error { return view.Create(t.Context(), inFlight("a")) },
			func(view idem.Store) error { return view.Update(t.Context(), settled(inFlight("a"))) },
		} {
			for _, commit := range []bool{false, true} {
				tx := begin(t, store)
				require.NoError(t, tx.exec("INSERT INTO ledger VALUES (1)"))
				require.NoError(t, write(tx.view))
				require.ErrorIs(t, write(tx.view), idem.ErrConflict)
				assert.Equal(t, fmt.Sprint(done, done), revisions())
				if commit {
					require.NoError(t, tx.commit())
				} else {
					require.NoError(t, tx.rollback())
				}
			}
			assert.Equal(t, fmt.Sprint(done+1, done+1), revisions())
		}
	})
}

func TestASQLiteTransactionThatIsNotDurableIsRefused(t *testing.T) {
	each(t, sqliteDrivers, func(t *testing.T, d database) {
		store, db := d.unsafe().open(t)
		db.SetMaxIdleConns(0)
		tx, err := db.Begin()
		require.NoError(t, err)
		assert.ErrorContains(t, store.Tx(tx).Create(t.Context(), inFlight("a")), "Store.Begin")
		require.NoError(t, tx.Commit())

		assert.NoError(t, inTx(t, store, func(view idem.Store) error { return view.Create(t.Context(), inFlight("a")) }))
	})
}

// Ack reads and then writes, which SQLite refuses if another has written between.
func TestSQLiteTransactionsThatReadFirstWaitTheirTurn(t *testing.T) {
	each(t, sqliteDrivers, func(t *testing.T, d database) {
		store, db := d.with("_sync=FULL").open(t)
		require.NoError(t, errors.Join(concurrently(24, func(i int) error {
			op := numbered(i)
			if err := store.Create(t.Context(), op); err != nil {
				return err
			}
			tx, err := db.BeginTx(t.Context(), nil)
			if err != nil {
				return err
			}
			_, err = store.Tx(tx).Get(t.Context(), op.ID)
			return errors.Join(err, store.Tx(tx).Update(t.Context(), settled(op)), tx.Commit())
		})...))
		assert.Equal(t, 24, value[int](t, db, countSettled))
	})
}
