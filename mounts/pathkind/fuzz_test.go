package pathkind

import (
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func isCleanPath(rel string) bool { return fs.ValidPath(rel) && rel != "." }

// No spelling that a file system takes for the same path changes its kind, and nothing in a folder is guarded less than that.
func FuzzClassify(f *testing.F) {
	for _, paths := range kinds {
		for rel := range strings.FieldsSeq(paths) {
			f.Add(strings.TrimSuffix(rel, "/"), "name")
		}
	}
	m := matcher(f, Rules{Secret: []string{"*.token", "config/**/prod.*"}, Steering: []string{"ci/*.sh"}})
	f.Fuzz(func(t *testing.T, rel, below string) {
		if !isCleanPath(rel) || !isCleanPath(below) {
			t.Skip()
		}
		for _, isDir := range []bool{false, true} {
			kind := m.Classify(rel, isDir).Kind
			for _, same := range []string{strings.ToUpper(rel), strings.ToLower(rel), Fold(rel), strings.Join(strings.Split(rel, ""), "\u200c")} {
				if got := m.Classify(same, isDir).Kind; got != kind {
					t.Errorf("%+q is of kind %d, and %+q of kind %d", rel, kind, same, got)
				}
			}
			if inner, outer := m.Classify(rel+"/"+below, isDir).Kind, m.Classify(rel, true).Kind; inner < outer {
				t.Errorf("%+q is of kind %d, and %+q in it of kind %d", rel, outer, below, inner)
			}
		}
	})
}

// The shortcuts never change what doublestar says.
func FuzzPattern(f *testing.F) {
	for _, glob := range []string{"*.token", "config/**/prod.*", "a/", "**/a", "a/**", "{a,b/a}", `\a`, "[ab]?"} {
		f.Add(glob, "config/a/prod.token")
		f.Add(glob, "a")
	}
	f.Fuzz(func(t *testing.T, glob, rel string) {
		compiled, err := compile([]string{glob})
		if rel = Fold(rel); err != nil || !isCleanPath(rel) || strings.Count(glob, ",") > 8 {
			t.Skip()
		}
		p := compiled.list[0]
		dir, name := path.Split(rel)
		if !p.anchored {
			rel = name
		}
		if got := p.matches(Folder{rel: dir}, name); got != doublestar.MatchUnvalidated(p.glob, rel) {
			t.Errorf("%+q on %+q: got %v", glob, dir+name, got)
		}
	})
}
