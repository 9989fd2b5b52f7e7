package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// riverWorkers is more than there are callers, so that no job waits for one.
const riverWorkers = 2000

const riverCount = `SELECT count(*) FROM river_job WHERE state = 'completed' AND metadata ? 'output'`

func (payment) Kind() string { return "payment" }

// InsertOpts makes the job unique by its ID.
func (payment) InsertOpts() river.InsertOpts {
	return river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

func (s *stage) openRiver(ctx context.Context) (*pgxpool.Pool, error) {
	pool, err := s.openPgx(ctx)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return pool, err
}

// riverConfig fetches as often as River allows, since its documentation names the
// cooldown as what limits throughput. The poll is at its minimum too: an insert
// within the cooldown of another sends no notification, and would wait a second.
func riverConfig(work func(context.Context, *river.Job[payment]) error) *river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(work))
	return &river.Config{
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: river.FetchPollIntervalMin,
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
		Workers: workers, Logger: slog.New(slog.DiscardHandler),
	}
}

// newRiver returns a client, not yet started, whose jobs send their payment, store
// the answer and then call done.
func (s *stage) newRiver(ctx context.Context, done func(id, ref string)) (*river.Client[pgx.Tx], error) {
	pool, err := s.openRiver(ctx)
	if err != nil {
		return nil, err
	}
	client, err := river.NewClient(riverpgxv5.New(pool), riverConfig(func(ctx context.Context, job *river.Job[payment]) error {
		r, err := s.provider.send(ctx, job.Args)
		if err == nil {
			err = river.RecordOutput(ctx, r)
		}
		done(job.Args.ID, r.Ref)
		return err
	}))
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { return client.Stop(ctx) })
	// Stopping writes the completions that are still in memory.
	s.checks = append(s.checks, func(ctx context.Context, _ int64) error { return client.Stop(ctx) })
	s.expectRows(postgres, riverCount)
	return client, nil
}

// riverJob lets a caller go on as soon as the worker has the answer. That favours
// River: it writes completions in batches up to 250 ms later, while every other
// contestant's caller waits until the answer is durable.
func riverJob(ctx context.Context, s *stage) (operation, error) {
	var waiting sync.Map
	client, err := s.newRiver(ctx, func(id, ref string) {
		if caller, ok := waiting.LoadAndDelete(id); ok {
			caller.(chan string) <- ref
		}
	})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, n int64) (string, error) {
		p, ref := transfer(n), make(chan string, 1)
		waiting.Store(p.ID, ref)
		if _, err := client.Insert(ctx, p, nil); err != nil {
			return "", err
		}
		return <-ref, nil
	}, client.Start(ctx)
}
