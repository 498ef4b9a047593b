package oci

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/koloni-dev/koloni/internal/filelock"
)

// A slot is a folder that holds data and a record of it. The record comes last and goes first,
// so a slot that has one is whole, whenever a process was killed. Those who use a slot share
// a lock on its folder, and removing it needs that lock alone.
type slot string

func (s slot) data() string   { return filepath.Join(string(s), "data") }
func (s slot) record() string { return filepath.Join(string(s), "record") }

// whole takes an empty record, which a power cut can leave, for none.
func (s slot) whole() bool {
	info, err := os.Lstat(s.record())
	return err == nil && info.Size() > 0
}

// hold keeps the slot from being removed, and makes it, empty, if it is not there.
func (s slot) hold(ctx context.Context) (release func(), err error) {
	for {
		if release, err = s.lock(filelock.Shared); errors.Is(err, fs.ErrNotExist) {
			err = os.MkdirAll(string(s), 0o700)
		} else if errors.Is(err, filelock.ErrHeld) { // by one who is removing it
			time.Sleep(5 * time.Millisecond)
			err = ctx.Err()
		} else {
			return release, err
		}
		// MkdirAll can lose to a removal, too.
		if err != nil && (!errors.Is(err, fs.ErrExist) || isLink(err)) {
			return nil, err
		}
	}
}

// isLink reports whether err is about a symbolic link.
func isLink(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return false
	}
	_, err = os.Readlink(failure.Path)
	return err == nil
}

func (s slot) lock(mode filelock.Mode) (release func(), err error) {
	folder, err := filelock.Open(string(s), mode)
	if err != nil {
		return nil, err
	}
	locked, _ := folder.Stat()
	if now, _ := os.Stat(string(s)); !os.SameFile(locked, now) {
		filelock.Release(folder)
		return nil, fs.ErrNotExist
	}
	return func() { filelock.Release(folder) }, nil
}

// fill makes a held slot whole, unless it is. Of all who try at once, only one writes.
// write is given a path where nothing is yet, and returns the record.
func (s slot) fill(ctx context.Context, write func(data string) ([]byte, error)) (err error) {
	if s.whole() {
		return nil
	}
	turn, draft := filepath.Join(string(s), "writer"), s.record()+".new"
	if err := os.MkdirAll(turn, 0o700); err != nil {
		return err
	}
	unlock, err := filelock.Lock(ctx, turn)
	if err != nil {
		return err
	}
	defer unlock()
	if s.whole() {
		return nil
	}
	if err := os.RemoveAll(s.data()); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(s.data()) // or else the next writer or sweep does
		}
	}()
	record, err := write(s.data())
	if err != nil {
		return err
	}
	if err := os.WriteFile(draft, record, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, s.record())
}

// remove deletes the slot, or with dryRun only finds that it could. It returns filelock.ErrHeld if it is in use.
func (s slot) remove(dryRun bool) error {
	release, err := s.lock(filelock.Exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	if dryRun {
		return nil
	}
	if err := os.Remove(s.record()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(string(s))
}
