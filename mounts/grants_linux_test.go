package mounts

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestGrants(t *testing.T) {
	const repo = `git init -q --template=; mkdir .git/hooks; `
	for _, c := range []struct {
		name, script, read, write, want string
		opens                           bool
	}{
		{"read a secret", `put .env; put a/.env`, ".env", "", ".env=ro a/.env=hidden", false},
		{"read a linked secret", `put prod; ln -s prod .env`, ".env", "", ".env=ro prod=ro", false},
		{"read in a secret folder", `put .aws/a/x; put .aws/a/y; put .aws/z`, ".aws/a/x", "", ".aws=ro .aws/a/y=hidden .aws/z=hidden", false},
		{"an ordinary folder opens nothing", `put a/.env; put a/CLAUDE.md`, ".", "a", "a/.env=hidden a/CLAUDE.md=ro", false},
		{"write a secret", `put .env`, "", ".env", "", true},
		{"write a steering folder", `put .claude/CLAUDE.md; put .claude/.env`, "", ".claude", ".claude/.env=hidden", true},
		{"write in a steering folder", `put .github/a; put .github/b`, "", ".github/a", ".github=ro .github/a=rw", true},
		{"write a missing file there", `put .github/w/a; put .github/b`, "", ".github/w/new", ".github=ro .github/w=rw .github/w/a=ro", true},
		{"write .git", repo, "", ".git", ".git/config=ro .git/hooks=ro", true},
		{"write .git with hooks elsewhere in it", repo + `mkdir .git/h; git config core.hooksPath .git/h`, "", ".git", ".git/config=ro .git/hooks=ro .git/h=ro", true},
		{"write .git with a worktree", repo + `git commit -qm x --allow-empty; git worktree add -q ../wt`, "", ".git", ".git/config=ro .git/hooks=ro .git/worktrees/wt/commondir=ro .git/worktrees/wt/gitdir=ro", true},
		{"write .git, which appends to the reflog", repo + pullWithPassword, "", ".git", ".git/config=ro .git/hooks=ro", true},
		{"read the reflog", repo + pullWithPassword, ".git/logs", "", ".git=ro", false},
		{"read a reflog outside", `git init -q ../r; cd ../r; ` + pullWithPassword, "../r", "", "../r=ro ../r/.git/logs=hidden", false},
		{"read outside", `put ../data/x/.env; put ../data/CLAUDE.md; mkfifo ../data/p`, "../data", "", "../data=ro ../data/x/.env=hidden ../data/p=hidden", false},
		{"read a repository outside", `git init -q ../r; git -C ../r config http.extraheader made-up`, "../r", "", "../r=ro ../r/.git/config=cleaned", false},
		{"read around blocked places", `put ../.config/gh/hosts.yml`, "../.config", "", "../.config=ro ../.config/gh=hidden", false},
		{"read a file outside", `put ../notes`, "../notes", "", "../notes=ro", false},
		{"write outside", `put ../out/.env; put ../out/CLAUDE.md`, "", "../out", "../out=rw ../out/.env=hidden ../out/CLAUDE.md=ro", false},
		{"write within a read", `put ../d/out/x; put ../d/.env`, "../d ../d/.env", "../d/out", "../d=ro ../d/out=rw", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.script)
			p := w.wantPlan(Access{Read: w.paths(strings.Fields(c.read)...), Write: w.paths(strings.Fields(c.write)...)}, c.want)
			if p.OpensProtected != c.opens {
				t.Errorf("OpensProtected is %v", p.OpensProtected)
			}
		})
	}
}

func TestRefusedGrants(t *testing.T) {
	w := newWorld(t, `put ../.ssh/id; put ../data/x; put .env; ln -s ../data out; ln -s .env notes; ln -s .ssh ../keys; ln -s loop loop; mkfifo p`)
	g := w.open()
	for _, c := range []struct {
		path  string
		class error
		text  string
	}{
		{"../.ssh/id", fault.Refused, "blocked place"},
		{"../.SSH", fault.Refused, "blocked place"},
		{"../keys", fault.Refused, "blocked place"},
		{"../koloni/state", fault.Refused, "blocked place"},
		{"/proc/self", fault.Refused, "blocked place"},
		{"..", fault.Refused, "home folder"},
		{"/", fault.Refused, "home folder"},
		{"out/x", fault.Refused, w.home + "/data/x"},
		{"notes", fault.Refused, `protected path ".env"`},
		{"p", fault.Refused, "pipe"},
		{"loop", fault.Invalid, "correct the links"},
		{"../missing", fault.Invalid, "make it first"},
	} {
		for _, access := range []Access{{Read: w.paths(c.path)}, {Write: w.paths(c.path)}} {
			_, err := g.Plan(access)
			wantError(t, err, c.class, c.text)
		}
	}
}

func TestGrantedPathsAreNotHeld(t *testing.T) {
	w := newWorld(t, `git init -q --template=; put ../out/x`)
	c := w.begin(Access{Write: w.paths(".envrc", ".github/workflows/ci.yml", ".git", "../out")})
	w.unseen(`put .envrc; put .github/workflows/ci.yml; put .github/workflows/other.yml; put .mcp.json; put ../out/.envrc
		git add .envrc; git commit -qm x; git branch config; put .git/hooks/pre-push; put .git/modules/m/config; put .git/commondir .`)
	c.end(".github/workflows/other.yml .mcp.json .git/hooks .git/modules/m/config .git/commondir " + w.home + "/out/.envrc")
	if !w.exists(".envrc") || !w.exists(".github/workflows/ci.yml") {
		t.Error("a granted file is gone")
	}
}

func TestANewRepositoryIsHeldWhole(t *testing.T) {
	for _, write := range []string{".", ".git"} {
		w := newWorld(t, "")
		c := w.begin(Access{Write: w.paths(write)})
		w.unseen(`git init -q`)
		if reason := c.end(".git")[0].Reason; !strings.Contains(reason, "on the host") {
			t.Errorf("with --write %s, held as %q", write, reason)
		}
	}
	w := newWorld(t, "")
	c := w.begin(Access{Write: w.paths(".git", ".git/config", ".git/hooks")})
	w.sh(`git init -q`)
	c.end("")
}

func TestEveryCommandNeedsTheGrant(t *testing.T) {
	w := newWorld(t, "")
	other, granted := w.begin(Access{}), w.begin(Access{Write: w.paths(".envrc")})
	w.sh(`put .envrc`)
	granted.end(".envrc")
	other.end(".envrc")
}

func TestAGrantDoesNotFollowItsFile(t *testing.T) {
	w := newWorld(t, `put .github/x; put .env`)
	c := w.begin(Access{Write: w.paths(".github", ".env", ".git", ".git/config")})
	w.sh(`mv .github .claude; ln .env CLAUDE.md; put .git 'gitdir: x'`)
	c.end(".claude CLAUDE.md .git")
}

func TestReadOutsideIsKeptCurrent(t *testing.T) {
	w := newWorld(t, `put ../data/x`)
	c := w.begin(Access{Read: w.paths("../data")})
	w.sh(`put ../data/new/.env`)
	c.wantRemounts("../data/new/.env=hidden")
	c.end("")
}

func TestLinkedWorktree(t *testing.T) {
	w := newWorld(t, `git init -q --template= ../main; cd ../main; git commit -qm x --allow-empty
		git config remote.o.url https://made-up@example.com/r; git worktree add -q ../project`)
	const git = "../main/.git"
	p := w.wantPlan(Access{}, ".git=ro "+git+"=ro "+git+"/config=cleaned")
	if hint := p.Hint(w.project, []byte(w.path(git+"/index.lock")+": Read-only file system")); !strings.Contains(hint, `--write ".git"`) {
		t.Errorf("hint %q", hint)
	}
	write := Access{Write: w.paths(".git")}
	w.wantPlan(write, ".git=ro "+git+"=rw "+git+"/config=cleaned "+git+"/worktrees/project/commondir=ro "+git+"/worktrees/project/gitdir=ro")
	c := w.begin(write)
	w.sh(`git commit -qm y --allow-empty; put ../main/.git/worktrees/project/config.worktree`)
	c.end(w.path(git + "/worktrees/project/config.worktree"))
}

func TestSubmoduleCheckout(t *testing.T) {
	w := newWorld(t, `git init -q ../lib; git -C ../lib commit -qm x --allow-empty
		git init -q; git -c protocol.file.allow=always submodule -q add ../lib sub; git -C sub config http.extraheader made-up`)
	w.wantPlan(Access{}, ".git=ro sub/.git=ro .git/modules/sub/config=cleaned")
	w.project, w.state, w.guard = w.path("sub"), w.state+"2", nil
	w.wantPlan(Access{}, ".git=ro ../.git/modules/sub=ro ../.git/modules/sub/config=cleaned")
}

func TestHostileGitFileMountsNothing(t *testing.T) {
	const other = `git init -q ../other; git -C ../other commit -qm x --allow-empty; git -C ../other worktree add -q ../wt; `
	for script, want := range map[string]string{
		`put .git 'gitdir: ../other/.git'`:              ".git=ro",
		`put .git 'gitdir: ../other/.git/worktrees/wt'`: ".git=ro",
		`put .git 'gitdir: /'`:                          ".git=ro",
		`ln -s ../wt/.git .git`:                         ".git=ro",
		`put .git 'gitdir: worktrees/w'; put worktrees/w/HEAD; put worktrees/w/gitdir $PWD/.git; put worktrees/w/commondir ../../../other/.git`: ".git=ro worktrees/w=ro",
	} {
		newWorld(t, other+script).wantPlan(Access{}, want)
	}
}
