package haul_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul/haultest"
)

func TestWhatIsLeftComesOut(t *testing.T) {
	for _, c := range []struct{ name, work, files, left string }{
		{"edits", `echo 2 >a; rm -r d; echo n >'new "é" x'; echo i >ignored`, `.gitignore a "new \"\303\251\" x"`, ""},
		{"staged only", `echo n >n; git add n`, ".gitignore a d/b n", ""},
		{"kinds swapped", `rm -r a d; mkdir a; echo 1 >a/x; ln -s a d`, ".gitignore a/x d", ""},
		{"hooks and settings", `printf '#!/bin/sh\ntouch ran; exit 1' >.git/h; chmod +x .git/h; mkdir -p .git/hooks
			for h in pre-commit reference-transaction post-index-change; do cp .git/h .git/hooks/$h; done
			for s in core.fsmonitor=.git/h status.showUntrackedFiles=no commit.gpgSign=true color.ui=always user.name= core.worktree=/; do git config "${s%=*}" "${s#*=}"; done
			echo n >n`, ".gitignore a d/b n", ""},
		{"stale locks", `echo n >n; touch .git/index.lock .git/refs/heads/koloni/w.lock`, ".gitignore a d/b n", ""},
		{"detached", `git checkout -q --detach; echo n >n`, ".gitignore a d/b n", ""},
		{"unborn", `git checkout -q --orphan o; echo n >n`, ".gitignore a d/b n", ""},
		{"made anew", `rm -rf .git; git init -q; echo n >n`, ".gitignore a d/b n", ""},
		{"nested", `git init -q in; echo 1 >in/f; echo n >n`, ".gitignore a d/b n", `"in/" is a repository`},
		{"submodule commit", `git init -q sé; git -C sé commit -q --allow-empty -m s; git add sé`, `.gitignore a d/b "s\303\251"`, `"sé" is at a commit`},
		{"submodule changes", `git init -q s; git -C s commit -q --allow-empty -m s; git -C s update-ref refs/remotes/o/m HEAD; git add s; git commit -qm s; echo 1 >s/f`, ".gitignore a d/b s", `"s" has changes`},
		{"rebase", `git checkout -qb o; echo 2 >a; git commit -qam 2; git checkout -q -; echo 3 >a; git commit -qam 3; ! git rebase o; echo n >n`, ".gitignore a d/b", `"rebase" is half done`},
		{"conflict", `echo 2 >a; git stash -q; echo 3 >a; git commit -qam 3; ! git stash pop; echo n >n`, ".gitignore a d/b", `"a" has a conflict`},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := haultest.New(t)
			haultest.Run(t, b, c.work)
			for range 2 {
				in, err := haul.Out(t.Context(), b, haultest.Inside(b), "Rest")
				if err != nil {
					t.Fatal(err)
				}
				if err := in.Accept(t.Context()); err != nil {
					t.Fatal(err)
				}
				files, err := b.Quarantine().Line(t.Context(), "ls-tree", "-r", "--name-only", b.Tip)
				if files = strings.ReplaceAll(files, "\n", " "); err != nil || files != c.files {
					t.Errorf("files: %s, %v", files, err)
				}
				if left := strings.Join(in.Left, "; "); !strings.Contains(left, c.left) || (left == "") != (c.left == "") {
					t.Errorf("left: %s", left)
				}
			}
			haultest.Run(t, b, `test ! -e ran; test "$(git rev-parse HEAD)" = `+b.Tip)
		})
	}
}

func TestManyFilesComeOutAsGitAddsThem(t *testing.T) {
	b := haultest.New(t)
	haultest.Run(t, b, `seq 300 | split -l 1; printf 'one\r\n' >c.txt; echo '*.txt text' >.gitattributes; touch empty; ln -s a link; echo 2 >a; chmod +x xaa`)
	in, err := haul.Out(t.Context(), b, haultest.Inside(b), "Rest")
	if err != nil {
		t.Fatal(err)
	}
	if err := in.Accept(t.Context()); err != nil {
		t.Fatal(err)
	}
	tree, err := b.Quarantine().Line(t.Context(), "rev-parse", b.Tip+"^{tree}")
	if err != nil {
		t.Fatal(err)
	}
	haultest.Run(t, b, `git fsck --strict; rm .git/index; git add -A; test "$(git write-tree)" = `+tree)
}

func TestNothingNewStartsNoGitOnTheHost(t *testing.T) {
	b := haultest.New(t)
	b.Git.Path = "/nonexistent"
	haultest.Run(t, b, "echo 2 >a")
	if in, err := haul.Out(t.Context(), b, haultest.Inside(b), ""); err != nil || in.Tip != b.Start {
		t.Fatal(in, err)
	}
}

func TestDroppedWorkLeavesNothing(t *testing.T) {
	b := haultest.New(t)
	haultest.Run(t, b, "echo 2 >a")
	in, err := haul.Out(t.Context(), b, haultest.Inside(b), "Rest")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := b.Quarantine().Line(t.Context(), "cat-file", "-e", in.Tip); err == nil {
		t.Error("the quarantine has it before Accept")
	}
	if _, err := in.Repo.Output(t.Context(), "nonsense\n", "fast-import"); err == nil {
		t.Error("git took nonsense")
	}
	in.Drop()
	haultest.Run(t, b, `test -z "$(grep -rl nonsense ../quarantine.git)"`)
	if _, err := in.Repo.Line(t.Context(), "cat-file", "-e", in.Tip); err == nil || b.Tip != b.Start {
		t.Error("it is still there")
	}
}

func TestNewLFSObjectsComeOut(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("needs git-lfs")
	}
	b := haultest.New(t)
	haultest.Run(t, b, "git lfs install --local; git lfs track '*.bin'; echo unused >x.bin; git add x.bin; echo large >x.bin")
	in, err := haul.Out(t.Context(), b, haultest.Inside(b), "Rest")
	if err != nil {
		t.Fatal(err)
	}
	if err := in.Accept(t.Context()); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(b.Quarantine().Dir, "lfs/objects/*/*/*"))
	if len(files) != 1 {
		t.Fatal(files)
	}
	if text, err := os.ReadFile(files[0]); string(text) != "large\n" {
		t.Error(string(text), err)
	}
}

func TestUnsoundWorkIsRefused(t *testing.T) {
	const commit = `echo 2 >a; git commit -qam 2; echo head $(git rev-parse HEAD);`
	for _, c := range []struct{ name, prints, want string }{
		{"nothing", `true`, "something other"},
		{"an option for a head", `echo head --all`, "something other"},
		{"no pack", commit, "something other"},
		{"an endless line", `yes | tr -d '\n'`, "something other"},
		{"a missing tree", commit + `echo pack; git rev-parse HEAD | git pack-objects --stdout`, "not sound"},
		{"a missing head", commit + `echo pack; git pack-objects --stdout </dev/null`, "not sound"},
		{"a blob for a head", `echo head $(git rev-parse HEAD:a); echo pack; git pack-objects --stdout </dev/null`, "no commit"},
		{"a cut pack", commit + `echo pack; echo HEAD | git pack-objects --revs --stdout | head -c 99`, "not sound"},
		{"a .git in a tree", `c=$(git commit-tree -m x $(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree)); echo head $c; echo pack; echo $c | git pack-objects --revs --stdout`, "hasDotgit"},
		{"too many objects", commit + `echo pack; printf 'PACK\0\0\0\2\1\0\0\0'`, "2,000,000"},
		{"a false LFS object", commit + `printf 'lfs %064d 1\nx' 0`, "does not match"},
		{"a huge LFS object", commit + `printf 'lfs %064d 99999999999\n' 0`, "16 GiB"},
		{"a path for a hash", commit + `echo lfs ../../../../x 0`, "something other"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := haultest.New(t)
			_, err := haul.Out(t.Context(), b, func(ctx context.Context, _ string, _ []string, _ io.Reader, stdout io.Writer) error {
				return haultest.Inside(b)(ctx, c.prints, nil, nil, stdout)
			}, "")
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Error(err)
			}
			if _, err := os.Stat(filepath.Join(b.Dir, "incoming")); !errors.Is(err, os.ErrNotExist) {
				t.Error("its objects stayed")
			}
		})
	}
}

func TestABrokenRepositoryIsExplained(t *testing.T) {
	for work, want := range map[string]string{
		"rm -rf .git": "gone or broken", "echo x >.git/HEAD": "gone or broken", "echo '[' >.git/config": "gone or broken",
		"rm .git/objects/info/alternates": "gone or broken", "echo x >.git/index": "index",
	} {
		b := haultest.New(t)
		haultest.Run(t, b, "echo n >n; "+work)
		_, err := haul.Out(t.Context(), b, haultest.Inside(b), "Rest")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "koloni undo w") {
			t.Errorf("%s: %v", work, err)
		}
		haultest.Run(t, b, "test -e n")
	}
}

// BenchmarkOneChangeAmong50000 leaves out the start of a container.
func BenchmarkOneChangeAmong50000(b *testing.B) {
	branch := haultest.New(b)
	haultest.Run(b, branch, `for d in {1..1000}; do mkdir -p src/$d; for f in {1..50}; do echo $f >src/$d/file$d-$f.go; done; done`)
	out := func() {
		in, err := haul.Out(b.Context(), branch, haultest.Inside(branch), "Rest")
		if err != nil {
			b.Fatal(err)
		}
		if err := in.Accept(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	out()
	branch.Start = branch.Tip
	haultest.Run(b, branch, "git gc -q; sleep 2; git status") // as a project at rest is
	cpu := func() time.Duration {
		var used syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used)
		return time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	for name, step := range map[string]func(){"status": func() { haultest.Run(b, branch, "git status") }, "haul": out} {
		b.Run(name, func(b *testing.B) {
			before := cpu()
			for b.Loop() {
				haultest.Run(b, branch, "echo 1 >>src/1/file1-1.go")
				step()
			}
			b.ReportMetric(float64((cpu()-before).Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}
