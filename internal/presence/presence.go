// Package presence keeps a state folder to one controller, and tells clients
// where that one is.
//
// A file can outlive its controller, and anyone may then listen on the port
// that it names. So the controller keeps its announcement locked, and clients
// believe only one that is locked. The kernel drops the lock with the process.
//
// The lock that keeps out a second controller is on another file. Clients
// never touch that one, so their looking cannot make a start fail.
package presence

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/hostos"
)

const (
	lockName         = "controller.lock"
	announcementName = "controller.json"
	keyName          = "controller.key"
)

// ErrAbsent means that no controller is up.
var ErrAbsent = fault.Unavailable.Errorf("no controller is running. Start one with: koloni up")

// An Announcement says where a controller listens. No two are equal.
type Announcement struct {
	URL     string `json:"url"`
	PID     int    `json:"pid"`
	Started int64  `json:"started_unix_ns"`
	Version string `json:"version"`
}

// Suspended reports whether the controller's process is stopped, as by Ctrl-Z.
// The kernel would still take requests for it, and nobody would answer.
func (a Announcement) Suspended() bool { return hostos.IsStopped(a.PID) }

// KeyFile returns the path of the page key in the state folder.
func KeyFile(state string) string { return filepath.Join(state, keyName) }

// A Claim is the right to be a state folder's controller.
type Claim struct {
	state        string
	lock         *os.File
	announcement *os.File
}

// Acquire claims the state folder, unless another controller has it.
func Acquire(state string) (*Claim, error) {
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the state folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(state, lockName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w", err)
	}
	err = filelock.Take(lock, filelock.Exclusive)
	if err == nil {
		return &Claim{state: state, lock: lock}, nil
	}
	lock.Close()
	if !errors.Is(err, filelock.ErrHeld) {
		return nil, fmt.Errorf("cannot lock %s: %w. Set KOLONI_HOME to a folder on a local disk", lock.Name(), err)
	}
	if other, err := Find(state); err == nil {
		return nil, fault.Conflict.Errorf("a controller is already running at %s (process %d). Use that one, or stop it with: koloni down", other.URL, other.PID)
	}
	return nil, fault.Conflict.Errorf("another controller is just starting or stopping. Try again in a moment, or see: koloni status")
}

// Announce publishes the page key and the address, which must be listening.
func (c *Claim) Announce(url, key, version string) error {
	keyFile, err := publish(KeyFile(c.state), []byte(key))
	if err != nil {
		return err
	}
	keyFile.Close()
	text, err := json.Marshal(Announcement{URL: url, PID: os.Getpid(), Started: time.Now().UnixNano(), Version: version})
	if err != nil {
		return err
	}
	c.announcement, err = publish(filepath.Join(c.state, announcementName), text)
	return err
}

// Withdraw takes back what was announced. Call it before giving up the port.
func (c *Claim) Withdraw() {
	os.Remove(filepath.Join(c.state, announcementName))
	os.Remove(KeyFile(c.state))
}

// Release lets another controller start, and then wakes those who wait.
func (c *Claim) Release() {
	c.Withdraw()
	c.lock.Close()
	c.announcement.Close()
}

// publish makes a private file appear at path, complete and locked.
func publish(path string, content []byte) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".controller-*")
	if err != nil {
		return nil, err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, filelock.Take(file, filelock.Exclusive)); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		file.Close()
		os.Remove(file.Name())
		return nil, err
	}
	return file, nil
}

// Find returns the announcement of the live controller, or ErrAbsent.
func Find(state string) (Announcement, error) {
	watch, err := NewWatch(state)
	if err != nil {
		return Announcement{}, err
	}
	defer watch.Close()
	return watch.Announcement, nil
}

// A Watch follows one controller to its end.
type Watch struct {
	Announcement
	file *os.File
}

// NewWatch watches the live controller, or returns ErrAbsent.
func NewWatch(state string) (*Watch, error) {
	file, err := os.Open(filepath.Join(state, announcementName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrAbsent
	} else if err != nil {
		return nil, fmt.Errorf("cannot look for a controller: %w", err)
	}
	watch := &Watch{file: file}
	if watch.Gone() || json.NewDecoder(file).Decode(&watch.Announcement) != nil {
		file.Close()
		return nil, ErrAbsent
	}
	return watch, nil
}

// Gone reports whether the controller has finished stopping, or has died.
func (w *Watch) Gone() bool {
	return !errors.Is(filelock.Take(w.file, filelock.Shared), filelock.ErrHeld)
}

// Close ends the watch.
func (w *Watch) Close() error { return w.file.Close() }
