package store

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// addTurn records one with a command and a card, all with the same stamp.
func addTurn(t *testing.T, s *Store, n int, workspace string, outputBytes int) (wire.Command, wire.Card) {
	c := finished(command(n))
	c.Workspace, c.Turn, c.Project, c.Stdout = workspace, fmt.Sprintf("turn_%020d", n), "/"+workspace, strings.Repeat("x", outputBytes)
	card := wire.Card{ID: fmt.Sprintf("card_%020d", n), Workspace: workspace, Turn: c.Turn, State: wire.CardAllowed}
	must(t, s.StartTurn(wire.Turn{ID: c.Turn, Workspace: workspace}, nil))
	must(t, s.NoteCopies(c.Turn, nil))
	must(t, s.EndCommand(c))
	must(t, s.AddCard(card))
	return c, card
}

func left(t *testing.T, s *Store, table string) string {
	numbers, err := all(s, scanText, "SELECT ltrim(id, 'acdmnrtu_0') FROM "+table+" ORDER BY id")
	must(t, err)
	return strings.Join(numbers, " ")
}

func TestPruningByAgeSparesWhatIsInUse(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.SaveWorkspace(Workspace{Workspace: wire.Workspace{ID: "branch"}}))
	const liveTurn, onBranch, running, pending, recent = 1, 2, 3, 4, 250
	for n := 1; n <= recent; n++ {
		workspace := fmt.Sprint("gone", n)
		if n == onBranch {
			workspace = "branch"
		}
		c, card := addTurn(t, s, n, workspace, 0)
		switch card.State = wire.CardPending; n {
		case liveTurn:
			continue
		case running:
			c.ID += "1"
			must(t, s.StartCommand(c))
		case pending:
			must(t, s.EndCard(card))
		}
		must(t, s.EndTurn(c.Turn, noon))
	}
	_, err := s.Prune(t.Context(), Retention{Since: fmt.Sprintf("%020d", recent), Bytes: 1 << 30})
	must(t, err)
	for table, want := range map[string]string{"commands": "1 2 31 250", "cards": "1 2 4 250", "turns": "1 2 3 250", "notes": "1 2 3 250"} {
		if got := left(t, s, table); got != want {
			t.Errorf("of the %s, %s are left, and not %s", table, got, want)
		}
	}
	if written, err := s.Written(); err != nil || !slices.Contains(written, "/gone9") {
		t.Errorf("a project that agents wrote to is forgotten: %v", err)
	}
}

func TestPruningBySizeGivesTheDiskBack(t *testing.T) {
	for _, older := range []bool{false, true} {
		dir := t.TempDir()
		s := open(t, dir)
		if older {
			_, err := s.write("PRAGMA auto_vacuum = NONE; VACUUM")
			must(t, err)
		}
		for n := 1; n <= 40; n++ {
			if c, _ := addTurn(t, s, n, "any", 200<<10); n > 1 {
				must(t, s.EndTurn(c.Turn, noon))
			}
		}
		const limit = 3 << 20
		_, err := s.Prune(t.Context(), Retention{Bytes: limit})
		must(t, err)
		commands := left(t, s, "commands")
		if !strings.HasPrefix(commands, "1 ") || !strings.HasSuffix(commands, " 35 36 37 38 39 40") || left(t, s, "cards") != commands || left(t, s, "turns") != commands {
			t.Errorf("left are the commands %s, and the cards %s", commands, left(t, s, "cards"))
		}
		if older {
			must(t, s.Compact())
		}
		must(t, s.Close())
		if info, err := os.Stat(dir + "/record.db"); err != nil || info.Size() > limit {
			t.Errorf("older %v: the file is %+v, %v", older, info, err)
		}
	}
}
