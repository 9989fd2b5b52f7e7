package sqlstore

import (
	"context"
	"database/sql"
)

// session is a connection or a transaction, of database/sql or of pgx.
type session interface {
	exec(ctx context.Context, statement string, args ...any) (rows int64, err error)
	// query scans each row into dest and calls each. It returns nil only after
	// the last row, and so after the commit of a statement that writes.
	query(ctx context.Context, statement string, args, dest []any, each func() error) error
}

type sqlSession struct {
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (s sqlSession) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	return rowsAffected(s.on.ExecContext(ctx, statement, args...))
}

func (s sqlSession) query(ctx context.Context, statement string, args, dest []any, each func() error) error {
	rows, err := s.on.QueryContext(ctx, statement, args...) //nolint:rowserrcheck // scan checks Err.
	if err != nil {
		return err
	}
	defer rows.Close()
	return scan(rows, dest, each)
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

type scanner interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
}

func scan(rows scanner, dest []any, each func() error) error {
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func queryOne[T any](ctx context.Context, from session, statement string, args ...any) (value T, err error) {
	err = from.query(ctx, statement, args, []any{&value}, func() error { return nil })
	return value, err
}

// rollback follows a commit, or an error that is the one to report.
func rollback(tx *sql.Tx) { _ = tx.Rollback() }

type (
	pgxTag  interface{ RowsAffected() int64 }
	pgxRows interface {
		scanner
		Close()
	}
	// pgxTx has Commit only so that a pool or a bare connection does not fit.
	pgxTx[Tag pgxTag, Rows pgxRows] interface {
		Exec(ctx context.Context, sql string, args ...any) (Tag, error)
		Query(ctx context.Context, sql string, args ...any) (Rows, error)
		Commit(ctx context.Context) error
	}
)

type pgxSession[Tag pgxTag, Rows pgxRows] struct{ tx pgxTx[Tag, Rows] }

func (s pgxSession[Tag, Rows]) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := s.tx.Exec(ctx, statement, args...)
	return tag.RowsAffected(), err
}

func (s pgxSession[Tag, Rows]) query(ctx context.Context, statement string, args, dest []any, each func() error) error {
	rows, err := s.tx.Query(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scan(rows, dest, each)
}
