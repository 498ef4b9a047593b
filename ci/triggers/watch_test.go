package triggers

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
)

func TestWhatCountsAsAChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.write(".gitignore", "build/\n*.log\n")
	f.write("docs/old/a.txt", "")
	f.write("docs/soon-ignored.txt", "")
	look := func() *tree {
		now, err := scan(t.Context(), f.project, []string{"**/*.md", "docs", "src/*.go"}, f.dirs.All(), func(string) error { return nil })
		must(t, err)
		return now
	}
	before := look()
	for name, counts := range map[string]bool{
		"a.md": true, "deep/er/b.md": true, "docs/new\nline": true, "src/a.go": true,
		"src/a.c": false, "src/sub/a.go": false, "build/a.md": false, "docs/a.log": false, "docs/.a.txt.swp": false, "docs/a.txt~": false,
		"docs/.git/a.md": false, "home/state/a.md": false,
	} {
		if f.write(name, ""); counts && !before.covers(f.project+"/"+name, false) {
			t.Errorf("%q is not covered", name)
		}
	}
	f.write("docs/.gitignore", "soon-*\n.gitignore\n")
	must(t, os.Rename(f.project+"/docs/old", f.project+"/docs/moved"))
	const want = "a.md\ndeep/er/b.md\ndocs/moved/a.txt\ndocs/new\\nline\ndocs/old/a.txt\nsrc/a.go"
	if got := look().since(before).String(); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestChangesSettle(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for edits, want := range map[int]time.Duration{1: settleTime, 3: 2 * settleTime, 1000: longestWait} {
			events, settled := make(chan fsnotify.Event, 2000), make(chan time.Time, 1)
			go func() {
				settle(t.Context(), events, nil, func(path string) bool { return path == "watched" })
				settled <- time.Now()
			}()
			events <- fsnotify.Event{Name: "other", Op: fsnotify.Write}
			time.Sleep(time.Hour)
			first := time.Now()
			for range edits {
				events <- fsnotify.Event{Name: "watched", Op: fsnotify.Write}
				time.Sleep(settleTime / 2)
			}
			if got := (<-settled).Sub(first); got != want {
				t.Errorf("%d edits settled after %s", edits, got)
			}
		}
	})
}

func TestFoldersThatComeAndGo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "paths = ['src/**/*.go']")
	f.state()
	await := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("gave up waiting for", what)
			}
		}
	}
	wantRun := func(n int, names string) {
		t.Helper()
		await(names, func() bool { return len(f.started()) >= n })
		if job := f.started()[n-1]; job.Outside.Text != names || !job.Uncommitted {
			t.Fatalf("run %d got %q", n, job.Outside.Text)
		}
	}
	f.write("src/a/b.go", "")
	wantRun(1, "src/a/b.go")

	// These two come while that run lasts, and make one.
	must(t, os.Rename(f.project+"/src/a", f.project+"/src/c"))
	await("a run that waits", func() bool { return f.state().Waiting })
	f.write("src/c/saving", "new")
	must(t, os.Rename(f.project+"/src/c/saving", f.project+"/src/c/d.go"))
	await("its third name", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return len(f.triggers["a"].waiting.changed) == 3
	})
	f.pass()
	wantRun(2, "src/a/b.go\nsrc/c/b.go\nsrc/c/d.go")
}
