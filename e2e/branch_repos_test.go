package e2e

import (
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestABranchOfALinkedWorktree(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh("git worktree add -q -b topic ../linked").ok()
	u.project = u.root + "/linked"
	u.work("echo work >work; git add -A && git commit -m x")
	u.koloni("merge", "w").ok().says("into topic")
	u.sh("cat work; git status --porcelain; git log --format=%s; cd ../project; git log --format=%s; ls").ok().prints("work\nx\nStart\nStart\nREADME\n")
}

func TestABranchWithNestedSubmodules(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`set -e; git config --global protocol.file.allow always
		for r in inner outer; do git init -q ../$r; echo $r >../$r/file; git -C ../$r add .; git -C ../$r commit -qm Start; done
		git -C ../outer submodule -q add ../inner; git -C ../outer commit -qm Inner
		git submodule -q add ../outer; git submodule -q update --init --recursive; git commit -qm Outer`).ok()
	const pointers = "set -eo pipefail; git submodule status --recursive | cut -c-42; git status --porcelain"
	before := u.sh(pointers).ok().stdout
	u.work(pointers + "; cat outer/file outer/inner/file; touch work").quiet().prints(before + "outer\ninner\n")
	u.koloni("merge", "w").ok().says("1 file")
	u.sh(pointers + "; test -e work").ok().prints(before)
}

func TestABranchWithLFS(t *testing.T) {
	testenv.Program(t, "git-lfs", "git-lfs")
	t.Parallel()
	u := newUser(t)
	u.sh("git lfs install --skip-repo && git lfs track '*.bin' && echo old >old.bin && git add . && git commit -qm LFS").ok()
	u.work(`cat old.bin; touch old.bin; git status --porcelain; echo new >new.bin; git add .; git commit -qm New
		git show HEAD:new.bin | grep -c '^oid sha256:'; echo changed >old.bin`).quiet().prints("old\n1\n")
	u.koloni("merge", "w").ok()
	u.koloni("discard", "w").ok()
	u.sh("git status --porcelain; cat *.bin; git show HEAD:old.bin | grep -c ^oid; rm *.bin; git checkout -q .; cat *.bin").ok().prints("new\nchanged\n1\nnew\nchanged\n")
}

func TestABranchOfAShallowClone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`git commit -q --allow-empty -m Second && git clone -q --depth 1 "file://$PWD" ../shallow`).ok()
	u.project = u.root + "/shallow"
	u.work("git log --format=%s; touch work").quiet().prints("Second\n")
	u.koloni("merge", "w").ok()
	u.sh("git fsck && git rev-list --count HEAD && git ls-files").ok().prints("2\nREADME\nwork\n")
}

func TestABranchOfARepositoryWithNoCommit(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh("rm -rf .git && git init -q -b main").ok()
	u.work("cat README; touch work").quiet().prints("A project.\n")
	u.koloni("merge", "w").ok()
	u.sh("git fsck && git rev-list --count main && git ls-files && git status --porcelain").ok().prints("1\nwork\n?? README\n")
}

func TestSwitchingToABranchThatChangesEditorSettings(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".vscode/settings.json", "{}\n")
	u.sh(`git add . && git commit -qm Editor && git switch -qc wide && echo '{"wide": true}' >.vscode/settings.json && git commit -qam Wide && git switch -q main`).ok()
	u.work("git switch -q wide; cat .vscode/settings.json; git status --porcelain").quiet().prints(`{"wide": true}` + "\n")
	finding := u.stoppedBy("steering-file", ".vscode/settings.json")
	u.koloni("merge", "w", "--accept", finding.ID).ok()
	u.sh("cat .vscode/settings.json").shows("wide")
}
