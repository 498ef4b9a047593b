// Package store keeps the record of workspaces, turns, actions, cards, rules,
// grants and keys in SQLite.
//
// Any number of processes may have it open at once. A write survives the
// death of its process, and the last few may be lost with the machine's power.
// Answers, rules, grants and keys survive that too.
package store

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	fileName = "record.db"
	readOnly = "mode=ro&_busy_timeout=10000"
	// checkpoint.go does the checkpoints, away from the commands' path.
	readWrite = "mode=rw&_busy_timeout=10000&_synchronous=NORMAL&_txlock=immediate" +
		"&_pragma=wal_autocheckpoint(0)&_pragma=journal_size_limit(8388608)"
)

var errClosed = errors.New("it is closed")

// A Store is an open record. It is safe for concurrent use.
type Store struct {
	path   string
	reader *sql.DB
	owner  func() (string, error)

	// checkpointing is held through a checkpoint. Take it before writing.
	checkpointing sync.Mutex

	writing    sync.Mutex
	writer     *sql.DB // connects on first use
	statements map[string]*sql.Stmt
	watch      logWatch
	owed       []owedWrite
	closed     bool
}

// Open opens the record in stateDir, and makes or migrates it if need be.
// Opening a current record writes nothing to it.
func Open(stateDir string) (*Store, error) { return openWith(stateDir, migrations) }

func openWith(stateDir string, scripts fs.FS) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(stateDir, fileName))
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, owner: sync.OnceValues(thisProcess), statements: map[string]*sql.Stmt{}}
	if s.reader, err = s.connect(readOnly, 2); err != nil {
		return nil, err
	}
	if s.writer, err = s.connect(readWrite, 1); err != nil {
		return nil, errors.Join(err, s.reader.Close())
	}
	if err := s.ensureSchema(scripts); err != nil {
		return nil, errors.Join(s.explain(err), s.Close())
	}
	return s, nil
}

func (s *Store) connect(options string, connections int) (*sql.DB, error) {
	connector, err := sqlite.NewConnector((&url.URL{Scheme: "file", Path: s.path, RawQuery: options}).String())
	if err != nil {
		return nil, s.explain(err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(connections)
	return db, nil
}

// Close may be called twice.
func (s *Store) Close() error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.stopWatchingLog()
	// The order matters. SQLite's last connection would checkpoint, with two
	// fsyncs at the end of every koloni run, but a read-only one cannot.
	return s.explain(errors.Join(s.writer.Close(), s.reader.Close()))
}

// write runs one statement as its own transaction, and counts the rows that
// it changed.
func (s *Store) write(query string, args ...any) (int64, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return 0, s.explain(errClosed)
	}
	statement := s.statements[query]
	if statement == nil {
		var err error
		if statement, err = s.writer.Prepare(query); err != nil {
			return 0, s.explain(err)
		}
		s.statements[query] = statement
	}
	result, err := statement.Exec(args...)
	if err != nil {
		return 0, s.explain(err)
	}
	s.noteWrite()
	return result.RowsAffected()
}

// writeDurably is write for what must outlast a power cut. It syncs the log
// itself, so that other writers need not wait for the disk.
func (s *Store) writeDurably(query string, args ...any) (int64, error) {
	changed, err := s.write(query, args...)
	if err != nil {
		return 0, err
	}
	log, err := os.Open(s.path + "-wal") // SQLite holds no lock on it that closing could drop
	if err != nil {
		return 0, s.explain(err)
	}
	defer log.Close()
	return changed, s.explain(log.Sync())
}

// explain gives an error of SQLite's its class and next step.
func (s *Store) explain(err error) error {
	if err == nil || fault.ClassOf(err) != "" {
		return err
	}
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		switch cause.Code() & 0xff {
		case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR:
			return fault.Unavailable.Errorf("cannot use the record %s: %w; free some space on that disk, or check it for faults", s.path, err)
		case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
			return fault.Unavailable.Errorf("the record %s is damaged: %w; stop koloni and move record.db* aside, and it starts a new one", s.path, err)
		case sqlite3.SQLITE_BUSY:
			return fault.Busy.Errorf("the record %s stayed locked: %w; end or resume the program that is writing to it", s.path, err)
		case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM:
			return fault.Unavailable.Errorf("cannot open the record %s: %w; check that record.db* and their folder belong to you and can be written", s.path, err)
		case sqlite3.SQLITE_CONSTRAINT:
			return fault.Conflict.Errorf("the record already holds that id: %w", err)
		}
	}
	return fmt.Errorf("cannot use the record %s: %w", s.path, err)
}
