package mounts

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// sourceOf returns what the last of the mounts on a path shows there.
func (w *world) sourceOf(mounts []specs.Mount, rel string) (source string) {
	for _, m := range mounts {
		if m.Destination == w.path(rel) {
			source = m.Source
		}
	}
	return source
}

// wantAssumed checks which files git takes as unchanged, by the cover of an index.
func (w *world) wantAssumed(mounts []specs.Mount, worktree, index, want string) {
	w.Helper()
	source := w.sourceOf(mounts, index)
	if source == "" {
		w.Fatalf("%s has no cover", index)
	}
	got := w.sh(`cd ` + worktree + `; export GIT_INDEX_FILE='` + source + `'; git fsck >/dev/null 2>&1; git ls-files -v | sed -n 's/^h //p'`)
	if sortedWords(got) != sortedWords(want) {
		w.Errorf("assumed unchanged: %q, want %q", got, want)
	}
	copied, err := os.Stat(source)
	must(w, err)
	if original, err := os.Stat(w.path(index)); err != nil || !original.ModTime().Equal(copied.ModTime()) {
		w.Errorf("the copy of %s has another time: %v", index, err)
	}
}

func TestTrackedSecretFilesAreAssumedUnchanged(t *testing.T) {
	const track = `put .env; put .env.example; put a/.aws/x; put z; git add .; git commit -qm x; `
	for _, c := range []struct{ script, worktree, index string }{
		{`git init -q; ` + track, ".", ".git/index"},
		{`git init -q --object-format=sha256; ` + track, ".", ".git/index"},
		{`git init -q; ` + track + `put b; git add -N b; git update-index --index-version 4`, ".", ".git/index"},
		{`git init -q ../main; cd ../main; ` + track + `git worktree add -q ../project`, ".", "../main/.git/worktrees/project/index"},
		{`git init -q; git init -q ../lib; (cd ../lib; ` + track + `); git -c protocol.file.allow=always submodule -q add ../lib`, "lib", ".git/modules/lib/index"},
	} {
		w := newWorld(t, c.script)
		w.wantAssumed(w.plan(Access{}).Mounts, c.worktree, c.index, ".env a/.aws/x")
		w.wantAssumed(w.plan(Access{Read: w.paths(c.worktree + "/.env")}).Mounts, c.worktree, c.index, "a/.aws/x")
		if source := w.sourceOf(w.plan(Access{Write: w.paths(".git")}).Mounts, c.index); source != "" {
			t.Errorf("with .git open, %s is covered by %s", c.index, source)
		}
	}
}

func TestTheIndexsCoverIsKeptCurrent(t *testing.T) {
	w := newWorld(t, `git init -q; put .env; put .env.local; put a; git add a`)
	w.wantPlan(Access{}, ".git=ro .env=hidden .env.local=hidden")
	c := w.begin(Access{})
	w.sh(`git add .env; cp .git/index ../earlier`)
	c.wantRemounts(".git/index=cleaned")
	w.sh(`git add .env.local`)
	c.settle()
	w.wantAssumed(c.mounts, ".", ".git/index", ".env .env.local")
	if views := strings.Fields(w.sh(`ls ../koloni/state/` + gitViewsDir)); len(views) != 1 {
		t.Errorf("kept %q", views)
	}

	c.mu.Lock()
	c.onMount = func() error { return errors.ErrUnsupported }
	c.mu.Unlock()
	w.sh(`git rm -q --cached a`)
	c.wantRemounts(".git/index=cleaned")
	c.end("")

	w.sh(`cat ../earlier > .git/index`)
	w.wantAssumed(w.plan(Access{}).Mounts, ".", ".git/index", ".env")
}

func TestHiddenFilesAreExcludedWhileGitIsOpen(t *testing.T) {
	w := newWorld(t, `git init -q; put .git/info/exclude own; put own; put .env; put $'[a] *\nb/.env.x '; put a/.env.example`)
	p := w.plan(Access{Write: w.paths(".git")})
	if got := w.sh(`git ls-files -o -X '` + w.sourceOf(p.Mounts, ".git/info/exclude") + `'; cat .git/info/exclude`); got != "a/.env.example\nown" {
		t.Errorf("got %q", got)
	}
	if p = w.plan(Access{Write: w.paths(".git", ".git/info/exclude")}); w.sourceOf(p.Mounts, ".git/info/exclude") != "" {
		t.Error("a grant of the exclude file did not open it")
	}
}
