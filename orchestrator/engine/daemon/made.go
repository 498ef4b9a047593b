package daemon

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
)

// A madeFolder shows a read-only source, if it has one, with mount points that the
// source lacks. It is a tree with the source's parts mounted on it.
type madeFolder struct {
	source string
	// split are the folders that are shown entry by entry.
	split  map[string]bool
	points map[string]leaf
}

func newMadeFolder(source string) *madeFolder {
	return &madeFolder{source, map[string]bool{"/": true}, map[string]leaf{}}
}

// want asks for a mount point, or a link.
func (f *madeFolder) want(name string, point leaf) error {
	f.points[name] = point
	if f.source != "" {
		found, err := (*witness)(nil).look(nil, f.source+name)
		if err != nil && !errors.Is(err, unix.ENOENT) || found == point.kind && found != linkKind {
			return err
		}
	}
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		f.split[dir] = true
	}
	return nil
}

// finish mounts the parts of n's folder, and returns its tree.
func (a *arranger) finish(n *node) (string, error) {
	t := tree{}
	if n.made.source != "" {
		if err := a.showParts(n, "/", t); err != nil {
			return "", err
		}
	}
	for name, point := range n.made.points {
		if n.made.split[path.Dir(name)] {
			t.add(name, point)
		}
	}
	return t.write(a.space.ownDir, openTree)
}

func (a *arranger) showParts(n *node, dir string, t tree) error {
	f := n.made
	entries, err := os.ReadDir(f.source + dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, part := path.Join(dir, entry.Name()), leaf{kind: fileKind}
		if _, covered := f.points[name]; covered {
			continue
		}
		if entry.IsDir() {
			part.kind = folderKind
		}
		switch {
		case entry.Type() == os.ModeSymlink:
			part.kind = linkKind
			part.target, err = os.Readlink(f.source + name)
		case entry.IsDir() && f.split[name]:
			err = a.showParts(n, name, t)
		case !isEmpty(f.source+name, entry):
			a.bind(bind.ReadOnly(f.source+name, strings.TrimSuffix(n.Destination, "/")+name), part.kind)
		}
		if err != nil {
			return err
		}
		t.add(name, part)
	}
	return nil
}

// isEmpty is true of a folder whose mount point looks the same as it does.
func isEmpty(name string, entry os.DirEntry) bool {
	if !entry.IsDir() {
		return false
	}
	folder, err := os.Open(name)
	if err != nil {
		return false
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
