package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// hostWithProjects returns a Host that has no engine, and a project for each of the settings.
func hostWithProjects(t *testing.T, settings ...string) (h *Host, projects []string) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("KOLONI_HOME", t.TempDir())
	dirs, err := config.FindDirs()
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range settings {
		project, _ := filepath.EvalSymlinks(t.TempDir())
		saveProjectSettings(t, project, content)
		projects = append(projects, project)
	}
	h = NewHost(dirs, nil, 0)
	t.Cleanup(func() { h.Close() })
	return h, projects
}

func saveProjectSettings(t *testing.T, project, content string) {
	file := config.ProjectFile(project)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestProjectsShareTheMatcherUnlessTheyNamePaths(t *testing.T) {
	h, projects := hostWithProjects(t, "limits.pids = 10", `paths.steering = ["deploy.sh"]`)
	person, _ := h.Rules()
	if bare, err := h.RulesFor(t.TempDir()); bare != person {
		t.Errorf("without a file: got %+v, %v", bare, err)
	}
	for i, project := range projects {
		rules, err := h.RulesFor(project)
		if err != nil {
			t.Fatal(err)
		}
		ownMatcher := i == 1
		if again, _ := h.RulesFor(project); again != rules || rules == person || (rules.Matcher != person.Matcher) != ownMatcher {
			t.Errorf("project %d: got %+v and %+v", i, rules, again)
		}
		if rule := rules.Matcher.Classify("deploy.sh", false).Rule; (rule != "") != ownMatcher {
			t.Errorf("project %d: deploy.sh matches %q", i, rule)
		}
	}
}

func TestEachGuardFollowsItsProjectsSettings(t *testing.T) {
	const blocks = `paths.blocked = ["private"]`
	h, projects := hostWithProjects(t, blocks, "")
	expectRefusal := func(project string, want bool) {
		t.Helper()
		person, _ := h.Rules()
		if err := h.CheckWants(person, project, Wants{Read: []string{"private"}}); errors.Is(err, fault.Refused) != want || !want && err != nil {
			t.Errorf("want a refusal: %t; got %v", want, err)
		}
	}
	expectRefusal(projects[0], true)
	expectRefusal(projects[1], false)
	saveProjectSettings(t, projects[1], blocks)
	expectRefusal(projects[1], true)

	saveProjectSettings(t, projects[0], "broken")
	if person, _ := h.Rules(); !errors.Is(h.CheckWants(person, projects[0], Wants{}), fault.Invalid) {
		t.Error("a command may start under broken settings")
	}
}

func TestBrokenSettingsDoNotStopRecovery(t *testing.T) {
	h, projects := hostWithProjects(t, "broken")
	if err := h.Recover(projects[0]); err != nil || h.guards[projects[0]].guard == nil {
		t.Errorf("the guard is not open: %v", err)
	}
}

// idleSandbox stands for a command that is running.
type idleSandbox struct{}

func (idleSandbox) Mount([]specs.Mount) error { return nil }
func (idleSandbox) Stop(string)               {}

func TestSettingsThatACommandPlantsNeverReachTheGuard(t *testing.T) {
	h, _ := hostWithProjects(t)
	project, _ := filepath.EvalSymlinks(t.TempDir())
	guard, err := h.Guard(project)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := guard.Plan(mounts.Access{})
	if err != nil {
		t.Fatal(err)
	}
	watch, err := guard.Begin(plan, idleSandbox{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer watch.End() //nolint:errcheck // what it held is not the point
	person, _ := h.Rules()
	for range 100 {
		planted := t.TempDir()
		saveProjectSettings(t, planted, `paths.blocked = ["sub"]`)
		_ = os.Rename(planted+"/.koloni", project+"/.koloni") // fails if the last is not yet held
		if _, _ = h.Guard(project); h.guards[project].matcher != person.Matcher {
			t.Fatal("the guard follows the command's settings")
		}
	}
}
