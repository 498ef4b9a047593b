package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A link is one of the host's that a command must not change. No daemon can mount
// on a link, so it is watched, and put back.
type link struct{ path, target string }

// keptLinks counts the running commands that keep each link.
var keptLinks struct {
	sync.Mutex
	count map[link]int
}

// claimLinks fails if another command keeps one of them with another target. That
// command may have changed it just now, and this one would put the change back.
func claimLinks(links []link) (release func(), err error) {
	keptLinks.Lock()
	defer keptLinks.Unlock()
	targets := map[string]string{}
	for l := range keptLinks.count {
		targets[l.path] = l.target
	}
	for _, l := range links {
		if target, kept := targets[l.path]; kept && target != l.target {
			return nil, changedError(l.path)
		}
	}
	if keptLinks.count == nil {
		keptLinks.count = map[link]int{}
	}
	for _, l := range links {
		keptLinks.count[l]++
	}
	return func() {
		keptLinks.Lock()
		defer keptLinks.Unlock()
		for _, l := range links {
			if keptLinks.count[l]--; keptLinks.count[l] == 0 {
				delete(keptLinks.count, l)
			}
		}
	}, nil
}

func readLink(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(n, 0)]), err
}

// keepLinks calls stop as soon as one of links is touched. restore is to be
// called once the command has no process left.
func keepLinks(links []link, keptDir string, stop func()) (restore func() error, err error) {
	if len(links) == 0 {
		return func() error { return nil }, nil
	}
	w, err := newWitness()
	if err != nil {
		return nil, err
	}
	// Writing to it ends the wait for events.
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		w.close()
		return nil, err
	}
	parents, release := map[string]int{}, func() {}
	free := func() {
		release()
		for _, fd := range parents {
			unix.Close(fd)
		}
		unix.Close(wake)
		w.close()
	}
	claimed, err := claimLinks(links)
	if err != nil {
		free()
		return nil, err
	}
	release = claimed
	for _, l := range links {
		if err := l.watch(w, parents); err != nil {
			free()
			return nil, err
		}
	}
	watching := make(chan struct{})
	go func() {
		defer close(watching)
		for fds := []unix.PollFd{{Fd: int32(wake), Events: unix.POLLIN}, {Fd: int32(w.fd), Events: unix.POLLIN}}; fds[0].Revents == 0; {
			if _, err := unix.Poll(fds, -1); err != nil && !errors.Is(err, unix.EINTR) || w.sawChange() {
				stop()
				return
			}
		}
	}()
	return func() error {
		defer free()
		_, _ = unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 1}) // an eventfd takes it
		<-watching
		var errs []error
		for _, l := range links {
			errs = append(errs, l.restore(parents[filepath.Dir(l.path)], keptDir))
		}
		if err := errors.Join(errs...); err != nil || !w.changed {
			return err
		}
		return fault.Conflict.Errorf("the command was stopped, because a protected link (%q) was changed while it ran; run it again", w.name)
	}, nil
}

func (l link) watch(w *witness, parents map[string]int) error {
	dir, name := filepath.Dir(l.path), filepath.Base(l.path)
	if _, open := parents[dir]; !open {
		fd, err := nofollow.Folder(dir)
		if err != nil {
			return changedError(l.path)
		}
		parents[dir] = fd
	}
	if err := w.watch(parents[dir], name); err != nil {
		return err
	}
	if target, _ := readLink(parents[dir], name); target != l.target {
		return changedError(l.path)
	}
	return nil
}

// restore returns an error if it had anything to do. What it finds in the way may
// be the person's, so that is kept.
func (l link) restore(parent int, keptDir string) error {
	name := filepath.Base(l.path)
	if target, _ := readLink(parent, name); target == l.target {
		return nil
	}
	// The command may have shut the folder.
	if info, err := nofollow.StatAt(parent, ""); err == nil && info.Mode&0o700 != 0o700 && unix.Chmod(nofollow.ProcPath(parent), info.Mode&0o7777|0o700) == nil {
		defer unix.Chmod(nofollow.ProcPath(parent), info.Mode&0o7777) //nolint:errcheck // it has just worked
	}
	aside, kept := fmt.Sprintf("%.200s.moved-%d", name, time.Now().UnixNano()), ""
	if unix.Renameat(parent, name, parent, aside) == nil {
		kept = fmt.Sprintf(", and what took its place is now %q", l.keep(parent, aside, keptDir))
	}
	if err := unix.Symlinkat(l.target, parent, name); err != nil {
		// Another container's watch may have been quicker.
		if target, _ := readLink(parent, name); target != l.target {
			return fmt.Errorf("%q is a protected link to %q that was changed while the command ran, and could not be put back: %w; look at it before you use the project", l.path, l.target, err)
		}
	}
	return fault.Refused.Errorf("%q is a protected link, and was changed while the command ran. It is back, unless koloni now holds it for your yes%s. If the change was yours, make it again while no command runs", l.path, kept)
}

// keep takes a file out of commands' sight, as it may be a secret under a name that
// no longer says so. It returns where the file is.
func (l link) keep(parent int, name, keptDir string) string {
	_ = os.MkdirAll(keptDir, 0o700) // opening it tells
	dir, err := os.Open(keptDir)
	if err == nil {
		defer dir.Close()
		var stragglers []nofollow.Straggler
		stragglers, err = nofollow.Move(nofollow.Place{Dir: parent, Name: name}, nofollow.Place{Dir: int(dir.Fd()), Name: name})
		for _, s := range stragglers {
			_ = s.Finish() // the copy has all that was written until a moment ago
		}
	}
	if err != nil {
		return filepath.Join(filepath.Dir(l.path), name)
	}
	return filepath.Join(keptDir, name)
}
