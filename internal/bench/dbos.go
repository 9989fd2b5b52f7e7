package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// launchDBOS starts DBOS with one workflow.
//
// It calls home only for Conductor or an enterprise feature. The configuration
// has neither, which leaves the variable that its cloud sets.
func launchDBOS[In, Out any](ctx context.Context, s *stage, workflow dbos.Workflow[In, Out]) (dbos.Context, error) {
	if os.Getenv("DBOS__CLOUD") != "" {
		return nil, errors.New("unset DBOS__CLOUD, which makes DBOS contact its cloud")
	}
	pool, err := s.openPgx(ctx)
	if err != nil {
		return nil, err
	}
	app, err := dbos.NewContext(ctx, dbos.Config{
		AppName: "bench", ApplicationVersion: "1", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { return dbos.Shutdown(app, 10*time.Second) })
	dbos.RegisterWorkflow(app, workflow, dbos.WithWorkflowName("pay"))
	return app, dbos.Launch(app)
}

// dbosWorkflow starts the workflow directly, which is DBOS's quickest way: a queue
// would add polling, and the result comes over a channel. It runs on pgx's own
// pool, and stores the request as its input and the answer as its step's output.
// The workflow returns only the reference, so the answer is written once.
func dbosWorkflow(ctx context.Context, s *stage) (operation, error) {
	workflow := func(ctx dbos.Context, p payment) (string, error) {
		r, err := dbos.RunAsStep(ctx, func(ctx context.Context) (receipt, error) { return s.provider.send(ctx, p) }, dbos.WithStepName("send"))
		return r.Ref, err
	}
	app, err := launchDBOS(ctx, s, workflow)
	s.expectRows(postgres, `SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'`)
	return func(_ context.Context, n int64) (string, error) {
		p := transfer(n)
		handle, err := dbos.RunWorkflow(app, workflow, p, dbos.WithWorkflowID(p.ID))
		if err != nil {
			return "", err
		}
		return handle.GetResult()
	}, err
}
