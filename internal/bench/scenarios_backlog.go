package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/idem/idem"
)

// A queue takes jobs through add, and works none until start is called.
type queue struct {
	add   func(context.Context, payment) error
	start func() error
	// worked counts jobs as they end. unfinished is the SQL that counts those whose end is not stored.
	worked     *atomic.Int64
	unfinished string
}

func riverQueue(ctx context.Context, s *stage) (queue, error) {
	worked := new(atomic.Int64)
	client, err := s.newRiver(ctx, func(string, string) { worked.Add(1) })
	return queue{
		add:    func(ctx context.Context, p payment) error { _, err := client.Insert(ctx, p, nil); return err },
		start:  func() error { return client.Start(ctx) },
		worked: worked, unfinished: `SELECT count(*) FROM river_job WHERE state IN ('available', 'running')`,
	}, err
}

func idemQueue(concurrency int) func(context.Context, *stage) (queue, error) {
	return func(ctx context.Context, s *stage) (queue, error) {
		cfg, err := s.idemConfig(ctx, postgres)
		if err != nil {
			return queue{}, err
		}
		cfg.Worker.Concurrency = concurrency
		s.expectRows(postgres, idemCount)
		told := new(atomic.Int64)
		client, err := idem.New(cfg)
		return queue{
			add:    func(ctx context.Context, p payment) error { return s.enqueue(ctx, client, p) },
			start:  func() error { s.runWorker(ctx, client, countInto(told)); return nil },
			worked: told, unfinished: idemUnacknowledged,
		}, err
	}
}

func (u *suite) backlog(ctx context.Context) error {
	size := int64(u.stored / 10)
	u.printf("\nThe callers enqueue %d, one at a time. River has %d workers. The drain lasts from the worker's start until every outcome is stored and, for idem, acknowledged.\n",
		size, riverWorkers)
	drains := map[string][]sample{}
	heatOf := func(name string, open func(context.Context, *stage) (queue, error)) heat {
		return heat{name, func(ctx context.Context) (_ sample, err error) {
			s := u.newStage()
			defer func() { err = errors.Join(err, s.close()) }()
			q, err := open(ctx, s)
			if err != nil {
				return sample{}, err
			}
			added, err := u.drive(ctx, func(ctx context.Context, n int64) (string, error) {
				p := transfer(n)
				return p.ID, q.add(ctx, p)
			}, load{callers: u.callers, count: size})
			if err != nil {
				return sample{}, err
			}
			took, err := s.drain(ctx, q, size)
			if err != nil {
				return sample{}, err
			}
			drains[name] = append(drains[name], sample{rate: float64(size) / took.Seconds()})
			return added, s.verify(ctx, size)
		}}
	}
	heats := []heat{heatOf("River", riverQueue), heatOf("idem", idemQueue(0)), heatOf("idem with as many workers", idemQueue(riverWorkers))}
	if err := u.report(u.takeTurns(ctx, heats...)); err != nil {
		return err
	}
	var rows [][]string
	for _, h := range heats {
		rate := medianRound(drains[h.name]).rate
		rows = append(rows, []string{h.name, times(rate / medianRound(drains["River"]).rate), figure(rate), figure(float64(size) / rate)})
	}
	u.printTable([]string{"drain", "ratio", "a second", "seconds"}, rows)
	return nil
}

func (s *stage) drain(ctx context.Context, q queue, size int64) (time.Duration, error) {
	// Autovacuum would have looked at a backlog that took longer to build up.
	if err := s.exec(ctx, postgres, "ANALYZE"); err != nil {
		return 0, err
	}
	db, err := s.open(postgres)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := q.start(); err != nil {
		return 0, err
	}
	err = await(ctx, func() (bool, error) {
		if q.worked.Load() < size {
			return false, nil
		}
		var left int
		err := db.QueryRowContext(ctx, q.unfinished).Scan(&left)
		return left == 0, err
	})
	return time.Since(began), err
}
