package merge

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
)

// An update is what a merge does to one path of the person's.
type update struct {
	change
	// mine is the path in the commit that was made of Base, and otherwise as in old.
	mine entry

	staged    indexed
	newStaged entry
	// absent is for a file that the work tree leaves out, as a sparse one does.
	absent bool
	// found is the file or link in the work tree, if there is one, and work what git makes of it.
	found         fs.FileInfo
	before        fingerprint
	work, newWork entry
	// folder says that a folder is there, which empties.
	folder bool
}

// A checkout works out the person's next index and files. It changes nothing of theirs.
type checkout struct {
	*scratch
	plan  *Plan
	guard *mounts.Guard
	top   place

	updates  []*update
	byPath   map[string]*update
	findings []wire.Finding
	// folders holds what was found at the paths above the updates.
	folders map[string]fs.FileInfo
	// indexWas is the person's index, as it was copied.
	indexWas fingerprint
}

const (
	personIndex = "index"
	commitFirst = "Commit or stash your change, and merge again"
	moveAway    = "Move it away, and merge again"
)

func (c *checkout) stop(rule, path, why, next string) {
	if f := blocked(rule, path, path+" "+why, next); !slices.Contains(c.findings[max(len(c.findings)-1, 0):], f) {
		c.findings = append(c.findings, f)
	}
}

// list fills in the paths that the merge changes.
func (c *checkout) list() {
	onto, result := c.treeOf(c.plan.Onto), c.treeOf(c.plan.Result)
	mine := c.treeOf(cmp.Or(c.plan.included, c.plan.Onto))
	c.byPath = map[string]*update{}
	for _, from := range slices.Compact([]string{onto, mine}) {
		for _, d := range c.diff(from, result) {
			c.byPath[d.path] = &update{change: change{d.path, c.at(onto, d.path), d.new}, mine: c.at(mine, d.path)}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.byPath)) {
		c.updates = append(c.updates, c.byPath[path])
	}
}

// checkSecrets comes before any file is read.
func (c *checkout) checkSecrets() {
	for _, u := range c.updates {
		file := filepath.Join(c.plan.project.Top, u.path)
		if c.plan.isInGitFolder(file) || slices.ContainsFunc(strings.Split(u.path, "/"), func(name string) bool { return strings.EqualFold(name, ".git") }) {
			c.stop(RuleInTheWay, u.path, "would be written into a repository", "Have the agent take it out of its commits")
			continue
		}
		is, err := c.guard.Place(mounts.Access{}, file)
		if errors.Is(err, unix.ENOTDIR) { // a file gives way to a folder, or the later checks stop it
			continue
		}
		if c.ok(err) && is.Kind >= mounts.Secret && (u.old.exists() || is.Exists) {
			c.stop(RuleSecretFile, u.path, "is a secret or blocked file ("+is.Rule+"), which a merge never touches", "Have the agent take it out of its commits, and change it yourself")
		}
	}
}

// isInGitFolder is for one that lies in the project, under any name.
func (plan *Plan) isInGitFolder(file string) bool {
	return slices.ContainsFunc([]string{plan.project.Dir, plan.project.CommonDir}, func(dir string) bool {
		return pathkind.Within(dir, plan.project.Top) && pathkind.Within(pathkind.Fold(file), pathkind.Fold(dir))
	})
}

// copyIndex returns the entries of the person's index.
func (c *checkout) copyIndex() map[string]indexed {
	dir := c.plan.project.Dir
	var err error
	c.indexWas, err = copyFile(dir+"/index", filepath.Join(c.repo.Dir, personIndex))
	c.ok(err)
	names, err := os.ReadDir(dir)
	c.ok(err)
	for _, one := range names {
		if strings.HasPrefix(one.Name(), "sharedindex.") {
			_, err := copyFile(filepath.Join(dir, one.Name()), filepath.Join(c.repo.Dir, one.Name()))
			c.ok(err)
		}
	}
	return listIndex(c.store, c.index(personIndex))
}

// survey decides each update, or finds what stops it.
func (c *checkout) survey() {
	index := c.copyIndex()
	var added []string
	for _, u := range c.updates {
		if u.staged = index[u.path]; !u.staged.exists() && u.new.exists() {
			added = append(added, u.path)
		}
	}
	outside := c.outsideSparse(added)
	for _, u := range c.updates {
		if outside[u.path].exists() {
			u.staged.tag = 'S'
		}
		c.look(u)
	}
	if len(c.findings) == 0 {
		c.readWork()
	}
	for _, u := range c.updates {
		if len(c.findings) > 0 && u.found != nil && !u.work.exists() {
			continue // it was not read
		}
		var stagedClean, workClean bool
		u.newStaged, stagedClean = c.carry(u, u.staged.entry, u.old, u.mine)
		switch u.newWork, workClean = u.work, true; {
		case u.absent:
		case u.found == nil && u.staged.Mode == modeSubmodule || u.work == u.staged.entry && c.plan.included == "":
			u.newWork = u.newStaged
		default:
			u.newWork, workClean = c.carry(u, u.work, u.mine, u.old)
		}
		if !u.newWork.isBlob() {
			u.newWork = entry{}
		}
		if !stagedClean || !workClean {
			c.stop(RuleOverlap, u.path, "has uncommitted changes of yours where the merge changes it", commitFirst)
		}
	}
	c.checkIndex(index)
	if len(c.findings) == 0 {
		for _, u := range c.updates {
			c.checkRoom(u)
		}
	}
}

// carry returns the new version with the person's changes, as counted from the first base that works.
func (c *checkout) carry(u *update, version entry, bases ...entry) (entry, bool) {
	if version == u.old || version == u.mine {
		return u.new, true
	}
	for _, base := range slices.Compact(bases) {
		if merged, clean := c.mergeEntries(base, version, u.new); clean {
			return merged, true
		}
	}
	return version, false
}

// look sees what the work tree has at the path.
func (c *checkout) look(u *update) {
	info, err := c.top.stat(u.path)
	switch {
	case !c.ok(err):
	case info == nil:
		u.absent = u.staged.skipped()
		c.checkFolders(u)
	case info.IsDir():
		u.folder = true
	case !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink, !u.staged.exists() && (u.mine == u.old || !u.mine.exists()):
		c.stop(RuleInTheWay, u.path, "is untracked or ignored, and in the way", moveAway)
	default:
		u.found = info
	}
}

// checkFolders finds a file or link above a missing path, that the merge does not delete.
func (c *checkout) checkFolders(u *update) {
	for _, dir := range parents(u.path) {
		if info := c.above(dir); info == nil || u.absent {
			return
		} else if above := c.byPath[dir]; !info.IsDir() && (above == nil || above.new.exists()) {
			c.stop(RuleInTheWay, dir, "is not a folder, and the merge changes a file in it", moveAway)
		}
	}
}

// above looks once at a folder, however many updates lie in it. It is nil if nothing is there.
func (c *checkout) above(dir string) fs.FileInfo {
	info, known := c.folders[dir]
	if !known {
		var err error
		info, err = c.top.stat(dir)
		c.ok(err)
		c.folders[dir] = info
	}
	return info
}

// isAsStaged notes the work's entry if the file has the very bytes and mode of the staged blob, as most have.
// It then holds nothing of the person's, whatever git would convert in it.
func (c *checkout) isAsStaged(u *update) bool {
	if !u.found.Mode().IsRegular() || !u.staged.isFile() || (u.staged.Mode == modeProgram) != (u.found.Mode()&0o100 != 0) {
		return false
	}
	id := c.newHash()
	fmt.Fprintf(id, "blob %d\x00", u.found.Size())
	err := c.top.at(u.path, func(file string) (err error) {
		u.before, err = readFile(file, func(content io.Reader, _ fs.FileMode) error { return pour(id, content) })
		return err
	})
	if err != nil || u.before == "" || u.before != u.before.withMode(u.found.Mode()) || hex.EncodeToString(id.Sum(nil)) != u.staged.ID {
		return false
	}
	u.work = u.staged.entry
	return true
}

// readWork has git read copies of the person's files, so that it converts line ends as theirs would.
func (c *checkout) readWork() {
	var paths []string
	entries := map[string]entry{}
	for _, u := range c.updates {
		if u.found != nil && !c.isAsStaged(u) {
			paths, entries[u.path] = append(paths, u.path), u.staged.entry
		}
	}
	if len(paths) == 0 {
		return
	}
	c.clearWork()
	_, err := copyFile(filepath.Join(c.repo.Dir, personIndex), c.repo.Dir+"/reading")
	c.ok(err)
	filters := c.filters("reading", paths)
	for _, path := range paths {
		copied := filepath.Join(c.work, path)
		c.ok(os.MkdirAll(filepath.Dir(copied), 0o700))
		c.ok(c.top.at(path, func(file string) (err error) {
			c.byPath[path].before, err = readFile(file, func(content io.Reader, mode fs.FileMode) error {
				if filters[path] == "lfs" && mode.IsRegular() {
					pointer, _, err := blobs.Clean(content)
					if content = bytes.NewReader(pointer); err != nil {
						return err
					}
				}
				return writeFile(copied, content, mode|0o400)
			})
			if err == nil && !exists(copied) {
				return errChanged
			}
			return err
		}))
	}
	c.put("reading", entries) // so that no flag or time has git skip one
	c.git("reading", pathList(paths), "update-index", "--add", "--replace", "-z", "--stdin")
	read := listIndex(c.store, c.index("reading"))
	for _, path := range paths {
		c.byPath[path].work = read[path].entry
	}
}

// checkIndex finds a staged file where the merge has a folder, or the other way round.
func (c *checkout) checkIndex(index map[string]indexed) {
	stays := func(path string) bool {
		if u := c.byPath[path]; u != nil {
			return u.newStaged.exists()
		}
		return index[path].exists()
	}
	all := slices.Concat(slices.Collect(maps.Keys(index)), slices.Collect(maps.Keys(c.byPath)))
	slices.Sort(all)
	clean := "" // a folder with no file in its place or above it
	for _, path := range all {
		if index[path].unmerged {
			c.stop(RuleBusy, path, "has a conflict that is not settled", "Settle it, and merge again")
		}
		folder := path[:strings.LastIndexByte(path, '/')+1]
		if folder == clean || !stays(path) {
			continue
		}
		clean = folder
		for _, dir := range parents(path) {
			if stays(dir) {
				clean = ""
				c.stop(RuleOverlap, dir, "is a file on one side and a folder on the other, between the merge and what you have staged", commitFirst)
			}
		}
	}
}

// checkRoom finds what would stay in a folder whose place a file takes.
func (c *checkout) checkRoom(u *update) {
	if !u.folder || !u.newWork.exists() {
		return
	}
	c.ok(c.top.walk(u.path, func(path string, isFolder bool) {
		if inner := c.byPath[path]; !isFolder && (inner == nil || inner.newWork.exists()) {
			c.stop(RuleInTheWay, u.path, "is a folder with files of yours, and the merge puts a file there", moveAway)
		}
	}))
}

// walk visits all below a folder, and each folder after what it holds.
func (p place) walk(dir string, visit func(path string, isFolder bool)) error {
	fd, err := nofollow.Open(int(p), dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	opened := os.NewFile(uintptr(fd), nofollow.PathOf(fd))
	entries, err := opened.ReadDir(0)
	opened.Close()
	for _, one := range entries {
		if path := dir + "/" + one.Name(); one.IsDir() {
			err = cmp.Or(err, p.walk(path, visit))
		} else {
			visit(path, false)
		}
	}
	visit(dir, true)
	return err
}

// writeIndex turns the copy of the person's index into the next one, and returns the blobs that only it has.
func (c *checkout) writeIndex() (staged []string) {
	entries, flagged := map[string]entry{}, map[string][]string{}
	for _, u := range c.updates {
		if u.newStaged == u.staged.entry {
			continue
		} else if entries[u.path] = u.newStaged; !u.newStaged.exists() {
			continue
		}
		if u.newStaged != u.new && u.newStaged.isBlob() {
			staged = append(staged, u.newStaged.ID)
		}
		if u.absent || u.staged.exists() && u.staged.skipped() {
			flagged["--skip-worktree"] = append(flagged["--skip-worktree"], u.path)
		}
		if u.staged.assumed() {
			flagged["--assume-unchanged"] = append(flagged["--assume-unchanged"], u.path)
		}
	}
	c.clearWork()
	c.put(personIndex, entries)
	for flag, paths := range flagged {
		c.git(personIndex, pathList(paths), "update-index", flag, "-z", "--stdin")
	}
	if !exists(filepath.Join(c.repo.Dir, personIndex)) {
		c.git(personIndex, "", "read-tree", "--empty")
	}
	return staged
}

// render writes the new files to the scratch work tree, and returns the filter of each.
func (c *checkout) render() map[string]string {
	var paths []string
	entries := map[string]entry{}
	for _, u := range c.updates {
		if u.newWork != u.work && u.newWork.exists() {
			paths, entries[u.path] = append(paths, u.path), u.newWork
		}
	}
	if len(paths) == 0 {
		return nil
	}
	_, err := copyFile(filepath.Join(c.repo.Dir, personIndex), c.repo.Dir+"/writing")
	c.ok(err)
	c.put("writing", entries)
	c.git("writing", pathList(paths), "checkout-index", "-z", "--stdin")
	return c.filters("writing", paths)
}
