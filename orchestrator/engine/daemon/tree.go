package daemon

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A tree is a folder of koloni's making, by absolute paths within it.
type tree map[string]leaf

type leaf struct {
	kind   kind
	target string // a link's
}

// The modes of a tree's top. Without capabilities, nothing can be reached in one that is shut.
const openTree, shutTree fs.FileMode = 0o755, 0

// add also adds the folders on the way.
func (t tree) add(name string, l leaf) {
	t[name] = l
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		t[dir] = leaf{kind: folderKind}
	}
}

// write returns the tree's folder in dir, which is named after its content.
func (t tree) write(dir string, mode fs.FileMode) (string, error) {
	names := slices.Sorted(maps.Keys(t))
	sum := sha256.New()
	fmt.Fprintln(sum, mode)
	for _, name := range names {
		fmt.Fprintf(sum, "%q %d %q\n", name, t[name].kind, t[name].target)
	}
	final := filepath.Join(dir, fmt.Sprintf("%.16x", sum.Sum(nil)))
	if _, err := os.Lstat(final); err == nil {
		return final, nil
	}
	draft, err := os.MkdirTemp(dir, "draft-")
	if err != nil {
		return "", err
	}
	for _, name := range names {
		// The modes must not depend on the umask. Where letter case is ignored, a link may have taken the name.
		switch t[name].kind {
		case folderKind:
			if err = os.Mkdir(draft+name, 0o755); err == nil {
				err = os.Chmod(draft+name, 0o755)
			}
		case linkKind:
			err = os.Symlink(t[name].target, draft+name)
		default:
			if err = nofollow.MakeNode(nofollow.Place{Dir: unix.AT_FDCWD, Name: draft + name}, unix.S_IFREG); err == nil {
				err = os.Chmod(draft+name, 0o644)
			}
		}
		if err != nil {
			return "", err
		}
	}
	if err := os.Chmod(draft, mode); err != nil {
		return "", err
	}
	// The draft of one who came second goes with the Space.
	if err := os.Rename(draft, final); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return final, nil
}
