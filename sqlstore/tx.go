package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/idem/idem"
)

// Tx returns the store as seen from inside tx, for idem.Client.Tx. Its writes
// are committed or rolled back with tx, and [idem.ErrConflict] leaves tx usable.
// It does not fit [idem.New], because a send must not rest on what can be rolled back.
//
// On PostgreSQL it makes the commit synchronous. SQLite cannot do so once a
// transaction has begun, and one that would not be durable is refused: start it
// with [Store.Begin].
func (s *Store) Tx(tx *sql.Tx) idem.TxStore { return &txStore{store: s, tx: sqlSession{tx}} }

// PgxTx is [Store.Tx] for a pgx.Tx on the same database. The type parameters are
// inferred: write sqlstore.PgxTx(store, tx).
func PgxTx[Tag pgxTag, Rows pgxRows](s *Store, tx pgxTx[Tag, Rows]) idem.TxStore {
	return &txStore{store: s, tx: pgxSession[Tag, Rows]{tx}}
}

// Begin starts a transaction that suits [Store.Tx], whatever the connection
// string says. On SQLite it is durable, and has waited for the write lock, so
// that it can read first and write later. On MySQL and MariaDB it has READ COMMITTED
// in place of REPEATABLE READ, unless binlog_format is STATEMENT, so that it locks no
// gaps. Elsewhere, and on Vitess, it is a plain BeginTx.
func (s *Store) Begin(ctx context.Context) (tx *sql.Tx, err error) {
	err = s.retry(ctx, failure.passes, func() error {
		tx, err = s.dialect.begin(ctx)
		return err
	})
	return tx, s.explain(err)
}

// txStore uses nothing but its transaction. It must never wait for the pool or
// for a batch, which may be waiting for that transaction.
type txStore struct {
	store *Store

	mu     sync.Mutex // A transaction runs one statement at a time.
	tx     session
	joined bool
	// ended is an error that may have rolled the transaction back.
	ended error

	conflicted atomic.Bool
}

// snapshotReader is a dialect whose transactions, by default, read from a snapshot.
type snapshotReader interface {
	// pastSnapshot builds searches that see what others have committed since.
	pastSnapshot() *builder
}

// silentEnder is a dialect that goes on after an error has rolled a transaction back,
// and commits each later statement by itself.
type silentEnder interface {
	mayEndTransaction(err error) bool
}

// After a conflict the caller needs the write that came first, which a snapshot can hide.
func (t *txStore) newBuilder() *builder {
	if reader, ok := t.store.dialect.(snapshotReader); ok && t.conflicted.Load() {
		return reader.pastSnapshot()
	}
	return t.store.newBuilder()
}

func (t *txStore) read(ctx context.Context, work func(context.Context, session) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended != nil {
		return t.store.explain(fmt.Errorf("roll back, since an earlier error may have ended the transaction: %w", t.ended))
	}
	err := t.join(ctx)
	if err == nil {
		err = work(ctx, t.tx)
	}
	if ender, ok := t.store.dialect.(silentEnder); ok && ender.mayEndTransaction(err) {
		t.ended = err
	}
	return t.store.explain(err)
}

func (t *txStore) join(ctx context.Context) error {
	if t.joined {
		return nil
	}
	err := t.store.dialect.join(ctx, t.tx)
	if err == nil {
		err = t.store.checkReadyIn(ctx, t.tx)
	}
	t.joined = err == nil
	return err
}

func (t *txStore) write(ctx context.Context, w *write) error {
	if err := w.checkText(); err != nil {
		return err
	}
	if err := t.read(ctx, func(ctx context.Context, tx session) error { return t.store.dialect.writeIn(ctx, tx, w) }); err != nil {
		return err
	}
	if w.result != applied {
		t.conflicted.Store(true)
	}
	return w.result.err()
}

func (t *txStore) find(ctx context.Context, by finder, names []string) ([]stored, error) {
	own := &search{names: names}
	err := t.read(ctx, func(ctx context.Context, tx session) error {
		return t.newBuilder().runSearches(ctx, tx, by, []*search{own})
	})
	return own.found, err
}

func (t *txStore) Create(ctx context.Context, op *idem.Operation) error {
	return writeOperation(ctx, t, createOperation, op)
}

func (t *txStore) Update(ctx context.Context, op *idem.Operation) error {
	return writeOperation(ctx, t, updateOperation, op)
}

func (t *txStore) Get(ctx context.Context, id string) (*idem.Operation, error) {
	return get(ctx, t, id)
}

func (t *txStore) List(ctx context.Context, q idem.Query) ([]*idem.Operation, error) {
	return list(ctx, t, &q)
}

func (t *txStore) Acknowledge(ctx context.Context, id string, revision int64) error {
	return acknowledge(ctx, t, id, revision)
}

func (t *txStore) Checkpoint(ctx context.Context, kind, name string) (idem.Checkpoint, error) {
	return getCheckpoint(ctx, t, kind, name)
}

func (t *txStore) PutCheckpoint(ctx context.Context, cp idem.Checkpoint) error {
	return putCheckpoint(ctx, t, cp)
}
