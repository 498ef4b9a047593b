package gitrepo

import (
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// ProjectIgnores is for a walk of dir. It returns the rules that come before dir's own
// .gitignore, and a test of whether git tracks an absolute path, or something in it.
func ProjectIgnores(dir, home string) (rules *gitignore.Rules, tracks func(path string) bool) {
	top, ok := TopLevel(dir, home)
	if !ok {
		return nil, func(string) bool { return false }
	}
	repo, at := (&Ignores{Home: home}).repo(top), top
	rules = repo.rules
	for name := range strings.FieldsFuncSeq(dir[len(top):], func(r rune) bool { return r == '/' }) {
		rules, at = rules.With(at, readIgnoreFile(at)), at+"/"+name
	}
	return rules, tracker(top, func() index { return repo.index })
}

// CloneIgnores is ProjectIgnores for a repository that is hostile: it follows no link and no setting.
func CloneIgnores(top string) (rules *gitignore.Rules, tracks func(path string) bool) {
	exclude, _ := nofollow.Read(top+"/.git/info/exclude", maxFileBytes)
	return rules.With(top, string(exclude)), tracker(top, func() (ix index) {
		fd, err := nofollow.Open(unix.AT_FDCWD, top+"/.git", unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return ix
		}
		dir := os.NewFile(uintptr(fd), "")
		defer dir.Close()
		names, _ := dir.Readdirnames(maxIncludeFiles * 16)
		room := int64(MaxIndexBytes)
		for _, name := range append([]string{"index"}, slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "sharedindex.") })...) {
			if content, err := nofollow.Read(top+"/.git/"+name, room); err == nil {
				ix.files, room = append(ix.files, content), room-int64(len(content))
			}
		}
		return ix
	})
}

// tracker reads the index at the first question. It is safe for concurrent use.
func tracker(top string, load func() index) func(path string) bool {
	tracked := sync.OnceValue(func() []string { return load().paths() })
	return func(path string) bool {
		paths, rel := tracked(), path[len(top)+1:]
		_, found := slices.BinarySearch(paths, rel)
		next, _ := slices.BinarySearch(paths, rel+"/")
		return found || next < len(paths) && strings.HasPrefix(paths[next], rel+"/")
	}
}

// paths lists them in order, as far as they can be read.
func (ix index) paths() (all []string) {
	const sha1Size, sha256Size = 20, 32
	room := MaxIndexBytes // compressed paths can be far longer than their file
	for _, file := range ix.files {
		for _, hashSize := range []int{sha1Size, sha256Size} {
			before := len(all)
			if walkIndex(file, hashSize, func(path []byte, _ int) bool {
				all, room = append(all, string(path)), room-len(path)
				return room > 0
			}) {
				break
			}
			all = all[:before]
		}
	}
	slices.Sort(all)
	return all
}
