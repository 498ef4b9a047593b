package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

const projectSettings = ".koloni/config.toml"

func TestAProjectTightensAtOnceAndLoosensOnlyWithTrust(t *testing.T) {
	u := newUser(t).withTools()
	u.write("api.token", marker)
	u.write("test/.env", public)
	u.write(u.root+"/data/table", public)
	// As Notepad saves it.
	u.write(projectSettings, "\ufeffenv = [\"MODE=test\"]\r\nread = [\"../data\"]\r\n"+
		"[paths]\r\nsecret = [\"*.token\"]\r\nsteering = [\"deploy.sh\"]\r\nexempt = [\"test/.env\"]\r\n"+
		"[rules]\r\nallow = [\"npm test\"]\r\ndeny = [\"cargo build\"]\r\n"+u.hook(wire.HookPost, audit))
	a := u.up().agentAt(wire.LevelAsk)
	tight := func() {
		t.Helper()
		a.run("cargo build").refusedBy("deny-rule").says(projectSettings)
		a.asks("secret-file", "cat api.token").deny()
		a.asks("steering-file", "touch deploy.sh").deny()
		u.inside("cat api.token").fails().lacks(marker)
	}
	const look = "printenv MODE; grep -rsh . test ../data"
	untrusted := func() {
		t.Helper()
		tight()
		a.asks("level", "npm test").deny()
		a.run(look).prints("").lacks("Noted")
		u.inside(look).prints("")
	}
	untrusted()
	u.koloni("trust").exits(1).shows("MODE=test", "../data", "test/.env", "npm test", "hooks.post").lacks("cargo build")
	untrusted()

	u.koloni("trust", "--yes").ok()
	tight()
	a.run("npm test").ok().says("Noted")
	a.run(look).prints("test\n" + public + "\n" + public + "\n")
	u.inside(look).prints("test\n" + public + "\n" + public + "\n")
	u.sh("cp -r .koloni " + u.elsewhere().project + " && cd ../other && koloni run printenv MODE").prints("").says("koloni trust")

	u.sh("echo >> " + projectSettings).ok()
	untrusted()
	u.koloni("trust", "--yes").ok()
	u.koloni("trust", "--revoke").ok()
	untrusted()
}

func TestAProjectsLevelIsACeilingAtOnceAndADefaultWithTrust(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.newAgent()
	a.run("touch made").ok()
	u.write(projectSettings, `level = "auto-edit"`)
	a.asks("level", "touch made").deny()
	write := wire.WriteFile{Path: "written"}
	a.run(write).ok()
	c.agentAt("").asks("level", write).deny()
	u.koloni("trust", "--yes").ok()
	c.agentAt("").run(write).ok()
}

func TestAnAgentCannotLoosenItsOwnSettings(t *testing.T) {
	u := newUser(t).withTools()
	u.write(projectSettings, "# Trusted.\n")
	u.koloni("trust", "--yes").ok()
	c := u.up()
	a := c.agentAt(wire.LevelAutoEdit)
	read, err := c.person.ProjectSettings(t.Context(), u.project)
	must(t, err)
	c.newAgent().runUnseen("echo 'level = \"ask\"' >> " + projectSettings).fails()
	a.asks("steering-file", wire.WriteFile{Path: projectSettings, Content: "[rules]\nallow = [\"npm test\"]\n"}).allow().ok()
	requireStatus(t, errorOf(a.Trust(t.Context(), wire.TrustDecision{Project: u.project})), http.StatusForbidden)
	requireStatus(t, errorOf(c.person.Trust(t.Context(), wire.TrustDecision{Project: u.project, Digest: read.Digest})), http.StatusConflict)
	a.asks("level", "npm test").deny()
}

func TestATrustedPreHookDoesNotLapseUnnoticed(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.write(projectSettings, u.hook(wire.HookPre, check))
		u.inside("echo forbidden").ok().says("koloni trust").require(!u.exists(u.home+"/heard"), "no untrusted hook to run")
		u.koloni("trust", "--yes").ok()
		u.inside("echo forbidden").exits(wire.ExitRefused)
		u.write(projectSettings, "")
		u.inside("echo forbidden").fails().prints("").says("koloni trust")
		u.koloni("trust", "--yes").ok()
		u.inside("echo forbidden").ok()
	})
}

func TestAMistakeInAProjectsSettingsStopsOnlyThatProject(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a, other := c.newAgent(), c.in(u.elsewhere()).newAgent()
	for content, texts := range map[string][]string{
		"\n[rules]\ndeni = [\"npm\"]\n":          {projectSettings + ":3", `"deny"`},
		"level = \"ful-auto\"\n":                 {projectSettings + ":1", `"full-auto"`},
		"[approvers.hook]\ncommand = \"true\"\n": {projectSettings + ":", "approvers"},
	} {
		u.write(projectSettings, content)
		requireStatus(t, a.send("touch ran").failure(), http.StatusBadRequest, texts...)
		u.inside("touch ran").exits(wire.ExitFailed).says(texts...)
		u.koloni("explain", "ls").exits(wire.ExitFailed).says(texts...)
		other.run("true").ok()
	}
	u.write(projectSettings, "")
	a.run("test ! -e ran").ok()
}

func TestInitProposesSettingsAndWritesThemAfterAYes(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.write("package.json", fmt.Sprintf(`{"scripts": {"test": %q}}`, marker))
		proposal := u.koloni("init").exits(1).shows("npm test").lacks(marker).says("--yes").require(!u.exists(".koloni"), "nothing to be written")
		u.koloni("explain", "npm test").ok().shows("ask, with a card")

		term := u.terminal(binary, "init")
		term.expect("npm test", "[y/N] ")
		term.press("y\n")
		term.wait().ok()
		u.sh("cat " + projectSettings).prints(proposal.stdout)
		u.koloni("explain", "npm test").ok().shows("run, with no card", projectSettings)

		u.write(projectSettings, "# Mine.\n")
		u.koloni("init", "--yes").exits(wire.ExitFailed).says("never replaced")
		u.sh("cat " + projectSettings).prints("# Mine.\n")
	})
}

func TestTrustIsForWhatTheTerminalShowed(t *testing.T) {
	u := newUser(t)
	u.write(projectSettings, `env = ["MODE=shown"]`)
	answer := func(key string, meanwhile func()) outcome {
		term := u.terminal(binary, "trust")
		term.expect("MODE=", "[y/N] ")
		meanwhile()
		term.press(key + "\n")
		return term.wait()
	}
	answer("n", func() {}).exits(1)
	answer("y", func() { u.write(projectSettings, `env = ["MODE=swapped"]`) }).exits(wire.ExitFailed)
	u.inside("printenv MODE").prints("")
	answer("y", func() {}).ok()
	u.inside("printenv MODE").prints("swapped\n")
}
