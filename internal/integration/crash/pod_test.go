package crash

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idem/idem"
)

// This file is the program of a pod, which is the test binary started again.

const podEnv = "IDEM_CRASH_POD"

// job is what a pod is started with.
type job struct {
	Settings settings
	Number   int
	// Only, if set, is the one payment to make. Otherwise the pod makes load.
	Only payment
	// StopBeforeSaving holds the pod between a successful answer and its record.
	StopBeforeSaving bool
}

// line is what a pod prints: what one of its callers has been told.
type line struct {
	ID       string
	State    idem.State // empty for ErrUnknown, which promises nothing
	Ref      string
	Revision int64
	Ordered  bool
	// Unsaved says that the pod has an answer, and waits to be killed.
	Unsaved bool
	// Wrong is an error that no crash excuses.
	Wrong string
}

func (l line) print() {
	if err := json.NewEncoder(os.Stdout).Encode(l); err != nil {
		log.Fatal(err)
	}
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(podEnv)
	if encoded == "" {
		os.Exit(m.Run())
	}
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		log.Fatal(err)
	}
	go j.run(context.Background())
	// The input ends when the test does, however it dies.
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (j job) run(ctx context.Context) {
	s, err := j.Settings.open(ctx, func(cfg *idem.Config) {
		cfg.Retry.Delay, cfg.Worker.Poll = 10*time.Millisecond, 50*time.Millisecond
		if j.StopBeforeSaving {
			cfg.Store = stoppingStore{cfg.Store}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	if j.Only.ID != "" {
		s.call(ctx, j.Only)
		return
	}
	// Most callers bring new work. One races the previous pod for its IDs, or
	// repeats them if it is dead, and soon gives up as a web request does.
	var own atomic.Int64
	for range 3 {
		go func() {
			for {
				s.serve(ctx, j.Number, own.Add(1))
			}
		}()
	}
	go func() {
		for n := int64(1); ; n++ {
			hurried, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			s.serve(hurried, j.Number-1, n)
			cancel()
		}
	}()
	log.Fatal("the worker has stopped: ", s.client.Run(ctx, s.hear))
}

func (s *service) serve(ctx context.Context, pod int, n int64) {
	p := payment{fmt.Sprint(pod, "x", n), []string{"stripe", "adyen"}[n%2]}
	if n%3 != 0 {
		s.call(ctx, p)
	} else if op, err := s.order(ctx, p); err == nil {
		line{ID: p.ID, State: idem.Ready, Revision: op.Revision, Ordered: true}.print()
	}
	time.Sleep(10 * time.Millisecond)
}

// call reports by the error, which is what a caller acts on.
func (s *service) call(ctx context.Context, p payment) {
	op, err := s.do(ctx, p)
	l := line{ID: p.ID}
	switch {
	case err == nil:
		l.State = idem.Succeeded
	case errors.Is(err, idem.ErrFailed):
		l.State = idem.Failed
	case errors.Is(err, idem.ErrNotExecuted):
		l.State = idem.Ready
	case !errors.Is(err, idem.ErrUnknown):
		l.Wrong = err.Error()
	}
	if l.State != "" {
		l.Ref, l.Revision = op.ProviderRef, op.Revision
	}
	l.print()
}

type stoppingStore struct{ idem.Store }

func (s stoppingStore) Update(ctx context.Context, op *idem.Operation) error {
	if op.State == idem.Succeeded {
		line{ID: op.ID, Unsaved: true}.print()
		select {}
	}
	return s.Store.Update(ctx, op)
}
