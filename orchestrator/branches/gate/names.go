package gate

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// alike returns the spelling that is shared by names which differ only in case or normalisation.
func alike(name string) string {
	if isASCII(name) {
		return pathkind.Fold(name)
	} else if !utf8.ValidString(name) {
		return name // folding would make all such bytes the same
	}
	return norm.NFD.String(pathkind.Fold(norm.NFD.String(name)))
}

func isASCII(name string) bool {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// whyAlias tells of a name on a path that has the shape of NTFS's short names, as CLAUDE~1 has for .claude.
func whyAlias(path string) string {
	if !strings.Contains(path, "~") {
		return ""
	}
	for name := range strings.SplitSeq(path, "/") {
		base, extension, _ := strings.Cut(onWindows(name), ".")
		if stem, number, _ := strings.Cut(base, "~"); stem != "" && isNumber(number) && len(base) <= 8 && len(extension) <= 3 && !isDotGit(name) {
			return "on Windows, " + name + " can be the short name of one"
		}
	}
	return ""
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// onWindows drops the dots and spaces at a name's end, as Windows does.
func onWindows(name string) string {
	if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
		return trimmed
	}
	return name
}

// disguised returns the folded name of the file that HFS+ or NTFS would open. After a colon comes a stream of that.
func disguised(name string) string {
	name, _, _ = strings.Cut(pathkind.Fold(name), ":")
	return onWindows(name)
}

func isDotGit(name string) bool {
	name = disguised(name)
	return name == ".git" || name == "git~1"
}

func isGitmodules(name string) bool { return standsFor(name, ".gitmodules", "gi7eba") }

// standsFor also knows NTFS's short names for a long one, as git's path.c does: by its start, and by its hash.
func standsFor(name, long, hashed string) bool {
	name = disguised(name)
	stem, number, isShort := strings.Cut(name, "~")
	return name == long || isShort && len(name) == 8 && isNumber(number) && (stem == long[1:7] || strings.HasPrefix(hashed, stem))
}

// whyUnsafe says why some system could not safely check out what c adds, or "".
func (s *scan) whyUnsafe(c change) string {
	if strings.Contains(c.name, "/") {
		return "one name has a slash in it"
	}
	for part := range strings.SplitSeq(c.name, `\`) { // which on Windows ends a folder's name
		switch {
		case isDotGit(part):
			return "some file systems take this name for .git"
		case part != "" && strings.Trim(pathkind.Fold(part), ". ") == "":
			return "some file systems take this name for the folder itself, or the one above"
		case c.now.mode == modeLink && (isGitmodules(part) || standsFor(part, ".gitattributes", "gi7d29")):
			return "it is a link, and git would read its settings from wherever that leads"
		}
		if why := pathkind.NeverWritten(part, false); why != "" && c.isNewName() {
			return why
		}
	}
	return s.whyTwin(c)
}

func (s *scan) noteUnsafe(path, why string) {
	if why != "" {
		s.note(topic{rule: unsafeName, path: path}, why)
	}
}

// whyTwin tells of another name in c's folder that is like its own, unless a parent had both.
func (s *scan) whyTwin(c change) string {
	l := c.in
	if !slices.Contains(c.before, version{}) {
		return ""
	}
	if l.twins == nil {
		l.twins = l.now.twins()
	}
	for _, twin := range l.twins[alike(c.name)] {
		s.spend(0, len(twin))
		hasBoth := func(t *tree) bool { return t.find(twin).mode != modeNone && t.find(c.name).mode != modeNone }
		if twin != c.name && !slices.ContainsFunc(l.before, hasBoth) {
			return "some file systems cannot tell it from " + l.path + twin
		}
	}
	return ""
}

// twins groups the names that are not in the spelling of alike, with the one that is. Most are, and need no room.
func (t *tree) twins() map[string][]string {
	groups := map[string][]string{}
	for _, e := range t.entries {
		if shared := alike(e.name); shared != e.name {
			if groups[shared] == nil && t.find(shared).mode != modeNone {
				groups[shared] = []string{shared}
			}
			groups[shared] = append(groups[shared], e.name)
		}
	}
	return groups
}
