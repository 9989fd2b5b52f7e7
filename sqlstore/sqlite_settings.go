package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	busyTimeout       = 5 * time.Second
	maxConfigured     = 16
	defaultCheckpoint = 1000  // pages
	defaultCache      = -2000 // KiB, which SQLite writes as a negative number
	syncFull          = 2     // as PRAGMA synchronous reports it
)

func (s *sqlite) check(ctx context.Context) error {
	return s.read(ctx, func(ctx context.Context, conn session) error {
		version, err := queryOne[string](ctx, conn, "SELECT sqlite_version()")
		if err != nil {
			return err
		}
		return checkSQLiteVersion(version)
	})
}

// checkSQLiteVersion refuses the releases with the WAL-reset bug. One connection
// would be safe from it, but nothing tells whether another process has the file open.
func checkSQLiteVersion(version string) error {
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return fmt.Errorf("cannot read SQLite's version %q: %w", version, err)
	}
	fixed := slices.Compare([]int{major, minor, patch}, []int{3, 51, 3}) >= 0
	backported := major == 3 && ((minor == 50 && patch >= 7) || (minor == 44 && patch >= 6))
	if !fixed && !backported {
		return fmt.Errorf("SQLite %s has the WAL-reset bug, which can corrupt a file that several connections write to: "+
			"upgrade the driver to one with SQLite 3.51.3 or later", version)
	}
	return nil
}

// configure makes the settings that are needed once for a connection.
func (s *sqlite) configure(ctx context.Context, conn *sql.Conn) error {
	id := identity(conn)
	s.mu.Lock()
	known := slices.Contains(s.configured, id)
	s.mu.Unlock()
	if known {
		return nil
	}
	if err := waitWhenBusy(ctx, sqlSession{conn}); err != nil {
		return err
	}
	// Without fullfsync, a sync on macOS stops at the drive's cache.
	if _, err := conn.ExecContext(ctx, "PRAGMA fullfsync = ON"); err != nil {
		return err
	}
	if err := tune(ctx, sqlSession{conn}); err != nil {
		return err
	}
	mode, err := queryOne[string](ctx, sqlSession{conn}, "PRAGMA journal_mode = WAL")
	if err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("the database stays in journal mode %q, so it is read-only or not a durable file (for tests, use memstore)", mode)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = slices.Insert(s.configured[:min(len(s.configured), maxConfigured-1)], 0, id)
	return nil
}

// tune is for keys and references, which scatter over their indexes: a larger cache
// keeps the upper pages, and a longer log copies each page to the database less
// often. It changes only what is at SQLite's default.
func tune(ctx context.Context, conn session) error {
	cache, cacheErr := queryOne[int](ctx, conn, "PRAGMA cache_size")
	pages, pagesErr := queryOne[int](ctx, conn, "PRAGMA wal_autocheckpoint")
	level, levelErr := queryOne[int](ctx, conn, "PRAGMA synchronous")
	err := errors.Join(cacheErr, pagesErr, levelErr)
	if err == nil && cache == defaultCache {
		err = conn.exec(ctx, fmt.Sprint("PRAGMA cache_size = ", 8*defaultCache))
	}
	// Not where it would leave checkpoints to connections of the pool that never sync.
	if err == nil && pages == defaultCheckpoint && level > 0 {
		err = conn.exec(ctx, fmt.Sprint("PRAGMA wal_autocheckpoint = ", 4*defaultCheckpoint))
	}
	return err
}

// waitWhenBusy gives the connection a busy timeout, and keeps a longer one.
func waitWhenBusy(ctx context.Context, conn session) error {
	current, err := queryOne[int64](ctx, conn, "PRAGMA busy_timeout")
	if err == nil && current < busyTimeout.Milliseconds() {
		err = conn.exec(ctx, fmt.Sprint("PRAGMA busy_timeout = ", busyTimeout.Milliseconds()))
	}
	return err
}

func (s *sqlite) join(ctx context.Context, tx session) error {
	if err := waitWhenBusy(ctx, tx); err != nil {
		return err
	}
	if err := s.lock(ctx, tx); err != nil {
		return err
	}
	// Neither setting can be changed inside a transaction.
	level, levelErr := queryOne[int](ctx, tx, "PRAGMA synchronous")
	mode, modeErr := queryOne[string](ctx, tx, "PRAGMA journal_mode")
	if err := errors.Join(levelErr, modeErr); err != nil {
		return err
	}
	if level < syncFull || mode == "off" || mode == "memory" {
		return fmt.Errorf("this transaction's commit would not be durable (synchronous is %d, journal_mode is %s): "+
			"start it with Store.Begin, or ask for WAL and synchronous FULL in the connection string", level, mode)
	}
	return nil
}
