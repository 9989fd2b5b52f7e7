package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"github.com/idem/idem"
	"github.com/idem/idem/sqlstore"
)

// The ledger is only ever added to. A payout that comes back gets a second entry.
const schema = `
CREATE TABLE IF NOT EXISTS payouts (
	id       TEXT PRIMARY KEY,
	account  TEXT NOT NULL,
	cents    BIGINT NOT NULL,
	currency TEXT NOT NULL,
	status   TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS ledger (
	payout_id TEXT NOT NULL REFERENCES payouts,
	revision  BIGINT NOT NULL,
	cents     BIGINT NOT NULL,
	stripe_id TEXT NOT NULL,
	PRIMARY KEY (payout_id, revision)
)`

type status string

const (
	pending  status = "pending"
	paid     status = "paid"
	failed   status = "failed"    // the only one after which to pay another way
	inReview status = "in_review" // a person decides, in the console
)

func migrate(ctx context.Context, store *sqlstore.Store) error {
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	create := func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, schema)
		return err
	}
	if transact(ctx, store, create) == nil {
		return nil
	}
	// On PostgreSQL, a pod that loses the race to create a table fails once.
	return transact(ctx, store, create)
}

// transact commits what work does, unless it fails.
func transact(ctx context.Context, store *sqlstore.Store, work func(*sql.Tx) error) error {
	tx, err := store.Begin(ctx)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // The first error is the one to report.
		return err
	}
	return tx.Commit()
}

// statusOf looks at Review before State: a payout that the bank has sent back
// still says Succeeded until a person has agreed.
func statusOf(op *idem.Operation) status {
	switch {
	case op.Review != "":
		return inReview
	case op.State == idem.Succeeded:
		return paid
	case op.State == idem.Failed, op.State == idem.Canceled:
		return failed
	default:
		return pending
	}
}

// book is the worker's handler. It may hear the same news twice, but Ack succeeds
// once, and the entry commits only with it.
func (s *service) book(ctx context.Context, op *idem.Operation) error {
	now := statusOf(op)
	err := transact(ctx, s.store, func(tx *sql.Tx) error {
		if err := s.client.Tx(s.store.Tx(tx)).Ack(ctx, op.ID, op.Revision); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE payouts SET status = $1 WHERE id = $2`, now, op.ID); err != nil {
			return err
		}
		if now != paid && now != failed {
			return nil
		}
		// Enter what is missing for the payout's entries to add up to what has moved.
		_, err := tx.ExecContext(ctx, `
			INSERT INTO ledger (payout_id, revision, cents, stripe_id)
			SELECT id, $2, missing, $3 FROM (
				SELECT id, CASE status WHEN 'paid' THEN cents ELSE 0 END
					- (SELECT COALESCE(SUM(cents), 0) FROM ledger WHERE payout_id = $1) AS missing
				FROM payouts WHERE id = $1
			) AS difference WHERE missing <> 0`, op.ID, op.Revision, op.ProviderRef)
		return err
	})
	if errors.Is(err, idem.ErrConflict) {
		return nil // It is booked already, or newer news is on its way.
	}
	if err == nil {
		slog.InfoContext(ctx, "payout", "id", op.ID, "status", now, "review", op.Review)
	}
	return err
}
