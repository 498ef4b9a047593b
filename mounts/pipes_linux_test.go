package mounts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
)

// readPipes has a read-only command see the project's folder as its own, with something mounted on "buried".
func (w *world) readPipes(pipes *Pipes) (*command, error) {
	c := &command{world: w}
	w.Cleanup(func() { pipes.Forget(w.project) })
	_, err := pipes.Hide(&Reader{
		Sandbox: c, Own: map[string]string{w.project: w.project}, Void: w.home,
		Mounts: []specs.Mount{bind.ReadOnly(w.project, w.project), bind.ReadOnly("/usr", w.path("buried"))},
	})
	return c, err
}

func (c *command) covered() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var paths []string
	for _, m := range c.mounts {
		paths = append(paths, relativeTo(c.project, m.Destination))
	}
	return sortedWords(strings.Join(paths, " "))
}

func TestPipesAreHiddenWithAndWithoutEvents(t *testing.T) {
	for _, hasWatches := range []bool{true, false} {
		t.Run(fmt.Sprint("watches ", hasWatches), func(t *testing.T) {
			if !hasWatches {
				inotifyAddWatch = func(int, string, uint32) (int, error) { return -1, unix.ENOSPC }
				t.Cleanup(func() { inotifyAddWatch = unix.InotifyAddWatch })
			}
			w := newWorld(t, "mkdir a buried ../new; mkfifo a/early buried/pipe ../new/late; put a/file; ln -s early a/link")
			c, err := w.readPipes(&Pipes{})
			must(t, err)
			if got := c.covered(); got != "a/early" {
				t.Errorf("covered %q", got)
			}
			w.sh("mv ../new a/")
			w.eventually("the new pipe is hidden", func() bool { return c.covered() == "a/early a/new/late" })
		})
	}
}

func TestTooManyPipesRefuseAReadOnlyCommandUntilTheyGo(t *testing.T) {
	w, pipes := newWorld(t, ""), &Pipes{}
	running, err := w.readPipes(pipes)
	must(t, err)
	w.sh(fmt.Sprintf("mkfifo {0..%d}", MaxPipes))
	running.wantStopped("named pipes")
	_, err = w.readPipes(pipes)
	wantError(t, err, fault.TooLarge, "named pipes")
	w.sh("rm [1-9]*")
	c, err := w.readPipes(pipes)
	if must(t, err); c.covered() != "0" {
		t.Errorf("covered %q", c.covered())
	}
}

func TestAPipeThatCannotBeHiddenStopsAReadOnlyCommand(t *testing.T) {
	w := newWorld(t, "")
	c, err := w.readPipes(&Pipes{})
	must(t, err)
	c.mu.Lock()
	c.onMount = func() error { return unix.ENOSPC }
	c.mu.Unlock()
	w.sh("mkfifo pipe")
	c.wantStopped("could not be hidden")
}
