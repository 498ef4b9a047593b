package files

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

func errorOf[T any](_ *Job[T], err error) error { return err }

// prepareAll asks for each action on a path, and does none.
func (w *world) prepareAll(path string) []error {
	return []error{
		errorOf(w.Read(wire.ReadFile{Path: path})),
		errorOf(w.List(wire.ListFiles{Path: path})),
		errorOf(w.Glob(wire.GlobFiles{Path: path, Pattern: "*"})),
		errorOf(w.Search(wire.SearchFiles{Path: path, Pattern: "."})),
		errorOf(w.Write(wire.WriteFile{Path: path})),
		errorOf(w.Edit(wire.EditFile{Path: path, Old: "a"})),
	}
}

func TestRefusals(t *testing.T) {
	w := newWorld(t, `put ~/.ssh/id; put ~/other/a; ln -s ~/other out; ln -s ../other/none dangling; ln -s out/a chain; ln -s ~/.ssh keys
		ln -s ~/.ssh ~/other/keys; ln -s /etc/passwd $T/out; mkfifo pipe $T/pipe`)
	listener, err := net.Listen("unix", w.Tmp+"/s")
	must(t, err)
	defer listener.Close()
	for rule, paths := range map[string][]string{
		"link-leads-out": {"out", "out/a", "out/none", "dangling", "chain", "keys/id", "/tmp/out"},
		"blocked-place":  {"~/.ssh", "~/.ssh/id", "~/.ssh/none", "../.SSH/id", "~/other/keys/id", w.Tmp, "/dev/zero", "/proc/self/cwd", "/proc/self/root" + w.Project, "pipe"},
		"not-a-file":     {"/tmp/pipe", "/tmp/s"},
	} {
		for _, path := range paths {
			t.Run(path, func(t *testing.T) {
				for _, err := range w.prepareAll(path) {
					wantRefusal(t, err, rule)
				}
			})
		}
	}
	for _, path := range []string{"../other/a", "~/new", "/etc/new", "a/../../new"} {
		wantRefusal(t, w.write(path, "x"), "outside-project")
	}
	for _, path := range []string{"CON", "a/nul.txt", "com1/a", "/tmp/aux"} {
		wantRefusal(t, w.write(path, "x"), "never-written")
	}
	must(t, w.write("a:b", "x"))
}

func TestBadRequests(t *testing.T) {
	w := newWorld(t, "put d/a; ln -s loop loop")
	for text, err := range map[string]error{
		"NUL":              errorOf(w.Read(wire.ReadFile{Path: "a\x00"})),
		"form a loop":      errorOf(w.Read(wire.ReadFile{Path: "loop"})),
		"negative":         errorOf(w.Read(wire.ReadFile{Path: "d/a", Offset: -1})),
		"is a folder":      errorOf(w.Read(wire.ReadFile{Path: "d"})),
		"folder is needed": errorOf(w.List(wire.ListFiles{Path: "d/a"})),
		"a file where":     w.write("d/a/b", "x"),
		"name a file, or":  w.write("d", "x"),
		"names a folder":   w.write("new/", "x"),
		"another name":     w.write(strings.Repeat("n", 300), "x"),
		"not base64":       errorOf(w.Write(wire.WriteFile{Path: "a", Content: "!", Encoding: "base64"})),
		"is not known":     errorOf(w.Write(wire.WriteFile{Path: "a", Encoding: "hex"})),
		"are the same":     errorOf(w.Edit(wire.EditFile{Path: "d/a", Old: "a", New: "a"})),
		"valid glob":       errorOf(w.Glob(wire.GlobFiles{Pattern: "[a"})),
		"reaches out":      errorOf(w.Glob(wire.GlobFiles{Pattern: "../*"})),
		"out of range":     errorOf(w.List(wire.ListFiles{Limit: MaxResults + 1})),
		"set literal":      errorOf(w.Search(wire.SearchFiles{Pattern: "f("})),
		"one line":         errorOf(w.Search(wire.SearchFiles{Pattern: `a\nb`})),
	} {
		wantError(t, err, fault.Invalid, text)
	}
	wantError(t, errorOf(w.Read(wire.ReadFile{Path: "none"})), fault.NotFound, "glob or list")
	wantError(t, errorOf(w.Edit(wire.EditFile{Path: "none", Old: "a"})), fault.NotFound, "does not exist")
	wantError(t, w.write("a", strings.Repeat("x", MaxFileBytes+1)), fault.TooLarge, "16 MiB")
	wantError(t, errorOf(w.Glob(wire.GlobFiles{Pattern: strings.Repeat("{a,a}", 30)})), fault.TooLarge, "braces")
}

func TestLinksThatStayInside(t *testing.T) {
	w := newWorld(t, `put d/a one; put .env MARKER; ln -s d/a a; ln -s "$PWD/d" abs; ln -s .env notes; ln .env hard; put cfg; ln -s cfg .envrc`)
	for path, want := range map[string]string{"a": "d/a 0", "abs/a": "d/a 0", "notes": ".env 3", "hard": "hard 3", "cfg": "cfg 2", ".envrc": "cfg 2"} {
		job, err := w.Read(wire.ReadFile{Path: path})
		must(t, err)
		equal(t, fmt.Sprint(job.Path, " ", job.Place.Kind), want)
	}
	must(t, w.write("a", "two"))
	equal(t, w.sh("readlink a; cat d/a"), "d/a\ntwo")
}

func TestOutside(t *testing.T) {
	w := newWorld(t, `put ~/other/a word; put ~/other/.env word; put ~/.ssh/id word; put ~/.config/gh/hosts word; put ~/.config/b word; put ~/rw/a`)
	for _, path := range []string{"~/other/a", "../other", "../other/none", "~/other/a/b", "/usr/none"} {
		for _, err := range w.prepareAll(path)[:4] {
			must(t, err) // an error would tell what is there
		}
		job, _ := w.Read(wire.ReadFile{Path: path})
		equal(t, job.Place.Outside && !job.Place.Readable, true)
	}
	_, err := w.read("../other/none")
	wantError(t, err, fault.NotFound, "does not exist")
	equal(t, w.found(wire.SearchFiles{Path: "~", Pattern: "word"}), "/.config/b /other/a")
	paths, err := do(w.Glob(wire.GlobFiles{Path: "~", Pattern: "{id,hosts,0}"}))
	must(t, err)
	equal(t, len(paths.Paths), 0)

	w.Access = mounts.Access{Read: []string{w.home + "/other"}, Write: []string{w.home + "/rw"}}
	job, err := w.Read(wire.ReadFile{Path: "~/other/a"})
	must(t, err)
	equal(t, job.Place.Outside, false)
	job, err = w.Read(wire.ReadFile{Path: "~/other/.env"})
	must(t, err)
	equal(t, job.Place.Kind == mounts.Secret && !job.Place.Readable, true)
	wantRefusal(t, w.write("~/other/a", "x"), "outside-project")
	must(t, w.write(w.home+"/rw/new/b", "granted"))
	equal(t, w.sh("cat ~/rw/new/b"), "granted")
}

func TestTmpIsTheWorkspaces(t *testing.T) {
	hosts, err := os.CreateTemp("/tmp", "koloni-test-")
	must(t, err)
	defer os.Remove(hosts.Name())
	_, err = hosts.WriteString("host's")
	must(t, errors.Join(err, hosts.Close()))
	w := newWorld(t, "put $T/d/.env own; ln -s /tmp/d $T/link")

	check := func(path, want string, outside bool) {
		t.Helper()
		job, err := w.Read(wire.ReadFile{Path: path})
		result, err := do(job, err)
		must(t, err)
		equal(t, fmt.Sprint(result.Content, job.Place.Outside, job.Place.Kind), fmt.Sprint(want, outside, mounts.Ordinary))
	}
	check("/tmp/link/.env", "own", false)
	check(hosts.Name(), "host's", true)
	must(t, w.write(hosts.Name(), "new"))
	check(hosts.Name(), "new", false)
	equal(t, w.sh("cat "+hosts.Name()), "host's")
	equal(t, w.found(wire.SearchFiles{Path: "/tmp", Pattern: "own"}), "/tmp/d/.env")
}

func TestPlaceChangesBeforeTheYes(t *testing.T) {
	for _, change := range []string{"rm -r d; ln -s ~/other d", "ln -sf ../.env d/a", "ln -f .env d/a", "mv d e; ln -s e d", "ln -s d/a .envrc"} {
		w := newWorld(t, "put d/a; put .env text; put ~/other/a text")
		read, err := w.Read(wire.ReadFile{Path: "d/a"})
		must(t, err)
		write, err := w.Write(wire.WriteFile{Path: "d/a", Content: "new"})
		must(t, err)
		w.sh(change)
		_, err = do(read, nil)
		wantError(t, err, ErrChanged, "d/a")
		_, err = do(write, nil)
		wantError(t, err, fault.Conflict, "d/a")
		equal(t, w.sh("cat d/a"), "text")
	}
}

func TestSwappingLinksLeadNowhere(t *testing.T) {
	w := newWorld(t, `put d/sub/a plain; put f plain; put h plain; put p plain; put .env MARKER; put ~/other/sub/a MARKER; put ~/other/MARKER; put .aws/a MARKER
		put e/a plain; ln -s ~/other d.swap; ln -s .env f.swap; ln .env h.swap; mkfifo p.swap; ln -s .aws e.swap`)
	snapshot := func() string { return w.sh("grep -r '' ~/other .env .aws | sort") }
	before := snapshot()
	defer w.keepSwapping([][2]string{{"d", "d.swap"}, {"f", "f.swap"}, {"h", "h.swap"}, {"p", "p.swap"}, {"e", "e.swap"}})()
	done := 0
	check := func(result any, err error) {
		if text := fmt.Sprint(result, err); strings.Contains(text, marker) {
			t.Fatalf("it got out: %s", text)
		} else if err == nil {
			done++
		}
	}
	for round := 0; round < 150 || done < 300; round++ {
		for _, path := range []string{"d/sub/a", "f", "h", "p", "e/a"} {
			check(ifOrdinary(w.Read(wire.ReadFile{Path: path})))
		}
		for _, path := range []string{"d/sub/a", "d/new/b", "e/a"} {
			check(ifOrdinary(w.Write(wire.WriteFile{Path: path, Content: "plain"})))
		}
		check(ifOrdinary(w.Search(wire.SearchFiles{Pattern: "."})))
		check(ifOrdinary(w.Glob(wire.GlobFiles{Pattern: "*"})))
		check(ifOrdinary(w.List(wire.ListFiles{Path: "d"})))
	}
	equal(t, snapshot(), before)
}

// ifOrdinary does a job only if it takes no card.
func ifOrdinary[T any](job *Job[T], err error) (any, error) {
	if err != nil {
		return nil, err
	} else if job.Place.Kind != mounts.Ordinary || job.Place.Outside {
		return nil, errors.New("it takes a card")
	}
	return job.Do(context.Background())
}

func TestVerdictIsOnTheFileThatIsOpen(t *testing.T) {
	w := newWorld(t, "put a plain; put .env MARKER; ln .env b")
	job, err := w.Read(wire.ReadFile{Path: "a"})
	must(t, err)
	defer w.keepSwapping([][2]string{{"a", "b"}})()
	for range 5000 {
		if result, _ := job.Do(t.Context()); result.Content == marker {
			t.Fatal("it read the secret file by its other name")
		}
	}
}

// keepSwapping exchanges pairs of names in the project, as a hostile command could.
func (w *world) keepSwapping(pairs [][2]string) (stop func()) {
	var stopped atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stopped.Load() {
			for _, pair := range pairs {
				_ = unix.Renameat2(unix.AT_FDCWD, w.Project+"/"+pair[0], unix.AT_FDCWD, w.Project+"/"+pair[1], unix.RENAME_EXCHANGE)
			}
		}
	})
	return func() {
		stopped.Store(true)
		swapper.Wait()
	}
}

func TestSearchWithoutACardShowsNoSecret(t *testing.T) {
	w := newWorld(t, "put .env.local MARKER; ln -s .env.local .env; put d/a; ln -s .. d/.aws; put .aws/config open; put .aws/credentials MARKER")
	w.Access.Read = []string{w.Project + "/.aws/config"}
	for path, want := range map[string]string{".env/..": "", "d/.aws": "", ".aws": ".aws/config"} {
		job, err := w.Search(wire.SearchFiles{Path: path, Pattern: "."})
		must(t, err)
		equal(t, job.Place.Readable, true)
		equal(t, w.found(wire.SearchFiles{Path: path, Pattern: "open|" + marker}), want)
	}
	w.Access.Read = nil
	equal(t, w.found(wire.SearchFiles{Path: ".aws", Pattern: marker}), ".aws/credentials")
}

func TestWorkIsBounded(t *testing.T) {
	w := newWorld(t, "truncate -s 1T sparse")
	_, err := w.read("sparse")
	wantError(t, err, fault.TooLarge, "1 GiB")
	wantError(t, errorOf(w.Glob(wire.GlobFiles{Pattern: strings.Repeat("{a,b,c,d,e}", 4)})), fault.TooLarge, "combinations")

	defer func(was time.Duration) { maxWalkTime = was }(maxWalkTime)
	maxWalkTime = 0
	_, err = do(w.Glob(wire.GlobFiles{Pattern: "*"}))
	wantError(t, err, fault.TooLarge, "smaller folder")
	_, err = do(w.Search(wire.SearchFiles{Pattern: "."}))
	wantError(t, err, fault.TooLarge, "smaller folder")
}

func TestDeepTreeKeepsFewFoldersOpen(t *testing.T) {
	const depth = 200
	w := newWorld(t, fmt.Sprintf("mkdir -p $(p=.; for i in {1..%d}; do echo $p/{a,b,c,d}; p=$p/a; done); touch $(printf 'a/%%.0s' {1..%[1]d})file", depth))
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 2 * depth, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	found, err := do(w.Glob(wire.GlobFiles{Pattern: "file"}))
	must(t, err)
	equal(t, len(found.Paths), 1)
}
