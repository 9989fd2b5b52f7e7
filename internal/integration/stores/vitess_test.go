package stores

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/internal/mysqltest"
	"github.com/idem/idem/sqlstore"
)

// keyspace is a Vitess that has our VSchema.
type keyspace struct {
	database
	shards []database
}

func startKeyspace(t *testing.T, shards int, vschema string) keyspace {
	vitess := mysqltest.StartVitess(t, shards, vschema)
	k := keyspace{database: database{onMySQL, vitess.DSN()}}
	for _, address := range vitess.ShardDSNs() {
		k.shards = append(k.shards, database{onMySQL, address})
	}
	return k
}

func vschema(t *testing.T, options ...sqlstore.Option) string {
	vschema, err := sqlstore.VitessVSchema(options...)
	require.NoError(t, err)
	return vschema
}

// empty removes every row, past Vitess.
func (k keyspace) empty(t *testing.T) {
	for _, shard := range k.shards {
		db := shard.pool(t)
		for _, name := range table(t, db, "SHOW TABLES") {
			if !strings.HasSuffix(name[0].String, "_format") {
				execute(t, db, "DELETE FROM "+name[0].String)
			}
		}
	}
}

func TestVitessOnTwoShards(t *testing.T) {
	t.Parallel()
	k := startKeyspace(t, 2, vschema(t))
	store, db := k.open(t)
	db.SetMaxIdleConns(32)
	for _, claim := range []struct {
		name  string
		check func(*testing.T, keyspace, *sqlstore.Store)
	}{
		{"Conformance", func(t *testing.T, k keyspace, _ *sqlstore.Store) { k.conformOnOneTable(t, throughThePool) }},
		{"RivalsForASubjectPayOnce", rivalsForASubjectPayOnce},
		{"ASubjectPassesOnWhileOthersWantIt", aSubjectPassesOnWhileOthersWantIt},
		{"ALookupWithoutItsRowBlocksNothing", aLookupWithoutItsRowBlocksNothing},
		{"AnOperationIsFoundWhileItsNamesMove", anOperationIsFoundWhileItsNamesMove},
		{"AReplacementTakesOverTheSubject", aReplacementTakesOverTheSubject},
		{"AnOutcomeIsSavedThroughAFailover", anOutcomeIsSavedThroughAFailover},
		{"ABrokenConnectionNeverPassesForAConflict", func(t *testing.T, k keyspace, _ *sqlstore.Store) { checkBrokenConnections(t, k.database) }},
		{"AJoinedEnqueueSeesWhatCameFirst", func(t *testing.T, k keyspace, _ *sqlstore.Store) { checkEnqueuePastTheSnapshot(t, k.database) }},
		{"AJoinedTransactionGoesOnAfterAConflict", aJoinedTransactionGoesOnAfterAConflict},
		{"AConflictThatEndsTheTransactionIsAnError", aConflictThatEndsTheTransactionIsAnError},
		{"ATransactionThatWaitsForItselfGetsAnError", aTransactionThatWaitsForItselfGetsAnError},
		{"ALongListingIsWhole", aLongListingIsWhole},
		{"WhatIsUnsafeIsRefusedByName", whatIsUnsafeIsRefusedByName},
	} {
		k.empty(t)
		t.Run(claim.name, func(t *testing.T) { claim.check(t, k, store) })
	}
}

func rivalsForASubjectPayOnce(t *testing.T, k keyspace, store *sqlstore.Store) {
	const subjects, rivals = 10, 6
	s := newShop(t, store, epoch)
	for subject := range subjects {
		for _, err := range concurrently(rivals, func(i int) error {
			intent, req := s.transfer(t, fmt.Sprint(subject, "-", i))
			intent.Subject = fmt.Sprint("invoice-", subject)
			return errOf(s.Do(t.Context(), intent, req))
		}) {
			if err != nil {
				assert.ErrorIs(t, err, idem.ErrUnresolved)
			}
		}
		require.Equal(t, subject+1, s.stripe.EffectCount())
	}
	for _, shard := range k.shards {
		assert.Positive(t, value[int](t, shard.pool(t), "SELECT count(*) FROM idem_operations_lookup_held"), "both shards took part")
	}
}

// One write locks the row and then the lookup, and the other does the opposite.
func aSubjectPassesOnWhileOthersWantIt(t *testing.T, _ keyspace, store *sqlstore.Store) {
	// If one fails to free the Subject, the others must not wait for ever.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var holder sync.Mutex
	require.NoError(t, errors.Join(concurrently(4, func(i int) error {
		op := numbered(i)
		op.Subject, op.HoldsSubject = "invoice", true
		err := idem.ErrConflict
		for errors.Is(err, idem.ErrConflict) {
			err = store.Create(ctx, op)
		}
		if err != nil {
			return err
		}
		if !holder.TryLock() {
			return errors.New("two operations hold the Subject")
		}
		_, err = store.Get(t.Context(), op.ID)
		holder.Unlock()
		op.Revision, op.HoldsSubject = 2, false
		return errors.Join(err, store.Update(t.Context(), op))
	})...))
}

// Vitess commits the lookups first, so this is what a crash within a commit leaves.
func aLookupWithoutItsRowBlocksNothing(t *testing.T, k keyspace, store *sqlstore.Store) {
	named := func(id string, holds bool) *idem.Operation {
		op := inFlight(id)
		op.Subject, op.HoldsSubject, op.ProviderRef, op.Parent = "invoice", holds, "shared", "parent"
		return op
	}
	require.NoError(t, store.Create(t.Context(), named("neighbour", false)))
	for _, id := range []string{"a", "a", "b", "c"} {
		require.NoError(t, store.Create(t.Context(), named(id, true)))
		for _, q := range []idem.Query{{Names: []string{"shared"}}, {Names: []string{"parent"}}, {ClaimsOn: []string{"invoice"}}} {
			found, err := store.List(t.Context(), q)
			require.NoError(t, err)
			assert.Len(t, found, 2)
		}
		found, err := store.List(t.Context(), idem.Query{Names: []string{"key-" + id}})
		require.NoError(t, err)
		assert.Len(t, found, 1, "%s is found by its key", id)
		for _, shard := range k.shards {
			execute(t, shard.pool(t), "DELETE FROM idem_operations WHERE id = '"+id+"'")
		}
	}
}

// One write can move a name from one index to another, and the shards share no snapshot.
func anOperationIsFoundWhileItsNamesMove(t *testing.T, _ keyspace, store *sqlstore.Store) {
	for i := range 60 {
		op := numbered(i)
		subject, request := "invoice-"+op.ID, "req-"+op.ID
		op.Subject, op.HoldsSubject, op.RequestID = subject, true, request
		require.NoError(t, store.Create(t.Context(), op))
		var done atomic.Bool
		queries := []idem.Query{{ClaimsOn: []string{subject}}, {Names: []string{request}}}
		require.NoError(t, errors.Join(concurrently(1+len(queries), func(caller int) (err error) {
			if caller == len(queries) {
				defer done.Store(true)
				op.Aliases, op.RequestID = []string{request}, ""
				for err == nil && op.Revision < 3 {
					op.Revision, op.HoldsSubject = op.Revision+1, !op.HoldsSubject
					err = store.Update(t.Context(), op)
				}
				return err
			}
			for !done.Load() {
				if found, err := store.List(t.Context(), queries[caller]); len(found) != 1 {
					return errors.Join(err, fmt.Errorf("%v%v found %d", queries[caller].ClaimsOn, queries[caller].Names, len(found)))
				}
			}
			return nil
		})...))
	}
}

// enqueueOn enqueues a transfer for an invoice, in the place of another if that is named.
func (s shop) enqueueOn(t *testing.T, to interface {
	Enqueue(context.Context, idem.Intent, *http.Request) (*idem.Operation, error)
}, id, replaces string,
) error {
	intent, req := s.transfer(t, id)
	intent.Subject, intent.Replaces = "invoice", replaces
	return errOf(to.Enqueue(t.Context(), intent, req))
}

func aReplacementTakesOverTheSubject(t *testing.T, _ keyspace, store *sqlstore.Store) {
	s := newShop(t, store, epoch)
	require.NoError(t, s.enqueueOn(t, s, "a", ""))
	require.NoError(t, inTx(t, store, func(view idem.TxStore) error { return s.enqueueOn(t, s.Tx(view), "b", "a") }))
	require.ErrorIs(t, s.enqueueOn(t, s, "rival", ""), idem.ErrUnresolved)
	require.NoError(t, s.enqueueOn(t, s, "c", "b"))

	recoverAll(t, s.Client)
	for id, want := range map[string]idem.State{"a": idem.Canceled, "b": idem.Canceled, "c": idem.Succeeded} {
		op, err := s.Get(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, want, op.State, id)
	}
	assert.ErrorIs(t, s.enqueueOn(t, s, "rival", ""), idem.ErrUnresolved)
	assert.Equal(t, 1, s.stripe.EffectCount())
}

// Vitess adds a lookup's entry on one connection, and removes it on another.
func aTransactionThatWaitsForItselfGetsAnError(t *testing.T, k keyspace, store *sqlstore.Store) {
	s, start := newShop(t, store, epoch), time.Now()
	require.ErrorIs(t, inTx(t, store, func(view idem.TxStore) error {
		require.NoError(t, s.enqueueOn(t, s.Tx(view), "a", ""))
		return s.enqueueOn(t, s.Tx(view), "b", "a")
	}), idem.ErrUnknown)
	assert.Less(t, time.Since(start), 20*time.Second)
	assert.Zero(t, value[int](t, k.pool(t), "SELECT count(*) FROM idem_operations"))
	assert.NoError(t, s.enqueueOn(t, s, "a", ""))
}

func aConflictThatEndsTheTransactionIsAnError(t *testing.T, k keyspace, _ *sqlstore.Store) {
	store := k.failingOnce(t, "INSERT", false, &mysql.MySQLError{
		Number: 1062, Message: "transaction rolled back to reverse changes of partial DML execution: Duplicate entry",
	})
	err := inTx(t, store, func(view idem.TxStore) error { return view.Create(t.Context(), inFlight("a")) })
	require.Error(t, err)
	assert.NotErrorIs(t, err, idem.ErrConflict)
}

func anOutcomeIsSavedThroughAFailover(t *testing.T, k keyspace, store *sqlstore.Store) {
	for i, failure := range []*mysql.MySQLError{
		{Number: 1105, Message: "target: payments.-80.primary: primary is not serving, there may be a reparent operation in progress"},
		{Number: 1105, Message: "target: payments.-80.primary: no healthy tablet available"},
		{Number: 1290, Message: "The MySQL server is running with the --super-read-only option"},
		{Number: 2002, Message: "connect: connection refused"},
	} {
		op := numbered(i)
		require.NoError(t, store.Create(t.Context(), op))
		assert.NoError(t, k.failingOnce(t, "UPDATE", false, failure).Update(t.Context(), settled(op)))

		err := k.failingOnce(t, "COMMIT", true, failure).Create(t.Context(), numbered(10+i))
		assert.ErrorContains(t, err, "may have been committed")
		assert.NotErrorIs(t, err, idem.ErrConflict)
	}
}

func aJoinedTransactionGoesOnAfterAConflict(t *testing.T, k keyspace, store *sqlstore.Store) {
	ctx := t.Context()
	holding := func(i int, subject string) *idem.Operation {
		op := settled(numbered(i))
		op.Subject, op.HoldsSubject = subject, true
		return op
	}
	require.NoError(t, store.Create(ctx, holding(0, "taken")))
	errGiveUp := errors.New("the caller gives up")
	for _, end := range []error{errGiveUp, nil} {
		require.ErrorIs(t, inTx(t, store, func(view idem.TxStore) error {
			for i := 1; i <= 4; i++ {
				subject := fmt.Sprint("invoice-", i)
				require.ErrorIs(t, view.Create(ctx, holding(i, "taken")), idem.ErrConflict)
				require.NoError(t, view.Create(ctx, holding(i, subject)))
				require.ErrorIs(t, view.Create(ctx, holding(i, subject)), idem.ErrConflict)
				require.ErrorIs(t, view.Create(ctx, holding(10+i, subject)), idem.ErrConflict)
				claims, err := view.List(ctx, idem.Query{ClaimsOn: []string{subject}})
				require.NoError(t, err)
				require.Len(t, claims, 1)
			}
			require.NoError(t, view.Acknowledge(ctx, "op-0", 2))
			return end
		}), end)
		want := map[error]string{errGiveUp: "1 1 1", nil: "5 4 5"}[end]
		db := k.pool(t)
		assert.Equal(t, want, fmt.Sprint(value[int](t, db, "SELECT count(*) FROM idem_operations"),
			value[int](t, db, "SELECT count(*) FROM idem_operations_outbox"), value[int](t, db, "SELECT count(*) FROM idem_operations_lookup_held")))
	}
}

// By default a shard returns at most 10,000 rows.
func aLongListingIsWhole(t *testing.T, k keyspace, store *sqlstore.Store) {
	const rows = 10_500
	execute(t, k.shards[0].pool(t), fmt.Sprintf(`INSERT INTO idem_operations (id, revision, unfinished, has_bodies, stage, created_at, amount, record)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT concat(a.i, '-', b.i), 1, TRUE, FALSE, 'waiting', '2026-03-01', '0.1', '' FROM n AS a, n AS b WHERE b.i <= 100`, rows/100))
	for limit, want := range map[int]string{0: "10500 1050", 10_001: "10001 1000.1"} {
		totals, err := store.Totals(t.Context(), idem.Query{Limit: limit})
		require.NoError(t, err)
		require.Len(t, totals, 1)
		assert.Equal(t, want, fmt.Sprint(totals[0].N, " ", totals[0].Amount))
	}
}

func whatIsUnsafeIsRefusedByName(t *testing.T, k keyspace, _ *sqlstore.Store) {
	assert.ErrorContains(t, database{onMySQL, k.address + "@replica"}.refusal(t), "a replica")
	assert.ErrorContains(t, database{onMySQL, k.address + ":-80"}.refusal(t), "name the whole keyspace")
	assert.NoError(t, database{onMySQL, k.address + "@primary"}.refusal(t))
	assert.ErrorContains(t, errOf(k.newStore(t, k.pool(t), sqlstore.WithTable("others"))), "apply sqlstore.VitessVSchema")

	execute(t, k.shards[1].pool(t), "ALTER TABLE idem_operations_lookup_key MODIFY name VARBINARY(255) NOT NULL, ENGINE=MyISAM")
	assert.ErrorContains(t, k.refusal(t), "shard 80-: the table idem_operations_lookup_key has the engine MyISAM")
}

func TestAVSchemaThatLetsASubjectRepeatIsRefused(t *testing.T) {
	t.Parallel()
	k := startKeyspace(t, 2, strings.Replace(vschema(t), "consistent_lookup_unique", "lookup", 1))
	assert.ErrorContains(t, k.refusal(t), "lacks the consistent_lookup_unique vindex idem_operations_lookup_held on idem_operations.held_subject")
}

func TestAnUnshardedKeyspaceNeedsNoVSchema(t *testing.T) {
	t.Parallel()
	store, _ := startKeyspace(t, 1, "{}").open(t)
	require.NoError(t, wholeCycle(t.Context(), store, inFlight("a")))
	require.ErrorIs(t, store.Create(t.Context(), inFlight("a")), idem.ErrConflict)
}

// recorder is the driver, and keeps the statements that name our tables.
type recorder struct {
	sqldriver.Connector
	mu         sync.Mutex
	statements []string
}

type recordedConn struct {
	sqldriver.Conn
	*recorder
}

func (r *recorder) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := r.Connector.Connect(ctx)
	return recordedConn{conn, r}, err
}

func (r *recorder) add(statement string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.Contains(statement, "idem_operations") {
		r.statements = append(r.statements, statement)
	}
}

func (r *recorder) take() (statements []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	statements, r.statements = r.statements, nil
	return statements
}

func (c recordedConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	c.add(query)
	return c.Conn.(sqldriver.ExecerContext).ExecContext(ctx, query, args)
}

func (c recordedConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	c.add(query)
	return c.Conn.(sqldriver.QueryerContext).QueryContext(ctx, query, args)
}

// explain runs the statements under VEXPLAIN, and counts the queries that go to shards.
func explain(t *testing.T, db *sql.DB, statements []string) (queries int) {
	for _, statement := range statements {
		for _, row := range table(t, db, "VEXPLAIN /*vt+ EXECUTE_DML_QUERIES */ QUERIES "+statement) {
			shard, query := row[2].String, row[3].String
			if strings.Contains(query, "idem_operations") {
				t.Logf("%6s %.100q", shard, query)
				queries++
			}
		}
	}
	return queries
}

// queriesToShards records what each call sends to Vitess, and plays that again under VEXPLAIN.
func queriesToShards(t *testing.T, shards int) map[string]int {
	options := []sqlstore.Option{sqlstore.WithSchema(mysqltest.Keyspace)}
	k := startKeyspace(t, shards, vschema(t, options...))
	script, err := sqlstore.VitessMigration(options...)
	require.NoError(t, err)
	k.runScript(t, script)

	connector, err := mysql.MySQLDriver{}.OpenConnector(k.address)
	require.NoError(t, err)
	recorded := &recorder{Connector: connector}
	db := sql.OpenDB(recorded)
	defer db.Close()
	store, err := k.newStore(t, db, options...)
	require.NoError(t, err)
	s, ctx := newShop(t, store, epoch), t.Context()
	pay := func(id string) error {
		intent, req := s.post(t, id, "/v1/payment_intents", "confirm=true&payment_method=pm_usBankAccount_processing")
		result, err := s.Do(ctx, intent, req)
		if result.Operation == nil || result.Operation.State != idem.Accepted {
			return fmt.Errorf("%s was not accepted: %w", id, err)
		}
		return nil
	}
	calls := []struct {
		name string
		call func() error
	}{
		{"the first Do of a process", func() error { return pay("first") }},
		{"Do", func() error { return pay("a") }},
		{"a repeat", func() error { return pay("a") }},
		{"a webhook", func() error { return succeed(s.stripe, s.Client) }},
		{"a listing", func() error { return errOf(s.List(ctx, idem.Query{Stage: idem.StageWaiting})) }},
	}
	recorded.take()
	statements := make([][]string, len(calls))
	for i, c := range calls {
		require.NoError(t, c.call(), c.name)
		statements[i] = recorded.take()
		require.NotEmpty(t, statements[i], c.name)
	}
	op, err := s.Get(ctx, "a")
	require.NoError(t, err)
	require.Equal(t, idem.Succeeded, op.State, "the webhook has settled it")

	k.empty(t)
	counts, plain := map[string]int{}, k.pool(t)
	for i, c := range calls {
		counts[c.name] = explain(t, plain, statements[i])
		t.Logf("%s on %d shards: %d queries", c.name, shards, counts[c.name])
	}
	return counts
}

// succeed completes the latest payment, and delivers the one event of that.
func succeed(stripe *idemtest.Stripe, client *idem.Client) error {
	stripe.TakeEvents()
	pending := stripe.Pending()
	if err := stripe.Succeed(pending[len(pending)-1]); err != nil {
		return err
	}
	return stripe.Deliver(client.Webhook("stripe", nil))
}

func TestMoreShardsCostAPaymentNoMoreQueries(t *testing.T) {
	t.Parallel()
	two, eight := queriesToShards(t, 2), queriesToShards(t, 8)
	for _, call := range []string{"Do", "a repeat", "a webhook"} {
		assert.Equal(t, two[call], eight[call], call)
	}
	assert.Less(t, two["a listing"], eight["a listing"], "a query that asks every shard is noticed")
}
