package clone

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// Git's modes.
const (
	modeFile       = 0o100644
	modeExecutable = 0o100755
	modeLink       = 0o120000
	modeSubmodule  = 0o160000
)

const maxSubmodules = 1000

// A repo is the clone, or a submodule in it, while it is made.
type repo struct {
	*maker
	// prefix is its path in the project with a final slash, or "" for the clone itself.
	prefix string
	dir    string
	// git writes its objects to the lent folder.
	git   git.Repo
	files map[string]*file
	// secret are the paths that a walk has left out, and submodules those that it has found.
	secret     []string
	submodules map[*file]mounts.Spot
	// hidden are the tracked files among the secret.
	hidden []string
	// isSparse says that it lacks files which the person has not checked out either.
	isSparse bool
}

// A file is a path that is tracked, or is about to be.
type file struct {
	gitrepo.Entry
	state state
}

// A state is how a file in the clone compares with its entry.
type state uint8

const (
	absent state = iota
	same
	// differs is also for a file that only line ends or a filter make differ.
	differs
)

func (m *maker) newRepo(prefix string) (*repo, error) {
	if len(m.repos) > maxSubmodules {
		return nil, fault.TooLarge.Errorf("the project has more than %d submodules; git submodule deinit those that the work does not need", maxSubmodules)
	}
	r := &repo{maker: m, prefix: prefix, dir: filepath.Join(m.branch.Dir, "making", prefix), submodules: map[*file]mounts.Spot{}}
	r.git = m.branch.Git.At(r.dir+"/.git").With("GIT_WORK_TREE="+r.dir, "GIT_OBJECT_DIRECTORY="+m.branch.Lent()+"/objects",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=checkout.workers", "GIT_CONFIG_VALUE_0=0")
	m.repos = append(m.repos, r)
	if err := m.makeGitFolder(r.git.Dir, branches.LentPath+"/objects", m.plainConfig()); err != nil || !r.isTop() {
		return r, err
	}
	return r, writeFiles(r.git.Dir, map[string]string{"info/attributes": m.sharedFile(m.project.CommonDir + "/info/attributes")})
}

func (r *repo) isTop() bool { return r.prefix == "" }

// takesWork reports whether what the person has not committed comes along.
func (r *repo) takesWork() bool { return r.isTop() && !r.branch.Pinned }

// own returns those of the project's paths that lie in the repo, relative to that.
func (r *repo) own(paths []string) (own []string) {
	for _, path := range paths {
		if path, is := strings.CutPrefix(path, r.prefix); is {
			own = append(own, path)
		}
	}
	return own
}

// run gives paths to a command that takes them with --stdin. Git reads attributes from the current folder.
func (r *repo) run(ctx context.Context, files []*file, args ...string) (string, error) {
	if len(files) == 0 {
		return "", nil
	}
	var paths strings.Builder
	for _, f := range files {
		paths.WriteString(f.Path + "\x00")
	}
	return r.git.Output(ctx, paths.String(), slices.Concat([]string{"-C", r.dir}, args)...)
}

// readIndex has git do it, which knows split and sparse indexes.
func (r *repo) readIndex(ctx context.Context, from git.Repo) error {
	list, err := from.Output(ctx, "", "ls-files", "-z", "--stage", "-t", "--full-name")
	if err != nil {
		return err
	}
	r.files = make(map[string]*file, strings.Count(list, "\x00"))
	for line := range strings.SplitSeq(list, "\x00") {
		if line == "" {
			continue
		}
		about, path, _ := strings.Cut(line, "\t")
		fields := strings.Fields(about) // tag, mode, id, stage
		if len(fields) != 4 {
			return fmt.Errorf("git ls-files printed %q", line)
		}
		f := &file{Entry: gitrepo.Entry{Path: path, SkipWorktree: fields[0] == "S"}}
		if err := f.set(fields[1], fields[2]); err != nil {
			return err
		}
		r.files[path] = f
	}
	return nil
}

// readCommit is by way of read-tree, which refuses paths such as .git and "..".
func (r *repo) readCommit(ctx context.Context, commit string) error {
	if _, err := r.git.Line(ctx, "read-tree", commit); err != nil {
		return r.incomplete(err)
	}
	return r.readIndex(ctx, r.git)
}

func (f *file) set(mode, id string) error {
	number, err := strconv.ParseUint(mode, 8, 32)
	bytes, idErr := hex.DecodeString(id)
	f.Mode, f.ID = uint32(number), string(bytes)
	return cmp.Or(err, idErr)
}

// where returns the files that pass a test, in the order of an index.
func (r *repo) where(test func(*file) bool) (files []*file) {
	for _, f := range r.files {
		if test(f) {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b *file) int { return strings.Compare(a.Path, b.Path) })
	return files
}

func (r *repo) writeIndex() error {
	var entries []*gitrepo.Entry
	for _, f := range r.where(func(f *file) bool { return f.ID != "" }) {
		entries = append(entries, &f.Entry)
	}
	return os.WriteFile(r.git.Dir+"/index", gitrepo.Index(entries, r.newHash()), 0o644)
}

// writeTree also notes the trees in the index, which spares git status comparing it with HEAD.
func (r *repo) writeTree(ctx context.Context) (string, error) {
	args := []string{"write-tree"}
	if len(r.where(func(f *file) bool { return f.SkipWorktree })) > 0 {
		args = append(args, "--missing-ok") // a partial clone does not have those
	}
	tree, err := r.git.Line(ctx, args...)
	return tree, r.incomplete(err)
}
