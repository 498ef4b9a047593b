package merge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

const (
	journalName = "merge.journal"
	// lockWait is how long a lock of git's is given to go away by itself.
	lockWait = time.Second
	lockPoll = 10 * time.Millisecond
)

// A journal says what a merge is about to do. How far it got shows in which files
// the stage still has, so nothing is written to the journal while the project is
// half changed. The merge counts from the moment that the index is replaced.
type journal struct {
	// Name is of this merge alone.
	Name                  string
	Ref, From, To, Reason string
	// Tip and Base are what the Branch records once the ref has moved.
	Tip, Base string
	Keep      bool
	Began     time.Time

	// Stage is the folder of the files before and after their move, or "" if only the ref moves.
	Stage string
	// Ready says that the stage and the next index are whole.
	Ready bool
	Steps []step
	// Was holds the changed paths as they are in From.
	Was        []earlier
	Submodules []name
}

type earlier struct {
	Path  name
	Entry entry
}

// A name is a path that JSON keeps whole, even if it is not UTF-8.
type name string

func (n name) MarshalText() ([]byte, error) { return []byte(strconv.Quote(string(n))), nil }

func (n *name) UnmarshalText(text []byte) error {
	unquoted, err := strconv.Unquote(string(text))
	*n = name(unquoted)
	return err
}

// A step adds, replaces or deletes one file.
type step struct {
	Number        int
	Path          name
	Before, After fingerprint
	// Staged is what the index had.
	Staged entry
	// Folders are those above it that were not there, and that no earlier step makes.
	Folders []name

	// displaces says that an empty folder must give way.
	displaces bool
	// guarded is for a file that the Guard must put in place, and regular for one that can be overwritten.
	guarded, regular bool
	content          []byte
}

// These are the step's files in the stage.
func (s step) new() string    { return fmt.Sprint("new-", s.Number) }
func (s step) old() string    { return fmt.Sprint("old-", s.Number) }
func (s step) backup() string { return fmt.Sprint("backup-", s.Number) }

func (plan *Plan) newJournal(ref, from string) *journal {
	j := &journal{
		Name: "koloni-merge-" + strings.ToLower(rand.Text()[:12]), Ref: ref, From: from, To: plan.Result,
		Reason: "koloni: merge " + plan.branch.Name, Tip: plan.tip, Began: time.Now(),
	}
	if plan.included != "" {
		j.Base = plan.branch.Base
	}
	return j
}

func (j *journal) save(b *branches.Branch) error {
	text, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(b.Dir, journalName), text, 0o600, renameio.WithTempDir(b.Dir))
}

// Recover finishes or rolls back a Land or a Keep that was killed. It keeps what the person has done since.
func Recover(ctx context.Context, b *branches.Branch, p project.Repo) error {
	text, err := os.ReadFile(filepath.Join(b.Dir, journalName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var j journal
	if err == nil {
		err = json.Unmarshal(text, &j)
	}
	if err == nil {
		err = j.clearRefLocks(p)
	}
	if err == nil {
		_, err = j.settle(ctx, b, p)
	}
	if err != nil {
		return fmt.Errorf("recover from the merge of %s that was cut short: %w", b.Name, err)
	}
	return nil
}

func (j *journal) folder(p project.Repo) string    { return filepath.Join(p.Dir, j.Name) }
func (j *journal) nextIndex(p project.Repo) string { return j.folder(p) + "/index" }

// lockIndex takes git's own lock, with a file that Recover can tell from anyone else's.
func (j *journal) lockIndex(ctx context.Context, p project.Repo) error {
	lock := j.folder(p) + "/lock"
	err := os.WriteFile(lock, []byte(j.Name), 0o644)
	for end := time.Now().Add(lockWait); err == nil; time.Sleep(lockPoll) {
		if err = moveToFree(lock, p.Dir+"/index.lock"); !errors.Is(err, fs.ErrExist) {
			return err
		} else if err = ctx.Err(); time.Now().After(end) {
			return fmt.Errorf("another git holds %s/index.lock: %w", p.Dir, errChanged)
		}
	}
	return err
}

// clearRefLocks removes what a git update-ref left that was killed along with koloni.
func (j *journal) clearRefLocks(p project.Repo) error {
	locks := []string{p.Dir + "/HEAD.lock", p.Dir + "/reftable/tables.list.lock", p.CommonDir + "/reftable/tables.list.lock"}
	if j.Ref != "HEAD" {
		locks = append(locks, filepath.Join(p.CommonDir, j.Ref+".lock"))
	}
	for _, lock := range locks {
		first, err := nofollow.Stat(lock)
		// A file system's clock is coarser than this one.
		if err != nil || first.Changed < j.Began.Add(-2*time.Second).UnixNano() {
			continue
		}
		stays := func() bool { now, _ := nofollow.Stat(lock); return now == first }
		for end := time.Now().Add(lockWait); stays() && time.Now().Before(end); {
			time.Sleep(lockPoll)
		}
		if text := strings.TrimSpace(lines(lock)); stays() && (text == "" || text == j.To) {
			if err := os.Remove(lock); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *journal) moveRef(ctx context.Context, p project.Repo) error {
	ref, err := holdRef(ctx, p, j.Ref, j.From, j.To, j.Reason)
	if err != nil {
		return err
	}
	return ref.move()
}

// settle leaves the project as before or merged, and clears up. It can be cut short, and run again.
func (j *journal) settle(ctx context.Context, b *branches.Branch, p project.Repo) (merged bool, err error) {
	if j.Stage == "" {
		merged, err = j.hasMoved(ctx, p)
	} else if j.Ready {
		merged, err = j.settleFiles(ctx, p)
	}
	// The project is whole by now. On a full disk what follows can fail, and must not keep git locked.
	if text, _ := nofollow.Read(p.Dir+"/index.lock", 100); err == nil && string(text) == j.Name {
		err = os.Remove(p.Dir + "/index.lock")
	}
	if err == nil && merged {
		err = j.record(b)
	}
	if err == nil && j.Ready {
		// A stage that is half deleted must not be taken for one that was used.
		j.Ready, j.Steps, j.Was = false, nil, nil
		err = j.save(b)
	}
	if err == nil && j.Stage != "" {
		err = cmp.Or(os.RemoveAll(j.Stage), os.RemoveAll(j.folder(p)))
	}
	if err != nil {
		return false, err
	}
	return merged, os.Remove(filepath.Join(b.Dir, journalName))
}

func (j *journal) hasMoved(ctx context.Context, p project.Repo) (bool, error) {
	now, err := resolve(ctx, p, j.Ref)
	if err != nil {
		return false, err
	}
	return isAncestor(ctx, p, j.To, now)
}

func (j *journal) record(b *branches.Branch) error {
	if b.Merged, b.Result = j.Tip, j.To; j.Keep {
		b.Kept, b.KeptTip = j.To, j.Tip
	} else if j.Tip != "" && j.Tip != b.Base && j.Tip != b.Start && !slices.Contains(b.Landed, j.Tip) {
		b.Landed, b.LandedBase = append(b.Landed, j.Tip), cmp.Or(j.Base, b.LandedBase)
	}
	return b.Save()
}

func (j *journal) settleFiles(ctx context.Context, p project.Repo) (merged bool, err error) {
	top, err := openPlace(p.Top)
	if err != nil {
		return false, err
	}
	defer top.close()
	stage, err := openPlace(j.Stage)
	if errors.Is(err, fs.ErrNotExist) { // the person has cleared up
		return j.hasMoved(ctx, p)
	} else if err != nil {
		return false, err
	}
	defer stage.close()
	if exists(j.nextIndex(p)) {
		return false, j.rollBack(ctx, p, top, stage)
	}
	if merged, err = j.hasMoved(ctx, p); err == nil && !merged {
		merged, err = j.finish(ctx, p)
	}
	if err != nil {
		return false, err
	}
	for _, s := range j.Steps {
		if old := stage.file(s.old()); exists(old) && !isStill(old, s.Before) {
			err = cmp.Or(err, j.rescue(top, s, old))
		}
		for _, dir := range slices.Backward(parents(string(s.Path))) {
			if s.After != "" || !top.removeFolder(dir) {
				break
			}
		}
	}
	// Without its folder, git takes a submodule for deleted.
	for _, dir := range j.Submodules {
		if merged {
			_ = top.makeFolders(parents(string(dir) + "/")) // git submodule update makes it too
		}
	}
	return merged, err
}

// index lists the person's. That reads no file of the work tree, and so runs no filter.
func index(ctx context.Context, p project.Repo) (map[string]indexed, error) {
	s := &store{ctx: ctx}
	entries := listIndex(s, p.With("GIT_WORK_TREE="+p.Top))
	return entries, s.err
}

// finish moves the ref after the files and the index, unless the person has since committed, switched or reset.
func (j *journal) finish(ctx context.Context, p project.Repo) (bool, error) {
	head, commit, headErr := p.Head(ctx)
	entries, err := index(ctx, p)
	if err = cmp.Or(headErr, err); err != nil || head != j.Ref || commit != j.From {
		return false, err
	}
	reset := len(j.Was) > 0
	for _, was := range j.Was {
		reset = reset && entries[string(was.Path)].entry == was.Entry
	}
	if reset {
		return false, nil
	}
	err = j.moveRef(ctx, p)
	return err == nil, err
}

func (j *journal) rollBack(ctx context.Context, p project.Repo, top, stage place) error {
	entries, err := index(ctx, p)
	if err != nil {
		return err
	}
	for _, s := range slices.Backward(j.Steps) {
		// One that the person has staged or checked out since is theirs.
		if err := j.undo(s, top, stage, entries[string(s.Path)].entry != s.Staged); err != nil {
			return err
		}
		for _, dir := range slices.Backward(s.Folders) {
			top.removeFolder(string(dir))
		}
	}
	return nil
}

// undo takes a step back, unless the person has changed its file since.
func (j *journal) undo(s step, top, stage place, theirs bool) error {
	fresh, old, backup := stage.file(s.new()), stage.file(s.old()), stage.file(s.backup())
	err := top.at(string(s.Path), func(file string) error {
		switch {
		case theirs:
		case exists(backup) && isBetween(file, fresh, backup):
			return overwrite(file, backup)
		case s.After != "" && !exists(fresh) && isStill(file, s.After):
			if err := moveToFree(file, fresh); err != nil {
				return err
			}
		}
		if exists(fresh) && !isStill(fresh, s.After) { // it was saved just as it was moved
			return moveToFree(fresh, file)
		}
		return nil
	})
	if err != nil && !nofollow.Gone(err) {
		return err
	} else if !exists(old) {
		return nil
	}
	// If the new file stays, the person has worked on from it, and it had all that the old one has.
	if s.After != "" && !exists(fresh) || theirs && s.After == "" {
		if isStill(old, s.Before) {
			return nil
		}
		return j.rescue(top, s, old)
	}
	if top.makeFolders(parents(string(s.Path))) != nil || top.at(string(s.Path), func(file string) error { return moveToFree(old, file) }) != nil {
		return j.rescue(top, s, old)
	}
	return nil
}

// rescue keeps a file of the person's whose place is taken, under a name like its own.
func (j *journal) rescue(top place, s step, file string) error {
	if top.at(string(s.Path)+"."+j.Name, func(beside string) error { return moveToFree(file, beside) }) == nil {
		return nil
	}
	return moveToFree(file, top.file(j.Name+"-"+s.old()))
}

// isBetween reports whether a file is one of two, or one written over the other and not yet cut.
func isBetween(file, a, b string) bool {
	var texts [3][]byte
	for i, one := range []string{file, a, b} {
		found, err := readFile(one, func(content io.Reader, _ fs.FileMode) (err error) {
			texts[i], err = io.ReadAll(content)
			return err
		})
		if err != nil || found == "" {
			return false
		}
	}
	is := func(over, under []byte) bool {
		rest, starts := bytes.CutPrefix(texts[0], over)
		return starts && (len(rest) == 0 || len(under) > len(over) && bytes.Equal(rest, under[len(over):]))
	}
	return is(texts[1], texts[2]) || is(texts[2], texts[1])
}
