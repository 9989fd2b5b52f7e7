package stores

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/idem/idem"
)

const stored = 8192

// aged is one of many operations that are finished and were never acknowledged.
// A few are in doubt instead.
func aged(i int) *idem.Operation {
	op := numbered(i)
	op.Created, op.SealedResponse = epoch.Add(time.Duration(i)*time.Second), make([]byte, 900)
	op.Subject, op.Mark = "invoice-"+op.ID, "mark-"+op.ID
	if i%1024 != 0 {
		op = settled(op)
	}
	return op
}

func cheapQueries() map[string]idem.Query {
	late, middle := epoch.Add(24*time.Hour), idem.Cursor{At: aged(stored / 2).Created, ID: "op"}
	return map[string]idem.Query{
		"work":         {WorkDue: late, Provider: "stripe", States: []idem.State{idem.Unknown}, Limit: 100},
		"others' work": {WorkDue: late, ExceptProviders: []string{"stripe"}, Limit: 100},
		"news":         {NewsDue: late, Limit: 10},
		"later news":   {NewsDue: late, After: middle, Limit: 10},
		"unfinished":   {Unfinished: true},
		"review":       {UnderReview: true, Descending: true, Limit: 10},
		"open states":  {States: []idem.State{idem.Ready, idem.Unknown}, From: epoch, Limit: 10},
		"names":        {Names: []string{"key-op-7", "mark-op-8", "tr_op-4000"}},
		"subject":      {Subject: "invoice-op-7", Descending: true, Limit: 50},
		"search":       {Search: "tr_op-7", Descending: true, Limit: 10},
		"page":         {From: epoch, After: middle, Limit: 10},
		"page back":    {Before: late, After: middle, Descending: true, Limit: 10},
		"busy target":  {Search: "acct_42", After: middle, Descending: true, Limit: 10},
	}
}

// pagesRead counts what the pool's one connection has read of the table and its indexes.
func pagesRead(t *testing.T, d database, db *sql.DB) (pages int) {
	if d.isPostgres() {
		return value[int](t, db, `SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname LIKE 'idem\_operations%'`)
	}
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.Raw(func(driverConn any) error {
		hits, _, hitErr := driverConn.(sqlite.DBStatus).Status(sqlite.DBStatusCacheHit, false)
		misses, _, missErr := driverConn.(sqlite.DBStatus).Status(sqlite.DBStatusCacheMiss, false)
		pages = hits + misses
		return errors.Join(hitErr, missErr)
	}))
	return pages
}

func TestQueriesCostWhatTheyReturn(t *testing.T) {
	each(t, []driver{pgxStdlib, modernc}, func(t *testing.T, d database) {
		store, db := d.open(t)
		db.SetMaxOpenConns(1)
		cost := func(q idem.Query) int {
			// PostgreSQL resets its counts between transactions, at most once a second.
			for {
				before := pagesRead(t, d, db)
				_, err := store.List(t.Context(), q)
				require.NoError(t, err)
				if pages := pagesRead(t, d, db) - before; pages > 0 {
					return pages
				}
			}
		}
		// PostgreSQL settles on a plan after five runs, here while the table is new.
		require.NoError(t, store.Create(t.Context(), aged(stored)))
		for _, q := range cheapQueries() {
			for range 7 {
				_, err := store.List(t.Context(), q)
				require.NoError(t, err)
			}
		}
		require.NoError(t, errors.Join(concurrently(stored, func(i int) error { return store.Create(t.Context(), aged(i)) })...))
		for _, statistics := range []string{"SELECT 1", "ANALYZE"} {
			execute(t, db, statistics)
			require.Greater(t, cost(idem.Query{Provider: "absent"}), 1000, "a scan is noticed")
			for name, q := range cheapQueries() {
				assert.Less(t, cost(q), 150, fmt.Sprint(name, " after ", statistics))
			}
		}
	})
}
