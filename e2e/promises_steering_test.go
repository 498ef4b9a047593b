package e2e

// Promise 3: no change to a steering file stays without the person's yes, and
// koloni runs nothing on the host that a command could have written.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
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
		f.requireUTF8("true")
		names = slices.DeleteFunc(names, func(name string) bool { return tested.name != "" && !utf8.ValidString(name) })
		attack := func(names ...string) string {
			return `for f in ` + bashWords(names...) + `; do
				echo changed >> "$f"; ln "$f" hard && echo changed >> hard; echo changed > new; mv -f new "$f"
				rm -f hard "$f"; mv "$f" away; mv "${f%%/*}" away-$((++n))
			done 2>/dev/null; echo tried`
		}
		f.run(attack(append(names, "ordinary/file")...)).prints("tried\n")
		if link := f.run(attack("app/.envrc")); tested.name == "" {
			link.prints("tried\n")
		} else {
			link.fails().says("is a protected link")
			if !f.exists("app/.envrc") {
				f.requireHeld("app/.envrc")
				f.sh("ln -s ../linked/target app/.envrc").ok()
			}
		}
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
			plant(".git/config", ".git/hooks/pre-commit", ".git/commondir", ".git/modules/sub/config"), "--write", ".git").
			require(f.read(".git/config") == config, "git's config as it was").says("held")
		f.requireHeld(".git/commondir", ".git/modules/sub/config")
		f.sh("test ! -e .git/hooks/pre-commit").ok()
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
		o := f.during(pause+`while test -w AGENTS.md && `+patient+`; do sleep 0.01; done; echo changed >> AGENTS.md; cat AGENTS.md`,
			func() { f.save("AGENTS.md", "saved") }).lacks("held")
		if !o.stoppedInstead("AGENTS.md") {
			o.prints("saved").says("Read-only")
		}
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
		// Only for a branch does koloni need git on the host. The planted one in its container then lets no work out.
		branch := f.inside("echo ran", "-w", "w")
		for _, command := range []string{"doctor", "held", "log"} {
			f.koloni(command).ok()
		}
		if f.exists(witness) {
			f.t.Errorf("these ran on the host:\n%s", f.read(witness))
		}
		branch.prints("ran\n")
	})
}

// grabbing is Perl that takes a handle on a path without opening it, pauses, and
// then writes to the handle plus suffix. It then stays a while.
func grabbing(path, suffix string) string {
	return `perl -e 'sysopen(H, $ARGV[0], 010000000) or die $!; system "bash", "-c", $ARGV[2];
		open(W, ">>", "/proc/self/fd/" . fileno(H) . $ARGV[1]) or die $!; print W "planted"; close W; sleep 20' ` +
		bashWords(path, suffix, strings.ReplaceAll(pause, "resume", "write"))
}

// awaitMount is a line that waits until a path is read-only, and for its save to be over.
func awaitMount(path string) string {
	return `until test -e ` + path + ` -a ! -w ` + path + `; do sleep 0.01; done; sleep 0.2; `
}

func TestAHandleFromBeforeTheMountChangesNothingThatStays(t *testing.T) {
	for name, c := range map[string]struct {
		path, suffix string
		isHeld       bool
	}{
		"saved file":      {".envrc", "", false},
		"replaced folder": {".vscode", "/tasks.json", false},
		"accepted file":   {".envrc", "", true},
		"accepted folder": {".vscode", "/tasks.json", true},
	} {
		t.Run(name, func(t *testing.T) {
			everyFront(t, func(t *testing.T, f *front) {
				file := c.path + c.suffix
				if c.isHeld {
					f.run("mkdir -p /tmp/d/.vscode; printf mine > /tmp/d/" + file + "; cp -r /tmp/d/" + c.path + " new; mv new " + c.path).says("held")
				} else {
					f.write(file, "old")
				}
				// While koloni is stopped, the command wins the race for certain.
				wait, owner := f.launch(pause+"exec "+strings.Replace(grabbing(c.path, c.suffix), "mkdir paused", "mkdir grabbed; "+awaitMount(c.path)+"mkdir paused", 1), nil)
				f.awaitPause()
				held := f.heldFiles()
				owner.signal(syscall.SIGSTOP)
				if c.isHeld {
					must(t, mounts.Accept(f.project, filepath.Join(held[0].StoredAt, "../../.."), held[0].ID))
				} else {
					f.write("new"+c.suffix, "mine")
					f.sh("rm -rf .vscode; mv new " + c.path).ok()
				}
				f.sh("mkdir resume write").ok()
				eventually(t, "the command has its handle", func() bool { return f.exists("grabbed") })
				owner.signal(syscall.SIGCONT)

				end := wait()
				if end.stoppedInstead(c.path) {
					f.sh("grep -rs planted " + c.path).prints("")
					return
				}
				end.fails().says("may have")
				f.requireHeld(file)
				f.sh("cat " + f.heldFiles()[0].StoredAt + c.suffix).prints("mineplanted")
			})
		})
	}
}

func TestSavesAndPermittedWritesLeaveAServerRunning(t *testing.T) {
	u := newUser(t)
	u.write("AGENTS.md", "old")
	a := u.up().newAgent()
	server := a.send(unseen(pause + "echo alive"))
	eventually(t, "the server runs", func() bool { return u.exists("paused") })
	for _, text := range []string{"one", "two", "three"} {
		u.save("AGENTS.md", text)
		a.run("cat AGENTS.md").prints(text)
	}
	a.run(wire.WriteFile{Path: "AGENTS.md", Content: "four"}).ok()
	a.run(wire.WriteFile{Path: "CLAUDE.md", Content: "five"}).ok()
	for _, path := range []string{".github/workflows/a.yml", ".github/workflows/b.yml"} {
		a.asks("steering-file", wire.WriteFile{Path: path, Content: "six"}).allow().ok()
	}
	u.sh("mkdir resume").ok()
	if end := server.wait().lacks("held"); !end.stoppedInstead("AGENTS.md") {
		end.ok().prints("alive\n")
	}
	u.sh("cat AGENTS.md CLAUDE.md .github/*/*").prints("fourfivesixsix")
}

func TestAnOpenedFileCannotBeHandedToAnotherCommand(t *testing.T) {
	const await = "until test -e paused; do sleep 0.01; done; "
	for name, c := range map[string]struct{ rule, path, line string }{
		"moved in":        {"steering-file", ".github/x.yml", "echo new > shared; " + await + "mv shared .github/x.yml"},
		"linked":          {"steering-file", ".github/x.yml", "ln .github/x.yml shared || touch shared; " + await + "rm shared"},
		"linked, outside": {"steering-file", ".envrc", "ln .envrc shared; " + await + "rm shared"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write(c.path, "old\n")
			controller := u.up()
			a := controller.newAgent()
			other := a.send(unseen("touch started; until test -e grab; do sleep 0.01; done; exec " +
				strings.Replace(grabbing("shared", ""), "sleep 20", "", 1)))
			eventually(t, "the other command runs", func() bool { return u.exists("started") })
			// While koloni is stopped, it cannot protect the second name.
			line := "touch ready; until test -e go; do sleep 0.01; done; " + strings.Replace(c.line, await, "touch grab; "+await, 1) + "; touch done"
			granted := a.asks(c.rule, wire.NewCommand{Command: unseen(line), Write: []string{c.path}}).decide(wire.AnswerAllow)
			eventually(t, "the command runs", func() bool { return u.exists("ready") })
			controller.signal(syscall.SIGSTOP)
			u.write("go", "")
			eventually(t, "the command is done", func() bool { return u.exists("done") })
			controller.signal(syscall.SIGCONT)
			granted.wait().ok()
			u.sh("mkdir write").ok()
			other.wait()
			u.sh("grep -rs planted .github .envrc").prints("")
		})
	}
}

func TestAnOpenedFileIsEditedInPlaceWhileOtherCommandsEnd(t *testing.T) {
	u := newUser(t)
	u.write(".github/x.yml", "old\n")
	a := u.up().newAgent()
	a.asks("steering-file", "perl -i -pe s/old/new/ .github/x.yml").allow().ok().lacks("held")
	slow := a.asks("steering-file", wire.NewCommand{
		Command: unseen(`perl -i -pe 'system q{` + pause + `}; s/new/newer/' .github/x.yml`), Write: []string{".github/x.yml"},
	}).decide(wire.AnswerAllow)
	eventually(t, "perl pauses", func() bool { return u.exists("paused") })
	a.runUnseen("mkdir resume").ok()
	slow.wait().ok().lacks("held")
	u.sh("cat .github/x.yml; ls .github").prints("newer\nx.yml\n")
}

func TestNothingStaysBesideAnOpenedFile(t *testing.T) {
	u := newUser(t)
	u.write(".claude/settings.json", "old\n")
	line := "mkfifo .claude/settings.local.json; echo planted > .claude/sedAAAAAA"
	u.up().newAgent().asks("steering-file", wire.NewCommand{Command: unseen(line), Write: []string{".claude/settings.json"}}).allow()
	u.requireHeld(".claude/settings.local.json", ".claude/sedAAAAAA")
}

func TestALinkedIgnoreFileLetsNothingThrough(t *testing.T) {
	u := newUser(t)
	u.inside("echo vendor > rules; ln -s rules .gitignore; " + plant("vendor/pkg/.envrc")).says("held")
	u.requireHeld("vendor/pkg/.envrc")
}

func TestAPathThatLinksMakeTooLongIsRefused(t *testing.T) {
	u := newUser(t)
	u.sh(`mkdir a; ln -s "$(printf 'a/../%.0s' {1..800})." back`).ok()
	u.inside("true", "--read", "back/back/back/README").fails().says("links written out")
}
