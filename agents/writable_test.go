package agents

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func personWithProject(t *testing.T) (p Person, project string) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	project = home + "/project"
	must(t, errors.Join(err, os.MkdirAll(project+"/.codex", 0o700)))
	runner := hooks.Runner{Dir: t.TempDir(), AgentsWrite: func(path string) bool { return pathkind.Within(path, project) }}
	return Person{Home: home, Writable: runner.NamesWritable}, project
}

func TestAProjectsShellDoesNotReachTheClient(t *testing.T) {
	p, project := personWithProject(t)
	t.Chdir(project)
	must(t, os.Symlink(project, p.Home+"/link"))
	safe := Env{"USER=.codex", "EMPTY=", "AWS_SDK_LOAD_CONFIG=1", "ANTHROPIC_BASE_URL=https://a.test/v1", "XDG_DATA_HOME=" + project + "2"}
	kept, changed := p.Guarded(append(Env{
		"LD_LIBRARY_PATH=/opt/lib:" + project + "/lib", "NODE_OPTIONS=--require=" + project + "/x.js", "BASH_ENV=" + p.Home + "/link/env", "CODEX_HOME=.codex",
	}, safe...))
	if !slices.Equal(kept, append(Env{"LD_LIBRARY_PATH=/opt/lib"}, safe...)) || strings.Join(changed, " ") != "LD_LIBRARY_PATH NODE_OPTIONS BASH_ENV CODEX_HOME" {
		t.Errorf("kept %q, and changed %q", kept, changed)
	}
}

func TestLinksAndImportsIntoAProjectAreFound(t *testing.T) {
	p, project := personWithProject(t)
	t.Chdir(p.Home)
	must(t, errors.Join(
		os.MkdirAll("sound/a", 0o700), os.Symlink("..", "sound/a/circle"), os.WriteFile("sound/a/x.md", []byte("@x.md @~/ me@project"), 0o600),
		os.MkdirAll("linked/a", 0o700), os.Symlink(project+"/later.md", "linked/a/SKILL.md"),
		os.WriteFile("outer.md", []byte("See @inner.md"), 0o600), os.WriteFile("inner.md", []byte("@~/project/notes.md"), 0o600),
	))
	for name, refused := range map[string]bool{"sound": false, "missing": false, "linked": true, "outer.md": true} {
		if err := p.CheckInstructions(filepath.Join(p.Home, name)); errors.Is(err, fault.Refused) != refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
	must(t, p.CheckOwn(p.Home+"/outer.md"))
}
