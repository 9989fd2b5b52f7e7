package crash

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// journal keeps what the callers in all pods were told.
type journal struct {
	mu    sync.Mutex
	lines []line
}

func (j *journal) add(l line) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, l)
}

func (j *journal) all() []line {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// pod is a running process, as the test sees it.
type pod struct {
	world  *world
	cmd    *exec.Cmd
	stderr bytes.Buffer
	exited chan struct{}
	// lines counts all that it printed, and promises those that state an outcome.
	lines, promises atomic.Int64
}

func (w *world) start(j job) *pod {
	w.pods++
	j.Number, j.Settings = w.pods, w.settings
	j.Settings.Clock = *w.time.Load()
	encoded, err := json.Marshal(j)
	require.NoError(w.t, err)
	self, err := os.Executable()
	require.NoError(w.t, err)

	p := &pod{world: w, cmd: exec.Command(self), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), podEnv+"="+string(encoded)), &p.stderr
	_, err = p.cmd.StdinPipe()
	require.NoError(w.t, err)
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		for decoder := json.NewDecoder(stdout); ; p.lines.Add(1) {
			var l line
			if decoder.Decode(&l) != nil {
				break
			}
			if w.told.add(l); l.State != "" {
				p.promises.Add(1)
			}
		}
		_ = p.cmd.Wait() // kill looks at how it ended.
	}()
	w.t.Cleanup(p.end)
	return p
}

func (p *pod) end() {
	_ = p.cmd.Process.Kill() // It may be dead already.
	<-p.exited
}

// kill returns once the pod is dead of SIGKILL, and all that it printed is read.
func (p *pod) kill() {
	p.end()
	require.Empty(p.world.t, p.stderr.String())
	require.Equal(p.world.t, "signal: killed", p.cmd.ProcessState.String())
}

func (p *pod) until(what string, done func() bool) {
	p.world.until(what, func() bool {
		select {
		case <-p.exited:
			require.FailNow(p.world.t, "a pod has died by itself", p.stderr.String())
		default:
		}
		return done()
	})
}

// untilPromised waits for the pod's callers to have been told n outcomes in all.
func (p *pod) untilPromised(n int64) {
	p.until("the pod gets work done", func() bool { return p.promises.Load() >= n })
}
