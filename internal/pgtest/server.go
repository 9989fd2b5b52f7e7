package pgtest

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Server is a PostgreSQL with default settings.
type Server struct {
	admin url.URL

	// The rest is set only for a server that was started here.
	bin, dir string
	attr     *syscall.SysProcAttr
	guard    *exec.Cmd
	leash    io.Closer
	process  *os.Process
	exited   chan struct{}
}

// The guard's input ends when this process does, however it dies.
const guardScript = `read _; "$1/pg_ctl" stop -m immediate -D "$2/data"; rm -rf "$2"`

// Start runs a new server on loopback, from the binaries on the PATH or in
// Debian's place for them.
func Start() (_ *Server, err error) {
	s := new(Server)
	if s.bin, err = binaries(); err != nil {
		return nil, err
	}
	if !slices.Contains(sql.Drivers(), driver()) {
		return nil, errors.New("import pgx's stdlib or lib/pq")
	}
	if s.dir, err = os.MkdirTemp("", "idem-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close(), os.RemoveAll(s.dir))
		}
	}()
	password, passwordFile := rand.Text(), filepath.Join(s.dir, "password")
	if err = os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return nil, err
	}
	if s.attr, err = owner(s.dir, passwordFile); err != nil {
		return nil, err
	}
	guard := s.command("/bin/sh", "-c", guardScript, "guard", s.bin, s.dir)
	if s.leash, err = guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err = guard.Start(); err != nil {
		return nil, err
	}
	s.guard = guard
	if out, err := s.command(filepath.Join(s.bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "md5",
		"--pwfile", passwordFile, "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, out)
	}
	// Another process can take the port between our choosing it and the server's start.
	for range 3 {
		var free net.Listener
		if free, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
		free.Close()
		s.admin = url.URL{
			Scheme: "postgres", User: url.UserPassword("postgres", password),
			Host: free.Addr().String(), Path: "/postgres", RawQuery: "sslmode=disable",
		}
		if err = s.Restart(); err == nil {
			return s, nil
		}
	}
	return nil, err
}

func binaries() (string, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(debian) == 0 {
			return "", ErrUnavailable
		}
		initdb = debian[len(debian)-1]
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	return cmd
}

// Crash stops the server in immediate mode: what it has not written to its log is lost.
func (s *Server) Crash() error {
	if s.process == nil {
		return errors.New("the server is not running, or was not started here")
	}
	err := s.process.Signal(syscall.SIGQUIT)
	<-s.exited
	s.process = nil
	return err
}

// Restart starts a crashed server at its old address, and waits until it has recovered.
func (s *Server) Restart() error {
	if s.dir == "" || s.process != nil {
		return errors.New("the server is running")
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(filepath.Join(s.bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", s.admin.Port(), "-k", "")
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The log says more than the exit code.
		close(exited)
	}()
	s.process, s.exited = cmd.Process, exited
	for timeout := time.After(time.Minute); ; {
		if err = s.exec("SELECT 1"); err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-timeout:
		}
		_ = s.Crash() // It may have gone already.
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("postgres did not start: %w: %s", err, out)
	}
}

// Close stops a server that was started here, and removes its files.
func (s *Server) Close() error {
	guard := s.guard
	if guard == nil {
		return nil
	}
	s.guard = nil
	_ = s.Crash() // It may have been crashed already.
	return errors.Join(s.leash.Close(), guard.Wait())
}
