package config

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestInitProposesAProjectsUsualCommands(t *testing.T) {
	const scripts = "\ufeff" + `{"scripts": {"test": "made-up", "check": "tsc", "deploy": "x", "made-up\"]\nwrite = [\"/": "x"}}`
	type files = map[string]string
	for want, project := range map[string]files{
		"": {"package.json": `{"scripts": {"test": "echo \"Error: no test specified\""}}`},
		"go build,go test,go vet,golangci-lint run":                                  {"go.mod": "module made-up", ".golangci.yml": ""},
		"npm run check,npm test,npm run test":                                        {"package.json": scripts},
		"yarn run check,yarn test,yarn run test":                                     {"package.json": scripts, "yarn.lock": ""},
		"bun run check,bun run test":                                                 {"package.json": scripts, "bun.lock": ""},
		"pnpm check,pnpm run check,pnpm test,pnpm run test":                          {"package.json": scripts, "pnpm-lock.yaml": ""},
		"pytest,python -m pytest,python3 -m pytest,.venv/bin/pytest,ruff check,mypy": {"pyproject.toml": "[tool.ruff]\n[tool.mypy]", "requirements-dev.txt": "pytest"},
		"python -m unittest,python3 -m unittest,venv/bin/python -m unittest":         {"requirements.txt": "made-up", "venv/x": ""},
		"git add,git commit":                                                         {".git/HEAD": ""},
		"cargo build,cargo check,cargo clippy,cargo test":                            {"Cargo.toml": ""},
		"make build,make test":                                                       {"Makefile": ".PHONY: lint\r\nlint := 1\r\nbuild made-up: x\r\n\tcheck: y\r\n# check: z\r\ntest::\r\n"},
	} {
		d := newDesk(t, "")
		for name, content := range project {
			write(t, d.project+"/"+name, content)
		}
		saved, err := d.Init(wire.NewSettings{Project: d.project, Write: true})
		must(t, err)
		var got []string
		for _, r := range d.inForce().Rules {
			got = append(got, r.Pattern.String())
		}
		if strings.Join(got, ",") != want || !saved.Trusted || strings.Contains(saved.Content, "made-up") {
			t.Errorf("want %q, got %q from %+v", want, got, saved)
		}
	}
}

func TestInitProposesTheCacheThatAProjectNeeds(t *testing.T) {
	home := tempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("GOMODCACHE", home+"/modules")
	write(t, home+"/modules/cache/download/x", "")
	d := newDesk(t, "")
	write(t, d.project+"/go.mod", "module a\nrequire example.com/b v1.0.0\n")
	proposal, err := d.Init(wire.NewSettings{Project: d.project})
	if err != nil || !slices.Contains(proposal.Loosens, `cache = ["go"]`) {
		t.Errorf("got %+v, %v", proposal, err)
	}
}

func TestInitProposesThePresetsThatAProjectUses(t *testing.T) {
	for files, want := range map[string]string{"README.md": "", "go.work": "@go", "package.json pyproject.toml Cargo.toml": "@cargo @npm @pip"} {
		d := newDesk(t, "")
		for name := range strings.FieldsSeq(files) {
			write(t, d.project+"/"+name, "")
		}
		_, err := d.Init(wire.NewSettings{Project: d.project, Write: true})
		must(t, err)
		if got := strings.Join(d.inForce().Net, " "); got != want {
			t.Errorf("%s: got %q", files, got)
		}
	}
}

func TestInitWritesOnlyWhenAskedAndOnlyOnce(t *testing.T) {
	d := newDesk(t, "")
	write(t, d.project+"/Cargo.toml", "")
	must(t, syscall.Mkfifo(d.project+"/Makefile", 0o600))
	proposal, err := d.Init(wire.NewSettings{Project: d.project})
	must(t, err)
	if _, err := os.Lstat(d.project + "/.koloni"); err == nil || proposal.Exists || proposal.Trusted || len(proposal.Loosens) != 2 {
		t.Errorf("got %+v, %v", proposal, err)
	}
	if d.save(proposal.Content); d.inForce().Rules != nil {
		t.Error("a proposal was trusted")
	}

	d.save("# mine")
	_, err = d.Init(wire.NewSettings{Project: d.project, Write: true})
	expectError(t, err, fault.Conflict, "never replaced")
	if shown, _ := d.Project(d.project); shown.Content != "# mine" || shown.Trusted {
		t.Errorf("got %+v", shown)
	}
}

func TestInitWritesThroughNoLink(t *testing.T) {
	d, outside := newDesk(t, ""), tempDir(t)
	must(t, os.Symlink(outside, d.project+"/.koloni"))
	_, err := d.Init(wire.NewSettings{Project: d.project, Write: true})
	expectError(t, err, fault.Invalid, "no link")
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("made %v", made)
	}
}

func TestTheProposalsExamplesAreValid(t *testing.T) {
	var uncommented strings.Builder
	for line := range strings.Lines(propose(survey(tempDir(t)))) {
		if strings.Contains(line, " = ") {
			line = strings.TrimPrefix(line, "# ")
		}
		uncommented.WriteString(line)
	}
	l, err := parseProject(Defaults(), "/app", uncommented.String(), true)
	if err != nil || len(l.Rules) != 2 {
		t.Errorf("got %+v, %v", l, err)
	}
}
