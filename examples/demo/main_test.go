package main

import (
	"bufio"
	"context"
	"flag"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/output.txt")

const mainEnv = "IDEM_DEMO_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(mainEnv) != "" {
		main()
		return
	}
	m.Run()
}

// demo returns the program as a process, and checks that it leaves no file behind.
func demo(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), mainEnv+"=1", "TMPDIR="+cmd.Dir)
	t.Cleanup(func() {
		left, err := os.ReadDir(cmd.Dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
	return cmd
}

func TestTheStoryIsTold(t *testing.T) {
	out, err := demo(t).CombinedOutput()
	require.NoError(t, err, "%s", out)
	story := string(out)
	for pattern, placeholder := range map[string]string{
		`pid \d+`: "pid PID", `key \d{19}_\S{6}`: "key MADE-BY-THE-SDK", `key [0-9a-f-]{36}`: "key MADE-BY-IDEM",
	} {
		story = regexp.MustCompile(pattern).ReplaceAllString(story, placeholder)
	}
	const golden = "testdata/output.txt"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(story), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), story)
}

func TestALedgerThatDiffersFailsTheDemo(t *testing.T) {
	payBehindItsBack := func(s *stage, ctx context.Context) {
		_, err := credit{To: "acct_42", Dollars: 250}.send(ctx, s.settings.sdk(http.DefaultTransport))
		require.NoError(t, err)
	}
	var out strings.Builder
	err := perform(t.Context(), &out, payBehindItsBack, (*stage).withIdem)
	assert.ErrorContains(t, err, "acct_42 has 2 credits, and not 1")
	assert.NotContains(t, out.String(), "Paid once")
}

func TestTheConsoleIsServedUntilInterrupted(t *testing.T) {
	cmd := demo(t, "-console")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var login []string
	for lines := bufio.NewScanner(stdout); login == nil && lines.Scan(); {
		login = regexp.MustCompile(`IDEM_URL=(http://127\.0\.0\.1:\S+) IDEM_TOKEN=(\S+)`).FindStringSubmatch(lines.Text())
	}
	require.NotNil(t, login)
	req, err := http.NewRequest(http.MethodGet, login[1], nil)
	require.NoError(t, err)
	req.SetBasicAuth("on-call", login[2])
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Contains(t, string(page), "OP-18")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.NoError(t, cmd.Wait())
}
