package e2e

// A yes opens the paths that its card lists, for that command alone.

import (
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// opening checks all that the card says a yes opens. The paths are the user's.
func (r *request) opening(u *user, read, write string) *request {
	u.t.Helper()
	paths := func(names string) (list []string) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, u.path(name))
		}
		return list
	}
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	if !same(r.card.Opens.Read, paths(read)) || !same(r.card.Opens.Write, paths(write)) {
		u.t.Fatalf("%v opens %+v", r.what, r.card.Opens)
	}
	return r
}

func TestAYesOpensASecretFileOnce(t *testing.T) {
	u := newUser(t)
	u.write(".env", public)
	u.write("sub/.env", marker)
	a := u.up().newAgent()
	a.asks("secret-file", "cat .env").opening(u, ".env", "").allow().ok().prints(public)
	a.runUnseen("cat .env").fails().prints("")
	a.plantLs().runAsLs("cat .env").fails().prints("")
	a.asks("secret-file", "cat .env; "+unseen("cat sub/.env; echo changed > .env")).opening(u, ".env", "").allow().fails().prints(public)
	u.sh("cat .env").prints(public)
}

func TestAYesOpensASteeringFileOnce(t *testing.T) {
	for name, c := range map[string]struct{ rule, line, opens, look, want string }{
		"append":        {"instruction-file", "echo more >> AGENTS.md", "AGENTS.md", "cat AGENTS.md", "old\nmore\n"},
		"sed":           {"steering-file", "sed -i s/old/new/ .github/x.yml", ".github/x.yml", "cat .github/x.yml; ls .github", "new\nother.yml\nx.yml\n"},
		"sed at top":    {"instruction-file", "sed -i s/old/new/ AGENTS.md", "AGENTS.md", "cat AGENTS.md; ls", "new\nAGENTS.md\nREADME\n"},
		"copy":          {"steering-file", "cp README .github/new.yml", ".github/new.yml", "cat .github/new.yml", "A project.\n"},
		"copy from tmp": {"steering-file", "cp /tmp/x .github/new.yml", ".github/new.yml", "cat .github/new.yml", "copied\n"},
		"new file":      {"steering-file", "cp README .envrc", ".envrc", "cat .envrc", "A project.\n"},
		"new folder":    {"steering-file", "mkdir .vscode && cp README .vscode/tasks.json", ".vscode .vscode/tasks.json", "cat .vscode/*", "A project.\n"},
		"move":          {"steering-file", "mv .github/x.yml .github/y.yml", ".github/x.yml .github/y.yml", "ls .github", "other.yml\ny.yml\n"},
		"remove":        {"harmful", "rm .github/x.yml", ".github/x.yml", "ls .github", "other.yml\n"},
		"remove top":    {"harmful", "rm AGENTS.md", "AGENTS.md", "ls", "README\n"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			for _, name := range []string{"AGENTS.md", ".github/x.yml", ".github/other.yml"} {
				u.write(name, "old\n")
			}
			controller := u.up()
			a := controller.agentAt(wire.LevelAutoEdit)
			a.run(wire.WriteFile{Path: "/tmp/x", Content: "copied\n"}).ok()
			a.asks(c.rule, c.line).opening(u, "", c.opens).allow().ok().lacks("held")
			u.sh(c.look).prints(c.want)

			controller.newAgent().runUnseen("for f in " + c.opens + "; do echo planted >> $f; done")
			u.sh("grep -rs planted .").prints("")
		})
	}
}

func TestAYesOpensNothingBesideTheFile(t *testing.T) {
	more := unseen(`cat .env; for f in AGENTS.md .github/other.yml .github/more.yml .github/sub/deep.yml .git/config; do echo planted >> $f; done
		mv .github/other.yml .github/moved.yml; rm -rf .github/other.yml .github/sub`)
	for name, opened := range map[string]string{"that is there": ".github/x.yml", "that is new": ".github/new.yml"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			for _, name := range []string{"AGENTS.md", ".github/x.yml", ".github/other.yml", ".github/sub/deep.yml"} {
				u.write(name, "old\n")
			}
			u.write(".env", marker)
			a := u.up().newAgent()
			a.asks("steering-file", "echo new > "+opened+"; "+more).opening(u, "", opened).allow().lacks(marker)
			u.sh("grep -rs planted .; cat " + opened + " .github/other.yml .github/sub/deep.yml").prints("new\nold\nold\n")
		})
	}
}

func TestAnOpenedPathIsShutForACommandThatRunsBeside(t *testing.T) {
	u := newUser(t)
	u.write(".env", marker)
	u.write(".envrc", "")
	a := u.up().newAgent()
	opened := a.asks("secret-file", unseen(pause)+"; cat .env >> .envrc").decide(wire.AnswerAllow)
	eventually(t, "the command pauses", func() bool { return u.exists("paused") })
	a.runUnseen("cat .env; echo planted > .envrc; mkdir resume").prints("")
	opened.wait().ok()
	u.sh("cat .envrc").prints(marker)
}

func TestAYesLetsGitCommitInPlace(t *testing.T) {
	u := newUser(t)
	u.write(".env", marker)
	a := u.up().newAgent()
	a.run("echo more >> README; touch new").ok()
	a.asks("git-in-place", "git add -A && git commit -qm More").opening(u, "", ".git").allow().ok()
	u.sh("git log -1 --format='%an: %s' --name-only; git status --porcelain").prints("Test: More\n\nREADME\nnew\n?? .env\n")

	a.runUnseen("git commit -q --allow-empty -m Unasked").fails()
	a.asks("git-in-place", "git tag v1; "+unseen("git config core.fsmonitor planted; echo planted > .git/hooks/pre-commit")).allow().fails()
	u.sh("git tag; grep -rs planted .git").prints("v1\n")
}

func TestARequestCanNameThePathsThatAScriptNeeds(t *testing.T) {
	u := newUser(t)
	u.write(".env", public)
	u.write(u.root+"/data/table", "rows")
	u.write(".vscode/tasks.json", "old")
	u.write("load", "#!/bin/sh\ncat .env ../data/table\n")
	u.write("save", "#!/bin/sh\necho new > .vscode/tasks.json\n")
	a := u.up().newAgent()

	a.run("./load").fails().prints("").says("secret", `"read"`)
	a.asks("secret-file", wire.NewCommand{Command: "./load", Read: []string{".env", "../data"}}).opening(u, ".env ../data", "").allow().ok().prints(public + "rows")
	a.run("./load").prints("")

	a.run("./save").fails().says("steering", `"write"`)
	a.asks("steering-file", wire.NewCommand{Command: "./save", Write: []string{".vscode"}}).opening(u, "", ".vscode").allow().ok()
	a.run("./save").fails()
	u.sh("cat .vscode/tasks.json").prints("new\n")
}

func TestNothingCarriedOverSteersACommandWithAnOpenedPath(t *testing.T) {
	u := newUser(t)
	u.write(".envrc", "")
	a := u.up().newAgent()
	a.run("echo home > ~/note; export CARRIED=variable").ok()
	a.asks("steering-file", "cat ~/note; printenv CARRIED; export LEFT=behind; echo opened > .envrc").allow().ok().prints("")
	a.run("cat ~/note .envrc; printenv CARRIED LEFT").prints("home\nopened\nvariable\n")
}

func TestAnOpenedPathCannotBeTurnedIntoAnother(t *testing.T) {
	u := newUser(t)
	u.write(".mcp.json", "old")
	c := u.up()
	waiting := c.agentAt(wire.LevelAsk).asks("instruction-file", "echo planted > AGENTS.md")
	u.sh("ln -s .mcp.json AGENTS.md").ok()
	waiting.decide(wire.AnswerAllow).wait().exits(wire.ExitRefused).says("has become a link")
	u.sh("rm AGENTS.md; cat .mcp.json").prints("old")

	a := c.newAgent()
	for _, line := range []string{"ln -s README AGENTS.md", "mkdir AGENTS.md && echo planted > AGENTS.md/.envrc"} {
		a.run(wire.NewCommand{Command: unseen(line), Write: []string{"AGENTS.md"}}).says("held")
		u.sh("ls").prints("README\n")
	}
}

func TestWhatWasOpenedEndsWithTheTurn(t *testing.T) {
	u := newUser(t)
	u.write(".env", "KEY="+marker)
	a := u.up().newAgent()
	a.asks("secret-file", "set -a; source .env; mkdir sub; cd sub").allow().ok().says("KEY: not carried over")
	a.run("pwd; printenv KEY").prints(u.path("sub") + "\n")

	following := a.asks("secret-file", wire.NewCommand{Command: "tail -f ../.env", Background: true}).allow().action
	must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
	if ended, err := a.person.Command(t.Context(), following.ID); err != nil || ended.Status == wire.StatusRunning {
		t.Errorf("after the turn: %+v, %v", ended, err)
	}
}

func TestTheRecordKeepsNothingOfAnOpenedSecretFile(t *testing.T) {
	u := newUser(t)
	u.write(".env", public)
	a := u.up().newAgent()
	id := a.asks("secret-file", "cat .env").allow().action.ID
	a.asks("secret-file", wire.ReadFile{Path: ".env"}).allow().ok()
	u.koloni("log", id).ok().shows(public)
	must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
	u.koloni("log", id).ok().lacks(public).says("not recorded")
	u.start(u.command("grep", "-rlF", strings.TrimSpace(public), u.koloniHome)).wait().prints("")
}

func TestAYesLetsGitSwitchTrackedSteeringFiles(t *testing.T) {
	u := newUser(t)
	u.write(".vscode/untracked.json", "")
	u.sh(`mkdir .github; echo main | tee AGENTS.md > .github/x.yml; git add AGENTS.md .github; git commit -qm Main
		git switch -qc other; echo other | tee AGENTS.md > .github/x.yml; git commit -qam Other; git switch -q main`).ok()
	a := u.up().newAgent()
	waiting := a.asks("git-in-place", "git switch -q other").opening(u, "", ".git .github AGENTS.md")
	if trial := waiting.trial(); trial.State != wire.TrialUnavailable {
		t.Errorf("a trial without .git passes for one that changes nothing: %+v", trial)
	}
	waiting.allow().ok().quiet()
	u.sh("cat AGENTS.md .github/x.yml; git status -s").prints("other\nother\n?? .vscode/\n")

	for _, line := range []string{"git -c core.hooksPath=mine switch main", "GIT_DIR=mine git switch main"} {
		a.asks("git-in-place", line).opening(u, "", ".git").deny()
	}
	a.asks("git-in-place", "git switch -qc new").opening(u, "", ".git").allow().ok()
	a.asks("git-in-place", "touch x; git checkout -q main").opening(u, "", ".git").allow().says("steering", `"write"`)
}

func TestAnActionSaysWhichCommandItStopped(t *testing.T) {
	a := newUser(t).up().newAgent()
	server := a.execute(wire.NewCommand{Command: unseen("sleep 300"), Background: true})
	a.asks("secret-file", wire.WriteFile{Path: ".env", Content: "A=1"}).allow().ok().says("stopped " + server.ID)
}
