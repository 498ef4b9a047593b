package clone

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// A maker makes one Branch.
type maker struct {
	Options
	branch   *branches.Branch
	project  project.Repo
	settings project.Settings
	// namesExcludes says that core.excludesFile is the project's choice.
	namesExcludes bool
	// room is how many more bytes may be checked out.
	room int64
	// latest is the newest time that a file may bear. Git rereads, each time, every
	// file that is of the same second as the index.
	latest unix.Timespec
	// repos are the clone and its submodules.
	repos []*repo

	// These count the files that git does not track.
	extraFiles, extraBytes atomic.Int64
	mu                     sync.Mutex // guards the Branch's lists, and a repo's, during a walk
}

func newMaker(ctx context.Context, dir string, program git.Program, o Options) (*maker, error) {
	p, err := project.Open(o.Project, program)
	if err != nil {
		return nil, err
	}
	if o.Include, err = cleanIncludes(o.Include); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil { // from here on no link is followed
		return nil, err
	}
	settings, err := p.Settings(ctx)
	return &maker{
		Options: o, project: p, settings: settings, namesExcludes: namesExcludes(ctx, p, settings), room: math.MaxInt64,
		latest: unix.NsecToTimespec(time.Now().Add(-2 * time.Second).UnixNano()),
		branch: &branches.Branch{Dir: dir, Git: program, State: branches.State{Name: o.Name, Project: o.Project}},
	}, err
}

func (m *maker) makeQuarantine(refs refs) error {
	return cmp.Or(os.MkdirAll(m.branch.Lent()+"/objects/pack", 0o755), m.makeGitFolder(m.branch.Quarantine().Dir, "../../lent/objects", map[string]string{"core.bare": "true"}),
		writeFiles(m.branch.Quarantine().Dir, map[string]string{"packed-refs": refs.packed(projectRefs)}))
}

// makeGitFolder is git init without a process, a template or the host's defaults.
func (m *maker) makeGitFolder(dir, alternate string, config map[string]string) error {
	for _, folder := range []string{"objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"} {
		if err := os.MkdirAll(dir+"/"+folder, 0o755); err != nil {
			return err
		}
	}
	return writeFiles(dir, map[string]string{"HEAD": "ref: " + m.branch.Ref() + "\n", "objects/info/alternates": alternate + "\n", "config": m.formatConfig(config)})
}

func (m *maker) formatConfig(config map[string]string) string {
	all := map[string]string{"core.repositoryformatversion": "0"}
	if m.isSHA256() {
		all["core.repositoryformatversion"], all["extensions.objectformat"] = "1", "sha256"
	}
	maps.Copy(all, config)
	return gitrepo.FormatConfig(all)
}

// writeFiles writes those that have a text.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		if text == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (m *maker) sortPaths() {
	for _, paths := range [][]string{m.branch.Dependencies, m.branch.Included, m.branch.Hidden} {
		slices.Sort(paths)
	}
}

// incomplete is for an error of git's that a missing object would explain.
func (m *maker) incomplete(err error) error {
	if err == nil || git.Exited(err, -1) || fault.IsDiskFull(err) {
		return err
	}
	return fault.Invalid.Errorf("the repository in %q lacks something that the workspace needs, and koloni never fetches (%w); "+
		"in a partial clone or a submodule, check the commit out once so that git fetches its files, or else run git fsck", m.Project, err)
}

// An objectID is a hash, as bytes.
type objectID string

func (id objectID) String() string { return hex.EncodeToString([]byte(id)) }

func (m *maker) isSHA256() bool { return m.settings["extensions.objectformat"] == "sha256" }

func (m *maker) newHash() hash.Hash {
	if m.isSHA256() {
		return sha256.New()
	}
	return sha1.New()
}

// newObject returns a hash that gives an object's id, once it has been given the content.
func (m *maker) newObject(kind string, size int64) hash.Hash {
	sum := m.newHash()
	fmt.Fprintf(sum, "%s %d\x00", kind, size)
	return sum
}

func (m *maker) idOf(kind string, content []byte) objectID {
	sum := m.newObject(kind, int64(len(content)))
	sum.Write(content)
	return objectID(sum.Sum(nil))
}
