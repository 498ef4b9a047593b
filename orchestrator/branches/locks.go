package branches

import (
	"io/fs"
	"os"
	"path"
)

// ClearLocks removes those that a killed git has left in the clone, where they would stop the
// agent's next commit. Nothing may be running there. What it cannot remove, git names later.
func (b *Branch) ClearLocks() {
	tree, err := os.OpenRoot(b.Tree())
	if err != nil {
		return
	}
	defer tree.Close()
	// Through a link it would come to files such as Cargo.lock.
	if info, err := tree.Lstat(".git"); err != nil || !info.IsDir() {
		return
	}
	_ = fs.WalkDir(tree.FS(), ".git", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case entry == nil:
			return err
		case entry.IsDir() && (name == ".git/objects" || name == ".git/lfs"):
			return fs.SkipDir
		case entry.IsDir():
			// Some tools keep a linked work tree in here, whose lock files are work.
			if _, err := tree.Lstat(name + "/.git"); err == nil {
				return fs.SkipDir
			}
		case entry.Type().IsRegular() && path.Ext(name) == ".lock":
			_ = tree.Remove(name)
		}
		return nil
	})
}
