package sqlstore

import (
	"context"
	"database/sql"
	"sync"

	"github.com/idem/idem"
)

// Tx returns the store as seen from inside tx, for idem.Client.Tx. Its writes
// are committed or rolled back with tx, and [idem.ErrConflict] leaves tx usable.
// Never give it to [idem.New]: a send must not rest on what can be rolled back.
//
// On PostgreSQL it makes the commit synchronous. SQLite cannot do so once a
// transaction has begun, and one that would not be durable is refused: start it
// with [Store.Begin].
func (s *Store) Tx(tx *sql.Tx) idem.Store { return &txStore{store: s, tx: sqlSession{tx}} }

// PgxTx is [Store.Tx] for a pgx.Tx on the same database. The type parameters are
// inferred: write sqlstore.PgxTx(store, tx).
func PgxTx[Tag pgxTag, Rows pgxRows](s *Store, tx pgxTx[Tag, Rows]) idem.Store {
	return &txStore{store: s, tx: pgxSession[Tag, Rows]{tx}}
}

// Begin starts a transaction that suits [Store.Tx], whatever the connection
// string says. On SQLite it is durable, and has waited for the write lock, so
// that it can read first and write later. On PostgreSQL it is a plain BeginTx.
func (s *Store) Begin(ctx context.Context) (tx *sql.Tx, err error) {
	err = s.retry(ctx, func() error {
		file, ok := s.dialect.(*sqlite)
		if !ok {
			tx, err = s.db.BeginTx(ctx, nil)
			return err
		}
		conn, err := file.takeTurn(ctx)
		if err != nil {
			return err
		}
		defer func() { go file.endTurn(conn) }()
		if tx, err = s.dialect.begin(ctx, conn); err != nil {
			return err
		}
		if err = s.dialect.join(ctx, sqlSession{tx}); err != nil {
			rollback(tx)
		}
		return err
	})
	if err != nil {
		return nil, s.explain(err)
	}
	return tx, nil
}

// txStore uses nothing but its transaction. It must never wait for the pool or
// for a batch, which may be waiting for that transaction.
type txStore struct {
	store *Store

	mu     sync.Mutex // A transaction runs one statement at a time.
	tx     session
	joined bool
}

func (t *txStore) do(ctx context.Context, work func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.joined {
		if err := t.store.dialect.join(ctx, t.tx); err != nil {
			return t.store.explain(err)
		}
		t.joined = true
	}
	return t.store.explain(work())
}

func (t *txStore) Create(ctx context.Context, op *idem.Operation) error {
	return t.write(ctx, op, true)
}

func (t *txStore) Update(ctx context.Context, op *idem.Operation) error {
	return t.write(ctx, op, false)
}

func (t *txStore) write(ctx context.Context, op *idem.Operation, create bool) error {
	return t.do(ctx, func() error {
		w, err := newWrite(op, create)
		if err != nil {
			return err
		}
		return t.store.dialect.writeIn(ctx, t.tx, w)
	})
}

func (t *txStore) Get(ctx context.Context, id string) (*idem.Operation, error) {
	r := &read{names: []string{id}}
	if err := t.do(ctx, func() error { return t.store.fetch(ctx, t.tx, selectByID, []*read{r}) }); err != nil {
		return nil, err
	}
	return sole(r.records)
}

func (t *txStore) List(ctx context.Context, q idem.Query) (ops []*idem.Operation, err error) {
	err = t.do(ctx, func() error {
		ops, err = t.store.list(ctx, t.tx, &q)
		return err
	})
	return ops, err
}
