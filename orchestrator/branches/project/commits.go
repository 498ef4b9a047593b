package project

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
)

// LendCommits is LendTo for only what is in the history of tips, and so for
// nothing that was just staged or stashed. b has been lent the history of had.
func (r Repo) LendCommits(ctx context.Context, b *branches.Branch, tips, had []string) error {
	added, err := blobs.ListAdded(ctx, r.Repo, tips, had)
	if err != nil {
		return err
	}
	pointers, err := added.Pointers(ctx)
	if err = cmp.Or(err, r.lendPointed(ctx, b, pointers), LendAdded(ctx, b, added)); err != nil {
		return err
	}
	shallow := slices.Concat(ReadList(b.Quarantine().Dir+"/shallow"),
		slices.DeleteFunc(ReadShallow(r.CommonDir), func(commit string) bool { return hasParents(ctx, b, commit) }))
	slices.Sort(shallow)
	shallow = slices.Compact(shallow)
	return errors.Join(WriteList(b.Quarantine().Dir+"/shallow", shallow), WriteList(b.Lent()+"/shallow", shallow))
}

// LendTarget lends b the history of the commit that its work would merge into now.
func (r Repo) LendTarget(ctx context.Context, b *branches.Branch) error {
	if b.Pinned {
		return nil
	}
	target, err := r.Line(ctx, "rev-parse", "--verify", "--quiet", b.Target+"^{commit}")
	if git.Exited(err, 1) {
		return nil // it is unborn, or was deleted
	} else if err != nil {
		return err
	}
	if _, err := b.Quarantine().Line(ctx, "cat-file", "-e", target); err == nil {
		return nil
	}
	var had []string
	if _, err := r.Line(ctx, "cat-file", "-e", b.Start); err == nil { // the person may have rewritten it
		had = append(had, b.Start)
	}
	return r.LendCommits(ctx, b, []string{target}, had)
}

// LendAdded puts objects in b's lent folder.
func LendAdded(ctx context.Context, b *branches.Branch, added blobs.Added) error {
	objects, args := b.Lent()+"/objects", []string{"index-pack", "--stdin"}
	if promised, _ := filepath.Glob(objects + "/pack/*.promisor"); len(promised) > 0 {
		args = append(args, "--promisor")
	}
	return added.Pack(ctx, func(pack io.Reader) error {
		return b.Quarantine().With("GIT_OBJECT_DIRECTORY="+objects).Stream(ctx, pack, nil, args...)
	})
}

func (r Repo) lendPointed(ctx context.Context, b *branches.Branch, pointers []blobs.Pointer) error {
	lfs := r.resolvedLFSStore(ctx)
	for _, p := range pointers {
		source, entries, err := list(filepath.Dir(haul.LFSFile(lfs, p.Hash)))
		if source != nil {
			entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() != p.Hash })
			_, err = linkFiles(source, entries, filepath.Dir(haul.LFSFile(b.Lent()+"/lfs/objects", p.Hash)))
			source.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
