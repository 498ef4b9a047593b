package branches

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

func TestClearLocksRemovesOnlyThoseOfGit(t *testing.T) {
	b := &Branch{Dir: t.TempDir()}
	stays := map[string]bool{
		".git/index.lock": false, ".git/refs/heads/main.lock": false, ".git/worktrees/side/index.lock": false,
		"Cargo.lock": true, ".git/trees/side/.git": true, ".git/trees/side/Cargo.lock": true, ".git/trees/side/web/yarn.lock": true,
	}
	for name := range stays {
		file := filepath.Join(b.Tree(), name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	b.ClearLocks()
	for name, want := range stays {
		if _, err := os.Lstat(filepath.Join(b.Tree(), name)); (err == nil) != want {
			t.Errorf("%s stays: %t, want %t", name, err == nil, want)
		}
	}
}
