package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// The hand-written contestants do the least that is durable: one insert before
// the call and one update after it, on a table whose only index is its key. They
// seal nothing, compare no repeat with the first request, and cannot be searched.
const (
	handTable = `CREATE TABLE attempts (id text PRIMARY KEY, state text NOT NULL, request bytea NOT NULL,
		provider_ref text, answer bytea, created_at timestamptz NOT NULL, updated_at timestamptz)`
	handInsert = `INSERT INTO attempts (id, state, request, created_at) VALUES ($1, 'sending', $2, $3) ON CONFLICT DO NOTHING`
	handUpdate = `UPDATE attempts SET state = 'succeeded', provider_ref = $2, answer = $3, updated_at = $4 WHERE id = $1`
	handReplay = `SELECT provider_ref, answer FROM attempts WHERE id = $1 AND state = 'succeeded'`
	handCount  = `SELECT count(*) FROM attempts WHERE state = 'succeeded'`
)

func handPgx(work workload) setup {
	return func(ctx context.Context, s *stage) (operation, error) {
		pool, err := s.openHand(ctx)
		return byHand(pool, work, s.provider.send), err
	}
}

func (s *stage) openHand(ctx context.Context) (*pgxpool.Pool, error) {
	pool, err := s.openPgx(ctx)
	if err != nil {
		return nil, err
	}
	s.expectRows(postgres, handCount)
	_, err = pool.Exec(ctx, handTable)
	return pool, err
}

// byHand relies on pgx's default mode, which prepares a statement once on each
// connection. Each then takes one round trip, with no BEGIN or COMMIT.
func byHand(pool *pgxpool.Pool, work workload, send sender) operation {
	return func(ctx context.Context, n int64) (string, error) {
		p := work(n)
		inserted, err := pool.Exec(ctx, handInsert, p.ID, []byte(p.Body), time.Now())
		if err != nil {
			return "", err
		}
		if inserted.RowsAffected() == 0 {
			var ref string
			var answer []byte
			err := pool.QueryRow(ctx, handReplay, p.ID).Scan(&ref, &answer)
			return ref, err
		}
		r, err := send(ctx, p)
		if err != nil {
			return "", err
		}
		_, err = pool.Exec(ctx, handUpdate, p.ID, r.Ref, []byte(r.Answer), time.Now())
		return r.Ref, err
	}
}

// handSQLite keeps to one connection. SQLite has one writer, and more of them
// would only sleep in its busy handler.
func handSQLite(ctx context.Context, s *stage) (operation, error) {
	db, err := s.open(sqlite, "journal_mode(WAL)", "synchronous(FULL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s.expectRows(sqlite, handCount)
	return s.byHandOn(ctx, db, handTable)
}

func handMySQL(ctx context.Context, s *stage) (operation, error) {
	db, err := s.open(mysql)
	if err != nil {
		return nil, err
	}
	s.expectRows(mysql, handCount)
	return s.byHandOn(ctx, db, `CREATE TABLE attempts (id varbinary(255) PRIMARY KEY, state varchar(16) NOT NULL, request blob NOT NULL,
		provider_ref varchar(255), answer blob, created_at bigint NOT NULL, updated_at bigint)`)
}

// byHandOn prepares its two statements once.
func (s *stage) byHandOn(ctx context.Context, db *sql.DB, table string) (operation, error) {
	if _, err := db.ExecContext(ctx, table); err != nil {
		return nil, err
	}
	insert, insertErr := db.PrepareContext(ctx, `INSERT INTO attempts (id, state, request, created_at) VALUES (?, 'sending', ?, ?)`)
	update, updateErr := db.PrepareContext(ctx, `UPDATE attempts SET state = 'succeeded', provider_ref = ?, answer = ?, updated_at = ? WHERE id = ?`)
	return func(ctx context.Context, n int64) (string, error) {
		p := transfer(n)
		if _, err := insert.ExecContext(ctx, p.ID, []byte(p.Body), time.Now().UnixMicro()); err != nil {
			return "", err
		}
		r, err := s.provider.send(ctx, p)
		if err != nil {
			return "", err
		}
		_, err = update.ExecContext(ctx, r.Ref, []byte(r.Answer), time.Now().UnixMicro(), p.ID)
		return r.Ref, err
	}, errors.Join(insertErr, updateErr)
}
