package mounts

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// readPipes has a read-only command see the project's folder as its own, with something mounted on "buried".
func (w *world) readPipes(pipes *Pipes) (*command, error) {
	c := &command{world: w}
	w.Cleanup(func() { pipes.Forget(w.project) })
	_, err := pipes.Hide(&Reader{
		Sandbox: c, Workspace: w.project, Own: map[string]string{w.project: w.project}, Void: w.home,
		Mounts: []specs.Mount{bind.ReadOnly(w.project, w.project), bind.ReadOnly("/usr", w.path("buried"))},
	})
	return c, err
}

func (c *command) covered() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var paths []string
	for _, m := range c.mounts {
		paths = append(paths, pathkind.Relative(c.project, m.Destination))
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

// ownReader is a read-only command of the workspace in the project's folder dir, which has a tmp and a home.
func (w *world) ownReader(pipes *Pipes, dir string) (*command, *Reader) {
	c, tmp, home := &command{world: w}, w.path(dir+"/tmp"), w.path(dir+"/home")
	w.Cleanup(func() { pipes.Forget(w.path(dir)) })
	return c, &Reader{Sandbox: c, Workspace: w.path(dir), Own: map[string]string{tmp: tmp, home: home}, Void: w.home}
}

func (w *world) readOwn(pipes *Pipes, dir string) *command {
	w.Helper()
	c, r := w.ownReader(pipes, dir)
	_, err := pipes.Hide(r)
	must(w, err)
	return c
}

// kernelWatches is the kernel's own count.
func (w *world) kernelWatches(pipes *Pipes) int {
	return strings.Count(w.read(fmt.Sprint("/proc/self/fdinfo/", pipes.queue.events.fd)), "inotify wd:")
}

// stall has c's next cover wait until resume is called.
func (c *command) stall() (stalled <-chan struct{}, resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	resume = sync.OnceFunc(func() { close(resumed) })
	c.Cleanup(resume)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onMount = sync.OnceValue(func() error {
		close(reached)
		<-resumed
		return nil
	})
	return reached, resume
}

func TestAWorkspaceThatIsStuckInItsPipesHoldsUpNoOther(t *testing.T) {
	for _, when := range []string{"at the start", "in a walk"} {
		t.Run(when, func(t *testing.T) {
			w, pipes := newWorld(t, "mkdir -p {big,small}/{tmp,home} new/deep; mkfifo new/deep/pipe small/tmp/early"), &Pipes{}
			big, r := w.ownReader(pipes, "big")
			stalled, resume := big.stall()
			hidden := make(chan error, 1)
			hide := func() {
				_, err := pipes.Hide(r)
				hidden <- err
			}
			if when == "in a walk" {
				hide()
				w.sh("mv new big/tmp")
			} else {
				w.sh("mv new big/tmp")
				go hide()
			}
			<-stalled
			w.sh("mkfifo big/tmp/meanwhile")

			small, r2 := w.ownReader(pipes, "small")
			end, err := pipes.Hide(r2)
			must(t, err)
			w.sh("mkfifo small/home/late")
			w.eventually("the other's pipes are hidden", func() bool { return small.covered() == "small/home/late small/tmp/early" })
			end()
			pipes.Forget(r2.Workspace)

			resume()
			must(t, <-hidden)
			w.eventually("no event is lost", func() bool { return big.covered() == "big/tmp/meanwhile big/tmp/new/deep/pipe" })
		})
	}
}

func TestAWorkspaceTakesOnlyItsShareOfTheWatches(t *testing.T) {
	w, pipes := newWorld(t, "mkdir -p {idle,small}/{tmp,home} big/{tmp,home}/{0..9}/deep"), &Pipes{}
	w.readOwn(pipes, "idle")
	if want := strings.TrimSpace(w.read("/proc/sys/fs/inotify/max_user_watches")); fmt.Sprint(watchQuota()) != want || pipes.queue.share != watchQuota()/8 {
		t.Errorf("the share is %d of %s", pipes.queue.share, want)
	}
	pipes.queue.share = 8
	wantWatches := func(want int) {
		t.Helper()
		if got := w.kernelWatches(pipes); got != want {
			t.Errorf("%d watches, want %d", got, want)
		}
	}
	big := w.readOwn(pipes, "big")
	wantWatches(2 + 8)
	w.readOwn(pipes, "small")
	wantWatches(2 + 8 + 2)

	made := sortedWords(w.sh("for dir in big/*/*/deep; do mkfifo $dir/pipe; echo $dir/pipe; done"))
	if got := w.readOwn(pipes, "big").covered(); got != made {
		t.Errorf("covered %q at the start, want %q", got, made)
	}
	for pipe := range strings.FieldsSeq(made) {
		w.eventually("a running command has "+pipe+" hidden", func() bool { return strings.Contains(big.covered(), pipe) })
	}
	wantWatches(2 + 8 + 2)

	w.sh("rm -r big/*/*; mkdir big/tmp/new")
	w.readOwn(pipes, "big")
	wantWatches(2 + 3 + 2)
	pipes.Forget(w.path("big"))
	wantWatches(2 + 2)
}

func TestAnUnwatchedPipeThatIsLinkedAgainIsHiddenAgain(t *testing.T) {
	w, pipes := newWorld(t, "mkdir -p {idle,big}/{tmp,home}; mkfifo big/tmp/pipe"), &Pipes{}
	w.readOwn(pipes, "idle")
	pipes.queue.share = 0
	c, pipe, aside := w.readOwn(pipes, "big"), w.path("big/tmp/pipe"), w.path("aside")
	tree := pipes.queue.trees[w.path("big/tmp")]
	w.eventually("it is covered again", func() bool {
		tree.mu.Lock() // so that no look sees it gone
		defer tree.mu.Unlock()
		must(t, os.Rename(pipe, aside))
		must(t, os.Rename(aside, pipe))
		return strings.HasPrefix(c.covered(), "big/tmp/pipe big/tmp/pipe")
	})
}

func TestAFloodOfNamesLosesNoPipe(t *testing.T) {
	w, pipes := newWorld(t, "mkdir -p {big,small}/{tmp,home}; put file"), &Pipes{}
	big, small := w.readOwn(pipes, "big"), w.readOwn(pipes, "small")
	flood := func(held sync.Locker, count int, pipe string) {
		held.Lock()
		defer held.Unlock()
		for i := range count {
			name := w.path(fmt.Sprint("big/tmp/", i))
			must(t, os.Link(w.path("file"), name))
			must(t, os.Remove(name))
		}
		must(t, unix.Mkfifo(w.path(pipe), 0o600))
	}
	flood(&pipes.queue.trees[w.path("big/tmp")].mu, maxArrivals, "big/tmp/pipe")
	w.eventually("a pipe past a full inbox is hidden", func() bool { return big.covered() != "" })
	flood(&pipes.queue.mu, maxArrivals, "small/tmp/pipe") // which is also the kernel's default
	w.eventually("a pipe past a full queue is hidden", func() bool { return small.covered() != "" })
}
