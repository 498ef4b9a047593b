package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/bom"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Init proposes settings that suit a project. With Write it saves and trusts them.
func (s *Source) Init(request wire.NewSettings) (wire.ProjectSettings, error) {
	project := request.Project
	if err := checkAbsolute(project); err != nil {
		return wire.ProjectSettings{}, err
	}
	if s.isPersons(project) {
		return wire.ProjectSettings{}, shownErrorf(fault.Conflict, "%s is the place of your own settings; set KOLONI_HOME to another folder first", s.dirs.File())
	}
	person, err := s.Current()
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	content := propose(survey(project))
	if hostos.IsMac() {
		content = proposeWithImage(survey(project))
	}
	proposal, _, err := ingredients{person: person, file: snapshot{true, content}}.describe(project)
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	if !request.Write {
		proposal.Exists = survey(project).has(filepath.Join(projectFolder, fileName))
		return proposal, nil
	}
	switch err := createProjectFile(project, content); {
	case errors.Is(err, fs.ErrExist):
		return wire.ProjectSettings{}, shownErrorf(fault.Conflict, "%s exists, and is never replaced; edit it and run `koloni trust`, or remove it first", proposal.File)
	case err != nil:
		return wire.ProjectSettings{}, shownErrorf(fault.Invalid, "cannot make %s: %v; %s must be a folder that you can write, and no link", proposal.File, err, projectFolder)
	}
	return s.Trust(wire.TrustDecision{Project: project, Digest: proposal.Digest})
}

const proposalFormat = `# koloni's settings for this project. What they tighten applies at once.
# What they loosen applies after ` + "`koloni trust`" + `, which each edit needs again.

# Hosts that commands may fetch from. A preset stands for those that your own
# package manager is set to use.
%s

%s

# The highest level for this project: "ask", "auto-edit" or "full-auto".
# level = "auto-edit"

[rules]
# Commands that run without a card, by their first words.
%s
# deny = ["git push"]

[paths]
# secret = ["**/*.token"]           # hidden from commands
# steering = ["scripts/deploy.sh"]  # changed only with your yes
# exempt = ["testdata/test.key"]    # only looks secret

[limits]
# timeout = "30m"
`

func propose(p survey) string {
	return p.proposal("# Package caches of yours that commands may read, which saves downloads.\n" + listOrExample("cache", images.NeededCaches(string(p)), "go"))
}

// proposal takes the settings that say where commands get their tools and packages.
func (p survey) proposal(tools string) string {
	commands := slices.Concat(p.goCommands(), p.nodeCommands(), p.pythonCommands(), p.cargoCommands(), p.makeCommands())
	if p.has(".git") { // In place these ask whatever the rules say.
		commands = append(commands, "git add", "git commit")
	}
	return fmt.Sprintf(proposalFormat,
		listOrExample("net", p.presets(), "example.com"),
		tools,
		listOrExample("allow", commands, "make test"))
}

func listOrExample(key string, items []string, example string) string {
	switch len(items) {
	case 0:
		return fmt.Sprintf("# %s = [%q]", key, example)
	case 1:
		return fmt.Sprintf("%s = [%q]", key, items[0])
	}
	var lines strings.Builder
	for _, item := range items {
		fmt.Fprintf(&lines, "  %q,\n", item)
	}
	return key + " = [\n" + lines.String() + "]"
}

// A survey looks at the files in a project's top folder. They only choose among
// commands that are written here, so no text of theirs gets into a proposal.
type survey string

func (p survey) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(string(p), name))
		return err == nil
	})
}

// read joins those of the files that can be read safely.
func (p survey) read(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		content, _ := nofollow.Read(filepath.Join(string(p), name), maxFileBytes)
		all.WriteString(bom.Decode(string(content)) + "\n")
	}
	return all.String()
}

func (p survey) presets() (names []string) {
	for name, manifests := range map[string][]string{
		"@go":    {"go.mod", "go.work"},
		"@npm":   {"package.json"},
		"@pip":   {"pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", "requirements-dev.txt", "Pipfile"},
		"@cargo": {"Cargo.toml"},
	} {
		if p.has(manifests...) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (p survey) goCommands() (commands []string) {
	if p.has("go.mod", "go.work") {
		commands = []string{"go build", "go test", "go vet"}
	}
	if p.has(".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json") {
		commands = append(commands, "golangci-lint run")
	}
	return commands
}

func (p survey) cargoCommands() []string {
	if !p.has("Cargo.toml") {
		return nil
	}
	return []string{"cargo build", "cargo check", "cargo clippy", "cargo test"}
}

// usualTasks are the scripts and targets that are proposed, where they exist.
var usualTasks = []string{"build", "check", "lint", "test", "typecheck"}

func (p survey) nodeCommands() (commands []string) {
	var manifest struct{ Scripts map[string]any }
	if json.Unmarshal([]byte(p.read("package.json")), &manifest) != nil {
		return nil
	}
	manager := "npm"
	switch {
	case p.has("pnpm-lock.yaml"):
		manager = "pnpm"
	case p.has("yarn.lock"):
		manager = "yarn"
	case p.has("bun.lock", "bun.lockb"):
		manager = "bun"
	}
	for _, task := range usualTasks {
		// npm init writes a test script that only fails.
		if script, _ := manifest.Scripts[task].(string); script == "" || strings.Contains(script, "no test specified") {
			continue
		}
		// The short form is the usual one, where the manager has it.
		if task == "test" && manager != "bun" || manager == "pnpm" || manager == "yarn" && task != "check" {
			commands = append(commands, manager+" "+task)
		}
		commands = append(commands, manager+" run "+task)
	}
	return commands
}

var pythonManifests = []string{"pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt"}

func (p survey) pythonCommands() (commands []string) {
	if !p.has(pythonManifests...) {
		return nil
	}
	named := p.read(pythonManifests...)
	if strings.Contains(named, "pytest") || p.has("pytest.ini", "conftest.py") {
		commands = []string{"pytest", "python -m pytest", "python3 -m pytest"}
	} else {
		commands = []string{"python -m unittest", "python3 -m unittest"}
	}
	// Agents often call a virtual environment's programs by their paths.
	environment := ".venv"
	if p.has("venv") {
		environment = "venv"
	}
	commands = append(commands, environment+"/bin/"+commands[0])
	if strings.Contains(named, "ruff") || p.has("ruff.toml", ".ruff.toml") {
		commands = append(commands, "ruff check")
	}
	if strings.Contains(named, "mypy") || p.has("mypy.ini") {
		commands = append(commands, "mypy")
	}
	return commands
}

func (p survey) makeCommands() (commands []string) {
	var targets []string
	for line := range strings.Lines(p.read("GNUmakefile", "makefile", "Makefile")) {
		names, rest, isRule := strings.Cut(line, ":")
		if isRule && !strings.ContainsAny(names, "\t#=") && !strings.HasPrefix(strings.TrimLeft(rest, ":"), "=") {
			targets = append(targets, strings.Fields(names)...)
		}
	}
	for _, task := range usualTasks {
		if slices.Contains(targets, task) {
			commands = append(commands, "make "+task)
		}
	}
	return commands
}
