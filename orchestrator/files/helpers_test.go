package files

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// marker is in every file that an agent must not get to see without a yes.
const marker = "MARKER"

// A world is a throwaway home with a project in it.
type world struct {
	testing.TB
	Workspace
	home string
}

func newWorld(t testing.TB, script string) *world {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	w := &world{TB: t, home: home, Workspace: Workspace{Project: home + "/project", Tmp: home + "/koloni/tmp", OutputBytes: 256 << 10}}
	must(t, errors.Join(os.Mkdir(w.Project, 0o755), os.MkdirAll(w.Tmp, 0o700)))
	w.sh(script)
	w.guard()
	return w
}

func (w *world) guard() {
	w.Helper()
	matcher, err := pathkind.New(pathkind.Rules{Home: w.home, Own: []string{w.home + "/koloni"}})
	must(w, err)
	guard, err := mounts.Open(mounts.Options{Project: w.Project, StateDir: w.home + "/koloni/state", Matcher: matcher})
	must(w, err)
	w.Cleanup(func() { _ = guard.Close() })
	w.Guard = guard
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh runs a script in the project. "put PATH [TEXT]" writes a file and its folders, with printf's escapes.
func (w *world) sh(script string) string {
	w.Helper()
	const put = `put() { mkdir -p "$(dirname "$1")"; printf '%b' "${2-text}" > "$1"; }` + "\n"
	cmd := exec.Command("bash", "-ec", put+script)
	cmd.Dir, cmd.Env = w.Project, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.home, "T=" + w.Tmp, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// do permits whatever the job asks for.
func do[T any](job *Job[T], err error) (result T, _ error) {
	if err != nil {
		return result, err
	}
	return job.Do(context.Background())
}

func (w *world) read(path string) (string, error) {
	result, err := do(w.Read(wire.ReadFile{Path: path}))
	return result.Content, err
}

func (w *world) write(path, content string) error {
	_, err := do(w.Write(wire.WriteFile{Path: path, Content: content}))
	return err
}

// found returns the files in which a search finds something.
func (w *world) found(request wire.SearchFiles) string {
	w.Helper()
	result, err := do(w.Search(request))
	must(w, err)
	var paths []string
	for _, match := range result.Matches {
		paths = append(paths, strings.TrimPrefix(match.Path, w.home))
	}
	return strings.Join(paths, " ")
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func wantError(t testing.TB, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one of class %v that says %q", err, class, text)
	}
}

func wantRefusal(t testing.TB, err error, rule string) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Rule != rule || refusal.Matched == "" || refusal.Next == "" {
		t.Errorf("got error %v, want a whole refusal by the rule %s", err, rule)
	}
}
