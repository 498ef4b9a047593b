package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// migrations run in the order of their names. PRAGMA user_version counts
// those that a record has had.
//
//go:embed migrations/*.sql
var migrations embed.FS

// ErrNewer is in the error for a record of a format that this koloni does not know.
var ErrNewer = errors.New("is from a newer koloni")

// Exists reports whether stateDir has a record.
func Exists(stateDir string) bool {
	info, err := os.Stat(filepath.Join(stateDir, fileName))
	return err == nil && info.Size() > 0
}

// ensureSchema asks the reader first, which can change neither the record nor its log.
func (s *Store) ensureSchema(scripts fs.FS) error {
	steps, err := fs.Glob(scripts, "migrations/*.sql")
	if err != nil {
		return err
	}
	if Exists(filepath.Dir(s.path)) {
		// Only the writer can roll back a process that was killed before it had turned the log on.
		version, err := s.version(s.reader, len(steps))
		if cause, _ := errors.AsType[*sqlite.Error](err); cause != nil && cause.Code() == sqlite3.SQLITE_READONLY_ROLLBACK {
			err = nil
		}
		if err != nil || version == len(steps) {
			return err
		}
	}
	if err := s.migrate(scripts, steps); err != nil {
		return err
	}
	// Close counts on a reader that has been connected.
	_, err = s.version(s.reader, len(steps))
	return err
}

func (s *Store) version(db *sql.DB, latest int) (version int, err error) {
	if err := db.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return 0, err
	}
	if version > latest || version < 0 {
		return 0, fault.Conflict.Errorf("the record %s %w (format %d, and this one knows %d), and was left as it is. Install that koloni again, or set KOLONI_HOME to another folder to start afresh", s.path, ErrNewer, version, latest)
	}
	return version, nil
}

func (s *Store) migrate(scripts fs.FS, steps []string) error {
	// SQLite does not wait for its own lock when it changes the journal mode,
	// so processes that race to make the record take turns on the folder.
	unlock, err := filelock.Lock(context.Background(), filepath.Dir(s.path))
	if err != nil {
		return err
	}
	defer unlock()

	if err := createPrivate(s.path); err != nil {
		return err
	}
	version, err := s.version(s.writer, len(steps))
	if err != nil || version == len(steps) {
		return err
	}
	// A command dirties a few bytes in each of several pages, and each page is
	// logged whole.
	if _, err := s.writer.Exec("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return s.apply(scripts, steps[version:], len(steps))
}

// createPrivate sets the mode, which SQLite then copies to its other files.
// It must not open a file that exists: closing that would drop every lock that
// SQLite holds on it in this process.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// apply takes all the steps or none, so that after a failure the older koloni still has its record.
func (s *Store) apply(scripts fs.FS, steps []string, version int) error {
	tx, err := s.writer.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	for _, name := range steps {
		script, err := fs.ReadFile(scripts, name)
		if err == nil {
			_, err = tx.Exec(string(script))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if _, err := tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", version)); err != nil {
		return err
	}
	return tx.Commit()
}
