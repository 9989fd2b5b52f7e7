// River charges orders from River jobs. Copy job.go, which says which of idem's
// errors snooze, cancel or retry a job; this file puts it through each of them,
// with a simulated Stripe and one temporary SQLite file for River and idem.
//
//	go run ./examples/river
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/sqlstore"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "idem-river-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "jobs.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // as River advises for SQLite

	stripe := idemtest.NewStripe(idemtest.StripeConfig{})
	client, err := openIdem(ctx, db, stripe)
	if err != nil {
		return err
	}
	queue, err := openRiver(ctx, db, &chargeWorker{client: client, stripeURL: stripe.URL()})
	if err != nil {
		return err
	}
	events, unsubscribe := queue.Subscribe(river.EventKindJobCompleted, river.EventKindJobCancelled, river.EventKindJobSnoozed, river.EventKindJobFailed)
	defer unsubscribe()
	if err := queue.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, queue.Stop(ctx)) }()

	for _, scene := range []struct {
		title string
		args  chargeArgs
		fault idemtest.Fault
	}{
		{"Stripe charges order-1, and its answer is lost", chargeArgs{"order-1", 25000, "pm_card_visa"}, idemtest.LoseAnswer()},
		{"The job for order-1 is inserted again", chargeArgs{"order-1", 25000, "pm_card_visa"}, idemtest.Fault{}},
		{"And again, with another amount", chargeArgs{"order-1", 27500, "pm_card_visa"}, idemtest.Fault{}},
		{"Stripe turns order-2 away with a rate limit", chargeArgs{"order-2", 4000, "pm_card_visa"}, idemtest.RateLimited()},
		{"The card for order-3 is declined", chargeArgs{"order-3", 9000, "pm_card_chargeDeclined"}, idemtest.Fault{}},
	} {
		fmt.Println(scene.title + ":")
		stripe.ClearFaults()
		stripe.Inject(scene.fault)
		if _, err := queue.Insert(ctx, scene.args, nil); err != nil {
			return err
		}
		for event := range events {
			if fmt.Println(" ", event.Kind); event.Job.FinalizedAt != nil {
				break
			}
		}
	}
	fmt.Println("Stripe's ledger:")
	for _, effect := range stripe.Effects() {
		fmt.Println(" ", effect.Amount.StringFixed(2), effect.Currency)
	}
	return nil
}

func openIdem(ctx context.Context, db *sql.DB, stripe *idemtest.Stripe) (*idem.Client, error) {
	store, err := sqlstore.NewSQLite(ctx, db)
	if err == nil {
		err = store.Migrate(ctx)
	}
	if err != nil {
		return nil, err
	}
	return idem.New(idem.Config{
		Store: store, Secret: idem.NewSecret(), Providers: []idem.Provider{stripe.Provider()}, HTTP: stripe.Client(),
		// One send for each run of a job, which ends before River's limit of a minute.
		Retry: idem.RetryPolicy{Attempts: 1, Timeout: 45 * time.Second},
	})
}

func openRiver(ctx context.Context, db *sql.DB, worker *chargeWorker) (*river.Client[*sql.Tx], error) {
	driver, quiet := riversqlite.New(db), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, worker)
	return river.NewClient(driver, &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}},
		FetchPollInterval: 100 * time.Millisecond, Logger: quiet,
	})
}
