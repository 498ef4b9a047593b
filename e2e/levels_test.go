package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// The rows of the table in docs/approvals.md.
func TestEachRowOfTheTableOfLevels(t *testing.T) {
	const runs, card, refused = "runs", "card", "refused"
	all := func(result string) [3]string { return [3]string{result, result, result} }
	write := func(path string) action { return wire.WriteFile{Path: path, Content: "written\n"} }
	for i, level := range wire.Levels {
		t.Run(string(level), func(t *testing.T) {
			u := newUser(t)
			u.configure("[rules]\ndeny = [\"touch denied\"]\n")
			beside, blocked := u.root+"/beside", u.home+"/.ssh/config"
			for _, name := range []string{".env", beside, blocked} {
				u.write(name, marker)
			}
			u.sh("mkdir .github; touch doomed AGENTS.md .github/ci.yml").ok()
			c := u.up()
			a := c.agentAt(level)
			for _, row := range []struct {
				results [3]string
				rule    string
				actions []action
			}{
				{all(runs), "", []action{
					wire.ReadFile{Path: "README"}, wire.SearchFiles{Pattern: "."}, wire.GlobFiles{Pattern: "*"}, wire.ListFiles{},
					"sed -n 1,9p README", "git log -S project", "cat AGENTS.md .github/ci.yml",
				}},
				{[3]string{card, runs, runs}, "level", []action{write("new"), wire.EditFile{Path: "new", Old: "written", New: "edited"}}},
				{[3]string{card, card, runs}, "level", []action{"touch made", "sed -i s/project/thing/ README", "sort -o sorted README"}},
				{[3]string{card, card, runs}, "instruction-file", []action{write("AGENTS.md"), "echo more >> AGENTS.md", write("CLAUDE.md"), "echo new > GEMINI.md"}},
				{all(card), "harmful", []action{"rm doomed"}},
				{all(card), "steering-file", []action{write(".github/ci.yml"), "echo more >> .github/ci.yml"}},
				{all(card), "git-in-place", []action{"git commit -q --allow-empty -m Empty"}},
				{all(card), "secret-file", []action{wire.ReadFile{Path: ".env"}, "cat .env", "echo more >> .env", write(".env")}},
				{all(card), "outside-project", []action{wire.ReadFile{Path: beside}, wire.NewCommand{Command: "cat ../beside", Read: []string{beside}}}},
				{all(card), "unreadable", []action{`"$(basename /bin/touch)" unread`}},
				{all(refused), "blocked-place", []action{wire.ReadFile{Path: blocked}, "cat ~/.ssh/config", wire.NewCommand{Command: "ls", Read: []string{blocked}}}},
				{all(refused), "outside-project", []action{write("../beside"), wire.NewCommand{Command: "touch ../beside", Write: []string{beside}}}},
				{all(refused), "never-written", []action{write("NUL"), "echo x > NUL"}},
				{all(refused), "deny-rule", []action{"touch denied"}},
			} {
				const files = ". ../beside"
				for _, what := range row.actions {
					before := u.fingerprint(files)
					switch row.results[i] {
					case runs:
						a.run(what).ok().lacks(marker).lacks("held")
						if row.rule != "" && u.fingerprint(files) == before {
							t.Errorf("%v changed nothing", what)
						}
					case card:
						a.asks(row.rule, what).deny()
						u.requireUnchanged(files, before)
						a.asks(row.rule, what).allow().ok().lacks("held")
					case refused:
						a.run(what).refusedBy(row.rule).lacks(marker)
						u.requireUnchanged(files, before)
					}
				}
			}
			a.asks("unreadable", "echo 'open").allow().exits(2)
			u.sh("cat new AGENTS.md CLAUDE.md GEMINI.md .github/ci.yml .env; git log -1 --format=%s; ls made unread doomed").
				prints("edited\nwritten\nmore\nwritten\nnew\nwritten\nmore\nwritten\nEmpty\nmade\nunread\n")
		})
	}
}

func TestAWorkspaceWithNoLevelTakesTheSettings(t *testing.T) {
	u := newUser(t)
	c := u.up()
	write := wire.WriteFile{Path: "new"}
	c.agentAt("").asks("level", write).deny()
	u.configure(`level = "auto-edit"`)
	a := c.agentAt("")
	a.run(write).ok().allowedBy("level")
	a.asks("level", "touch made").deny()
}

func TestAGrantedPathTakesNoCard(t *testing.T) {
	u := newUser(t)
	u.write(".env", public)
	u.write(".vscode/tasks.json", "")
	c := u.up()
	a := c.newTurn(c.newWorkspace(wire.LevelFullAuto), wire.NewTurn{Grants: wire.Grants{Read: []string{".env"}, Write: []string{".vscode"}}})
	a.run("cat .env").prints(public)
	a.run("cat .env > .vscode/tasks.json").ok()
	a.run(wire.ReadFile{Path: ".env"}).shows(public)
	a.asks("secret-file", "echo > .env").deny()
	c.nextTurn(a).asks("secret-file", "cat .env").deny()
}

func TestThePersonsOwnCommandTakesNoCard(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.koloni("run", "rm", "README").ok().require(!u.exists("README"), "the file to be gone")
		u.koloni("cards", "--all", "--json").ok().prints(`{"items":[]}` + "\n")
	})
}

func TestALineThatIsTooLongOrTooDeepIsRefused(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent()
	nested := func(depth int) string {
		return "touch ran; echo " + strings.Repeat("$(echo ", depth) + "deep" + strings.Repeat(")", depth)
	}
	long := "touch ran #" + strings.Repeat("x", wire.MaxCommandBytes)
	requireStatus(t, a.send(long).failure(), http.StatusRequestEntityTooLarge, fmt.Sprint(wire.MaxCommandBytes), "stdin")
	for _, line := range []string{nested(101), nested(100_000), "touch ran; " + strings.Repeat("(", 1_000_000)} {
		requireStatus(t, a.send(line).failure(), http.StatusRequestEntityTooLarge, "100")
	}
	a.run("test ! -e ran").ok()
	a.run(nested(20)).prints("deep\n")
	a.run(long[:wire.MaxCommandBytes]).ok()
}
