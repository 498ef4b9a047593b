package project

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// A Snapshot is what another machine needs beside a bundle, to make a repository like the
// person's at one commit. Of their git settings it has only who they are.
type Snapshot struct {
	// Top is the person's folder. Base is one more commit that goes along, or "".
	Top, Start, Base string
	// Shallow are the commits whose parents the person lacks.
	Shallow             []string
	UserName, UserEmail string
}

// Snapshot takes two commits' ids.
func (r Repo) Snapshot(ctx context.Context, start, base string) (Snapshot, error) {
	s := Snapshot{Top: r.Top, Start: start, Base: base, Shallow: ReadShallow(r.CommonDir)}
	settings, err := r.Settings(ctx)
	s.UserName, s.UserEmail = settings.Identity()
	return s, err
}

// WriteBundle writes the history of a Snapshot's commits. It refuses a start of which that is not all.
func (r Repo) WriteBundle(ctx context.Context, to io.Writer, s Snapshot) error {
	if err := r.checkSelfContained(ctx, s.Start); err != nil {
		return err
	}
	if err := r.Repo.WriteBundle(ctx, to, map[string]string{"HEAD": s.Start, "refs/koloni/base": cmp.Or(s.Base, s.Start)}, ""); err != nil {
		return fault.Unavailable.Errorf("the repository cannot be packed (%w); if it is a partial clone, use a whole or a shallow one", err)
	}
	return nil
}

func (r Repo) checkSelfContained(ctx context.Context, commit string) error {
	list, err := r.Output(ctx, "", "ls-tree", "-r", "-z", "--full-tree", commit)
	if err != nil {
		return err
	}
	for entry := range strings.SplitSeq(list, "\x00") {
		about, name, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(about, "160000 ") {
			// One that is not set up is an empty folder on both machines.
			if _, err := os.Lstat(filepath.Join(r.Top, name, ".git")); err == nil {
				return fault.Invalid.Errorf("the submodule %q cannot go to a cluster; run the task here, or from a checkout without its submodules", name)
			}
		} else if path.Base(name) == ".gitattributes" && strings.HasPrefix(about, "100") {
			attributes, err := r.Output(ctx, "", "cat-file", "blob", strings.Fields(about)[2])
			if err != nil {
				return err
			}
			for line := range strings.Lines(attributes) {
				if words := strings.Fields(line); slices.Contains(words, "filter=lfs") && words[0][0] != '#' {
					return fault.Invalid.Errorf("%q keeps %.200q in Git LFS, whose files cannot go to a cluster; run the task here", name, words[0])
				}
			}
		}
	}
	return nil
}

// Unpack makes a repository in the new folder top, with Start checked out.
func (s Snapshot) Unpack(ctx context.Context, program git.Program, top string, bundle io.Reader) error {
	repo := program.At(top + "/.git").With("GIT_WORK_TREE=" + top)
	_, pack, err := git.OpenBundle(bundle, "HEAD")
	if err = cmp.Or(err, os.Mkdir(top, 0o755)); err != nil {
		return err
	}
	if err := repo.Stream(ctx, nil, nil, "init", "--quiet", "--template=", "--object-format="+git.ObjectFormat(s.Start)); err != nil {
		return err
	}
	if err := cmp.Or(WriteList(repo.Dir+"/shallow", s.Shallow), repo.Stream(ctx, pack, nil, "index-pack", "--stdin")); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"config", "--", "user.name", s.UserName}, {"config", "--", "user.email", s.UserEmail}, {"checkout", "--quiet", "--detach", s.Start},
	} {
		if err := repo.Stream(ctx, nil, nil, args...); err != nil {
			return err
		}
	}
	return nil
}
