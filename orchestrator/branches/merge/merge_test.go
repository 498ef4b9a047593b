package merge

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestReplay(t *testing.T) {
	const two = "put a 2 one; ci one; put a 2 two; ci two"
	tell(t, []story{
		{name: "on a newer commit", project: committed, agent: two, meanwhile: "put a 18 later; ci later",
			look: "git log --format='%s %an'; grep -v line a;" + status, want: "two Agent|one Agent|later Pat|start Pat|two|later"},
		{name: "conflict", project: committed, agent: two, meanwhile: "put a 2 later; ci later", findings: "conflict a"},
		{name: "binary conflict", project: `printf '\0\n1\n2\n3\n4\n' >x; ci start`, agent: "put x 2 a; ci one", meanwhile: "put x 5 b; ci later", findings: "conflict x"},
		{name: "file against folder", project: committed, agent: "echo 1 >c; ci one", meanwhile: "mkdir c; echo 1 >c/d; ci later", findings: "conflict c"},
		{name: "changed and deleted", project: committed, agent: two, meanwhile: "rm a; ci later", findings: "conflict a"},
		{name: "no work", project: committed + "put a 1 mine", agent: ":", look: log + status, want: "start| M a"},
		{name: "already there", project: committed, agent: two, meanwhile: "put a 2 two; put a 18 more; ci same", look: log, want: "same|start"},
		{name: "an empty commit stays", project: committed, agent: "git commit -q --allow-empty -m note", meanwhile: "rm b; ci later", look: log, want: "note|later|start"},
		{name: "squash", project: committed, agent: two, options: Options{Squash: true, Message: "both"}, look: log + "sed -n 2p a", want: "both|start|two"},
		{name: "the person renamed", project: committed, agent: two, meanwhile: "git mv a c; ci later", look: "ls; sed -n 2p c", want: "b|c|two"},
		{name: "the agent renamed", project: committed, agent: "mkdir d; git mv a d/c; ci one", meanwhile: "put a 2 later; ci later", look: "ls; sed -n 2p d/c", want: "b|d|later"},
		{name: "amended target", project: committed + "echo oops >c; ci second", agent: two, meanwhile: "git rm -q c; put b 1 x; git commit -qa --amend -m mended",
			look: log + "ls", want: "two|one|mended|start|a|b"},
		{name: "deleted target", project: committed, agent: two, meanwhile: "git branch -m other", findings: "target-gone"},
		{name: "unborn target", agent: "echo 1 >a; ci one", look: log + status + "cat a", want: "one|1"},
		{name: "born meanwhile", agent: "echo 1 >a; ci one", meanwhile: "echo 2 >b; ci first", look: log + "ls", want: "one|first|a|b"},
		{name: "detached", project: committed + "git switch -q --detach", agent: two, look: log + "git log --format=%s main", want: "two|one|start|start"},
		{name: "another branch", project: committed + "git switch -qc other; put b 1 x; ci other; git switch -q main; git rev-parse other >../other; put a 20 y; ci second",
			agent: "git switch -qc mine $(cat ../../other); " + two, look: log, want: "two|one|other|second|start"},
		{name: "a merge commit", project: committed + "echo x >mine", meanwhile: "put b 20 later; git commit -qam later",
			agent: "git switch -qc side; put a 2 side; ci side; git switch -q -; put b 2 top; ci top; git merge -q --no-commit side; echo extra >c; ci both",
			look:  "git log --topo-order --format=%s; git ls-files; grep -hv line a b;" + status, want: "both|side|top|later|start|a|b|c|side|top|later|?? mine"},
		{name: "sha256", project: "git init -q --object-format=sha256; " + committed, agent: two, meanwhile: "put a 18 later; ci later", look: log + status, want: "two|one|later|start"},
		{name: "no attribute steers it", project: committed, agent: "echo 'a merge=union' >.gitattributes; ci attributes; " + two, meanwhile: "put a 2 later; ci later", findings: "conflict a"},
		{name: "filter", project: committed + "mkdir d; echo 'c filter=git-crypt' >d/.gitattributes; ci crypt", agent: "echo plain >d/c; ci one; git rm -q d/c d/.gitattributes; ci two", findings: "filter d/c"},
		{name: "filter of the person's own", project: committed + "echo 'a filter=x' >.git/info/attributes", agent: two, findings: "filter a"},
	})
}

func TestUncommittedWork(t *testing.T) {
	const dirty = committed + "put a 2 'private edit'; seq -f 'private note %g' 9 >notes; "
	const leaks = "git log -p --all | grep -c private || :; "
	include := Options{IncludeMyChanges: true}
	const amend = "git commit -qa --amend -m one"
	tell(t, []story{
		{name: "left out", project: dirty, agent: "put a 18 one; ci one", look: leaks + status + "grep -v line a", want: "0| M a|?? notes|private edit|one"},
		{name: "left out of a squash", project: dirty, agent: "put a 18 one; ci one", options: Options{Squash: true}, look: leaks + log, want: "0|one|start"},
		{name: "left out of an amend", project: dirty, agent: "put a 18 one; " + amend, look: leaks + log + "git show main:a | grep -v line", want: "0|one|start|one"},
		{name: "left out after a reset", project: dirty, agent: "git reset -q $start; put b 1 one; ci one; put a 18 two; ci two", look: leaks + log, want: "0|two|one|start"},
		{name: "overlap", project: dirty, agent: "put a 2 'private edit, and more'; ci one", findings: "rests-on-your-changes a"},
		{name: "overlap in an amend", project: dirty, agent: "put a 3 one; echo more >>notes; " + amend, findings: "rests-on-your-changes a, rests-on-your-changes notes"},
		{name: "renamed", project: dirty, agent: "git mv notes n; ci one", findings: "rests-on-your-changes notes"},
		{name: "renamed in an amend", project: dirty, agent: "git mv notes n; " + amend, findings: "rests-on-your-changes notes"},
		{name: "copied and edited", project: dirty, agent: "cp notes n; put n 1 x; ci one; rm n; ci two", findings: "rests-on-your-changes notes"},
		{name: "taken out and put back", project: dirty, agent: "git checkout -q $start a; ci out; git revert HEAD", findings: "rests-on-your-changes a"},
		{name: "a part of it", project: dirty + "put a 10 'private too'; put a 15 'private three'", agent: "git reset -q --hard $start; put a 2 'private edit'; ci one", findings: "rests-on-your-changes a"},
		{name: "included", project: dirty, agent: "put a 2 one; git mv notes n; ci one", meanwhile: "put a 18 later", options: include,
			look: "git log --format=%an; ls; git diff -U0 | tail -1;" + status, want: "Agent|Pat|Pat|a|b|n|+later| M a"},
		{name: "included after an amend", project: dirty, agent: "put a 2 one; echo more >>notes; " + amend, options: include, look: "git log --format=%an; tail -1 notes;" + status, want: "Pat|Pat|Pat|more"},
		{name: "included where nothing was committed", project: "echo 1 >a", agent: "echo 2 >>a; ci one", options: include, look: "cat a;" + status, want: "1|2"},
		{name: "committed since", project: dirty, agent: "put a 2 one; put notes 9 one; ci one", meanwhile: "put notes 1 later; ci mine", look: log + status, want: "one|mine|start"},
		{name: "committed since an amend", project: dirty, agent: "put a 2 one; put notes 9 one; " + amend, meanwhile: "ci mine", look: log + "tail -1 notes", want: "one|mine|start|one"},
	})
}

func TestCommitsThatFitAreKept(t *testing.T) {
	w := newWorld(t, committed)
	w.agent("put a 2 one; ci one")
	w.person("put b 2 later; ci later")
	w.agent("git merge -q $main")
	w.same(w.prepare(Options{}).Result, w.b.Tip)
}

func TestAConflictSettledInAMergeCommit(t *testing.T) {
	for _, squash := range []bool{false, true} {
		w := newWorld(t, committed+"echo private >notes")
		w.agent("put a 2 one; ci one")
		w.person("put a 2 later; git commit -qam later")
		w.agent("git merge -q $main || :; git checkout -q --ours a; put a 2 both; ci settle")
		w.person("put b 2 latest; git commit -qam latest")
		w.same(w.merge(Options{Squash: squash}), "")
		w.shows("grep -hv line a b; git log --format=%s -- notes;"+status, "both|latest|?? notes")
	}
}

func TestASecondMerge(t *testing.T) {
	for _, squash := range []bool{false, true} {
		w := newWorld(t, committed+"echo private >notes")
		unmerged := func() string {
			from, to, err := Changes(t.Context(), w.b)
			w.must(err)
			names, err := w.b.Quarantine().Line(t.Context(), "diff-tree", "--name-only", from, to)
			w.must(err)
			return names
		}
		w.same(unmerged(), "")
		w.agent("put a 2 one; ci one; put a 2 two; ci two")
		w.same(unmerged(), "a")
		w.same(w.merge(Options{Squash: squash}), "")
		w.same(unmerged(), "")
		w.person("put a 2 later; git commit -qam later")
		w.agent("echo 1 >c; ci three")
		w.same(unmerged(), "c")
		w.same(w.merge(Options{}), "")
		w.agent("echo 2 >c; git commit -qa --amend -m again")
		w.same(w.merge(Options{}), "")
		w.shows("git log -3 --format=%s; sed -n 2p a; cat c", "again|three|later|later|2")
	}
}

func TestKeep(t *testing.T) {
	w := newWorld(t, committed)
	keep := func() error { return w.prepare(Options{}).Keep(t.Context()) }
	w.agent("put a 2 one; ci one")
	w.person("git branch koloni/work")
	if err := keep(); !errors.Is(err, fault.Conflict) {
		t.Fatalf("over the person's branch: %v", err)
	}
	w.person("git branch -qD koloni/work; put b 1 later; ci later")
	w.must(keep())
	w.agent("put a 2 two; ci two")
	w.person("git switch -q koloni/work")
	if err := keep(); !errors.Is(err, fault.Conflict) {
		t.Fatalf("over a branch that is checked out: %v", err)
	}
	w.person("git switch -q main")
	w.must(keep())
	w.shows("git log --format=%s koloni/work;"+log+status, "two|one|later|start|later|start")
	w.same(w.merge(Options{}), "")
	w.shows(log, "two|one|later|start")
}

func TestKeepWhenGCMakesUnpackingFail(t *testing.T) {
	w := newWorld(t, committed)
	w.agent("put a 2 one; ci one")
	failing := w.dir + "/git"
	w.must(os.WriteFile(failing, fmt.Appendf(nil, "#!/bin/sh\ncase $* in *unpack-objects*) cat >/dev/null; exit 128; esac\nexec %s \"$@\"\n", w.p.Path), 0o700))
	w.p.Path = failing
	w.must(w.prepare(Options{}).Keep(t.Context()))
	w.shows("git fsck >&2; git log --format=%s koloni/work; ls .git/objects/pack | grep -c idx", "one|start|1")
}

func TestKeepAfterTheTargetIsGone(t *testing.T) {
	w := newWorld(t, committed)
	w.agent("put a 2 one; ci one")
	w.person("git checkout -q --orphan new; ci new; git branch -qD main; git reflog expire --expire=now --all; git gc -q --prune=now")
	w.must(w.prepare(Options{}).Keep(t.Context()))
	w.shows("git fsck >&2; git log --format=%s koloni/work", "one|start")
}

func TestManyCommitsTakeFewProcesses(t *testing.T) {
	w := newWorld(t, committed+"seq -f 'private note %g' 9 >notes")
	w.agent(`for i in $(seq 1000); do
		printf 'commit refs/heads/many\ncommitter A <a@example.com> 1 +0000\ndata 1\nm\n'
		[ $i != 1 ] || echo "from $(git rev-parse HEAD)"
		printf 'M 644 inline d%s/f%s\ndata <<E\n%s\nE\n' $((i%30)) $((i%100)) $i
	done | git fast-import --quiet; git switch -q many`)
	w.person("put a 1 later; git commit -qam later")
	counting := w.dir + "/git"
	w.must(os.WriteFile(counting, fmt.Appendf(nil, "#!/bin/sh\necho >>%s/count\nexec %s \"$@\"\n", w.dir, w.b.Git.Path), 0o700))
	w.b.Git.Path = counting
	began := time.Now()
	plan := w.prepare(Options{})
	count, err := os.ReadFile(w.dir + "/count")
	w.must(err)
	if t.Logf("%d processes, %v", len(count), time.Since(began)); len(count) > 30 {
		t.Errorf("%d processes", len(count))
	}
	findings, err := plan.Land(t.Context(), w.guard)
	w.must(err)
	w.same(summary(findings), "")
	w.shows("git fsck >&2; git rev-list --count main;"+status, "1002|?? notes")
}

func TestATreeOfEndlessFilesIsRefused(t *testing.T) {
	w := newWorld(t, committed)
	w.agent(`entry="100644 blob $(git rev-parse HEAD:a)"
		for level in $(seq 12); do entry="040000 tree $(for n in $(seq 10); do printf '%s\t%s\n' "$entry" $n; done | git mktree)"; done
		git update-ref HEAD $(git commit-tree -p HEAD -m many ${entry##* })`)
	if _, err := Prepare(t.Context(), w.b, w.p, Options{}); !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), "files") {
		t.Fatal(err)
	}
}
