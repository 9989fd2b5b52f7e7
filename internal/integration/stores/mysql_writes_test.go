package stores

import (
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
)

// counted returns by how much call raises the counters of the pool's one connection.
func counted(t *testing.T, db *sql.DB, counters string, call func() error) int {
	read := func() (sum int) {
		rows, err := db.Query("SHOW SESSION STATUS LIKE '" + counters + "'")
		require.NoError(t, err)
		defer rows.Close()
		for rows.Next() {
			var name string
			var n int
			require.NoError(t, rows.Scan(&name, &n))
			sum += n
		}
		require.NoError(t, rows.Err())
		return sum
	}
	first, before := read(), read()
	require.NoError(t, call())
	return read() - before - (before - first) // Reading them counts too.
}

func TestMySQLWritesShareStatementsAndCommits(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.with("innodb_lock_wait_timeout=37").open(t)
		db.SetMaxOpenConns(1)
		// The settings are read again each second, so the least of several counts.
		fewest := 100
		for i := range 5 {
			fewest = min(fewest, counted(t, db, "Questions", func() error { return wholeCycle(t.Context(), store, inFlight(strings.Repeat("a", i+1))) }))
		}
		assert.LessOrEqual(t, fewest, 1+4+1+4, "a create, an update with its notice, an acknowledgement, and four reads")
		assert.Zero(t, counted(t, db, "Com_stmt_prepare", func() error { return wholeCycle(t.Context(), store, inFlight("b")) }))

		const writes = 100
		for _, write := range []func(i int) error{
			func(i int) error { return store.Create(t.Context(), numbered(i)) },
			func(i int) error { return store.Update(t.Context(), settled(numbered(i))) },
			func(i int) error { return store.Acknowledge(t.Context(), numbered(i).ID, 2) },
		} {
			assert.Less(t, counted(t, db, "Questions", func() error { return errors.Join(together(t, db, writes, write)...) }), writes/2)
		}
		assert.Equal(t, 37, value[int](t, db, "SELECT @@innodb_lock_wait_timeout"), "the connection is left as it was")
	})
}

func TestOneCallersTroubleNeverFailsItsNeighboursOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.open(t)
		execute(t, db, "ALTER TABLE idem_operations ADD CONSTRAINT known_currency CHECK (currency <> 'BAD')")
		require.NoError(t, store.Create(t.Context(), inFlight("first")))
		for _, c := range []struct {
			spoil func(*idem.Operation)
			want  string
		}{
			{func(op *idem.Operation) { op.Key = "key-first" }, idem.ErrConflict.Error()},
			{func(op *idem.Operation) { op.Currency = "BAD" }, "known_currency"},
			{func(op *idem.Operation) { op.Target = strings.Repeat("t", 2000) }, "more than 1024 bytes"},
		} {
			errs := together(t, db, 20, func(i int) error {
				op := settled(numbered(i))
				if i%5 == 0 {
					c.spoil(op)
				}
				return store.Create(t.Context(), op)
			})
			for i, err := range errs {
				if i%5 == 0 {
					assert.ErrorContains(t, err, c.want)
				} else {
					assert.NoError(t, err)
				}
			}
			assert.Equal(t, 16, value[int](t, db, "SELECT count(*) FROM idem_operations_outbox"))
			execute(t, db, "DELETE FROM idem_operations WHERE id <> 'first'")
			execute(t, db, "DELETE FROM idem_operations_outbox")
		}
	})
}

func TestALockedRowNeverStallsTheRestOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		const locked, free = 20, 100
		store, db := d.open(t)
		// Under REPEATABLE READ, InnoDB may extend a row's lock to the gap beside it.
		tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		require.NoError(t, err)
		// Half are locked by an update, half by an insert that may yet commit.
		write := func(to idem.TxStore, i int) error {
			if i%2 == 0 {
				return to.Update(t.Context(), settled(numbered(i)))
			}
			return to.Create(t.Context(), numbered(i))
		}
		for i := range locked {
			if i%2 == 0 {
				require.NoError(t, store.Create(t.Context(), numbered(i)))
			}
			require.NoError(t, write(store.Tx(tx), i))
		}
		var finished atomic.Int64
		errs := concurrently(locked+free, func(i int) error {
			if i < locked {
				return write(store, i)
			}
			err := createAndSettle(t.Context(), store, numbered(i))
			if finished.Add(1) == free { // Only now is the lock given up.
				err = errors.Join(err, tx.Commit())
			}
			return err
		})
		for _, err := range errs[:locked] {
			assert.ErrorIs(t, err, idem.ErrConflict)
		}
		assert.NoError(t, errors.Join(errs[locked:]...))
	})
}

func TestAnOutcomeIsSavedAfterMySQLEndsTheSession(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.open(t)
		db.SetMaxOpenConns(1)
		require.NoError(t, store.Create(t.Context(), inFlight("a")))
		execute(t, d.pool(t), "KILL "+value[string](t, db, "SELECT connection_id()"))
		require.NoError(t, store.Update(t.Context(), settled(inFlight("a"))))
	})
}

// MySQL's transactions read from a snapshot by default.
func TestAJoinedEnqueueSeesWhatCameFirstOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, checkEnqueuePastTheSnapshot)
}

func checkEnqueuePastTheSnapshot(t *testing.T, d database) {
	store, db := d.open(t)
	s, ctx := newShop(t, store, epoch), t.Context()
	for _, c := range []struct {
		first, second string
		adjust        func(second *idem.Intent, first *idem.Operation)
		want          error
	}{
		{"repeated", "repeated", func(*idem.Intent, *idem.Operation) {}, nil},
		{"holder", "rival", func(second *idem.Intent, first *idem.Operation) { second.Subject = first.Subject }, idem.ErrUnresolved},
	} {
		tx, err := db.BeginTx(ctx, nil)
		require.NoError(t, err)
		view := store.Tx(tx)
		require.NoError(t, errOf(view.List(ctx, idem.Query{}))) // This fixes the snapshot.
		intent, req := s.transfer(t, c.first)
		first, err := s.Enqueue(ctx, intent, req)
		require.NoError(t, err)
		intent, req = s.transfer(t, c.second)
		c.adjust(&intent, first)
		assert.ErrorIs(t, errOf(s.Tx(view).Enqueue(ctx, intent, req)), c.want, c.second)
		require.NoError(t, tx.Commit())
	}
	recoverAll(t, s.Client)
	assert.Equal(t, 2, s.stripe.EffectCount())
}

func TestMySQLQueriesCostWhatTheyReturn(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.openMeasured(t)
		createMany(t, store, 3**crowd, member)
		const rowsRead = "Handler_read%"
		scan := counted(t, db, rowsRead, func() error { return errOf(store.List(t.Context(), idem.Query{Provider: "absent"})) })
		require.Greater(t, scan, *crowd, "a scan is noticed")
		calls := cheapCalls(t.Context(), store)
		for _, name := range slices.Sorted(maps.Keys(calls)) {
			assert.Less(t, counted(t, db, rowsRead, calls[name]), 300, name)
		}
	})
}
