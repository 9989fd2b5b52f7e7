package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

var errReadOnly = errors.New("the server has read_only set, as a replica has, and its records can be out of date: connect to the primary")

func (m *mysql) check(ctx context.Context) error {
	return withinPatience(ctx, func(ctx context.Context) error {
		return m.pool.with(ctx, func(conn *sql.Conn) error {
			on := sqlSession{conn}
			version, err := queryOne[string](ctx, on, "SELECT version()")
			if err != nil {
				return err
			}
			m.mariaDB = strings.Contains(version, "MariaDB")
			keyspace, sharded, err := m.findKeyspace(ctx, on)
			if err != nil {
				return err
			}
			m.vitess, m.sharded = keyspace != "", sharded
			if sharded {
				if err := m.checkVSchema(ctx, on); err != nil {
					return err
				}
			}
			if m.vitess {
				return m.checkShards(ctx, conn, keyspace)
			}
			if err := m.checkSettings(ctx, on); err != nil {
				return err
			}
			return checkReplication(ctx, on)
		})
	})
}

// checkSettings refuses a session in which a write could be lost, or a read be wrong.
func (m *mysql) checkSettings(ctx context.Context, on session) error {
	isolation := "@@transaction_isolation"
	if m.mariaDB {
		isolation = "@@tx_isolation"
	}
	var flushLog, syncBinlog int
	var binlog, autocommit, uniqueChecks bool
	var readOnly, completion, binlogFormat, level string // MariaDB 12 has words for read_only.
	query := "SELECT @@global.read_only, @@global.innodb_flush_log_at_trx_commit, @@global.log_bin, @@global.sync_binlog, " +
		"@@autocommit, @@unique_checks, @@completion_type, @@binlog_format, " + isolation
	dest := []any{&readOnly, &flushLog, &binlog, &syncBinlog, &autocommit, &uniqueChecks, &completion, &binlogFormat, &level}
	if err := on.query(ctx, statement{sql: query}, dest, func() error { return nil }); err != nil {
		return err
	}
	m.noBinlog.Store(!binlog)
	// InnoDB cannot log statements under READ COMMITTED, and Vitess would keep the level for the whole session.
	m.prefersReadCommitted.Store(level == "REPEATABLE-READ" && (!binlog || binlogFormat != "STATEMENT") && !m.vitess)
	const loss = "so a crash could lose the record of a payment that was sent: set it to 1"
	switch {
	case readOnly != "0" && readOnly != "OFF":
		return errReadOnly
	case flushLog != 1 && flushLog != 3: // MariaDB's 3 flushes twice.
		return fmt.Errorf("the server does not flush at commit: innodb_flush_log_at_trx_commit is %d, %s", flushLog, loss)
	case binlog && syncBinlog != 1: // Recovery undoes a commit that the binary log lacks.
		return fmt.Errorf("the server does not flush its binary log at commit: sync_binlog is %d, %s", syncBinlog, loss)
	case !autocommit:
		return errors.New("autocommit is off, so a write would stay uncommitted: set it to 1")
	case completion != "NO_CHAIN":
		return fmt.Errorf("completion_type is %s, so a connection is not fit for a write after its COMMIT: set it to NO_CHAIN", completion)
	case !uniqueChecks:
		return errors.New("unique_checks is off, so two operations could have one key: set it to 1")
	case level == "READ-UNCOMMITTED":
		return errors.New("the isolation level is READ UNCOMMITTED, which shows outcomes that may be rolled back: choose any other")
	}
	return nil
}

// checkReplication finds a replica that takes writes. A user who may not ask is not refused.
func checkReplication(ctx context.Context, on sqlSession) error {
	sources, err := show(ctx, on, "SHOW REPLICA STATUS")
	if errorNumber(err) == accessDenied {
		return nil
	}
	for _, source := range sources {
		if source["Replica_SQL_Running"] == "Yes" || source["Slave_SQL_Running"] == "Yes" {
			return errors.New("the server is a replica, whose records can be out of date: connect to the primary")
		}
	}
	return err
}

// checkTables implements [tableChecker].
func (m *mysql) checkTables(ctx context.Context, on session) error {
	type found struct{ name, engine string }
	query := "SELECT table_name, engine FROM information_schema.tables WHERE engine <> 'InnoDB' AND table_schema = " + m.database()
	others, err := queryAll(ctx, on, statement{sql: query}, func(f *found) []any { return []any{&f.name, &f.engine} })
	for _, other := range others {
		for _, x := range m.allTables() {
			if strings.EqualFold(other.name, m.tables.name+x.suffix) {
				return fmt.Errorf("the table %s has the engine %s, and only InnoDB keeps a commit whole: alter it to ENGINE=InnoDB", other.name, other.engine)
			}
		}
	}
	return err
}

// show returns the rows of a statement whose columns differ between servers.
func show(ctx context.Context, on sqlSession, statement string) ([]map[string]string, error) {
	rows, err := on.on.QueryContext(ctx, statement) //nolint:rowserrcheck // scan checks Err.
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, dest := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	var all []map[string]string
	err = scan(rows, dest, func() error {
		row := make(map[string]string, len(columns))
		for i, name := range columns {
			row[name] = values[i].String
		}
		all = append(all, row)
		return nil
	})
	return all, err
}

// checkLifetime is how long a connection is trusted. A setting can change at any time,
// and a failover can change where the pool's address leads.
const checkLifetime = time.Second

// recentChecks knows the connections that have passed a check within its lifetime.
type recentChecks struct {
	mu     sync.Mutex
	since  time.Time
	passed map[any]bool
}

func (r *recentChecks) ensure(conn any, check func() error) error {
	r.mu.Lock()
	if time.Since(r.since) > checkLifetime {
		r.since, r.passed = time.Now(), map[any]bool{}
	}
	passed := r.passed
	known := passed[conn]
	r.mu.Unlock()
	if known {
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	passed[conn] = true
	return nil
}
