package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// pointsFile lists the filePoints, for the next process.
const pointsFile = "points.json"

// filePoints are the empty files and folders that koloni makes in a clone, on
// which secret files and stand-ins are mounted. Git is told to ignore each, and
// each goes with the first command that does not need it, once no other does.
type filePoints struct {
	mu    sync.Mutex
	made  map[string]nofollow.ID // nil until it is read
	users map[string]int
}

func (p *filePoints) reload() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.made = nil
}

// load needs p.mu.
func (p *filePoints) load(dir string) {
	if p.made == nil {
		p.made = map[string]nofollow.ID{}
		if text, err := os.ReadFile(filepath.Join(dir, pointsFile)); err == nil {
			_ = json.Unmarshal(text, &p.made) // those that it lacks stay, and are ignored by git
		}
	}
	if p.users == nil {
		p.users = map[string]int{}
	}
}

// make returns the points for those of wanted that can be shown.
func (p *filePoints) make(w *Workspace, tree string, wanted []mounts.Inset) (points []point, release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load(w.dir)
	changed := false
	for _, inset := range wanted {
		rel, isDir := pathkind.Relative(w.project, inset.Destination), isFolder(inset.Source)
		info, failure := nofollow.Stat(filepath.Join(tree, rel))
		if errors.Is(failure, unix.ENOENT) {
			if info, failure = makePoint(tree, rel, isDir, inset.Kind == mounts.Reveals); failure == nil {
				p.made[rel], changed = info.ID, true
				exclude(tree, rel)
			}
		}
		switch {
		case failure == nil && info.IsDir() == isDir && (isDir || info.IsRegular()) && (inset.Kind == mounts.Reveals || p.isUnused(tree, rel)):
			points = append(points, point{rel: rel, id: info.ID})
		case inset.Kind == mounts.Reveals:
			err = fault.Conflict.Errorf("%q cannot be shown, because the workspace has a link or another kind of file at that path or above it; remove that first", rel)
		}
	}
	for rel := range p.made {
		if p.users[rel] == 0 && !slices.ContainsFunc(points, func(needed point) bool { return needed.rel == rel }) {
			if p.isUnused(tree, rel) {
				removePoint(tree, rel)
			}
			delete(p.made, rel)
			changed = true
		}
	}
	if changed {
		text, _ := json.Marshal(p.made) // it has only numbers and strings
		if saveErr := renameio.WriteFile(filepath.Join(w.dir, pointsFile), text, 0o600, renameio.WithTempDir(w.dir)); saveErr != nil {
			err = fmt.Errorf("note the workspace's mount points: %w", saveErr)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	p.count(points, 1)
	return points, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count(points, -1)
	}), nil
}

func (p *filePoints) has(dir, tree, rel string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load(dir)
	_, known := p.made[rel]
	return known && p.isUnused(tree, rel)
}

func (p *filePoints) count(points []point, by int) {
	for _, used := range points {
		p.users[used.rel] += by
	}
}

// isUnused reports whether rel is a point that nobody has written to since it was made. It needs p.mu.
func (p *filePoints) isUnused(tree, rel string) bool {
	fd, err := nofollow.Open(unix.AT_FDCWD, filepath.Join(tree, rel), nofollow.Handle)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	info, err := nofollow.StatAt(fd, "")
	return err == nil && info.ID == p.made[rel] && (info.IsDir() || unix.Fstat(fd, &stat) == nil && stat.Size == 0)
}

// makePoint makes an empty folder or file in tree. It follows no link, and moves nothing aside.
func makePoint(tree, rel string, isDir, withParents bool) (nofollow.Info, error) {
	parent, err := nofollow.Folder(filepath.Join(tree, filepath.Dir(rel)))
	if errors.Is(err, unix.ENOENT) && withParents && filepath.Dir(rel) != "." {
		if _, err = makePoint(tree, filepath.Dir(rel), true, true); err == nil {
			parent, err = nofollow.Folder(filepath.Join(tree, filepath.Dir(rel)))
		}
	}
	if err != nil {
		return nofollow.Info{}, err
	}
	defer unix.Close(parent)
	if isDir {
		err = unix.Mkdirat(parent, filepath.Base(rel), 0o755)
	} else {
		err = nofollow.MakeNode(nofollow.Place{Dir: parent, Name: filepath.Base(rel)}, unix.S_IFREG|0o600)
	}
	if err != nil {
		return nofollow.Info{}, err
	}
	return nofollow.StatAt(parent, filepath.Base(rel))
}

// removePoint leaves a folder that is not empty.
func removePoint(tree, rel string) {
	if parent, err := nofollow.Folder(filepath.Join(tree, filepath.Dir(rel))); err == nil {
		if unix.Unlinkat(parent, filepath.Base(rel), 0) != nil {
			_ = unix.Unlinkat(parent, filepath.Base(rel), unix.AT_REMOVEDIR)
		}
		unix.Close(parent)
	}
}

// exclude has the clone's git ignore rel. The agent can undo that, so a failure changes no promise.
func exclude(tree, rel string) {
	const name = ".git/info/exclude"
	_, _ = makePoint(tree, filepath.Dir(name), true, false)
	_, _ = makePoint(tree, name, false, false)
	old, err := nofollow.OpenFile(unix.AT_FDCWD, filepath.Join(tree, name))
	if err != nil {
		return
	}
	defer old.Close()
	text, err := io.ReadAll(io.LimitReader(old, gitignore.MaxBytes))
	line := "\n" + strings.TrimSpace(string(gitrepo.Excluding(nil, []string{rel}))) + "\n"
	if err != nil || strings.Contains("\n"+string(text), line) {
		return
	}
	if file, err := nofollow.ReopenFile(int(old.Fd()), os.O_WRONLY|os.O_APPEND, name); err == nil {
		_, _ = file.WriteString(line)
		file.Close()
	}
}
