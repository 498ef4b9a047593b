package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

// withAndWithoutUnnamedFiles also runs a test as on a file system that has none.
func withAndWithoutUnnamedFiles(t *testing.T, test func(*testing.T)) {
	t.Run("unnamed", test)
	unnamedFile = unix.O_DIRECTORY // which is all that an old kernel sees of the flag
	defer func() { unnamedFile = unix.O_TMPFILE }()
	t.Run("named", test)
}

func TestWrite(t *testing.T) {
	withAndWithoutUnnamedFiles(t, func(t *testing.T) {
		w := newWorld(t, "put run old; chmod 750 run; ln run ~/hard")
		defer unix.Umask(unix.Umask(0o077))
		job, err := w.Write(wire.WriteFile{Path: "a/b/new", Content: "AP8=", Encoding: "base64"})
		must(t, err)
		equal(t, w.sh("ls -A"), "run\n")
		got, err := do(job, nil)
		must(t, err)
		equal(t, got, wire.FileChange{Created: true, Bytes: 2})
		must(t, w.write("run", "new"))
		equal(t, w.sh(`find . -mindepth 1 -printf '%p %m\n' | sort; cat a/b/new run ~/hard`), "./a 755\n./a/b 755\n./a/b/new 644\n./run 750\n\x00\xffnewold")
	})
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	withAndWithoutUnnamedFiles(t, func(t *testing.T) {
		w := newWorld(t, "put a old")
		var limit unix.Rlimit
		must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: MaxFileBytes - 1, Max: limit.Max}))
		defer func() { must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit)) }()
		for _, path := range []string{"a", "d/new"} {
			wantError(t, w.write(path, strings.Repeat("x", MaxFileBytes)), fault.Unavailable, "as it was")
		}
		wantError(t, w.write("d/e/"+strings.Repeat("n", 300), ""), fault.Invalid, "another name")
		equal(t, w.sh("ls -A; cat a"), "a\nold")
	})
}

func TestWriteIsJudgedByBothContents(t *testing.T) {
	w := newWorld(t, `put .npmrc 'a=b'; put d/.npmrc '_authToken=MARKER'; put .venv/site-packages/a.pth /src; mkdir -p r/objects r/refs`)
	for _, c := range []struct {
		path, content string
		want          mounts.PlaceKind
	}{
		{".npmrc", "c=d", mounts.Ordinary},
		{"new/.npmrc", "c=d", mounts.Ordinary},
		{".npmrc", "_authToken=x", mounts.Secret},
		{"d/.npmrc", "c=d", mounts.Secret},
		{".venv/site-packages/a.pth", "/lib", mounts.Ordinary},
		{".venv/site-packages/a.pth", "import os", mounts.Steering},
		{"r/HEAD", "", mounts.Steering},
		{"AGENTS.md", "", mounts.Instructions},
	} {
		job, err := w.Write(wire.WriteFile{Path: c.path, Content: c.content})
		must(t, err)
		if job.Place.Kind != c.want || strings.Contains(job.Diff(), marker) {
			t.Errorf("%v: got %+v and %q", c, job.Place, job.Diff())
		}
	}
	job, err := w.Edit(wire.EditFile{Path: ".venv/site-packages/a.pth", Old: "/src", New: "import os"})
	must(t, err)
	equal(t, job.Place.Kind, mounts.Steering)
}

func TestContentChangesBeforeTheYes(t *testing.T) {
	for path, change := range map[string]string{"a": "put a next", "b": "put b", "c": "rm c", ".env": "put .env longer"} {
		w := newWorld(t, "put a; put c; put .env")
		job, err := w.Write(wire.WriteFile{Path: path, Content: "mine"})
		must(t, err)
		w.sh(change)
		_, err = do(job, nil)
		wantError(t, err, ErrChanged, path)
		w.sh("! grep -r mine .")
	}
}

func TestNoUpdateIsLost(t *testing.T) {
	w := newWorld(t, "put a end; put .env end; put $T/a end")
	for _, path := range []string{"a", ".env", "/tmp/a"} {
		const edits = 12
		var all sync.WaitGroup
		for range edits {
			all.Go(func() {
				err := ErrChanged
				for errors.Is(err, ErrChanged) {
					_, err = do(w.Edit(wire.EditFile{Path: path, Old: "end", New: "+end"}))
				}
				equal(t, err, nil)
			})
		}
		all.Wait()
		got, _ := w.read(path)
		equal(t, got, strings.Repeat("+", edits)+"end")
	}
}

func TestEdit(t *testing.T) {
	w := newWorld(t, "")
	for _, c := range []struct{ file, old, new, want, fails string }{
		{file: "a b c", old: "b", new: "x", want: "a x c"},
		{file: "a\r\nb\r\nc\r\n", old: "a\nb", new: "x\ny", want: "x\r\ny\r\nc\r\n"},
		{file: "a\r\nb\r\n", old: "\nb", new: "", want: "a\r\n"},
		{file: "a\r\nb\r\n", old: "a", new: "x\ny", want: "x\r\ny\r\nb\r\n"},
		{file: "a\r\nb\r\n", old: "a\r\n", new: "a\n", want: "a\nb\r\n"},
		{file: "a\nb\nc\r\nd\n", old: "a\nb", new: "x\ny", want: "x\ny\nc\r\nd\n"},
		{file: "a\nb\nc\r\nd\n", old: "c\nd", new: "x\ny", want: "a\nb\nx\r\ny\n"},
		{file: "\ufeffa b", old: "a", new: "x", want: "\ufeffx b"},
		{file: "\ufeffa b", old: "\ufeffa", new: "x", want: "\ufeffx b"},
		{file: "\ufeffa b", old: "\ufeff", new: "", want: "a b"},
		{file: "caf\xe9 a", old: " a", new: " é", want: "caf\xe9 é"},
		{file: "a", old: "b", fails: "not found"},
		{file: "\tif a {", old: "  if a {", fails: "other spaces"},
		{file: "a a a", old: "a", fails: "3 occurrences"},
		{file: "aaa", old: "aa", fails: "2 occurrences"},
	} {
		must(t, os.WriteFile(w.Project+"/a", []byte(c.file), 0o644))
		_, err := do(w.Edit(wire.EditFile{Path: "a", Old: c.old, New: c.new}))
		if c.fails != "" {
			wantError(t, err, fault.Invalid, c.fails)
			c.want = c.file
		}
		equal(t, w.sh("cat a"), c.want)
	}
	wantError(t, errorOf(w.Edit(wire.EditFile{Path: "a", Old: "a", New: strings.Repeat("x", MaxFileBytes/2), ReplaceAll: true})), fault.TooLarge, "MiB")
	got, err := do(w.Edit(wire.EditFile{Path: "a", Old: "a", New: "bb", ReplaceAll: true}))
	must(t, err)
	equal(t, got, wire.FileChange{Bytes: 6, Replacements: 3})
}

func TestEditOfASecretTellsNothingBeforeTheYes(t *testing.T) {
	w := newWorld(t, `put .env 'KEY=MARKER\nPORT=1\n'`)
	guess, err := w.Edit(wire.EditFile{Path: ".env", Old: "KEY=X"})
	must(t, err)
	_, err = do(guess, nil)
	wantError(t, err, fault.Invalid, "not found")

	job, err := w.Edit(wire.EditFile{Path: ".env", Old: "PORT=1", New: "PORT=2"})
	must(t, err)
	if diff := job.Diff(); job.Place.Kind != mounts.Secret || strings.Contains(diff, marker) || !strings.HasSuffix(diff, "-PORT=1\n+PORT=2\n") {
		t.Errorf("got %+v and %q", job.Place, diff)
	}
	_, err = do(job, nil)
	must(t, err)
	equal(t, w.sh("cat .env"), "KEY=MARKER\nPORT=2\n")
}

func TestDiff(t *testing.T) {
	w := newWorld(t, `put a '1\n2\n'; put bin '\0'; seq 50000 > long; truncate -s 17M huge`)
	diff := func(path, content string) string {
		job, err := w.Write(wire.WriteFile{Path: path, Content: content})
		must(t, err)
		return job.Diff()
	}
	equal(t, diff("a", "1\n3\n"), "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n")
	equal(t, diff("b\n+c", "x\n"), "--- /dev/null\n+++ \"b/b\\n+c\"\n@@ -0,0 +1,1 @@\n+x\n")
	for _, c := range [][3]string{
		{"a", "1\n2\n", "stays as it is"}, {"b", "", "empty"}, {"a", "\x00", "binary content: 1 bytes"}, {"a", "\xe9\n", `+\xe9`},
		{".envrc", "run\n#\x00\n", "+run\n+#\\x00\n"}, {"bin", "x", "binary or too many"}, {"huge", "x", "17825792 bytes"},
	} {
		if got := diff(c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%q: got %q", c, got)
		}
	}
	var reversed strings.Builder
	for i := 50000; i > 0; i-- {
		fmt.Fprintln(&reversed, i)
	}
	must(t, os.WriteFile(w.home+"/patch", []byte(diff("long", reversed.String())), 0o644))
	equal(t, w.sh("git apply ~/patch; cat long") == reversed.String(), true)
}

// A container records what the Guard tells it, and ends when it is stopped.
type container struct {
	watch *mounts.Watch
	told  []string
}

func (c *container) Stop(string) {
	c.told = append(c.told, "stop")
	go func() { _, _ = c.watch.End() }()
}

func (c *container) Mount(all []specs.Mount) error {
	for _, mount := range all {
		c.told = append(c.told, filepath.Base(mount.Destination))
	}
	return nil
}

func (w *world) begin(mode mounts.Mode) *container {
	w.Helper()
	plan, err := w.Guard.Plan(mounts.Access{Mode: mode})
	must(w, err)
	c := &container{}
	c.watch, err = w.Guard.Begin(plan, c, nil)
	must(w, err)
	return c
}

func TestProtectedFileKeepsItsMountWhileACommandRuns(t *testing.T) {
	for _, mode := range []mounts.Mode{mounts.InPlace, mounts.ReadOnly} {
		w := newWorld(t, "put AGENTS.md; put .env x; put sub/.env longer; put .envrc old; ln .envrc ~/outside")
		const files = "AGENTS.md .env sub/.env"
		before, c := w.sh("ls -i "+files), w.begin(mode)
		for path := range strings.FieldsSeq(files + " src/main.go") {
			must(t, w.write(path, "yes"))
		}
		wantError(t, w.write(".envrc", "yes"), fault.Conflict, "hard link")
		held, err := c.watch.End()
		must(t, err)
		equal(t, fmt.Sprint(held, c.told), "[] []")
		equal(t, w.sh("ls -i "+files+"; cat ~/outside "+files), before+"oldyesyesyes")
	}
}

func TestNewProtectedFileIsMountedOrWrittenAfterTheCommand(t *testing.T) {
	withAndWithoutUnnamedFiles(t, func(t *testing.T) {
		w := newWorld(t, "")
		for path, told := range map[string]string{".envrc": ".envrc", ".github/workflows/ci.yml": ".github", ".env": "stop", "sub/.envrc": "stop"} {
			c := w.begin(mounts.InPlace)
			must(t, w.write(path, "yes"))
			held, err := c.watch.End()
			must(t, err)
			equal(t, fmt.Sprint(held, c.told)+w.sh("cat "+path), "[] ["+told+"]yes")
		}
	})
}

func TestDraftOfASecretFileIsSecret(t *testing.T) {
	unnamedFile = unix.O_DIRECTORY
	defer func() { unnamedFile = unix.O_TMPFILE }()
	w := newWorld(t, "put .env")
	target, err := w.locateFile(".env")
	must(t, err)
	old, err := w.current(target, false)
	must(t, err)
	draft, err := newDraft(target, old, []byte(marker))
	must(t, err)
	defer draft.close()
	equal(t, w.sh("cat .koloni-*"), marker)
	equal(t, w.found(wire.SearchFiles{Pattern: marker}), "")
}

func TestEditCannotMakeASecretFileReadable(t *testing.T) {
	w := newWorld(t, `put .npmrc '_authToken=MARKER\nfund=true\n'`)
	_, err := do(w.Edit(wire.EditFile{Path: ".npmrc", Old: "_authToken", New: "x"}))
	wantRefusal(t, err, "reveals-secret")
	_, err = do(w.Edit(wire.EditFile{Path: ".npmrc", Old: "true", New: "false"}))
	must(t, err)
	equal(t, w.sh("cat .npmrc"), "_authToken=MARKER\nfund=false\n")
}
