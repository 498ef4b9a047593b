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

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// migrations run in the order of their names. PRAGMA user_version counts
// those that a record has had.
//
//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) ensureSchema() error {
	steps, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	if info, err := os.Stat(s.path); err == nil && info.Size() > 0 {
		if version, err := s.version(s.reader, len(steps)); err != nil || version == len(steps) {
			return err
		}
	}
	if err := s.migrate(steps); err != nil {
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
		return 0, fault.Conflict.Errorf("the record %s is from a newer koloni (format %d, and this one knows %d); upgrade koloni, or set KOLONI_HOME to another folder", s.path, version, latest)
	}
	return version, nil
}

func (s *Store) migrate(steps []string) error {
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
	if _, err := s.writer.Exec("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	for i := version; i < len(steps); i++ {
		if err := s.applyMigration(steps[i], i+1); err != nil {
			return fmt.Errorf("%s: %w", steps[i], err)
		}
	}
	return nil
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

func (s *Store) applyMigration(name string, version int) error {
	script, err := migrations.ReadFile(name)
	if err != nil {
		return err
	}
	tx, err := s.writer.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if _, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", script, version)); err != nil {
		return err
	}
	return tx.Commit()
}
