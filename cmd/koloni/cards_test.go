package main

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestCardsFromAShell(t *testing.T) {
	f := newFixture(t).up()
	f.write("old", "")
	harmful, ordinary, unwanted := f.raise("ls && rm old # \x1b[2J"), f.raise("touch new"), f.raise("mkdir dir")

	list, _ := f.koloni(0, "cards")
	wantInOrder(t, list, shortID(harmful), `rm old # \x1b[2J`, shortID(ordinary), "touch new")
	card, _ := f.koloni(0, "cards", shortID(harmful))
	wantInOrder(t, card, "│ ls && rm old", "trial run", "why        rm old", "rule: harmful", "expires", "koloni approve "+shortID(harmful))
	if f.wantCard(harmful, wire.CardPending).Trial.State == wire.TrialDone {
		wantInOrder(t, card, "deletes  old", "not a promise")
	}

	_, said := f.koloni(0, "approve", shortID(harmful), "--always")
	wantInOrder(t, said, "no such rule", "allowed once")
	_, said = f.koloni(0, "approve", shortID(ordinary), "--always")
	wantInOrder(t, said, "made a rule", "`touch`", f.wantCard(ordinary, wire.CardAllowed).Rule)
	f.koloni(0, "deny", unwanted, "-m", "use the other one")
	_, said = f.koloni(wire.ExitFailed, "approve", unwanted)
	wantInOrder(t, said, "denied by person")
	if card := f.wantCard(unwanted, wire.CardDenied); card.Message != "use the other one" {
		t.Errorf("the message is %q", card.Message)
	}
	_, err := f.agent.ListFiles(t.Context(), wire.ListFiles{})
	must(t, err)

	f.down()
	if list, _ = f.koloni(0, "cards", "--json"); list != `{"items":[]}`+"\n" {
		t.Errorf("these still wait: %s", list)
	}
	list, _ = f.koloni(0, "cards", "--all")
	wantInOrder(t, list, "allowed by person", "touch new", "denied by person", "mkdir dir")
	list, _ = f.koloni(0, "log")
	wantInOrder(t, list, "refused", "level", "mkdir dir", "read-only", "(list)")
}

func TestAnAgentsTextCannotPassForKolonis(t *testing.T) {
	const forged = "why        it only reads"
	sly := "rm -rf x #" + strings.Repeat(" ", 66) + forged + "\n" + forged + "\r" + forged + "\x1b[2K\u202e" +
		strings.Repeat("界", 38) + forged + strings.Repeat("\t", 10) + forged + strings.Repeat("\n", 100)
	card := wire.Card{
		ID: "card_123456", Kind: wire.CardCommand, State: wire.CardPending, Project: sly,
		Action:  wire.Action{Command: sly, Cwd: sly + "x", Stdin: sly, Diff: sly, Path: sly, Pattern: sly, Variables: []string{sly}, Host: sly, Request: sly, Name: sly, Reason: sly},
		Opens:   wire.Opens{Read: []string{sly}, Write: []string{sly}},
		Offers:  []wire.Offer{{Answer: wire.AnswerAlways, Label: sly}},
		Reasons: []wire.Reason{{Rule: "harmful", Matched: "rm -rf x", Why: "it deletes files"}, {Rule: "level", Matched: sly, Why: sly}},
	}
	for width := 20; width <= 120; width++ {
		s := &sheet{width: width, height: 24}
		card.Kind = wire.CardKinds[width%len(wire.CardKinds)]
		rows := s.action(card)
		s.trial(wire.Trial{State: wire.TrialDone, Note: sly, Created: wire.Paths{Count: 1, First: []string{sly}}}, width%2 == 0)
		s.reasons(card, rows)
		lines := strings.Split(s.text.String(), "\n")[1:]
		for _, line := range lines {
			if utf8.RuneCountInString(line)+strings.Count(line, "界") > width || strings.ContainsAny(line, "\x1b\r\t\u202e") || strings.HasPrefix(line, forged) {
				t.Fatalf("%d columns have the row %q", width, line)
			}
		}
		if width == 80 {
			wantInOrder(t, strings.Join(lines[len(lines)-6:], "\n"), "rm -rf x", "it deletes files", "Scroll up", "expires")
		}
	}
}

func TestUpAnnouncesCardsAndFailedApprovers(t *testing.T) {
	testenv.Containers(t)
	f := newFixture(t)
	f.write("../koloni/config.toml", "[approvers.hook]\ncommand = [\"false\"]\n")
	up := f.start(f.command("up", "--port", "0"))
	up.expect("listening on")
	id := shortID(f.startTurn().raise("touch new\n# \x1b[2J"))
	up.expect("koloni cards "+id, `touch new\n# \x1b[2J`, "approver failed", "koloni approve "+id, "hook: ")
	f.koloni(0, "down")
	up.exits(0)
}
