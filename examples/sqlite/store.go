package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

const (
	// WAL mode lets a snapshot read while commits go on. In that mode, only FULL syncs each commit.
	settings = "_journal_mode=WAL&_synchronous=FULL&_txlock=immediate&_busy_timeout=5000"
	// SQLite orders BLOBs as bytes.Compare does.
	rowsSchema = `CREATE TABLE IF NOT EXISTS raftonce (key BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;`
	// incoming ends the name of the file that a Restore receives.
	incoming = ".restoring"
)

// errConstraint stands in for SQLite's own words, which may change between its
// releases, while a reply must be the same on every replica.
var errConstraint = errors.New("the command would break a constraint of the schema")

// Store runs typed handlers on a SQLite file. Give it to raftonce.Start as Config.Service,
// with nothing around it, and close it after the node. Its other methods are for the node.
//
// Many commands share one transaction, so a handler must not end it. A handler that returns an
// error has its SQL undone, though what it emitted stands. It must pass on each error of
// SQLite's, as it is or wrapped with %w: a broken constraint is then a reply, and any other
// stops the node. A handler that has no error to return must panic.
type Store struct {
	handlers *typed.Handlers[sql.Tx]
	path     string
	db       *sql.DB
	tx       *sql.Tx // nil unless one is open

	// err is the first failure, and ends all work. SQLite may have rolled the transaction
	// back by itself, and would then commit each later statement on its own.
	err error
}

var (
	_ raftonce.Service         = (*Store)(nil)
	_ raftonce.Querier         = (*Store)(nil)
	_ raftonce.SessionObserver = (*Store)(nil)
	_ raftonce.Durable         = (*Store)(nil)
)

// OpenStore opens the database at path, and creates it and its directory if need be. It
// runs schema each time, so that must say IF NOT EXISTS. The table "raftonce" is the library's.
func OpenStore(path, schema string, handlers *typed.Handlers[sql.Tx]) (_ *Store, err error) {
	s := &Store{handlers: handlers, path: path}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path+incoming)); err != nil {
		return nil, s.fail(err)
	}
	if s.db, err = sql.Open("sqlite", fileURI(path, settings)); err != nil {
		return nil, s.fail(err)
	}
	_ = s.exec(rowsSchema + schema) // Commit reports its error
	if err := s.Commit(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func fileURI(path, query string) string { return "file:" + url.PathEscape(path) + "?" + query }

// Close rolls back what the node has not committed, and closes the file.
func (s *Store) Close() error {
	s.rollBack()
	return s.db.Close()
}

func (s *Store) rollBack() {
	if s.tx != nil {
		_ = s.tx.Rollback() // which fails if SQLite has done it already
		s.tx = nil
	}
}

// fail notes err unless it is nil, and returns the first failure so far.
func (s *Store) fail(err error) error {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("database %q: %w", s.path, err)
	}
	return s.err
}

// Tx returns the open transaction, and begins one if need be. Outside the Store it is
// for reading only, within Node.ReadStale or while no node runs.
func (s *Store) Tx() (_ *sql.Tx, err error) {
	if s.tx == nil && s.err == nil {
		s.tx, err = s.db.Begin()
	}
	return s.tx, s.fail(err)
}

func (s *Store) exec(statement string, args ...any) error {
	tx, err := s.Tx()
	if err == nil {
		_, err = tx.Exec(statement, args...)
	}
	return s.fail(err)
}

// call runs a handler within a savepoint. It panics at a failure of the database,
// because an error would become this replica's reply, and no other's.
func (s *Store) call(handle func(*sql.Tx) error) error {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	must(s.exec(`SAVEPOINT handler`))
	err := handle(s.tx)
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		if cause.Code()&0xff != sqlite3.SQLITE_CONSTRAINT { // the higher bits tell which kind
			panic(s.fail(err))
		}
		err = errConstraint
	}
	// These also fail if the transaction has ended, since the savepoint has gone with it.
	if err != nil {
		must(s.exec(`ROLLBACK TO handler`))
	}
	must(s.exec(`RELEASE handler`))
	return err
}

// Apply gives a command to its handler.
func (s *Store) Apply(c *raftonce.Context, cmd []byte) (reply []byte, err error) {
	err = s.call(func(tx *sql.Tx) error {
		reply, err = s.handlers.Apply(tx, c, cmd)
		return err
	})
	return reply, err
}

// Query gives a query to its handler.
func (s *Store) Query(c *raftonce.QueryContext, query []byte) (answer []byte, err error) {
	err = s.call(func(tx *sql.Tx) error {
		answer, err = s.handlers.Query(tx, c, query)
		return err
	})
	return answer, err
}

// SessionOpened tells the handlers.
func (s *Store) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	_ = s.call(func(tx *sql.Tx) error { s.handlers.SessionOpened(tx, c, session); return nil })
}

// SessionEnded tells the handlers.
func (s *Store) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	_ = s.call(func(tx *sql.Tx) error { s.handlers.SessionEnded(tx, c, session, why); return nil })
}

// VersionRaised tells the handlers.
func (s *Store) VersionRaised(c *raftonce.Context, from uint64) {
	_ = s.call(func(tx *sql.Tx) error { s.handlers.VersionRaised(tx, c, from); return nil })
}

// GetRow is raftonce.Durable's.
func (s *Store) GetRow(key []byte) (value []byte, _ error) {
	tx, err := s.Tx()
	if err == nil {
		err = tx.QueryRow(`SELECT value FROM raftonce WHERE key = ?`, key).Scan(&value)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, s.fail(err)
}

// PutRow is raftonce.Durable's.
func (s *Store) PutRow(key, value []byte) error {
	if value == nil {
		return s.exec(`DELETE FROM raftonce WHERE key = ?`, key)
	}
	return s.exec(`REPLACE INTO raftonce VALUES (?, ?)`, key, value)
}

// ScanRows is raftonce.Durable's.
func (s *Store) ScanRows(from []byte, each func(key, value []byte) bool) error {
	tx, err := s.Tx()
	if err != nil {
		return err
	}
	// A nil from is bound as NULL, which would match no row.
	rows, err := tx.Query(`SELECT key, value FROM raftonce WHERE key >= coalesce(?, x'') ORDER BY key`, from)
	if err != nil {
		return s.fail(err)
	}
	var key, value sql.RawBytes
	for rows.Next() {
		if err = rows.Scan(&key, &value); err != nil || !each(key, value) {
			break
		}
	}
	return s.fail(errors.Join(err, rows.Close(), rows.Err()))
}

// Commit is raftonce.Durable's.
func (s *Store) Commit() error {
	if s.tx == nil || s.err != nil {
		return s.err
	}
	err := s.tx.Commit()
	s.tx = nil
	return s.fail(err)
}

// Snapshot returns the database as it was last committed, held by a read
// transaction on a connection of its own.
func (s *Store) Snapshot() (io.WriterTo, error) {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	// A read transaction takes its view at its first read. Left to WriteTo, that would follow later commits.
	if err := tx.QueryRow(`SELECT count(*) FROM sqlite_schema`).Scan(new(int)); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return view{tx}, nil
}

type view struct{ tx *sql.Tx }

func (v view) Close() error { return v.tx.Rollback() }

// WriteTo writes one page at a time. Together they are an ordinary SQLite file.
func (v view) WriteTo(w io.Writer) (written int64, _ error) {
	pages, err := v.tx.Query(`SELECT data FROM sqlite_dbpage ORDER BY pgno`)
	if err != nil {
		return 0, err
	}
	for err == nil && pages.Next() {
		var page sql.RawBytes
		if err = pages.Scan(&page); err == nil {
			var n int
			n, err = w.Write(page)
			written += int64(n)
		}
	}
	return written, errors.Join(err, pages.Close(), pages.Err())
}

// Restore receives the snapshot into a file, and copies that over the database in one
// transaction, so a crash leaves the old or the new. Renaming the file would not do:
// a crash could leave it beside the old database's write-ahead log.
func (s *Store) Restore(r io.Reader) error {
	path := s.path + incoming
	err := receive(path, r)
	if err == nil {
		s.rollBack()
		err = s.copyFrom(fileURI(path, "immutable=1"))
	}
	return s.fail(errors.Join(err, os.RemoveAll(path)))
}

// receive does not sync, because the file is of no use after a crash.
func receive(path string, r io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, r)
	if err == nil && size == 0 {
		err = errors.New("the snapshot is empty") // which SQLite would take for a database with no tables
	}
	return errors.Join(err, file.Close())
}

func (s *Store) copyFrom(uri string) error {
	conn, err := s.db.Conn(context.Background())
	if err != nil {
		return err
	}
	err = conn.Raw(func(driverConn any) error {
		backup, err := driverConn.(interface {
			NewRestore(uri string) (*sqlite.Backup, error)
		}).NewRestore(uri)
		if err != nil {
			return err
		}
		const allPages = -1
		_, err = backup.Step(allPages)
		return errors.Join(err, backup.Finish())
	})
	return errors.Join(err, conn.Close())
}
