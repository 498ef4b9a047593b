package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// A bench holds the projects and koloni's folders, all under root.
type bench struct {
	binary, root string
	samples      int
	rivals       string // the folder where package.json is installed
	goSource     string // a large project, once a row has made it
	repository   string // likewise
	// goRepositories are those of the sweep, by scale.
	goRepositories map[int]string
}

func (b *bench) newFolder() string { return must(os.MkdirTemp(b.root, "")) }

func write(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(content), 0o644))
}

func (b *bench) emptyProject() string {
	project := b.newFolder()
	check(exec.Command("git", "init", "-q", project).Run())
	return project
}

// smallProject has what most have: some source, a secret file and some steering files.
func (b *bench) smallProject() string {
	project := b.emptyProject()
	for _, name := range []string{"AGENTS.md", ".github/workflows/test.yml", ".vscode/settings.json", ".gitignore", "README.md"} {
		write(filepath.Join(project, name), "# sample\n")
	}
	for i := range 100 {
		write(fmt.Sprintf("%s/src/part%d/file%d.go", project, i/10, i), "package part\n")
	}
	write(project+"/.env", "PORT=3000\nAPI_KEY="+rand.Text()+"\n")
	return project
}

// A subject does one piece of work, and panics if it fails.
type subject func()

func program(dir string, env []string, name string, args ...string) subject {
	path := must(exec.LookPath(name))
	return func() {
		cmd := exec.Command(path, args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, os.Stderr
		check(cmd.Run())
	}
}

// bubblewrap is as plain as it comes: no seccomp, limits, hidden files or record.
func bubblewrap(project, line string) subject {
	args := []string{"--unshare-all", "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", project, project}
	for _, name := range []string{"/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			args = append(args, "--symlink", target, name)
		}
	}
	return program(project, nil, "bwrap", append(args, "/usr/bin/bash", "-c", line)...)
}

// An installation is one KOLONI_HOME, and its controller once it is up.
type installation struct {
	*bench
	home       string
	env        []string
	controller *exec.Cmd
	key        string
	person     *client.Client
}

func (b *bench) install() *installation {
	home := b.newFolder()
	return &installation{bench: b, home: home, env: append(os.Environ(), "KOLONI_HOME="+home)}
}

func (k *installation) run(project string) subject {
	return program(project, k.env, k.binary, "run", "--", "true")
}

func (k *installation) up() (down func()) {
	k.controller = exec.Command(k.binary, "up", "--port", "0", "--no-browser", "--json")
	var said bytes.Buffer
	k.controller.Env, k.controller.Stderr = k.env, &said
	lines := bufio.NewReader(must(k.controller.StdoutPipe()))
	check(k.controller.Start())
	var first struct {
		URL     string `json:"url"`
		KeyFile string `json:"key_file"`
	}
	check(json.Unmarshal(must(lines.ReadBytes('\n')), &first))
	k.key = strings.TrimSpace(string(must(os.ReadFile(first.KeyFile))))
	k.person = client.New(first.URL, k.key)
	return func() {
		check(k.controller.Process.Signal(syscall.SIGTERM))
		if err := k.controller.Wait(); err != nil {
			panic(fmt.Sprintf("the controller: %v\n%s", err, &said))
		}
	}
}

// newTurn starts one in a new workspace, and returns its agent's client.
func (k *installation) newTurn(project string, services ...string) *client.Client {
	ctx := context.Background()
	workspace := must(k.person.CreateWorkspace(ctx, wire.NewWorkspace{Project: project, InPlace: true, Level: wire.LevelFullAuto}))
	return k.person.WithToken(must(k.person.StartTurn(ctx, workspace.ID, wire.NewTurn{Unattended: true, Grants: wire.Grants{Service: services}})).Token)
}

// agent returns the POST /v1/commands of a new agent.
func (k *installation) agent(project, line string) subject { return execute(k.newTurn(project), line) }

func execute(agent *client.Client, line string) subject {
	ctx := context.Background()
	return func() {
		if result := must(agent.Execute(ctx, wire.NewCommand{Command: line})); *result.ExitCode != 0 || result.Reason != "" {
			panic(fmt.Sprintf("the command failed: %+v", result))
		}
	}
}
