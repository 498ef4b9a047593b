package gate

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// whySteersGit is for .gitattributes, to which most changes are harmless.
func (s *scan) whySteersGit(c change) string {
	if pathkind.Fold(onWindows(c.name)) != ".gitattributes" {
		return ""
	}
	// One line, or a macro, can undo those above it. Without git-crypt's, the person's next commit is in the clear.
	converts := func(path string) bool { return s.converts(s.fileAt(s.base, path)) }
	if s.converts(c.now) || slices.ContainsFunc(onTheWayTo(c.path, ".gitattributes"), converts) {
		return "it can change which files a filter or an encoding converts"
	}
	return ""
}

// converts reports whether a file of attributes makes a file's content on the disk differ from what the gate reads.
func (s *scan) converts(v version) bool {
	if !v.isPlain() {
		return false
	}
	text, whole := s.contentOf(v, pathkind.MaxContent)
	for line := range strings.Lines(text) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"", r) })
		if !strings.HasPrefix(line, "#") && slices.ContainsFunc(words, func(word string) bool {
			return strings.HasPrefix(word, "filter=") && word != "filter=lfs" || strings.HasPrefix(word, "working-tree-encoding=")
		}) {
			return true
		}
	}
	return !whole
}

// onTheWayTo returns the files of this name in each folder above a path, from the top down.
func onTheWayTo(path, name string) []string {
	files := []string{name}
	for i := range len(path) {
		if path[i] == '/' {
			files = append(files, path[:i+1]+name)
		}
	}
	return files
}

// judgeIgnores finds the changes after which the person's git add would take in a secret file.
func (s *scan) judgeIgnores() {
	for _, secret := range s.SecretFiles {
		s.renew()
		changed := slices.DeleteFunc(onTheWayTo(secret, ".gitignore"), func(path string) bool { return s.fileAt(s.base, path) == s.fileAt(s.tip, path) })
		if len(changed) == 0 || s.fileAt(s.base, secret).mode != modeNone {
			continue
		}
		// The person's own ignore files may name it or not, and a .gitignore overrides those.
		var none *gitignore.Rules
		for _, own := range []*gitignore.Rules{none, none.With("", gitrepo.Patterns("", []string{secret}))} {
			if !s.ignores(s.base, own, secret) || s.ignores(s.tip, own, secret) {
				continue
			}
			for _, path := range changed {
				s.noteVersion(steeringFile, path, "git would no longer ignore the secret file "+secret, s.fileAt(s.tip, path))
			}
		}
	}
}

// ignores reports whether a tree's ignore files, over some rules, ignore a file or a folder above it.
func (s *scan) ignores(t *tree, rules *gitignore.Rules, path string) bool {
	at := ""
	for name := range strings.SplitSeq(path, "/") {
		if v := t.find(".gitignore"); v.isPlain() {
			text, _ := s.read(v.hex(), "blob", gitignore.MaxBytes+1)
			rules = rules.With(at, text)
		}
		if at += "/" + name; rules.Ignore(at, at != "/"+path) {
			return true
		}
		t = s.folder(t.find(name))
	}
	return false
}
