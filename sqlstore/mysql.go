package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
)

// NewMySQL returns a store on a primary of MySQL or MariaDB, or on Vitess, through
// github.com/go-sql-driver/mysql. The connection string needs no parameter. It makes
// no table: call [Store.Migrate], or apply [MySQLMigration], before you use it.
// A sharded keyspace also needs [VitessVSchema].
//
// MySQL has no way to make one commit durable. So NewMySQL refuses a server that does
// not flush at every commit, as well as a replica and a table that is not InnoDB.
func NewMySQL(ctx context.Context, db *sql.DB, options ...Option) (*Store, error) {
	t, err := newMySQLTables(options)
	if err != nil {
		return nil, err
	}
	m := newMySQL(db, t)
	s, err := open(ctx, db, m, t, 2)
	if err == nil && m.vitess {
		// A batch would hold locks on several shards, where nothing detects a deadlock.
		s.writes, s.loneWrites = nil, make(turns, vitessWriters)
	}
	return s, err
}

type mysql struct {
	mysqlSyntax
	pool    remotePool
	checked recentChecks
	// What check has found the server to be.
	mariaDB, vitess bool
	// What checkSettings has last found.
	noBinlog, prefersReadCommitted atomic.Bool
}

func newMySQL(db *sql.DB, t tables) *mysql {
	return &mysql{mysqlSyntax: mysqlSyntax{tables: t}, pool: remotePool{db: db}}
}

func (m *mysql) read(ctx context.Context, work func(context.Context, session) error) error {
	return m.withConn(ctx, func(conn *sql.Conn) error {
		run := func() error { return work(ctx, sqlSession{conn}) }
		err := run()
		if m.vitess && hasTooManyRows(err) {
			return streaming(ctx, conn, run)
		}
		return err
	})
}

// withConn runs use on a connection whose server was found safe a moment ago.
func (m *mysql) withConn(ctx context.Context, use func(*sql.Conn) error) error {
	return m.pool.with(ctx, func(conn *sql.Conn) error {
		err := m.checked.ensure(identity(conn), func() error { return m.checkSettings(ctx, sqlSession{conn}) })
		if err == nil {
			err = use(conn)
		}
		if m.classify(err) == readOnly {
			discard(conn) // After a failover, a new connection may reach the primary.
		}
		return err
	})
}

func (m *mysql) begin(ctx context.Context) (*sql.Tx, error) {
	var options sql.TxOptions
	if m.prefersReadCommitted.Load() {
		options.Isolation = sql.LevelReadCommitted
	}
	return m.pool.db.BeginTx(ctx, &options)
}

// A transaction does not tell which connection it has, so all share one check.
func (m *mysql) join(ctx context.Context, tx session) error {
	if _, ok := tx.(sqlSession); !ok {
		return errors.New("a pgx.Tx cannot join a store on MySQL")
	}
	if m.vitess {
		return nil // The check would bring one more shard into the transaction.
	}
	return m.checked.ensure(nil, func() error { return m.checkSettings(ctx, tx) })
}

// pastSnapshot implements [snapshotReader]: a locking read sees the latest commit.
// Vitess would drop the lock from a UNION.
func (m *mysql) pastSnapshot() *builder {
	locking := m.mysqlSyntax
	locking.locks = true
	return &builder{syntax: locking, noUnion: true}
}

// mayEndTransaction implements [silentEnder]. Besides a deadlock, the server's settings
// and Vitess decide which errors do, so none is trusted.
func (m *mysql) mayEndTransaction(err error) bool { return errorNumber(err) != 0 }

// Numbers of the server's errors.
const (
	duplicateKey = 1062
	syntaxError  = 1064
	noSuchTable  = 1146
	accessDenied = 1227
	deadlock     = 1213
)

// errorNumber reads the number from the driver's text, because we do not import the
// driver. It is 0 for an error that is not the server's.
func errorNumber(err error) (number int) {
	for ; err != nil; err = errors.Unwrap(err) {
		if _, scanErr := fmt.Sscanf(err.Error(), "Error %d", &number); scanErr == nil {
			return number
		}
	}
	return 0
}

// failedCommit is an error of COMMIT. Whatever it says, the writes may have been made.
type failedCommit struct{ error }

func (e failedCommit) Unwrap() error { return e.error }

func (m *mysql) classify(err error) failure {
	if err == nil {
		return unexplained
	}
	switch {
	case errors.As(err, new(failedCommit)), lostConnection(err):
		return disconnected
	case m.vitess && lacksPrimary(err):
		return unreachable // Every write is in a transaction, and this came before its COMMIT.
	case errors.Is(err, errReadOnly):
		return readOnly
	case errors.As(err, new(tooLong)):
		return rejected
	}
	switch errorNumber(err) {
	case 0:
		return classifyNetwork(err)
	case deadlock, 1205, 3572, 1020: // also a lock that was not free in time, and a row that is newer than MariaDB's snapshot
		return contended
	case 1040, 1203, 1226: // too many connections
		return busy
	case 1053, 1927, 2006, 2013, 4031: // the server has ended the session
		return disconnected
	case 1290, 1792, 1836:
		return readOnly
	case noSuchTable, 1049: // or no such database
		return unmigrated
	case 1317, 3024: // A statement has timed out, or its transaction was ended.
		if m.vitess && errors.As(err, new(rowError)) {
			return contended
		}
	}
	if errors.As(err, new(rowError)) {
		return rejected
	}
	return unexplained
}

// lostConnection reports the driver's ErrInvalidConn.
func lostConnection(err error) bool { return strings.HasSuffix(err.Error(), "invalid connection") }
