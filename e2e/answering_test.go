package e2e

// The commands with which a person reads and answers cards.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// ending is how the command line names a card that waits.
func (r *request) ending() string { return r.card.ID[len(r.card.ID)-6:] }

func TestCardsApproveAndDeny(t *testing.T) {
	u := newUser(t).withTools()
	u.write(".env", public)
	a := u.up().agentAt(wire.LevelAsk)
	u.koloni("cards").ok().prints("").says("no card is waiting")
	secret, test, remove := a.asks("secret-file", "cat .env"), a.asks("level", "npm test"), a.asks("harmful", "ls && rm README")
	u.koloni("cards").ok().shows(secret.ending(), "cat .env", test.ending(), "npm test", remove.ending(), "harmful")
	u.elsewhere().koloni("cards", "--project", ".").ok().prints("")
	var page wire.Page[wire.Card]
	listed := u.koloni("cards", "--json").ok()
	listed.decode(&page)
	listed.require(len(page.Items) == 3 && page.Items[0].ID == remove.card.ID, "three cards, the newest first,")
	u.koloni("cards", secret.ending(), "--no-wait").ok().shows("cat .env", "for reading, this once: "+u.path(".env"), "koloni approve "+secret.ending())

	u.koloni("approve", secret.ending(), "--always").ok().says("allowed once")
	secret.wait().prints(public)
	u.koloni("approve", test.ending(), "--always", "-m", "Mind the time").ok().says("made a rule", "npm test")
	test.wait().ok().says("Mind the time")
	a.run("npm test").ok()
	u.koloni("deny", remove.card.ID, "-m", "Keep it").ok().says("denied")
	remove.wait().refusedBy("harmful").says("Keep it")

	u.koloni("approve", remove.card.ID).exits(wire.ExitFailed).says("denied by person")
	u.koloni("approve", "card_missing").exits(wire.ExitFailed).says("card_missing")
	u.koloni("cards", "--all").ok().shows("allowed by person", "denied by person")
}

func TestWatchAnswersCardsWithOneKey(t *testing.T) {
	t.Parallel() // After each card it waits for a still keyboard.
	u := newUser(t).withTools()
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	waiting := a.asks("harmful", "ls && rm README # \x1b[2J")
	term := u.terminal("sh", "-c", `before=$(stty -g); koloni watch && [ "$(stty -g)" = "$before" ]`)
	question := func() string { return "Allow " + waiting.ending() + "?" }
	term.expect(`ls && rm README # \x1b[2J`, "rm README", "rule: harmful", question())
	term.press("m")
	term.expect("tell the agent:")
	term.press("Keep it\n")
	waiting.wait().refusedBy("harmful").says("Keep it")

	waiting = a.asks("level", "touch withdrawn")
	term.expect(question())
	waiting.deny()
	term.expect("needs no answer here")

	waiting = a.asks("level", wire.EditFile{Path: "README", Old: "project", New: "thing"})
	term.expect("+A thing.", question())
	term.press("y")
	waiting.wait().ok()
	c.requireCard(waiting.card.ID, wire.CardAllowed, "person")

	waiting = a.asks("level", "npm test")
	term.expect("always run `npm test`", question())
	term.press("a")
	waiting.wait().ok()
	a.run("npm test").ok()

	term.expect("koloni rules remove")
	term.press("q")
	term.wait().ok().require(!strings.Contains(term.screen.String(), "\x1b[2J"), "no escape of the agent's on the screen")
}

func TestWatchWithNoTerminalPrintsCardsAndAnswersNone(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	before := a.asks("level", "touch before")
	cmd := u.command(binary, "watch", "--json")
	cmd.Stdin = strings.NewReader("y\ny\n")
	watch := u.start(cmd)
	watch.await(before.card.ID)
	after := a.asks("level", "touch after")
	watch.await(after.card.ID)
	before.deny()
	after.deny()
	u.koloni("down").ok()
	printed := watch.wait().says("controller")
	printed.require(len(decodeLines[wire.Card](printed)) == 2, "a line for each card")
}

func decodeLines[T any](o outcome) (values []T) {
	o.t.Helper()
	for line := range strings.Lines(o.stdout) {
		var value T
		err := json.Unmarshal([]byte(line), &value)
		o.require(err == nil, "JSON Lines (%v)", err)
		values = append(values, value)
	}
	return values
}

func TestExplainSaysWhatWouldHappenAndRunsNothing(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.configure("[rules]\ndeny = [\"git push\"]\n" + u.hook(wire.HookPre, check))
		u.write("sub/.env", marker)
		before := u.fingerprint(". ~")
		u.koloni("explain", "--", "git log | head -3").ok().shows("run, with no card", "read-only")
		u.koloni("explain", "--", "git log | head && rm README").ok().shows("ask, with a card", "`rm README`", "rule: harmful")
		u.koloni("explain", "--", "touch made").ok().shows("ask, with a card", "always run `touch`")
		u.koloni("explain", "--level", "full-auto", "--", "touch made").ok().shows("run, with no card")
		u.koloni("explain", "--level", "full-auto", "--in-place", "--", "git add .").ok().shows("git-in-place")
		u.koloni("explain", "--level", "full-auto", "--", "git add .").ok().shows("run, with no card")
		u.koloni("explain", "--", "env git push").ok().shows("deny", "deny-rule")
		u.sh("cd sub && koloni explain 'cat .env'").ok().shows("names a secret file", u.path("sub/.env")).lacks(marker)
		u.koloni("explain").exits(wire.ExitFailed).says("one shell line")
		u.requireUnchanged(". ~", before)
	})
}

func TestExplainGivesALineForEachOfItsInput(t *testing.T) {
	u := newUser(t)
	input := []string{
		`{"command": "ls -l", "other": 1}`, `{"command": "npm test"}` + "\r", `{"command": "rm -r build"}`, "", `{"command": "cat .env"}`, "not JSON",
		`{"command": "echo ` + strings.Repeat("x", wire.MaxCommandBytes) + `"}`, `{"command": "` + strings.Repeat("$(", 1000) + "ls" + strings.Repeat(")", 1000) + `"}`, `{"command": "pwd"}`,
	}
	cmd := u.command(binary, "explain", "--json")
	cmd.Stdin = strings.NewReader(strings.Join(input, "\n"))
	o := u.start(cmd).wait().exits(wire.ExitFailed).says("line 6")
	var got []string
	for _, line := range decodeLines[map[string]any](o) {
		got = append(got, fmt.Sprint(line["decision"], " ", line["read_only"], line["rule_eligible"], line["harmful"], line["names_secret_file"]))
		o.require(len(line["reasons"].([]any)) > 0, "reasons")
	}
	const denied = "deny false false false false"
	want := []string{"run true true false false", "ask false true false false", "ask false false true false", "ask true false false true", denied, denied, denied, "run true true false false"}
	o.require(slices.Equal(got, want), "%q, not %q,", want, got)
}
