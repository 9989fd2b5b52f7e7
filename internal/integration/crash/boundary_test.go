package crash

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
)

type boundary string

const (
	beforeAcceptance boundary = "before the provider accepts"
	beforeAnswer     boundary = "before the answer arrives"
	beforeSave       boundary = "before the answer is saved"
)

// crashAt starts a pod that makes the payment, and kills it at the boundary.
func (w *world) crashAt(b boundary, p payment) {
	var reached atomic.Bool
	dead := make(chan struct{})
	release := sync.OnceFunc(func() { close(dead) })
	defer release()
	hold := func(idemtest.Request) {
		reached.Store(true)
		<-dead
	}
	switch sim := w.simulator(p.Provider); b {
	case beforeAcceptance:
		sim.Inject(idemtest.BeforeAccepting(hold).With(idemtest.LoseRequest()))
	case beforeAnswer:
		sim.Inject(idemtest.BeforeAnswering(hold))
	}
	pod := w.start(job{Only: p, StopBeforeSaving: b == beforeSave})
	pod.until("the pod is at the boundary", func() bool { return reached.Load() || pod.lines.Load() > 0 })
	pod.kill()
	for _, l := range w.told.all() {
		require.True(w.t, l.Unsaved, "the call returned before the kill: %+v", l)
	}
}

func TestAKillAtEachBoundaryPaysAtMostOnce(t *testing.T) {
	const inside, outside = pastEveryLease, pastEveryWindow
	for _, c := range []struct {
		provider string
		boundary boundary
		downtime time.Duration
		sends    int
		effects  int
		news     string
	}{
		{"stripe", beforeAcceptance, inside, 2, 1, "succeeded"},
		{"stripe", beforeAnswer, inside, 2, 1, "succeeded"},
		{"stripe", beforeSave, inside, 2, 1, "succeeded"},
		{"adyen", beforeAcceptance, inside, 2, 1, "succeeded"},
		{"adyen", beforeAnswer, inside, 2, 1, "succeeded"},
		{"adyen", beforeSave, inside, 2, 1, "succeeded"},
		// A lookup that finds nothing proves nothing.
		{"stripe", beforeAcceptance, outside, 1, 0, "unknown window_closed"},
		{"stripe", beforeAnswer, outside, 1, 1, "succeeded"},
		{"stripe", beforeSave, outside, 1, 1, "succeeded"},
		// Adyen has no lookup.
		{"adyen", beforeAcceptance, outside, 1, 0, "unknown window_closed"},
		{"adyen", beforeAnswer, outside, 1, 1, "unknown window_closed"},
		{"adyen", beforeSave, outside, 1, 1, "unknown window_closed"},
	} {
		t.Run(fmt.Sprintf("%s/%s/down for %v", c.provider, c.boundary, c.downtime), func(t *testing.T) {
			eachDatabase(t, func(t *testing.T, d database) {
				w, p := newWorld(t, d, 0), payment{"OP18", c.provider}
				sim := w.simulator(c.provider)
				w.crashAt(c.boundary, p)
				require.Equal(t, idem.Unknown, w.get(p.ID).State)
				require.Equal(t, c.boundary != beforeAcceptance, sim.EffectCount() == 1)
				assert.Zero(t, w.recover(), "the attempt might still be in flight")

				w.wait(c.downtime)
				w.recover()
				assert.Equal(t, []string{c.news}, w.column("SELECT news FROM heard"))

				// The caller that died comes back in a new process, with the same ID.
				again := w.start(job{Only: p})
				again.until("the call returns", func() bool { return again.lines.Load() > 0 })
				again.kill()
				told := w.told.all()
				assert.Equal(t, c.news == "succeeded", told[len(told)-1].State == idem.Succeeded)
				assert.Equal(t, c.effects, sim.EffectCount())
				assert.Equal(t, c.sends, sim.WriteCount())
				assert.Len(t, sim.RequestsOf(w.get(p.ID).Key), c.sends, "every send has the one key")
				w.checkNothingIsLost()
				w.checkEverythingIsFinished()
			})
		})
	}
}
