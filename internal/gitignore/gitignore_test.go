package gitignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestAgreesWithGit(t *testing.T) {
	dir := t.TempDir()
	write := func(path, text string) {
		if err := os.MkdirAll(filepath.Dir(dir+"/"+path), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(dir+"/"+path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	git := func(args ...string) string {
		cmd := exec.Command(testenv.Program(t, "git", "git"), args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	git("init", "-q")
	files := []string{"a", "a ", "#a", "!a", "{a,b}", "b.o", "c.x", "*", "d/a", "d/b.o", "d/e/a", "d/e/f/b.o", "e/d"}
	for _, file := range files {
		write(file, "")
	}
	const inner = "!b.o\n/f\n"
	write("d/e/.gitignore", inner)
	for _, text := range []string{
		"a", "/a", "a  ", `a\ `, "#a", `\#a`, `\!a`, "{a,b}", `\{a,b\}`, `\*`, "*.o", "*.[ox]", "*.[!o]", "?.o\n!d/b.o", "d", "d/", "/d/a", "d/*", "d/**", "d/**\n!d/a",
		"**/a", "**/e/", "d/**/a", "*/a", "e/d", "*\n!*/\n!*.o", "\ufeffa\r\n*.o\r\n", "[", "/", "!", `a\`, "d**",
	} {
		write(".gitignore", text)
		listed := strings.Split(git("ls-files", "--others", "--exclude-standard", "-z"), "\x00")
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
	}
}

func TestNothingIsIgnoredPastTheLimits(t *testing.T) {
	for _, half := range []string{strings.Repeat("a\n", MaxPatterns/2+1), "a\n#" + strings.Repeat("x", MaxBytes/2)} {
		rules := (*Rules)(nil).With("/p", half)
		if !rules.Ignore("/p/a", false) {
			t.Error("a file within the limits does not count")
		}
		if rules = rules.With("/p/q", half); rules.Ignore("/p/q/a", false) || rules.With("/p/q/r", "a").Ignore("/p/q/r/a", false) {
			t.Error("files past the limits count")
		}
	}
}
