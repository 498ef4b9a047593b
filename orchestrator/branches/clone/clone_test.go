package clone

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

func TestCleanProject(t *testing.T) {
	w := newWorld(t, first+`git tag -a v1 -m One; git branch koloni/w/old; git switch -qc other; put c; commit Second; git switch -q main
		git remote add origin https://ada:MARKER@example.com/x; git update-ref refs/remotes/origin/main HEAD; put .git/hooks/pre-commit MARKER
		git config alias.x MARKER; put a stashed; git stash -q; put ignored MARKER`)
	const fingerprint = `find . -path './.git/objects/*/*' -printf '%p %s\n' -o -printf '%p %s %T@\n' | sort | sha256sum` // git touches the objects that it would write
	before := w.sh(fingerprint)
	b := w.create()
	if w.sh(fingerprint) != before {
		t.Error("the project has changed")
	}
	saved, err := branches.Load(b.Dir, w.program)
	must(t, err)
	if !reflect.DeepEqual(saved, b) || b.Base != "" || b.Start != w.sh("git rev-parse HEAD") || b.Target != "refs/heads/main" {
		t.Errorf("made %+v, saved %+v", b, saved)
	}
	w.lacksMarker(b)
	const listRefs = " for-each-ref --format='%(refname)'"
	w.expect(b, "git"+listRefs+"; git remote", "refs/heads/koloni/w refs/heads/main refs/heads/other refs/tags/v1")
	w.expect(b, "git -C ../quarantine.git"+listRefs+" refs/project/HEAD refs/project/remotes", "refs/project/HEAD refs/project/remotes/origin/main")
	w.sh("git branch -qD other; git reflog expire --expire=now --all; git gc -q --prune=now")
	w.expect(b, "git describe; git switch -q other; cat c; put e; commit Third; git log -1 --format='%an %ae'; git gc -q; git fsck --no-dangling", "v1 text Ada ada@example.com")
}

func TestUncommittedWork(t *testing.T) {
	for name, setUp := range map[string]string{
		"plain":       first,
		"SHA-256":     "git init -q --object-format=sha256;" + first,
		"split index": first + "git config core.splitIndex true; git update-index --index-version 4;",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setUp+`put gone; put run; put becomes-folder; put untracked-now; put assumed; ln -s a link; commit Second
				put a staged; git add a; put a unstaged; put new/"x y"; put intended; git add -N intended; rm gone becomes-folder; put becomes-folder/x
				chmod +x run; ln -sf d/b link; git rm -q --cached untracked-now; put .git/info/exclude untracked-now; put ignored
				put d/ignored; git add -f d/ignored; put ~/.config/git/ignore '*.swp'; put x.swp
				git update-index --assume-unchanged assumed; put assumed other`)
			b := w.create()
			w.expect(b, baseDiff, "M a M assumed D becomes-folder A becomes-folder/x A d/ignored D gone A intended M link A new/x y M run D untracked-now")
			w.expect(b, "cat a; git show HEAD:a; git rev-parse HEAD^; git log -1 --format=%s | grep -o 'never merges'", "unstaged unstaged "+b.Start+" never merges")
			w.expect(b, "ls ignored x.swp untracked-now || true; put y.swp; put untracked-now; git status --porcelain; git -C ../quarantine.git cat-file -t "+b.Base, "commit")
			w.expect(w.derive(b, b.Tip), "cat a; readlink link; test -x run", "unstaged d/b")
		})
	}
}

func TestEditRightAwayIsSeen(t *testing.T) {
	w := newWorld(t, first)
	b, err := w.try()
	must(t, err)
	w.expect(b, `test $(stat -c %Y a) -lt $(stat -c %Y .git/index); put a TEXT; GIT_OBJECT_DIRECTORY=../lent/objects git status --porcelain`, "M a")
}

func TestKindsOfRepository(t *testing.T) {
	const elsewhere = "mkdir ../origin; cd ../origin;" + first + "put far/c far; put a second; commit Second; git config uploadpack.allowFilter true; cd ../project;"
	const conflict = first + "git switch -qc other; put a other; commit Other; git switch -q main; put a main; commit Main;"
	for name, c := range map[string]struct{ setUp, target, script, want string }{
		"no commit":            {"git init -q", "refs/heads/main", "put a; commit First; git rev-list --count HEAD", "1"},
		"no commit, with work": {"git init -q; put a; put b; git add b", "refs/heads/main", "git rev-list --count HEAD; git ls-files", "1 a b"},
		"detached":             {first + "git switch -q --detach", "HEAD", "cat a", "text"},
		"no identity":          {first + "rm ~/.gitconfig", "refs/heads/main", "put c; commit Second; git rev-list --count HEAD", "2"},
		"linked worktree":      {elsewhere + "git -C ../origin worktree add -q -b side ../project; put c", "refs/heads/side", baseDiff + "; test -d .git", "A c"},
		"alternates":           {elsewhere + "git clone -q --shared ../origin .", "refs/heads/main", "git show main^:a", "text"},
		"shallow":              {elsewhere + "git clone -q --depth 1 file://$HOME/origin .; put c", "refs/heads/main", "git rev-list --count HEAD; git -C ../quarantine.git rev-list --count --all", "2 2"},
		"partial":              {elsewhere + "git clone -q --filter=blob:none file://$HOME/origin .; put c", "refs/heads/main", "git gc -q; cat far/c", "far"},
		"partial and sparse": {
			elsewhere + "git clone -q --filter=blob:none --sparse file://$HOME/origin .; git sparse-checkout set --cone --sparse-index d; put c", "refs/heads/main",
			"put e; commit Third; git switch -q main; git status --porcelain; git ls-files far;" + listFiles, "far/c .gitignore a d/b",
		},
		"merging":  {conflict + "! git merge other", "refs/heads/main", baseDiff + "; grep -c === a; ls .git/MERGE_HEAD || true", "M a 1"},
		"rebasing": {conflict + "! git rebase other", "HEAD", baseDiff + "; ls .git/rebase-merge || true", "M a"},
		"line ends": {
			`git init -q; printf 'x\r\n' >committed; commit First; git config core.autocrlf true; printf 'x\r\n' | tee a >b; commit Second; printf 'y\r\n' | tee -a b >>committed`,
			"refs/heads/main", baseDiff + "; touch *; git status --porcelain; wc -c <a; git cat-file -s HEAD:b; git cat-file -s HEAD:committed", "M b M committed 3 4 6",
		},
		"no modes or links": {
			first + "ln -s a link; commit Second; git config core.filemode false; git config core.symlinks false; rm link; git checkout -q link; chmod +x a",
			"refs/heads/main", "git rev-list --count HEAD; cat link", "2 a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.setUp+"\ntrue")
			b := w.create()
			if b.Target != c.target {
				t.Errorf("the target is %s", b.Target)
			}
			child := w.derive(b, b.Tip)
			w.expect(child, listFiles, w.inside(b, listFiles))
			w.sh("rm -rf ../origin .git")
			w.expect(b, c.script, c.want)
		})
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		setUp, folder, include string
		class                  fault.Class
		hint                   string
	}{
		"no repository":      {"put a", "", "x", fault.Invalid, "git init"},
		"subfolder":          {first, "/d", "x", fault.Invalid, "--project"},
		"another's .git":     {"git init -q ../other; put .git 'gitdir: ../other/.git'", "", "x", fault.Invalid, "does not name that folder"},
		"missing object":     {first + "rm -f .git/objects/$(git rev-parse HEAD:a | sed 's,..,&/,')", "", "x", fault.Invalid, "never fetches"},
		"include leads out":  {first, "", "../x", fault.Invalid, "workspace.include"},
		"huge untracked":     {first + "truncate -s 5G huge", "", "x", fault.TooLarge, `"huge"`},
		"huge tracked holes": {first + "truncate -s 5G a", "", "x", fault.TooLarge, `"a"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.setUp)
			w.Project, w.Include = w.Project+c.folder, []string{c.include}
			if _, err := w.try(); !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.hint) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestSecretFilesStayOut(t *testing.T) {
	w := newWorld(t, first+`put .env A=committed; put .npmrc fund=false; put .aws/config; put .env.example; commit Second
		git switch -qc other; put .env A=other; commit Other; git switch -q main
		put .env A=MARKER1; git add .env; put .env A=MARKER2; put .npmrc //example.com/:_authToken=MARKER3
		put d/.env.local A=MARKER4; git add d; put new/.env A=MARKER5; ln new/.env notes.txt; put .aws/config MARKER6
		put .git/info/exclude '*.local'; put .env.local A=MARKER7; git add -f .env.local; git reset -q .env.local; put a changed
		git config core.excludesFile $PWD/.env`)
	w.Include = []string{".env.local"}
	b := w.create()
	w.expect(b, baseDiff, "M a")
	for _, b := range []*branches.Branch{b, w.derive(b, b.Tip)} {
		w.lacksMarker(b)
		w.expect(b, `put a again; git add -A; git stash -q; git switch -q other; git reset -q --hard; git status --porcelain;`+listFiles+`
			git switch -q -; git stash pop -q; commit Mine; git show --format= --name-status`, ".env.example .gitignore a d/b M a")
	}
}

func TestSecretInHistoryKeepsItsObject(t *testing.T) {
	w := newWorld(t, first+"put old A=1; commit Second; git mv old .env; git rm -q --cached .env; git commit -qm Third")
	w.expect(w.create(), "git show HEAD^:old", "A=1")
}

func TestPlantedThingsDoNothing(t *testing.T) {
	w := newWorld(t, first+`put e/f; put pipe; put crypt/x stored; put .gitattributes 'crypt/* filter=crypt'; commit Second
		put ~/outside/b MARKER; rm -r d pipe; ln -s ~/outside d
		git init -q ~/other; (cd ~/other; put x MARKER; commit Other)
		for sub in nested embedded; do git init -q $sub; (cd $sub; put .gitattributes '* filter=x'; put y; commit Nested; touch y
			git config core.fsmonitor "touch ~/ran"; git config filter.x.clean "touch ~/ran"; git config include.path more; mkfifo .git/more
			put .git/objects/info/alternates ~/other/.git/objects); done
		put pointing/.git "gitdir: $HOME/other/.git"; mkdir linked; ln -s ~/other/.git linked/.git
		for sub in embedded pointing linked; do git update-index --add --cacheinfo 160000,$(git rev-parse HEAD | tr 0-9 1),$sub; done
		put crypt/x MARKER; put crypt/new MARKER; mkfifo pipe e/.gitignore e/.gitattributes
		git config filter.crypt.clean "touch ~/ran"; git config filter.crypt.smudge "touch ~/ran"; git config core.fsmonitor "touch ~/ran"`)
	b := w.create()
	w.sh("test ! -e ~/ran")
	w.lacksMarker(b)
	w.expect(b, listFiles+"; cat crypt/x", ".gitattributes .gitignore a crypt/x d e/f embedded/.gitattributes embedded/y stored")
}

func TestSubmodules(t *testing.T) {
	w := newWorld(t, `for name in inner outer unused; do git init -q ../$name; (cd ../$name; put $name; put .env A=1; put .gitignore node_modules; commit First); done
		(cd ../outer; git submodule -q add ../inner deep/inner; commit Inner; put more; commit More)
		`+first+`git submodule -q add --depth 1 file://$HOME/outer lib; git submodule -q add ../unused; git submodule -q update --init --recursive; commit Second
		git submodule -q deinit unused; cd lib; git config remote.origin.url https://a:MARKER@example.com; put .env A=MARKER; put outer dirty; rm more; put node_modules/x`)
	b := w.create()
	if b.Base != "" {
		t.Error("there is a base commit")
	}
	for _, b := range []*branches.Branch{b, w.derive(b, b.Tip)} {
		w.lacksMarker(b)
		w.expect(b, "git submodule status --recursive >../status; cut -c1,42- ../status | cut -d'(' -f1", "lib lib/deep/inner - unused")
		w.expect(b, "cd lib; git rev-list --count HEAD; cat outer;"+listFiles, "1 text .gitignore .gitmodules deep/inner/.gitignore deep/inner/inner more outer")
		if !slices.Equal(b.Dependencies, []string{"lib/node_modules"}) {
			t.Errorf("the dependencies are %q", b.Dependencies)
		}
	}
	w.sh("cd lib; git switch -qc moved; git commit -qm Moved outer; git pack-refs --all")
	w.expect(w.create(), baseDiff+"; cat lib/outer", "M lib dirty")
}

func TestASubmoduleWithAReftable(t *testing.T) {
	testenv.Reftable(t)
	w := newWorld(t, `git config --global init.defaultRefFormat reftable; git init -q ../lib; (cd ../lib; put in; commit First)
		`+first+`git submodule -q add ../lib; commit Second; test -d .git/modules/lib/reftable`)
	w.expect(w.create(), "cat lib/in; git status --porcelain", "text")
}

func TestLFS(t *testing.T) {
	testenv.Program(t, "git-lfs", "git-lfs")
	w := newWorld(t, first+`git lfs install --skip-repo >/dev/null; git lfs track '*.bin' >/dev/null; put same.bin old; commit Old
		put same.bin same; put d/changed.bin; touch empty.bin; commit Second; put d/changed.bin changed; put new.bin new; ln -s a link.bin`)
	b := w.create()
	w.expect(b, baseDiff, "M d/changed.bin A link.bin A new.bin")
	for _, b := range []*branches.Branch{b, w.derive(b, b.Tip)} {
		w.expect(b, "cat same.bin d/changed.bin new.bin; touch *.bin d/*.bin; git status --porcelain", "same changed new")
		w.expect(b, "put mine.bin; commit Mine; git show HEAD:mine.bin HEAD:new.bin | grep -c ^oid; git switch -q --detach main^; cat same.bin", "2 old")
	}
}

func TestDependencies(t *testing.T) {
	w := newWorld(t, first+`printf '%s\n' node_modules/ /env /build /out '/deps/*' '*.gen' .ssh >.gitignore; put vendor/x; put out/tracked; git add -f out; commit Second
		put node_modules/x/node_modules/y; put packages/p/node_modules/x; put env/pyvenv.cfg; put own/pyvenv.cfg; put own/.gitignore '*'; put deps/x
		put build/kept/x; put build/other/x; put build/one.txt; put build/two.txt; put d/x.gen; put out/x; put .ssh/x; put cache/.gitignore '*'; put cache/x`)
	w.Include = []string{"build/kept/", "./build/one.txt", "**/*.gen", "out", ".ssh", "missing"}
	b := w.create()
	for _, b := range []*branches.Branch{b, w.derive(b, b.Tip)} {
		if got := strings.Join(b.Dependencies, " "); got != "build/kept deps env node_modules own packages/p/node_modules" || b.Base != "" {
			t.Errorf("the dependencies are %s, and the base is %q", got, b.Base)
		}
		w.expect(b, listFiles, ".gitignore a build/one.txt cache/.gitignore d/b d/x.gen out/tracked out/x vendor/x")
		w.expect(b, "for d in "+strings.Join(b.Dependencies, " ")+"; do touch $d/x; done; git status --porcelain", "")
	}
}

func TestDeriveFromHostileCommit(t *testing.T) {
	w := newWorld(t, first+"put d/ignored; put d/node_modules/x; put .git/info/exclude node_modules; mkdir ~/outside")
	w.Include = []string{"d/ignored"}
	b := w.create()
	const out = "git rev-parse HEAD | git pack-objects -q --revs --local ../quarantine.git/objects/pack/pack >/dev/null; git rev-parse HEAD"
	commit := w.inside(b, "rm -r d; ln -s "+w.home+"/outside d; commit Link;"+out)
	dropped := w.inside(b, "echo dropped | git -C ../quarantine.git hash-object -w --stdin")
	disguised := w.inside(b, `hooks=$(printf '100755 blob %s\tconfig\n' $(git rev-parse HEAD:a) | git mktree)
		git update-ref HEAD $(git commit-tree -m Disguised $(printf '40000 tree %s\t.git\n' $hooks | git mktree));`+out)
	if _, err := Derive(t.Context(), b, disguised, t.TempDir(), w.Options); err == nil {
		t.Error("a commit with a .git was checked out")
	}
	child := w.derive(b, commit)
	if child.Start != commit || child.Target != b.Ref() || len(child.Dependencies)+len(child.Included) > 0 || w.sh("ls ~/outside") != "" {
		t.Errorf("derived %+v", child)
	}
	w.sh("rm -rf " + b.Dir)
	w.expect(child, "git log --format=%s; git cat-file -t "+dropped+" || true", "Link First")
}

func TestProjectThatKeepsChanging(t *testing.T) {
	w := newWorld(t, first+"put ~/outside/b MARKER; ln -s ~/outside link; put .git/info/exclude link")
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			case <-time.After(100 * time.Microsecond):
			}
			_ = os.WriteFile(w.Project+"/a", []byte(strings.Repeat("x", i%999)), 0o644)
			_ = os.WriteFile(fmt.Sprint(w.Project, "/new", i%3), nil, 0o644)
			_ = os.Remove(fmt.Sprint(w.Project, "/new", (i+1)%3))
			_ = unix.Renameat2(unix.AT_FDCWD, w.Project+"/d", unix.AT_FDCWD, w.Project+"/link", unix.RENAME_EXCHANGE)
		}
	}()
	defer func() { close(stop); <-stopped }()
	for range 5 {
		w.lacksMarker(w.create())
	}
}

func TestGitsFilesBringNothingFromElsewhere(t *testing.T) {
	for name, setUp := range map[string]string{
		"links in .git":        "mkdir -p .git/info; ln -sf ~/private .git/info/exclude; ln -s ~/private .git/info/attributes",
		"the project's choice": "git config core.excludesFile ~/private",
		"a link in the files":  "git config --global core.excludesFile .ignore; ln -s ~/private .ignore",
		"git's settings":       "git config alias.x MARKER; git config --global core.excludesFile .git/config; put .git/info/exclude mine",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, first+"put ~/private MARKER; echo mine >>~/private; put mine MARKER;"+setUp)
			w.lacksMarker(w.create())
		})
	}
	w := newWorld(t, first+"put ~/dotfiles/ignore mine; ln -s dotfiles/ignore ~/link; git config --global core.excludesFile '~/link'")
	w.expect(w.create(), "git check-ignore mine", "mine")
}

func TestNoObjectsOfABlockedPlace(t *testing.T) {
	w := newWorld(t, first+"git init -q ~/.ssh; put .git/objects/info/alternates ~/.ssh/.git/objects")
	if _, err := w.try(); !errors.Is(err, fault.Refused) {
		t.Errorf("got %v", err)
	}
}

func TestAStandInIsNoChange(t *testing.T) {
	w := newWorld(t, first+"put .env A=1; commit Second")
	w.expect(w.create(), "put .env A=stand-in; git status --porcelain", "")
}

func TestDeriveKeepsToItsRoom(t *testing.T) {
	w := newWorld(t, first+"for n in 1 2 3; do head -c 500000 /dev/zero >$n; done; commit Second")
	b := w.create()
	m, err := newMaker(t.Context(), t.TempDir(), w.program, w.Options)
	must(t, err)
	m.room = 1 << 20
	if _, err := m.deriveFrom(t.Context(), b, b.Tip); !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestASubmoduleLendsNoOtherRepository(t *testing.T) {
	w := newWorld(t, first+`git init -q ~/other; (cd ~/other; put x MARKER; commit Other)
		put self/.git 'gitdir: ../.git'; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),self; put c; put .env A=MARKER; git add .env`)
	b := w.create()
	w.lacksMarker(b)
	var trees []string
	for _, id := range []string{b.Start, b.Base} {
		trees = append(trees, w.inside(b, `cd ../quarantine.git; printf '40000 tree %s\t..\n' $(printf '160000 commit `+id+`\tother\n' | git mktree) | git mktree`))
	}
	p, err := project.Open(w.Project, w.program)
	must(t, err)
	must(t, lendMovedSubmodules(t.Context(), b, p, trees[0], trees[1]))
	w.lacksMarker(b)
}
