package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// A fixture is a real repository, and a Runner whose tasks end as their program's name says.
type fixture struct {
	Options
	t        *testing.T
	progress strings.Builder
	// during is called at the end of each job, after any landing.
	during func(ctx context.Context) error

	mu   sync.Mutex
	jobs []ci.Job
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	top, outside := t.TempDir(), t.TempDir()
	f := &fixture{t: t}
	f.Options = Options{
		File: outside + "/tasks.jsonl", Folder: outside + "/reports", Repository: project.Repo{Top: top}, Progress: &f.progress,
		ReadPrompt: func(path string) (string, error) { text, err := os.ReadFile(path); return string(text), err },
		Lend:       func(s wire.Secret) (wire.Secret, error) { s.Value = "made-up-value-of-" + s.Name; return s, nil },
		Model: func(agent string) (wire.Grants, error) {
			return ci.ModelGrants(agent, []string{"ANTHROPIC_API_KEY=made-up-model-key"})
		},
	}
	path := testenv.Program(t, "git", "git")
	f.git("init", "-q")
	f.git("commit", "-q", "--allow-empty", "-m", "Start")
	var err error
	f.Repository, err = project.Open(top, git.Program{Path: path, SearchPath: os.Getenv("PATH")})
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-C", f.Repository.Top, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Errorf("git %q: %s", args, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) Run(ctx context.Context, job ci.Job) (wire.TaskReport, error) {
	f.mu.Lock()
	f.jobs = append(f.jobs, job)
	f.mu.Unlock()
	r := wire.TaskReport{Name: job.Name, Outcome: wire.OutcomeFailed, Commit: job.Start, Commands: 7}
	switch strings.Join(job.Program, " ") {
	case "pass":
		if err := job.Landing(r); err != nil {
			return r, err
		}
		f.git("branch", branchPrefix+job.Name, job.Start)
		r.Outcome = wire.OutcomePassed
	case "block":
		r.Outcome = wire.OutcomeBlocked
	case "break":
		return r, errors.New("there is no engine")
	}
	if f.during != nil {
		return r, f.during(ctx)
	}
	return r, nil
}

func (f *fixture) open(lines ...string) (*Batch, error) {
	f.must(os.WriteFile(f.File, []byte(strings.Join(lines, "\n")), 0o600))
	return Open(f.t.Context(), f.Options)
}

// run returns the names of the tasks that ran.
func (f *fixture) run(ctx context.Context, parallel int, lines ...string) (ran string, _ Result, _ error) {
	f.t.Helper()
	b, err := f.open(lines...)
	f.must(err)
	defer b.Close()
	f.jobs = nil
	result, err := b.Run(ctx, f, parallel)
	if reports := len(slices.Collect(b.Reports)); err == nil && reports != result.Tasks {
		f.t.Errorf("%d tasks have %d reports", result.Tasks, reports)
	}
	var names []string
	for _, job := range f.jobs {
		names = append(names, job.Name)
	}
	return strings.Join(names, " "), result, err
}

func (f *fixture) expect(want string, lines ...string) Result {
	f.t.Helper()
	ran, result, err := f.run(f.t.Context(), 1, lines...)
	if ran != want || err != nil {
		f.t.Fatalf("ran %q, want %q: %v\n%s", ran, want, err, &f.progress)
	}
	return result
}

func (f *fixture) refuses(want string, lines ...string) {
	f.t.Helper()
	b, err := f.open(lines...)
	if err == nil {
		b.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		f.t.Errorf("%.100q: want %q, got %v", lines, want, err)
	}
}

func task(name, program string) string {
	return fmt.Sprintf(`{"name": %q, "program": [%q]}`, name, program)
}

func TestABadLineIsNamedAndNothingIsMade(t *testing.T) {
	f := newFixture(t)
	for line, want := range map[string]string{
		`{"program": ["a"]`:                   "it is not JSON",
		`["a"]`:                               "it is not a JSON object",
		`{"program": ["a"]},`:                 "something follows",
		`{"programme": ["a"]}`:                `a task has no field "programme"`,
		`{"program": "a"}`:                    "program cannot take this string; it takes a list",
		`{"checks": ["a"], "Checks": []}`:     `it has the field "checks" twice`,
		"{\"program\": [\"caf\xe9\"]}":        "it is not UTF-8",
		`{}`:                                  "the task has neither",
		`{"prompt": "a", "prompt_file": "b"}`: "it has both",
		`{"prompt_file": "missing"}`:          "open ",
		`{"model": {"send": ["a.example"]}}`:  "a task cannot set its model",
		`{"secrets": [{"value": "hunter2"}]}`: "a secret's value must not",
		task("A/b", "x"):                      "line 1 has the name",
		task("a", "x"):                        "git cannot have both",
		task("a/b/c", "x"):                    "git cannot have both",
		task("../up", "x"):                    `"../up" cannot name`,
		strings.Repeat("x", maxLineBytes+1):   "it is over 8 MiB",
	} {
		f.refuses("line 3: "+want, task("a/b", "pass"), "", line)
	}
	f.refuses("has no tasks", "", " ")
	f.refuses("line 20: it is not a JSON object", slices.Repeat([]string{"x"}, 50)...)
	if _, err := os.Stat(f.Folder); err == nil {
		t.Error("the folder was made")
	}
}

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	f := newFixture(t)
	clean := task("a", "é") + "\n" + task("b", "é")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	f.must(err)
	f.expect("a b", clean)
	for _, saved := range []string{wide, "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n\r\n\ufeff")} {
		f.expect("", saved) // The tasks are the same.
	}
}

func TestALineLiesOverTheDefaults(t *testing.T) {
	f := newFixture(t)
	f.Defaults.Task = wire.Task{Name: "night", Agent: "claude", Prompt: "usual", Checks: []string{"one"}, DeadlineS: 5, Grants: wire.Grants{Env: map[string]string{"A": "1", "B": "1"}}}
	f.must(os.WriteFile(f.File+".md", []byte("from a file"), 0o600))
	f.expect("night/a night/b",
		`{"name": "a", "program": ["x"], "checks": ["two"], "deadline_s": 9, "env": {"B": "2"}, "secrets": [{"name": "KEY"}]}`, `{"name": "b", "prompt_file": "tasks.jsonl.md"}`)
	want := wire.Task{Name: "night/a", Program: []string{"x"}, Checks: []string{"one", "two"}, DeadlineS: 9, Grants: wire.Grants{
		Env: map[string]string{"A": "1", "B": "2"}, Secrets: []wire.Secret{{Name: "KEY", Value: "made-up-value-of-KEY"}},
	}}
	if got := f.jobs[0].Task; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := f.jobs[1]; got.Agent != "claude" || got.Prompt != "from a file" || len(got.Model.Secrets) != 1 || got.Env["B"] != "1" {
		t.Errorf("got %+v", got)
	}
}

// A field that is added to a task must get its rule in over.
func TestEveryDefaultReachesATask(t *testing.T) {
	var defaults wire.Task
	for _, field := range reflect.VisibleFields(reflect.TypeFor[wire.Task]()) {
		switch value := reflect.ValueOf(&defaults).Elem().FieldByIndex(field.Index); {
		case field.Name == "Name" || field.Name == "Program":
		case value.Kind() == reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		case value.Kind() == reflect.Map:
			value.Set(reflect.ValueOf(map[string]string{"A": "1"}))
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		case value.Kind() != reflect.Struct:
			value.Set(reflect.ValueOf(1).Convert(value.Type()))
		}
	}
	if got := over(defaults, wire.Task{}); !reflect.DeepEqual(got, defaults) {
		t.Errorf("got %+v, want %+v", got, defaults)
	}
}

func TestANamelessTaskKeepsItsName(t *testing.T) {
	f := newFixture(t)
	same := `{"program": ["fail"]}`
	ran, _, err := f.run(t.Context(), 1, same, same)
	if first, second, _ := strings.Cut(ran, " "); err != nil || second != first+"-2" {
		t.Fatalf("ran %q: %v", ran, err)
	}
	f.expect("new", task("new", "fail"), same, `{ "program":["fail"] }`)
}

func TestOnlyUnfinishedAndChangedTasksRunAgain(t *testing.T) {
	f := newFixture(t)
	f.Defaults.Secrets = []wire.Secret{{Name: "KEY", Value: "the-first-made-up-value"}}
	lines := []string{task("a", "pass"), task("b", "fail"), task("c", "block"), task("d", "break")}
	start := f.expect("a b c d", lines...).Start

	f.git("commit", "-q", "--allow-empty", "-m", "Later")
	f.Defaults.Secrets[0].Value = "the-second-made-up-value"
	result := f.expect("d", lines...)
	if result.String() != "1 passed, 2 failed, 1 blocked" || result.Earlier != 3 || f.jobs[0].Start != start || !strings.Contains(f.progress.String(), "the tasks start from "+start[:12]) {
		t.Errorf("got %+v, from %s:\n%s", result, f.jobs[0].Start, &f.progress)
	}

	f.Defaults.Checks = []string{"true"}
	f.expect("a b", lines[:2]...)
	if got := f.git("for-each-ref", "--format=%(refname:short)", "refs/heads/koloni"); got != "koloni/a\nkoloni/a-was-"+start[:8] {
		t.Errorf("the branches are %q", got)
	}
}

func TestAnInterruptedTaskRunsAgainUnlessItsBranchLanded(t *testing.T) {
	f := newFixture(t)
	interrupt := func(want string, lines ...string) {
		t.Helper()
		ctx, cancel := context.WithCancel(t.Context())
		f.during = func(ctx context.Context) error { cancel(); return ctx.Err() }
		if ran, result, err := f.run(ctx, 1, lines...); ran != want || !errors.Is(err, context.Canceled) || result.Failed > 0 {
			t.Fatalf("ran %q: %+v, %v", ran, result, err)
		}
		f.during = nil
	}
	interrupt("a", task("a", "fail"), task("b", "fail"))
	f.expect("a b", task("a", "fail"), task("b", "fail"))

	interrupt("landed", task("landed", "pass"))
	var r record
	result := f.expect("", task("landed", "pass"))
	if _, err := load(folder(f.Folder).of("landed", reportFile), &r); err != nil || result.Passed != 1 || r.Branch != "koloni/landed" || r.Commands != 7 {
		t.Errorf("got %+v and %+v: %v", result, r, err)
	}

	interrupt("nearly", task("nearly", "pass"))
	f.git("branch", "-f", "koloni/nearly", f.git("commit-tree", "-m", "Another's", "HEAD^{tree}"))
	f.refuses("line 1: the branch koloni/nearly exists", task("nearly", "pass"))
	f.git("branch", "-D", "koloni/nearly")
	f.expect("nearly", task("nearly", "pass"))
}

func TestAFolderThatIsNotTheBatchsOwnIsRefused(t *testing.T) {
	f := newFixture(t)
	line, top := task("a", "pass"), f.Repository.Top
	first, err := f.open(line)
	f.must(err)
	f.refuses("another batch is running", line)
	first.Close()

	f.must(os.Remove(f.Folder + "/" + startFile))
	f.refuses("tasks is not a batch's", line)

	f.must(os.Symlink(t.TempDir(), top+"/link"))
	f.Folder = top + "/link/reports"
	f.refuses("a link of the checkout's", line)

	f.git("init", "-q", "module")
	f.Folder = top + "/module/reports"
	f.refuses("lies in a submodule", line)

	f.Folder = top + "/reports"
	f.expect("a", line)
	f.git("add", "reports")
	f.refuses("has files of the repository's", line)
}

func TestAsManyRunAtOnceAsAskedAndNoMore(t *testing.T) {
	f := newFixture(t)
	const atOnce = 1000
	f.Progress = io.Discard
	var lines []string
	for i := range atOnce + 1 {
		lines = append(lines, task(fmt.Sprint("t", i), "fail"))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var started sync.WaitGroup
	started.Add(atOnce) // One more would panic.
	f.during = func(ctx context.Context) error {
		started.Done()
		started.Wait()
		cancel()
		return ctx.Err()
	}
	if _, _, err := f.run(ctx, atOnce, lines...); len(f.jobs) != atOnce || err == nil {
		t.Errorf("%d ran: %v", len(f.jobs), err)
	}
}

func TestWhatHasLandedIsPacked(t *testing.T) {
	f := newFixture(t)
	start, tip := f.git("rev-parse", "HEAD"), f.git("commit-tree", "-p", "HEAD", "-m", "Work", "HEAD^{tree}")
	var p packer
	for range landingsInAPack {
		f.must(p.add(t.Context(), f.Repository, start, tip))
	}
	if counts := f.git("count-objects", "-v"); !strings.HasPrefix(counts, "count: 2\n") || !strings.Contains(counts, "in-pack: 1\n") || f.git("cat-file", "-t", tip) != "commit" {
		t.Errorf("only the start and its tree should be loose:\n%s", counts)
	}
}
