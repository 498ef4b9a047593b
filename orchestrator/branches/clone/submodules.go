package clone

import (
	"cmp"
	"context"
	"encoding/hex"
	"os"
	"slices"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// submodulesShallow names the list for all submodules, whose objects lie among the project's.
func submodulesShallow(b *branches.Branch) string { return b.Lent() + "/shallow-submodules" }

// copySubmodules brings those that the walk has found. One that is not set up stays an empty folder.
func (r *repo) copySubmodules(ctx context.Context) error {
	for f, spot := range r.submodules {
		if f.state != same {
			if err := r.makeFolder(f.Path); err != nil {
				return err
			}
		}
		f.state, f.SkipWorktree = same, false
		head, err := r.lendSubmodule(ctx, r.Project+"/"+r.prefix+f.Path)
		if err != nil {
			return err
		}
		if len(head) != 2*len(f.ID) {
			continue
		}
		// Only the clone itself has a base commit, which can record that a submodule has moved.
		if recorded := objectID(f.ID).String(); !r.takesWork() && r.hasCommit(ctx, recorded) {
			head = recorded
		} else if r.branch.Pinned {
			continue
		} else if r.isTop() {
			id, _ := hex.DecodeString(head)
			f.ID = string(id)
		}
		if err := r.copySubmodule(ctx, f, head, spot); err != nil {
			return err
		}
	}
	return nil
}

func (r *repo) hasCommit(ctx context.Context, id string) bool {
	kind, _ := r.git.Line(ctx, "cat-file", "-t", id)
	return kind == "commit"
}

// lendSubmodule returns the HEAD of the repository in a folder, or "". It only
// reads files, since git would obey that repository's settings.
func (m *maker) lendSubmodule(ctx context.Context, top string) (head string, err error) {
	gitDir := top + "/.git"
	stores := []string{gitDir + "/objects"}
	if info, _ := nofollow.Stat(gitDir); info.IsRegular() {
		// It could name any other repository of the person's, or the project's own, of which not all is lent.
		if gitDir = nofollow.Trace(gitrepo.At(top).GitDir).Target; gitDir == m.project.CommonDir || !pathkind.Within(gitDir, m.project.CommonDir) {
			return "", nil
		}
		stores = project.Stores(gitDir + "/objects")
	}
	if head, err = m.headOf(ctx, gitDir); head == "" {
		return "", err
	}
	list := submodulesShallow(m.branch)
	shallow := slices.Concat(project.ReadList(list), project.ReadShallow(gitDir))
	return head, cmp.Or(project.LendStores(ctx, m.branch, stores, gitDir+"/lfs/objects"), project.WriteList(list, shallow))
}

// headOf shows git a reftable in a folder of koloni's, without the settings that lie beside it.
func (m *maker) headOf(ctx context.Context, gitDir string) (string, error) {
	if info, _ := nofollow.Stat(gitDir + "/reftable"); !info.IsDir() {
		return gitrepo.Head(gitDir), nil
	}
	dir, err := os.MkdirTemp(m.branch.Dir, "refs")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	config := map[string]string{"core.repositoryformatversion": "1", "extensions.refstorage": "reftable"}
	if err := cmp.Or(m.makeGitFolder(dir, "", config), os.Symlink(gitDir+"/reftable", dir+"/reftable")); err != nil {
		return "", err
	}
	head, _ := m.branch.Git.At(dir).Line(ctx, "rev-parse", "--verify", "--quiet", "HEAD") // it may have no commit
	return head, nil
}

// copySubmodule makes it as it is in a commit. The walk spares most of the checkout, and finds secrets and dependencies.
func (r *repo) copySubmodule(ctx context.Context, f *file, commit string, spot mounts.Spot) error {
	sub, err := r.newRepo(r.prefix + f.Path + "/")
	if err != nil {
		return err
	}
	if err := sub.readCommit(ctx, commit); err != nil {
		return err
	}
	if err := sub.copyFiles(ctx, spot); err != nil {
		return err
	}
	sub.noteHidden(sub.hide(sub.secret))
	if err := sub.completeAs(ctx, commit); err != nil {
		return err
	}
	return sub.copySubmodules(ctx)
}
