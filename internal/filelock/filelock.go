// Package filelock keeps koloni's processes out of each other's way.
// The kernel drops a lock with the process that holds it.
package filelock

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Mode says whether others may hold the lock too.
type Mode int

// The modes.
const (
	Exclusive Mode = unix.LOCK_EX
	Shared    Mode = unix.LOCK_SH
)

// ErrHeld means that another has the lock.
const ErrHeld = unix.EWOULDBLOCK

// Lock takes the exclusive lock of a file or folder that exists. It tries once even if ctx has ended.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return unlocker(Await(ctx, path, Exclusive))
}

// Try is Lock with no wait. It returns ErrHeld instead.
func Try(path string) (unlock func(), err error) { return unlocker(Open(path, Exclusive)) }

func unlocker(file *os.File, err error) (func(), error) {
	if err != nil {
		return nil, err
	}
	return func() { Release(file) }, nil
}

// Open returns path open and locked, or ErrHeld.
func Open(path string, mode Mode) (*os.File, error) {
	return open(path, func(file *os.File) error { return Take(file, mode) })
}

// Await is Open that waits until ctx ends.
func Await(ctx context.Context, path string, mode Mode) (*os.File, error) {
	return open(path, func(file *os.File) error {
		// A call that waits cannot be interrupted, so it is only for a ctx that never ends.
		for ctx.Done() == nil {
			if err := unix.Flock(int(file.Fd()), int(mode)); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
		for pause := time.Millisecond; ; pause = min(pause+pause/4, 50*time.Millisecond) {
			if err := Take(file, mode); !errors.Is(err, ErrHeld) {
				return err
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

func open(path string, lock func(*os.File) error) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Take locks a file that is open already, or returns ErrHeld.
func Take(file *os.File, mode Mode) error { return unix.Flock(int(file.Fd()), int(mode)|unix.LOCK_NB) }

// Release unlocks and closes. Closing alone would leave the lock with a child that is just starting.
func Release(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // It may have been released before.
	file.Close()
}
