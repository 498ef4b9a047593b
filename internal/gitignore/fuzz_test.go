package gitignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

func FuzzAgainstGit(f *testing.F) {
	dir := f.TempDir()
	write := func(t testing.TB, path, text string) {
		if err := os.MkdirAll(filepath.Dir(dir+"/"+path), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(dir+"/"+path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	program := testenv.Program(f, "git", "git")
	git := func(t testing.TB, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	git(f, "init", "-q")
	files := []string{"a", "a ", "#a", "!a", "{a,b}", "b.o", "c.x", "*", "]", "-", "0", "é", "\xff", "f\r", `\`, "d/a", "d/b.o", "d/e/a", "d/e/f/b.o", "e/d"}
	files = slices.DeleteFunc(files, func(file string) bool { return file == "\xff" && os.WriteFile(dir+"/"+file, nil, 0o644) != nil }) // macOS refuses it
	for _, file := range files {
		write(f, file, "")
	}
	const inner = "!b.o\n/f\n"
	write(f, "d/e/.gitignore", inner)
	for _, text := range []string{
		"a", "/a", "a  ", `a\ `, "#a", `\#a`, `\!a`, "{a,b}", `\{a,b\}`, `\*`, "*.o", "*.[ox]", "*.[!o]", "?.o\n!d/b.o", "d", "d/", "/d/a", "d/*", "d/**", "d/**\n!d/a",
		"**/a", "**/e/", "d/**/a", "*/a", "e/d", "*\n!*/\n!*.o", "\ufeffa\r\n*.o\r\n", "[", "/", "!", `a\`, "d**",
		"[[:digit:]]", "[![:alpha:]-]", "[[:no:]a]", "[[:a]", "[]a]", "[!]]", "[a-]", "[b-a]", `[\\-a]`, "[--0]", "/d[!x]a", "d[/]a", "?", "??", "[é][é]", "\xfe",
		"f\r\r", "f[\r]", "a\x00b", "d/***", "***/b.o", "/**", "**/**/a", "d//", "d/**//", "a/**/", "a***",
	} {
		f.Add(text)
	}
	quirk := regexp.MustCompile(`(?m)^.*/.*[^/*]\*\*|[^/*\n]\*\*.*/|\*\*\\/`)
	f.Fuzz(func(t *testing.T, text string) {
		if quirk.MatchString(text) {
			t.Skip("git's versions differ, or go against its manual")
		}
		write(t, ".gitignore", text)
		listed := strings.Split(git(t, "ls-files", "--others", "--exclude-standard", "-z"), "\x00")
		for _, file := range files {
			rules, path, ignored := (*Rules)(nil).With(dir, text), dir, false
			for name := range strings.SplitSeq(file, "/") {
				if path == dir+"/d/e" {
					rules = rules.With(path, inner)
				}
				path += "/" + name
				ignored = ignored || rules.Ignore(path, path != dir+"/"+file)
			}
			if ignored == slices.Contains(listed, file) {
				t.Errorf("with %q, %q is ignored: %t, unlike in git", text, file, ignored)
			}
		}
	})
}
