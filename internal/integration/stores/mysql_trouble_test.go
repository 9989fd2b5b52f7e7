package stores

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/sqlstore"
)

// failing is the driver, but the first statement that begins with verb ends in err.
type failing struct {
	sqldriver.Connector
	verb string
	// runs says that the server gets the statement all the same.
	runs bool
	err  error
	used atomic.Bool
}

type failingConn struct {
	sqldriver.Conn
	*failing
}

func (f *failing) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := f.Connector.Connect(ctx)
	return failingConn{conn, f}, err
}

func (c failingConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (result sqldriver.Result, err error) {
	fails := strings.HasPrefix(query, c.verb) && !c.used.Swap(true)
	if !fails || c.runs {
		result, err = c.Conn.(sqldriver.ExecerContext).ExecContext(ctx, query, args)
	}
	if fails && err == nil {
		return nil, c.err
	}
	return result, err
}

func (d database) failingOnce(t *testing.T, verb string, runs bool, failure error) *sqlstore.Store {
	connector, err := mysql.MySQLDriver{}.OpenConnector(d.address)
	require.NoError(t, err)
	db := sql.OpenDB(&failing{Connector: connector, verb: verb, runs: runs, err: failure})
	t.Cleanup(func() { db.Close() })
	store, err := d.newStore(t, db)
	require.NoError(t, err)
	return store
}

func TestABrokenConnectionNeverPassesForAConflictOnMySQL(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		checkBrokenConnections(t, d)
		err := d.failingOnce(t, "INSERT", true, mysql.ErrInvalidConn).Create(t.Context(), inFlight("commits by itself"))
		assert.ErrorContains(t, err, "may have been committed")
		assert.NotErrorIs(t, err, idem.ErrConflict)
	})
}

func checkBrokenConnections(t *testing.T, d database) {
	d.open(t)
	for i, verb := range []string{"INSERT", "COMMIT"} {
		assert.NoError(t, d.failingOnce(t, verb, false, mysql.ErrInvalidConn).Create(t.Context(), settled(numbered(i))), verb)
	}
	err := d.failingOnce(t, "COMMIT", true, mysql.ErrInvalidConn).Create(t.Context(), settled(inFlight("a")))
	assert.ErrorContains(t, err, "may have been committed")
	assert.NotErrorIs(t, err, idem.ErrConflict)
}

func TestADeadlockNeverPassesForAJoinedEnqueue(t *testing.T) {
	each(t, mysqlDrivers, func(t *testing.T, d database) {
		store, db := d.open(t)
		s, ctx := newShop(t, store, epoch), t.Context()
		require.NoError(t, s.enqueueOn(t, s, "a", ""))
		execute(t, db, "CREATE TABLE ledger (id integer PRIMARY KEY AUTO_INCREMENT)")
		tx, err := store.Begin(ctx)
		require.NoError(t, err)
		execute(t, tx, "INSERT INTO ledger VALUES (1)")

		// The other has written more, so InnoDB spares it. It locks only the index of Subjects,
		// which the last write of a replacement needs.
		other, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		require.NoError(t, err)
		execute(t, other, "INSERT INTO ledger VALUES (NULL)"+strings.Repeat(", (NULL)", 100))
		execute(t, other, "SELECT held_subject FROM idem_operations FORCE INDEX (by_held) WHERE held_subject >= 'invoice' LOCK IN SHARE MODE")
		view := store.Tx(tx)
		errs := concurrently(2, func(i int) error {
			if i == 0 {
				return s.enqueueOn(t, s.Tx(view), "b", "a")
			}
			_, err := other.ExecContext(ctx, "SELECT id FROM ledger WHERE id = 1 FOR UPDATE")
			return errors.Join(err, other.Rollback())
		})
		require.NoError(t, errs[1])
		assert.ErrorContains(t, errs[0], "Deadlock")
		assert.ErrorContains(t, view.Create(ctx, inFlight("c")), "Deadlock", "it would commit by itself")
		require.NoError(t, tx.Rollback())
		assert.Equal(t, "a ready", value[string](t, db, "SELECT group_concat(id, ' ', state) FROM idem_operations"))
	})
}
