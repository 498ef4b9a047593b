package e2e

import (
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// withTools gives the user an npm and a cargo that print their arguments, and add them to the file runs.
func (u *user) withTools() *user {
	for _, name := range []string{"npm", "cargo"} {
		u.write(u.home+"/kit/bin/"+name, "#!/bin/sh\necho \"$@\" | tee -a runs\n")
	}
	u.prependPath(u.home + "/kit/bin")
	return u
}

// restart kills the controller, and starts another.
func (c *controller) restart() *controller {
	c.t.Helper()
	c.signal(syscall.SIGKILL)
	c.wait()
	return c.user.up()
}

func (u *user) addRule(effect wire.RuleEffect, words string) (rule wire.Rule) {
	u.t.Helper()
	u.koloni("rules", string(effect), words, "--json").ok().decode(&rule)
	return rule
}

// elsewhere is the same user, in a new project.
func (u *user) elsewhere() *user {
	other := *u
	other.project = u.root + "/other"
	other.write("README", "Another.\n")
	return &other
}

// in is the same controller, for the project that u is in.
func (c *controller) in(u *user) *controller {
	other := *c
	other.user = u
	return &other
}

func TestAlwaysMakesARuleForOnePlainCommand(t *testing.T) {
	u := newUser(t).withTools()
	u.write(".env", marker)
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	first := a.asks("level", "npm test").decide(wire.AnswerAlways)
	first.wait().prints("test\n")
	rule := first.card.Rule
	a.run("CI=1 npm test -- -u").allowedBy(rule).prints("test -- -u\n")
	for _, line := range []string{"npm install", "npm test && touch x", "npm test | tee x", "npm test > x", "sh -c 'npm test'", "npm test $FILES", "NODE_OPTIONS=-r./x npm test"} {
		a.asks("level", line).deny()
	}
	a.asks("secret-file", "npm test .env").deny()
	c.in(u.elsewhere()).agentAt(wire.LevelAsk).asks("level", "npm test").deny()

	a = c.restart().agentAt(wire.LevelAsk)
	a.run("npm test").allowedBy(rule)
	u.koloni("rules").ok().shows(rule, "allow", "person", "npm test")
	u.koloni("rules", "remove", rule).ok()
	a.asks("level", "npm test").deny()
	u.sh("cat runs").prints("test\ntest -- -u\ntest\n")
}

func TestAlwaysCoversAnExactLineInItsWorkspace(t *testing.T) {
	u := newUser(t).withTools()
	u.write("sub/note", "")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	const line = "npm test | tail -1"
	first := a.asks("level", line).decide(wire.AnswerAlways)
	first.wait().prints("test\n")
	a.run(line).allowedBy(first.card.Rule)
	for _, other := range []wire.NewCommand{{Command: "npm test | tail -2"}, {Command: "npm test"}, {Command: line, Cwd: "sub"}, {Command: line, Stdin: "input"}} {
		a.asks("level", other).deny()
	}
	a.asks("secret-file", wire.NewCommand{Command: line, Read: []string{".env"}}).deny()
	c.agentAt(wire.LevelAsk).asks("level", line).deny()
	c.restart().newTurn(a.workspace, wire.NewTurn{}).run(line).allowedBy(first.card.Rule)
}

func TestAlwaysIsAYesForOnceOnAGraverCard(t *testing.T) {
	u := newUser(t)
	u.write(".env", public)
	a := u.up().agentAt(wire.LevelAsk)
	for rule, what := range map[string]action{
		"harmful": "rm -f gone", "secret-file": "cat .env", "steering-file": "touch .envrc", "git-in-place": "git add README", "level": wire.WriteFile{Path: "new"},
	} {
		a.asks(rule, what).decide(wire.AnswerAlways).wait().ok()
		a.asks(rule, what).deny()
	}
	u.koloni("rules", "--json").ok().prints(`{"items":[]}` + "\n")
}

func TestADenyRuleMatchesEveryPartAndBeatsAnAllowRule(t *testing.T) {
	u := newUser(t).withTools()
	u.addRule(wire.RuleAllow, "npm run build")
	deny := u.addRule(wire.RuleDeny, "npm run")
	u.addRule(wire.RuleDeny, "git log")
	c := u.up()
	for _, level := range wire.Levels {
		a := c.agentAt(level)
		for _, line := range []string{
			"npm run build", "touch runs && npm run x", "echo $(npm run x)", "A=1 timeout 9 env B=2 npm run x", `sh -c 'npm "run" x'`,
			`find . -exec npm run x \;`, "~/kit/bin/npm run x", "git -C . log",
		} {
			a.run(line).refusedBy("deny-rule").require(!u.exists("runs"), "nothing to run")
		}
	}
	a := c.restart().agentAt(wire.LevelAsk)
	a.run("npm run build").refusedBy("deny-rule").says("koloni rules remove " + deny.ID)
	a.run("echo npm run build").ok()
	u.koloni("rules", "remove", deny.ID).ok()
	a.run("npm run build").ok().prints("run build\n")
}

func TestNoYesOutrunsADenyRuleThatCameWhileTheCardWaited(t *testing.T) {
	for name, deny := range map[string]func(*user){
		"record":   func(u *user) { u.addRule(wire.RuleDeny, "npm test") },
		"settings": func(u *user) { u.configure("[rules]\ndeny = [\"npm test\"]\n") },
		"project":  func(u *user) { u.write(projectSettings, "[rules]\ndeny = [\"npm test\"]\n") },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).withTools()
			a := u.up().agentAt(wire.LevelAsk)
			waiting := a.asks("level", "npm test")
			deny(u)
			waiting.decide(wire.AnswerAlways).wait().refusedBy("deny-rule")
			a.run("npm test").refusedBy("deny-rule").require(!u.exists("runs"), "nothing to run")
		})
	}
}

func TestADenyRuleStopsThePersonsOwnCommand(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		rule := u.withTools().addRule(wire.RuleDeny, "npm publish")
		u.configure("[rules]\ndeny = [\"cargo publish\"]\n")
		u.koloni("run", "npm", "publish").exits(wire.ExitRefused).says("deny-rule", "npm publish", "koloni rules remove "+rule.ID)
		u.inside("true && env A=1 cargo publish").exits(wire.ExitRefused).says("deny-rule", "cargo publish", "config.toml")
		u.koloni("run", "npm", "test").ok()
		u.sh("cat runs").prints("test\n")
		u.koloni("log").ok().shows("refused")
	})
}

func TestRulesAreListedAndCheckedOnTheCommandLine(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.koloni("rules").ok().prints("").says("no rules")
		u.configure("[rules]\ndeny = [\"git push\"]\n")
		rule := u.addRule(wire.RuleAllow, "cargo test")
		u.koloni("rules", "allow", "cargo test").ok().says(rule.ID)
		u.koloni("rules").ok().shows(rule.ID, "cargo test", "git push", u.koloniHome+"/config.toml")
		u.elsewhere().koloni("rules").ok().shows("git push").lacks("cargo test")
		for _, words := range []string{"git", "rm", "bash", "npm test && rm x"} {
			u.koloni("rules", "allow", words).exits(wire.ExitFailed)
		}
		u.koloni("rules", "remove", rule.ID).ok()
		u.koloni("rules", "remove", rule.ID).exits(wire.ExitFailed).says(rule.ID)
	})
}

func TestNoRuleKeepsAKey(t *testing.T) {
	a := newUser(t).up().agentAt(wire.LevelAsk)
	answered := a.asks("level", "make "+a.turn.Token).decide(wire.AnswerAlways)
	if answered.wait(); answered.card.Rule != "" {
		t.Errorf("got %+v", answered.card)
	}
}
