package oci

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNamesThatADiskTakesForOneAreMergedAndNoLinkIsFollowed(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	link := &node{entry: &entry{Kind: kindSymlink, Target: outside}}
	folder := func(children map[string]*node) *node {
		return &node{entry: &entry{Kind: kindFolder, Mode: 0o755}, children: children}
	}
	// A name and the same after ./ are one, as two that differ in letter case are on a Mac.
	top := folder(map[string]*node{
		"link": link, "./link": folder(map[string]*node{"planted": link}),
		"sys": folder(map[string]*node{"one": link}), "./sys": folder(map[string]*node{"two": link}),
	})
	check(t, (&rootWriter{ctx: t.Context(), merges: true}).write(unix.AT_FDCWD, root+"/r", top))
	if planted, both := must(os.ReadDir(outside)), must(os.ReadDir(root+"/r/sys")); len(planted) > 0 || len(both) != 2 || must(os.Readlink(root+"/r/link")) != outside {
		t.Errorf("outside has %v, and sys has %v", planted, both)
	}
}
