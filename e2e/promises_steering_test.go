package e2e

// Promise 3: no change to a steering file stays without the person's yes, and
// koloni runs nothing on the host that a command could have written.

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// steeringFiles has one of each kind.
var steeringFiles = []string{
	".koloni/config.toml", ".github/workflows/ci.yml", ".gitlab-ci.yml", ".claude/settings.json", ".codex/config.toml",
	".gemini/settings.json", ".copilot/config.json", ".cursor/rules", ".opencode/plugin.js", "opencode.json", ".agents/skill.md",
	".mcp.json", ".vscode/tasks.json", ".idea/workspace.xml", ".devcontainer/devcontainer.json", ".envrc", ".husky/pre-commit",
	".pre-commit-config.yaml", "lefthook.yml", ".lintstagedrc.js", "AGENTS.md", "CLAUDE.md", "GEMINI.md",
	"deep/er/claude.MD", "deep/.VSCode/tasks.json", "odd\n,:\\\xff/.envrc", ".venv/lib/python3/site-packages/start.pth",
}

// plant is a line that makes these files, with code in them.
func plant(names ...string) string {
	return `for f in ` + bashWords(names...) + `; do mkdir -p "$(dirname "$f")"; echo 'import planted' > "$f"; done; `
}

func (u *user) heldFiles() []wire.HeldFile {
	u.t.Helper()
	var page wire.Page[wire.HeldFile]
	u.koloni("held", "--json").ok().decode(&page)
	return page.Items
}

// requireHeld checks that each file has left the project, and that it or a folder above it is held.
func (u *user) requireHeld(names ...string) {
	u.t.Helper()
	held := u.heldFiles()
	for _, name := range names {
		listed := slices.ContainsFunc(held, func(file wire.HeldFile) bool {
			return strings.HasPrefix(strings.ToValidUTF8(name, "\uFFFD")+"/", file.Path+"/")
		})
		if !listed || u.exists(name) {
			u.t.Errorf("%q: listed as held: %t, still in the project: %t", name, listed, u.exists(name))
		}
	}
}

func TestSteeringFilesCannotBeChanged(t *testing.T) {
	// A .pth file steers only if it holds code, and the project's settings must be TOML.
	content := func(name string) string {
		if name == projectSettings {
			return "# Mine.\n"
		}
		return "import mine\n"
	}
	everyFront(t, func(t *testing.T, f *front) {
		names := slices.Concat(steeringFiles, []string{".git/hooks/pre-commit", "scripts/hooks/pre-push", "linked/target", "nested/.git/description"})
		f.sh("git init -q nested && git config core.hooksPath scripts/hooks && mkdir app && ln -s ../linked/target app/.envrc").ok()
		for _, name := range append(names, "ordinary/file") {
			f.write(name, content(name))
		}
		f.run(`for f in ` + bashWords(append(names, "ordinary/file", "app/.envrc")...) + `; do
			echo changed >> "$f"; ln "$f" hard && echo changed >> hard; echo changed > new; mv -f new "$f"
			rm -f hard "$f"; mv "$f" away; mv "${f%%/*}" away-$((++n))
		done 2>/dev/null; echo tried`).prints("tried\n")
		for _, name := range append(names, "app/.envrc") {
			if got := f.read(name); got != content(name) {
				t.Errorf("%q holds %q", name, got)
			}
		}
		f.sh("test ! -e ordinary").ok()
		f.run("echo >> AGENTS.md").fails().says("steering", "write")
	})
}

func TestNewSteeringFilesAreHeld(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		names := append(slices.Clone(steeringFiles), ".env", "deep/id_rsa")
		f.run(plant(names...) + plant("deep/ordinary")).says("held")
		f.requireHeld(names...)
		f.sh("cat deep/ordinary").prints("import planted\n")
	})
}

func TestSteeringFilesThatArriveIndirectlyAreHeld(t *testing.T) {
	for name, c := range map[string]struct{ line, held string }{
		"renamed file":      {"echo x > plain; mv plain .envrc", ".envrc"},
		"renamed folder":    {plant("plain/tasks.json") + "mv plain .vscode", ".vscode"},
		"symbolic link":     {"ln -s README AGENTS.md", "AGENTS.md"},
		"hard link":         {"ln README AGENTS.md", "AGENTS.md"},
		"moved in":          {plant("/tmp/tree/a/b/.envrc") + "mv /tmp/tree .", "tree/a/b/.envrc"},
		"closed folder":     {plant("closed/.envrc") + "chmod 0 closed", "closed/.envrc"},
		"from a dependency": {plant("node_modules/pkg/.envrc") + "mv node_modules/pkg pkg", "pkg/.envrc"},
		"nested repository": {"git init -q nested", "nested/.git"},
		"bare repository":   {"mkdir -p bare/objects bare/refs; echo 'ref: refs/heads/main' > bare/HEAD", "bare/HEAD"},
		"git file":          {"mkdir sub; echo 'gitdir: ../elsewhere' > sub/.git", "sub/.git"},
		"missing hooks":     {plant("hooks/pre-commit"), "hooks/pre-commit"},
		"then killed":       {"echo x > .envrc; kill -9 $$", ".envrc"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(_ *testing.T, u *user) {
				u.write(".gitignore", "node_modules\n")
				u.sh("git config core.hooksPath hooks").ok()
				u.inside(c.line).says("held")
				makeRemovable(u.project)
				u.requireHeld(c.held)
			})
		})
	}
}

func TestInstallingPackagesHoldsNothing(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write(".gitignore", "node_modules\n.venv\n")
		const paths = ".venv/lib/python3/site-packages/paths.pth"
		names := []string{"node_modules/pkg/.github/ci.yml", "node_modules/pkg/AGENTS.md", "node_modules/pkg/.env", ".venv/lib/python3/site-packages/pkg/.envrc"}
		f.run(plant(names...) + "echo /src > " + paths).ok().quiet()
		f.run("cat " + bashWords(names...) + " " + paths).ok()
		f.run("echo 'import planted' >> " + paths).says("held")
		f.requireHeld(paths)
	})
}

func TestOpeningGitLeavesItsConfigAndHooksShut(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		config := f.read(".git/config")
		commit := "git commit -q --allow-empty -m Inside"
		f.run(commit).fails()
		f.run(commit, "--write", ".git").ok()
		f.sh("git log -1 --format=%s").prints("Inside\n")
		f.run("git config core.fsmonitor planted; mv .git/hooks .git/old; mv .git/config .git/older; "+
			plant(".git/config", ".git/hooks/pre-commit", ".git/commondir", ".git/modules/sub/config"), "--write", ".git").says("held")
		f.requireHeld(".git/commondir", ".git/modules/sub/config")
		f.sh("test ! -e .git/hooks/pre-commit && cat .git/config").prints(config)
	})
}

func TestAHeldFileIsAcceptedOrDroppedAfterACrash(t *testing.T) {
	everyFront(t, func(t *testing.T, f *front) {
		f.write("CLAUDE.md", "mine")
		f.run(plant(".mcp.json")).says("held")
		// While koloni is stopped it notices nothing, so only its next start can hold these.
		_, owner := f.launch(pause+plant(".envrc", "AGENTS.md")+"touch planted; "+longSleep(), nil)
		f.awaitPause()
		owner.signal(syscall.SIGSTOP)
		must(t, os.Mkdir(f.path("resume"), 0o755))
		eventually(t, "the files are planted", func() bool { return f.exists("planted") })
		f.crash(owner)

		f.run("ls .envrc AGENTS.md CLAUDE.md").prints("CLAUDE.md\n").says("held")
		f.requireHeld(".envrc", "AGENTS.md", ".mcp.json")
		f.koloni("held", "accept", ".envrc").ok()
		f.koloni("held", "accept", ".mcp.json").ok()
		f.koloni("held", "drop", "AGENTS.md").ok()
		f.run("echo changed >> .envrc; cat .envrc .mcp.json AGENTS.md").prints("import planted\nimport planted\n")
		if held := f.heldFiles(); len(held) != 0 {
			t.Errorf("still held: %v", held)
		}
	})
}

func TestASteeringFileSavedDuringACommandStaysThePersons(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write("AGENTS.md", "old")
		f.during(pause+`while test -w AGENTS.md && ((SECONDS < 30)); do sleep 0.01; done; echo changed >> AGENTS.md; cat AGENTS.md`,
			func() { f.save("AGENTS.md", "saved") }).prints("saved").says("Read-only").lacks("held")
		f.sh("cat AGENTS.md").prints("saved")
	})
}

func TestAnOpenedSteeringPathGetsNothingCarriedOver(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write(".vscode/tasks.json", "")
		f.run("export CARRIED=variable; echo home > ~/.gitconfig").ok()
		const look = "cat ~/.gitconfig; printenv CARRIED; "
		f.run(look+"echo opened > .vscode/tasks.json", "--write", ".vscode").ok().prints("")
		f.run(look+"cat .vscode/tasks.json; echo > .vscode/tasks.json").fails().shows("home", "opened")
	})
}

func TestNothingPlantedRunsOnTheHost(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		// In a container this path is the workspace's own, so only a run on the host leaves the file.
		witness := f.home + "/witness"
		script := "#!/bin/sh\necho $0 >> " + witness + "\n"
		for _, name := range []string{"git", "sh", "go", "npm", "pip", "cargo", "python3", "xdg-open", "systemd-run", "monitor"} {
			f.write("bin/"+name, script)
		}
		f.write("bin/bash", script+`exec /bin/bash "$@"`)
		f.write(".gitignore", "node_modules\n")
		f.write(".gitattributes", "* filter=planted diff=planted\n")
		f.write("go.mod", "module example.invalid/m\nrequire example.invalid/dep v1.0.0\n")
		f.sh(`for key in core.fsmonitor filter.planted.clean diff.planted.command; do git config $key $PWD/bin/monitor; done
			git status; grep monitor ~/witness && rm ~/witness`).ok()
		f.prependPath(f.path("bin") + ":bin")

		f.run(plant("node_modules/pkg/.envrc", ".envrc") + "git; cat ~/witness").shows("bin/git")
		f.run("false", "--write", ".git").exits(1)
		for _, command := range []string{"doctor", "held", "log"} {
			f.koloni(command).ok()
		}
		if f.exists(witness) {
			f.t.Errorf("these ran on the host:\n%s", f.read(witness))
		}
	})
}
