package stores

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/sqlstore"
)

func inTx(t *testing.T, store *sqlstore.Store, work func(view idem.TxStore) error) error {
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
	view             idem.TxStore
	exec             func(statement string) error
	commit, rollback func() error
}

type beginFunc func(*testing.T, *sqlstore.Store) transaction

func eachTx(t *testing.T, drivers []driver, test func(*testing.T, database, beginFunc)) {
	each(t, drivers, func(t *testing.T, d database) {
		test(t, d, func(t *testing.T, store *sqlstore.Store) transaction {
			tx, err := store.Begin(t.Context())
			require.NoError(t, err)
			return transaction{store.Tx(tx), func(s string) error { _, err := tx.Exec(s); return err }, tx.Commit, tx.Rollback}
		})
	})
	t.Run("pgx.Tx", func(t *testing.T) {
		d := pgxStdlib.fresh(t)
		pool, err := pgxpool.New(t.Context(), d.address)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		test(t, d, func(t *testing.T, store *sqlstore.Store) transaction {
			ctx := t.Context()
			tx, err := pool.Begin(ctx)
			require.NoError(t, err)
			t.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // It may have ended.
			return transaction{
				sqlstore.PgxTx(store, tx), func(s string) error { _, err := tx.Exec(ctx, s); return err },
				func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) },
			}
		})
	})
}

// joinedStore makes every call that it can in a transaction. It commits that before
// the others, which go through the pool.
type joinedStore struct {
	idem.TxStore
	store  *sqlstore.Store
	begin  func() transaction
	commit func() error
	mu     sync.Mutex
}

func (s *joinedStore) rejoin() {
	tx := s.begin()
	s.TxStore, s.commit = tx.view, tx.commit
}

func outside[T any](s *joinedStore, call func() (T, error)) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.rejoin()
	commitErr := s.commit()
	result, err := call()
	return result, errors.Join(commitErr, err)
}

func (s *joinedStore) Totals(ctx context.Context, q idem.Query) ([]idem.Total, error) {
	return outside(s, func() ([]idem.Total, error) { return s.store.Totals(ctx, q) })
}

func (s *joinedStore) Notices(ctx context.Context, q idem.NoticeQuery) ([]idem.Notice, error) {
	return outside(s, func() ([]idem.Notice, error) { return s.store.Notices(ctx, q) })
}

func (s *joinedStore) UpdateNotice(ctx context.Context, old, next idem.Notice) error {
	_, err := outside(s, func() (bool, error) { return true, s.store.UpdateNotice(ctx, old, next) })
	return err
}

func (s *joinedStore) Checkpoints(ctx context.Context, kind string, from, to time.Time, limit int) ([]idem.Checkpoint, error) {
	return outside(s, func() ([]idem.Checkpoint, error) { return s.store.Checkpoints(ctx, kind, from, to, limit) })
}

// The suite goes on after every kind of conflict, so none may abort the transaction.
func TestConformanceInsideATransaction(t *testing.T) {
	eachTx(t, allDrivers(), func(t *testing.T, d database, begin beginFunc) {
		d.eachTable(t, func(t *testing.T, store *sqlstore.Store) idem.Store {
			joined := &joinedStore{store: store, begin: func() transaction { return begin(t, store) }}
			joined.rejoin()
			return joined
		})
	})
}

func TestATransactionCannotBecomeAClientsStore(t *testing.T) {
	d := modernc.fresh(t)
	store, _ := d.open(t)
	require.NoError(t, inTx(t, store, func(view idem.TxStore) error {
		assert.NotImplements(t, (*idem.Store)(nil), view)
		return nil
	}))
}

func TestTheCallersRowsAndOursCommitTogether(t *testing.T) {
	eachTx(t, allServers(), func(t *testing.T, d database, begin beginFunc) {
		store, db := d.open(t)
		execute(t, db, "CREATE TABLE ledger (revision integer)")
		revisions := func() string {
			return fmt.Sprint(value[int](t, db, "SELECT count(*) FROM ledger"), value[int](t, db, "SELECT coalesce(max(revision), 0) FROM idem_operations"))
		}
		for done, write := range []func(view idem.TxStore) error{
			func(view idem.TxStore) error { return view.Create(t.Context(), inFlight("a")) },
			func(view idem.TxStore) error { return view.Update(t.Context(), settled(inFlight("a"))) },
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

		assert.NoError(t, inTx(t, store, func(view idem.TxStore) error { return view.Create(t.Context(), inFlight("a")) }))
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

// PostgreSQL is left out, because it commits nothing after an error.
func TestAJoinedOutcomeIsNeverCommittedWithoutItsNotice(t *testing.T) {
	each(t, slices.Concat(mysqlDrivers, sqliteDrivers), func(t *testing.T, d database) {
		store, db := d.open(t)
		breakOutbox := "ALTER TABLE idem_operations_outbox ADD CONSTRAINT broken CHECK (revision < 0)"
		if slices.Contains(sqliteDrivers, d.driver) {
			breakOutbox = "CREATE TRIGGER broken BEFORE INSERT ON idem_operations_outbox BEGIN SELECT RAISE(ABORT, 'broken'); END"
		}
		execute(t, db, breakOutbox)
		require.NoError(t, inTx(t, store, func(view idem.TxStore) error {
			err := view.Create(t.Context(), inFlight("a"))
			assert.ErrorContains(t, view.Update(t.Context(), settled(inFlight("a"))), "broken")
			return err // This caller commits in spite of the error.
		}))
		assert.Equal(t, "unknown", value[string](t, db, "SELECT state FROM idem_operations"))
	})
}
