package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// maxComparedDepth bounds the descriptors in use. A deeper folder counts as one change.
const maxComparedDepth = 100

// Changes does engine.Layered's work for the view of dir, by reading its upper folder.
func Changes(ctx context.Context, upperDir, dir string, report func(engine.Change)) error {
	upper, upperErr := openNode(unix.AT_FDCWD, upperDir)
	defer upper.close()
	lower, lowerErr := openNode(unix.AT_FDCWD, dir)
	defer lower.close()
	err := errors.Join(upperErr, lowerErr)
	if err == nil {
		err = comparison{ctx, report}.folders("", upper, lower, false, 0)
	}
	if err != nil {
		return fmt.Errorf("compare %q with its view: %w", dir, err)
	}
	return nil
}

// A node is a handle on a file of any type, which does not open it. A nil one is missing.
type node struct {
	fd   int
	stat unix.Stat_t
}

func openNode(dir int, name string) (*node, error) {
	fd, err := nofollow.Open(dir, name, nofollow.Handle)
	if err != nil {
		return nil, err
	}
	n := &node{fd: fd}
	return n, unix.Fstat(fd, &n.stat)
}

func (n *node) close() {
	if n != nil {
		unix.Close(n.fd)
	}
}

func (n *node) is(fileType uint32) bool {
	return n != nil && nofollow.ModeOf(&n.stat)&unix.S_IFMT == fileType
}

// child takes a file that cannot be looked at for missing, as the command had to.
func (n *node) child(name string) (*node, error) {
	if !n.is(unix.S_IFDIR) {
		return nil, nil
	}
	child, err := openNode(n.fd, name)
	if nofollow.Gone(err) || errors.Is(err, unix.EACCES) {
		return nil, nil
	}
	return child, err
}

func (n *node) names() ([]string, error) {
	if !n.is(unix.S_IFDIR) {
		return nil, nil
	}
	folder, err := nofollow.ReopenFile(n.fd, unix.O_RDONLY, "")
	if errors.Is(err, unix.EACCES) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}

// pry gives back rights that the command took from a file of the upper layer, until undo.
func (n *node) pry(rights uint32) (undo func()) {
	// If either fails, the file reads as empty or as changed.
	chmod := func(mode uint32) { _ = nofollow.Chmod(n.fd, mode&0o7777) }
	before := nofollow.ModeOf(&n.stat)
	if before&rights == rights {
		return func() {}
	}
	chmod(before | rights)
	return func() { chmod(before) }
}

// isWhiteout is true of the overlay's mark for a deleted name.
func (n *node) isWhiteout() bool { return n.is(unix.S_IFCHR) && n.stat.Rdev == 0 }

// isOpaque is true of a folder that replaces the one beneath it.
func (n *node) isOpaque() bool {
	var value [1]byte
	_, err := unix.Getxattr(nofollow.PathOf(n.fd), "user.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}

// Hides reports whether a file of an upper folder, given by a handle, is the mark
// of a deleted name, and whether it is a folder through which nothing shows.
func Hides(fd int) (whiteout, opaque bool) {
	n := &node{fd: fd}
	return unix.Fstat(fd, &n.stat) == nil && n.isWhiteout(), n.isOpaque()
}

type comparison struct {
	ctx    context.Context
	report func(engine.Change)
}

// folders compares what lies in upper and lower, of which at least one is a
// folder. whole says that nothing of lower shows through.
func (c comparison) folders(prefix string, upper, lower *node, whole bool, depth int) error {
	if upper.is(unix.S_IFDIR) {
		defer upper.pry(0o500)()
	}
	whole = whole || !upper.is(unix.S_IFDIR) || upper.isOpaque()
	var names []string
	if depth < maxComparedDepth {
		var err error
		if names, err = upper.names(); err == nil && whole {
			var old []string
			old, err = lower.names()
			names = append(names, old...)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case len(names) > 0:
	case lower == nil:
		c.report(engine.Change{Path: prefix, Kind: engine.Created})
	case upper == nil:
		c.report(engine.Change{Path: prefix, Kind: engine.Deleted})
	case depth == maxComparedDepth:
		c.report(engine.Change{Path: prefix, Kind: engine.Changed})
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := c.entry(prefix, name, upper, lower, whole, depth); err != nil {
			return err
		}
	}
	return nil
}

func (c comparison) entry(prefix, name string, upperFolder, lowerFolder *node, whole bool, depth int) error {
	upper, upperErr := upperFolder.child(name)
	defer upper.close()
	lower, lowerErr := lowerFolder.child(name)
	defer lower.close()
	if err := errors.Join(upperErr, lowerErr, c.ctx.Err()); err != nil {
		return err
	}
	if upper.isWhiteout() {
		upper = nil
	}
	path := prefix + name
	if upper.is(unix.S_IFDIR) && lower.is(unix.S_IFDIR) {
		path += "/"
	}
	if upper != nil && lower != nil && (upper.stat.Mode != lower.stat.Mode || !c.sameContent(upper, lower)) {
		c.report(engine.Change{Path: path, Kind: engine.Changed})
	}
	switch {
	case upper.is(unix.S_IFDIR) || lower.is(unix.S_IFDIR):
		return c.folders(prefix+name+"/", upper, lower, whole, depth+1)
	case upper != nil && lower == nil:
		c.report(engine.Change{Path: path, Kind: engine.Created})
	case upper == nil && lower != nil:
		c.report(engine.Change{Path: path, Kind: engine.Deleted})
	}
	return c.ctx.Err()
}

// sameContent compares two files of one type. One that cannot be read differs.
func (c comparison) sameContent(upper, lower *node) bool {
	switch {
	case !upper.is(unix.S_IFREG) && !upper.is(unix.S_IFLNK):
		return true
	case upper.stat.Size != lower.stat.Size:
		return false
	case upper.is(unix.S_IFLNK):
		var ours, theirs [unix.PathMax]byte
		_, upperErr := nofollow.ReadLink(upper.fd, ours[:])
		_, lowerErr := nofollow.ReadLink(lower.fd, theirs[:])
		return upperErr == nil && lowerErr == nil && ours == theirs
	}
	defer upper.pry(0o400)()
	var files [2]*os.File
	var chunks [2][]byte
	for i, n := range []*node{upper, lower} {
		var err error
		if files[i], err = nofollow.ReopenFile(n.fd, unix.O_RDONLY, ""); err != nil {
			return false
		}
		defer files[i].Close()
		chunks[i] = make([]byte, min(n.stat.Size, 256<<10))
	}
	// Once ctx has ended, the caller tells that and claims no change.
	for left := upper.stat.Size; left > 0 && c.ctx.Err() == nil; left -= int64(len(chunks[0])) {
		for i := range chunks {
			chunks[i] = chunks[i][:min(left, int64(len(chunks[i])))]
			if _, err := io.ReadFull(files[i], chunks[i]); err != nil {
				return false
			}
		}
		if !bytes.Equal(chunks[0], chunks[1]) {
			return false
		}
	}
	return true
}
