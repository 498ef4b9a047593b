package sandbox

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native"
)

const patience = time.Minute

// A site is a workspace with real containers, beside a folder named outside.
type site struct {
	*testing.T
	*Workspace
	top  string
	view *View
}

// newSite runs script in the project first.
func newSite(t *testing.T, script string) *site {
	testenv.Containers(t)
	top, err := filepath.EvalSymlinks(t.TempDir())
	s := &site{T: t, top: top}
	s.must(err)
	t.Cleanup(func() { s.must(removeTree(top)) })
	for _, name := range []string{"home", "project", "outside"} {
		s.must(os.Mkdir(filepath.Join(top, name), 0o755))
	}
	t.Setenv("HOME", top+"/home")
	t.Setenv("KOLONI_HOME", top+"/koloni")
	dirs, err := config.FindDirs()
	s.must(err)
	host := NewHost(dirs, native.New(), 2)
	s.Workspace = host.Workspace(top+"/project", filepath.Join(dirs.State, "workspace"))
	t.Cleanup(func() { host.Close(s.Workspace) })
	s.onHost(script)
	s.view = s.viewOf(Wants{})
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) viewOf(wants Wants) *View {
	s.Helper()
	rules, err := s.host.RulesFor(s.project)
	s.must(err)
	wants.HostEnv, wants.Umask = images.FilterEnv([]string{"PATH=/usr/bin:/bin", "HOME=" + rules.Home}), 0o022
	view, err := s.host.View(rules, s.project, wants)
	s.must(err)
	return view
}

// commitAll is a script that makes the project a repository.
const commitAll = "git init -q; git add -A; git -c maintenance.auto=false -c user.name=a -c user.email=a@example.com commit -qm first"

func (s *site) onHost(script string) string {
	s.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = s.project, []string{"PATH=/usr/bin:/bin", "HOME=" + s.top + "/home", "WORKSPACE_TMP=" + s.Tmp()}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *site) bash(view *View, script string) engine.Process {
	return engine.Process{Args: []string{view.Shell, "-c", script}, Env: view.Env, Cwd: s.project}
}

// A job is a command that has started. Its script can wait with "read".
type job struct {
	site  *site
	input *os.File
	wait  func() (Outcome, error)
	*Process

	mu     sync.Mutex
	output bytes.Buffer
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.Write(p)
}

func (j *job) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.TrimSpace(j.output.String())
}

func (s *site) start(view *View, script string) *job {
	s.Helper()
	stdin, input, err := os.Pipe()
	s.must(err)
	j := &job{site: s, input: input}
	process := s.bash(view, script)
	process.Stdin, process.Stdout = stdin, j
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(func() { cancel(); stdin.Close(); input.Close() })
	j.Process, err = s.Start(ctx, Launch{View: view, Describe: func(bool) engine.Process { return process }})
	s.must(err)
	j.wait = sync.OnceValues(j.Wait)
	s.Cleanup(func() { _, _ = j.wait() })
	return j
}

func (j *job) await(text string) *job {
	j.site.Helper()
	j.site.eventually(func() bool { return strings.Contains(j.String(), text) }, "the command printed %q, want %q", j, text)
	return j
}

// finish lets the script go on, and waits for its end.
func (j *job) finish() Outcome {
	j.site.Helper()
	j.input.Close()
	outcome, err := j.wait()
	j.site.must(err)
	return outcome
}

func (j *job) expect(want string) Outcome {
	j.site.Helper()
	outcome := j.finish()
	if outcome.Code != 0 || j.String() != want {
		j.site.Errorf("got %q with status %d (%v), want %q", j, outcome.Code, outcome.Stopped, want)
	}
	return outcome
}

func (s *site) expect(view *View, script, want string) Outcome {
	s.Helper()
	return s.start(view, script).expect(want)
}

// refused returns the hint for the failure.
func (s *site) refused(view *View, script, why string) string {
	s.Helper()
	j := s.start(view, script)
	if outcome := j.finish(); outcome.Code == 0 || !strings.Contains(j.String(), why) {
		s.Errorf("%s: got %q with status %d, want a failure with %q", script, j, outcome.Code, why)
	}
	return j.Hint(s.project, []byte(j.String()))
}

func (s *site) eventually(holds func() bool, format string, args ...any) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf(format, args...)
		}
	}
}
