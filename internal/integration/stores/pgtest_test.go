package stores

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem/internal/pgtest"
)

func TestTheTestServerEndsWithAKilledProcess(t *testing.T) {
	const variable = "IDEM_TEST_VICTIM"
	if os.Getenv(variable) != "" {
		db := database{pgxStdlib, pgtest.Private(t).Database(t)}.pool(t)
		fmt.Println(value[string](t, db, "SELECT '127.0.0.1:' || inet_server_port() || ' ' || current_setting('data_directory')"))
		time.Sleep(time.Minute)
		return
	}
	t.Parallel()
	pgtest.Private(t) // skips where the victim would
	victim := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
	victim.Env = append(os.Environ(), variable+"=1")
	out, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	var address, files string
	_, err = fmt.Fscanln(bufio.NewReader(out), &address, &files)
	require.NoError(t, err)
	require.DirExists(t, files)

	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	require.Eventually(t, func() bool {
		_, err := os.Stat(files)
		return os.IsNotExist(err)
	}, 30*time.Second, 10*time.Millisecond)
	_, err = net.Dial("tcp", address)
	require.Error(t, err)
}
