package daemon

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon/fence"
)

// patience bounds the making of a container. A Runtime may give up sooner.
const patience = time.Minute

// sweepPatience is short, since koloni's start may wait for a sweep.
const sweepPatience = 20 * time.Second

// daemonEngine keeps a folder for each open Space in dir. The Space holds its lock,
// and its name is in the labels of all that the Space has made.
type daemonEngine struct {
	runtime Runtime
	dir     string
}

// New returns an engine that has r run its containers. It touches nothing until it is used.
func New(r Runtime, stateDir string) engine.Engine {
	return &daemonEngine{r, filepath.Join(stateDir, spacesFolder)}
}

func (e *daemonEngine) Check(ctx context.Context) []wire.Check {
	if hostos.IsMac() { // which has no workspace in place, and so none of these limits
		return e.runtime.Check(ctx)
	}
	checks := append(e.runtime.Check(ctx), wire.Check{
		Name: "mounts", Result: wire.CheckWarning,
		Detail: "a running container takes no new mounts, so a command is stopped when a protected file is replaced or added; " +
			"a protected link cannot be frozen, so a command that changes one is stopped and the link is put back",
		Cure: "Run the command again. The native engine has neither limit.",
	}, wire.Check{
		Name: "paths", Result: wire.CheckWarning,
		Detail: "no command runs while a protected path has a name that is not UTF-8, and no read-only one while the workspace's home or /tmp has a named pipe; " +
			"a tracked secret file looks modified to a command during which git's index changes",
		Cure: "Rename the path, or delete the pipe.",
	})
	if !fence.Possible() {
		checks = append(checks, wire.Check{Name: "side by side", Result: wire.CheckWarning, Detail: noFence, Cure: "Upgrade the kernel, or add landlock to its lsm= option."})
	} else if !fence.ShutsSockets() {
		checks = append(checks, wire.Check{Name: "side by side", Result: wire.CheckWarning, Detail: noSocketFence, Cure: "Upgrade to a kernel with version 9 of Landlock."})
	}
	return checks
}

// ownerPrefix tells this state folder's Spaces from all others.
func (e *daemonEngine) ownerPrefix() string {
	return fmt.Sprintf("%d-%.8x-", os.Getuid(), sha256.Sum256([]byte(e.dir)))
}

func (e *daemonEngine) Open(_ context.Context, dir string) (engine.Space, error) {
	s := newSpace(e.runtime, dir)
	s.stateDir = filepath.Dir(e.dir)
	if err := e.claim(s); err != nil {
		return nil, fmt.Errorf("make a folder for the engine: %w", err)
	}
	return s, nil
}

// claim gives s its name, folder and lock.
func (e *daemonEngine) claim(s *space) error {
	if err := os.MkdirAll(e.dir, 0o700); err != nil {
		return err
	}
	parent, err := filepath.EvalSymlinks(e.dir)
	for err == nil {
		name := strings.ToLower(rand.Text())
		s.owner, s.ownDir = e.ownerPrefix()+name, filepath.Join(parent, name)
		if err = os.Mkdir(s.ownDir, 0o700); err != nil {
			break
		}
		// Until it is locked, a sweep may take it.
		if s.unlock, _ = filelock.Try(s.ownDir); s.unlock != nil {
			if _, err := os.Stat(s.ownDir); err == nil {
				return nil
			}
			s.unlock()
		} else if _, err = os.ReadDir(parent); err != nil { // as when no more files can be opened
			break
		}
	}
	return err
}

func (e *daemonEngine) Sweep() {
	entries, _ := os.ReadDir(e.dir) // missing before the first use
	for _, entry := range entries {
		if unlock, err := filelock.Try(filepath.Join(e.dir, entry.Name())); err == nil {
			removeOwnDir(filepath.Join(e.dir, entry.Name()))
			unlock()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), sweepPatience)
	defer cancel()
	// What fails here is tried again at the next start.
	_ = e.runtime.Sweep(ctx, func(owner string) bool {
		name, ours := strings.CutPrefix(owner, e.ownerPrefix())
		_, err := os.Lstat(filepath.Join(e.dir, name))
		return ours && errors.Is(err, fs.ErrNotExist)
	})
}

// removeOwnDir first opens the trees that were shut.
func removeOwnDir(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = os.Chmod(filepath.Join(dir, entry.Name()), 0o700) // what stays is left to a sweep
		}
	}
	os.RemoveAll(dir)
}
