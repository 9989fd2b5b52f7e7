package mysqltest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Server is a MySQL or a MariaDB. Its collation, sql_mode and isolation level are
// the program's defaults.
type Server struct {
	// Flags are added to the command line at the next [Server.Restart].
	Flags []string

	process  *process
	flavor   Flavor
	program  string
	password string
	port     int
}

// Start runs a new server.
func Start(flavor Flavor) (*Server, error) {
	program, err := findServer(flavor)
	if err != nil {
		return nil, err
	}
	p, err := newProcess()
	if err != nil {
		return nil, err
	}
	s := &Server{process: p, flavor: flavor, program: program, password: rand.Text()}
	err = s.initialize()
	if err == nil {
		err = onFreePort(func(port int) error {
			s.port = port
			return s.Restart()
		})
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// findServer asks each program what it is, because MariaDB also installs a mysqld.
func findServer(flavor Flavor) (string, error) {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		for _, name := range []string{"mysqld", "mariadbd"} {
			program := filepath.Join(dir, name)
			if !filepath.IsAbs(program) {
				continue
			}
			version, err := exec.Command(program, "--version").Output()
			isMariaDB := bytes.Contains(version, []byte(MariaDB))
			if err == nil && isMariaDB == (flavor == MariaDB) {
				return filepath.EvalSymlinks(program)
			}
		}
	}
	return "", fmt.Errorf("%s %w: its mysqld is not on the PATH", flavor, ErrUnavailable)
}

// command reads no file of settings, so that the machine's own server is left alone.
func (s *Server) command(program string, args ...string) *exec.Cmd {
	common := []string{"--no-defaults", "--datadir=" + s.process.path("data"), "--tmpdir=" + s.process.dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	return exec.Command(program, append(common, args...)...)
}

func (s *Server) initialize() error {
	cmd := s.command(s.program, "--initialize-insecure", "--innodb-flush-method=nosync")
	if s.flavor == MariaDB {
		cmd = s.command("mariadb-install-db", "--skip-test-db", "--skip-name-resolve", "--auth-root-authentication-method=socket")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Path, err, out)
	}
	// The server runs this at each start. Only this user can connect over TCP.
	accounts := fmt.Sprintf("CREATE USER IF NOT EXISTS %[1]s@'127.0.0.1' IDENTIFIED BY '%[2]s';\n"+
		"GRANT ALL ON *.* TO %[1]s@'127.0.0.1' WITH GRANT OPTION;\n", user, s.password)
	return os.WriteFile(s.process.path("accounts.sql"), []byte(accounts), 0o600)
}

// Restart starts a crashed server at its old address, and waits until it has recovered.
func (s *Server) Restart() error {
	args := []string{
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", s.port), "--skip-name-resolve",
		"--socket=" + s.process.path("socket"), "--init-file=" + s.process.path("accounts.sql"),
		"--secure-file-priv=" + s.process.dir, "--max-connections=1000",
		"--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1", "--log-bin=binlog", "--server-id=1",
	}
	if s.flavor == MySQL {
		// The X protocol would listen on every address. Vitess needs the GTIDs.
		args = append(args, "--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	return s.process.start(s.command(s.program, append(args, s.Flags...)...), func() error { return s.Exec("SELECT 1") })
}

// Crash kills the server with SIGKILL: what it has not written to its log is lost.
func (s *Server) Crash() error { return s.process.kill() }

// Close stops the server and removes its files.
func (s *Server) Close() error { return s.process.close() }

// Exec runs a statement with every privilege.
func (s *Server) Exec(statement string) error { return execute(dsn(s.password, s.port, ""), statement) }

// NewDatabase creates an empty database, and returns the plainest address for it.
func (s *Server) NewDatabase() (string, error) {
	name, err := s.createDatabase()
	return dsn(s.password, s.port, name), err
}

func (s *Server) createDatabase() (name string, err error) {
	name = "idem_" + strings.ToLower(rand.Text())
	return name, s.Exec("CREATE DATABASE " + name)
}
