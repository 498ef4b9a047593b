package web

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

// A browser stops at the first file that is missing, and one that nothing names is dead weight.
func TestEveryFileIsNamedAndEveryNamedFileIsThere(t *testing.T) {
	reference := regexp.MustCompile(`(?m)^import .* from '(.+)';$|["']/page/([^"']+)["']`)
	reached := map[string]bool{"index.html": true}
	for queue := []string{"index.html"}; len(queue) > 0; queue = queue[1:] {
		text, err := fs.ReadFile(Files, queue[0])
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range reference.FindAllStringSubmatch(string(text), -1) {
			name := match[2]
			if name == "" {
				name = path.Join(path.Dir(queue[0]), match[1])
			}
			if !reached[name] {
				reached[name], queue = true, append(queue, name)
			}
		}
	}
	for name := range sources(t) {
		if !reached[name] {
			t.Errorf("nothing loads %s", name)
		}
	}
}

// The content security policy stops these too, but only once a browser comes to them.
func TestNothingParsesMarkupOrLoadsFromOutside(t *testing.T) {
	forbidden := regexp.MustCompile(`(inner|outer|Adjacent|set|parse)HTML|DOMParser|document\.(write|cookie)|\beval\(|new Function|[ {]style[=:]|<style|<script>|\burl\(|@import ['"]|https?://\w[\w./]*`)
	for name, text := range sources(t) {
		for _, found := range forbidden.FindAllString(text, -1) {
			if !strings.HasSuffix(found, "://www.w3.org/2000/svg") {
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}

func sources(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := fs.WalkDir(Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(Files, name)
		texts[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}
