package clone

import (
	"cmp"
	"context"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// Pinned makes and saves a Branch in dir that has exactly a commit of the project's, and the ignored
// folders of dependencies. target is as in branches.State. If it fails, the caller removes dir.
func Pinned(ctx context.Context, dir string, program git.Program, o Options, target, commit string) (*branches.Branch, error) {
	m, err := newMaker(ctx, dir, program, o)
	if err != nil {
		return nil, err
	}
	b := m.branch
	b.Target, b.Start, b.Pinned = target, commit, true
	refs, err := listRefs(ctx, m.project.Repo, "refs/", "heads", "tags", "remotes")
	if err = cmp.Or(err, m.checkStores()); err != nil {
		return nil, err
	}
	refs["HEAD"] = commit
	top, err := m.newRepo("")
	if err = cmp.Or(err, m.makeQuarantine(refs)); err != nil {
		return nil, err
	}
	if err := m.project.LendTo(ctx, b); err != nil {
		return nil, err
	}
	if err := top.fillAs(ctx, commit); err != nil {
		return nil, err
	}
	return m.finish(ctx, top, refs)
}

// fillAs copies the person's files where they are as in the commit, which is quicker than to check them out.
func (r *repo) fillAs(ctx context.Context, commit string) (err error) {
	if err := r.readCommit(ctx, commit); err != nil {
		return err
	}
	_, spot, err := r.Guard.Survey(mounts.Access{}, r.Project)
	if err = cmp.Or(err, r.staySparse(ctx)); err != nil {
		return err
	}
	if err := r.copyFiles(ctx, spot); err != nil {
		return err
	}
	r.noteHidden(r.hide(r.secret))
	if r.room, err = roomIn(r.dir); err != nil {
		return err
	}
	if missing := r.where(func(f *file) bool { return f.state != same && !f.SkipWorktree && f.Mode != modeSubmodule }); len(missing) > 0 {
		if err := r.reserveFiles(ctx, missing); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.completeAs(ctx, commit), r.withhold(ctx, nil)); err != nil {
		return err
	}
	return r.copySubmodules(ctx)
}
