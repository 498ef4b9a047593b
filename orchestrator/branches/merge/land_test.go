package merge

import (
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/mounts"
)

func TestLand(t *testing.T) {
	const one, add = "put a 2 one; ci one", "mkdir d; echo 1 >d/c; ci one"
	tell(t, []story{
		{name: "edits stay as they were", project: committed, agent: one, meanwhile: "put a 10 staged; git add a; put a 18 unstaged; chmod 600 a",
			look: "git diff --cached -U0 | tail -1; git diff -U0 | tail -1; grep -v line a; stat -c %a a; git reflog -1 --format=%gs", want: "+staged|+unstaged|one|staged|unstaged|600|koloni: merge work"},
		{name: "a new mode alone, and an edit of the same size", project: committed, agent: "put b 2 one; " + one, meanwhile: "chmod +x a; put b 18 'LINE 18 OF B'",
			look: "test -x a; git diff --summary; grep -v line b", want: " mode change 100644 => 100755 a|one|LINE 18 OF B"},
		{name: "overlap", project: committed, agent: one, meanwhile: "put a 2 mine", findings: "overlaps-your-changes a"},
		{name: "staged overlap", project: committed, agent: one, meanwhile: "put a 2 mine; git add a; git restore -s HEAD a", findings: "overlaps-your-changes a"},
		{name: "an edit that git is told to overlook", project: committed, agent: one, meanwhile: "git update-index --assume-unchanged a; put a 18 mine", look: "grep -v line a; git ls-files -v a", want: "one|mine|h a"},
		{name: "edited and deleted", project: committed, agent: "rm a; ci one", meanwhile: "put a 2 mine", findings: "overlaps-your-changes a"},
		{name: "ignored in the way", project: committed, agent: add, meanwhile: "echo d >.git/info/exclude; mkdir d; echo 2 >d/c", findings: "in-the-way d/c"},
		{name: "a link in the way", project: committed, agent: add, meanwhile: "mkdir ../out; ln -s ../out d", findings: "in-the-way d", look: "ls ../out"},
		{name: "a staged file in the way", project: committed, agent: add, meanwhile: "echo 1 >d; git add d; rm d", findings: "overlaps-your-changes d"},
		{name: "a folder in the way", project: committed + add, agent: "rm -r d; echo 1 >d; ci two", meanwhile: "echo 1 >d/mine", findings: "in-the-way d"},
		{name: "kinds change", project: committed + "mkdir ../out; ln -s ../out l; mkdir -p e/f; echo 1 >e/f/g; " + add,
			agent: `rm -r a d l e; mkdir a l; echo 1 >a/x; echo 1 >l/x; ln -s b d; chmod +x b; echo 1 >$'odd \xff\n'; ci two`,
			look:  status + "readlink d; test -x b; test ! -e e; cat a/x l/x odd*; ls ../out", want: "b|1|1|1"},
		{name: "a secret file", project: committed + "echo A=1 >.env; ci env", agent: "git update-index --cacheinfo 100644,$(echo A=2 | git hash-object -w --stdin),.env; git commit -qm one", findings: "secret-file .env"},
		{name: "over a secret file", project: committed + "echo A=1 >.env", agent: "echo A=2 >.env; git add -f .env; ci one", findings: "secret-file .env"},
		{name: "a new secret file", project: committed, agent: "echo A=2 >.env; ci one", look: "cat .env", want: "A=2"},
		{name: "steering files", project: committed + "echo 1 >.envrc; ci envrc", agent: "echo 2 >.envrc; mkdir .vscode; echo {} >.vscode/tasks.json; ci one", look: "cat .envrc .vscode/*;" + status, want: "2|{}"},
		{name: "autocrlf", project: committed + "git config core.autocrlf true; rm a; git checkout -q a", agent: "put a 2 one; echo 1 >c; ci one", meanwhile: `put a 18 'mine\r'`,
			look: `grep -c $'\r' a c; git diff --numstat`, want: "a:20|c:1|1\t1\ta"},
		{name: "eol", project: committed + "echo '*.bat eol=crlf' >.gitattributes; ci eol", agent: "echo 1 >c.bat; ci one", look: "cat c.bat;" + status, want: "1\r"},
		{name: "sparse", project: committed + "mkdir in out; echo 1 | tee in/a >out/a; ci more", meanwhile: "git sparse-checkout init --cone --sparse-index; git sparse-checkout set in",
			agent: "echo 2 | tee in/a in/b out/a >out/b; ci one", look: "ls; cat in/*; git ls-files -t out;" + status, want: "a|b|in|2|2|S out/a|S out/b"},
		{name: "split index", project: committed, agent: one, meanwhile: "git update-index --split-index", look: status + "git ls-files", want: "a|b"},
		{name: "submodule", project: committed, agent: "git update-index --add --cacheinfo 160000,$start,sub; git commit -qm one", look: status + "git ls-files sub", want: "sub"},
		{name: "no hook or filter runs", project: committed, agent: one,
			meanwhile: `printf '#!/bin/sh\ntouch %s/../ran\n' $PWD | tee .git/hooks/{reference-transaction,post-index-change,post-merge,post-checkout} >/dev/null; chmod +x .git/hooks/*
				git config filter.x.clean "touch $PWD/../ran; cat"; echo 'b filter=x' >.git/info/attributes; touch b`, look: "ls ../ran* 2>/dev/null || :"},
		{name: "not checked out", project: committed, agent: one, meanwhile: "git switch -qc other; put a 2 mine", look: "git log --format=%s main; sed -n 2p a", want: "one|start|mine"},
		{name: "checked out elsewhere", project: committed, agent: one, meanwhile: "git switch -qc other; git worktree add -q ../second main", findings: "checked-out"},
		{name: "a linked worktree", project: "git init -q ../first; cd ../first; " + committed + "git worktree add -qb side ../project", agent: one, look: log + status, want: "one|start"},
		{name: "during a merge", project: committed, agent: one, meanwhile: "git switch -qc o; rm b; ci o; git switch -q main; git merge -q --no-ff --no-commit o", findings: "project-busy"},
	})
}

func TestAReftable(t *testing.T) {
	testenv.Reftable(t)
	const project, one = "git init -q --ref-format=reftable; " + committed, "put a 2 one; ci one"
	t.Run("during a revert", func(t *testing.T) {
		w := newWorld(t, project)
		w.agent(one)
		w.person("git revert -n HEAD; git checkout -q HEAD .")
		w.same(w.merge(Options{}), "project-busy")
	})
	t.Run("killed while it is locked", func(t *testing.T) {
		w := newWorld(t, project+"touch .git/reftable/tables.list.lock")
		w.must((&journal{Ref: "refs/heads/main", Began: time.Now().Add(-time.Hour)}).clearRefLocks(w.p))
		w.agent(one)
		w.same(w.merge(Options{}), "")
		w.shows(log+status, "one|start")
	})
}

func TestOnlyWhatTheResultNeedsComesAlong(t *testing.T) {
	w := newWorld(t, committed+"echo private >notes")
	w.agent("echo dropped >c; ci one; rm c; put a 2 two; ci two")
	w.same(w.merge(Options{Squash: true}), "")
	w.shows("git fsck --unreachable; git cat-file --batch-all-objects --batch | grep -ac 'private\\|dropped' || :", "0")
}

func TestLandStops(t *testing.T) {
	for script, want := range map[string]string{"put b 1 later; ci later": "target-moved", "echo theirs >.git/index.lock": "project-busy"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, committed)
			w.agent("put a 2 one; ci one")
			plan := w.prepare(Options{})
			w.person(script)
			before := w.state()
			findings, err := plan.Land(t.Context(), w.guard)
			w.must(err)
			w.same(summary(findings), want)
			w.same(w.state()+w.b.Merged, before)
		})
	}
}

func TestLFS(t *testing.T) {
	testenv.Program(t, "git-lfs", "git-lfs")
	w := newWorld(t, "git lfs install --local >&2; git lfs track '*.bin' >&2; seq 999 >a.bin; seq 998 >b.bin; ci start")
	w.agent("git lfs install --local --force --skip-repo; echo between >a.bin; ci one; echo last >a.bin; ci two")
	w.person("echo mine >a.bin")
	w.same(w.merge(Options{}), "overlaps-your-changes a.bin")
	w.person("git checkout -q a.bin")
	w.same(w.merge(Options{}), "")
	w.shows(status+"cat a.bin; git checkout -q HEAD~; cat a.bin", "last|between")
}

// A command is one that runs in place.
type command struct{ *testing.T }

func (command) Mount([]specs.Mount) error { return nil }
func (c command) Stop(reason string)      { c.Errorf("it was stopped: %s", reason) }

func TestSteeringFilesAreNotHeldFromARunningCommand(t *testing.T) {
	w := newWorld(t, committed+"seq 9 >.envrc; ci envrc")
	w.agent("echo 2 >.envrc; echo {} >.mcp.json; ci one")
	inode := w.person("stat -c %i .envrc")
	layout, err := w.guard.Plan(mounts.Access{})
	w.must(err)
	watch, err := w.guard.Begin(layout, command{t}, nil)
	w.must(err)
	w.same(w.merge(Options{}), "")
	if held, err := watch.End(); err != nil || len(held) > 0 {
		t.Errorf("held %v, %v", held, err)
	}
	w.shows("cat .envrc .mcp.json; stat -c %i .envrc;"+status, "2|{}|"+inode)
}
