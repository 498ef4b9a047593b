package store

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// briefTextBytes is how much of a card's command, input and diff a list gives.
const briefTextBytes = 4 << 10

// AddCard records a new card. Of one that nobody will be asked, the start is enough.
func (s *Store) AddCard(c wire.Card) error {
	if c.State == wire.CardUnattended {
		c.Command, c.Stdin, c.Diff = fmt.Sprintf("%.1000s", c.Command), fmt.Sprintf("%.1000s", c.Stdin), fmt.Sprintf("%.1000s", c.Diff)
	}
	_, err := s.write(`INSERT INTO cards VALUES (?,?,?,?,?,?,?,?,?,?)`,
		c.ID, c.Project, c.Workspace, c.Turn, string(c.Kind), string(c.State), brief(c), c.Command, c.Stdin, c.Diff)
	return err
}

// EndCard records how a card ended.
func (s *Store) EndCard(c wire.Card) error {
	write := s.write
	if c.Answer != "" {
		write = s.writeDurably
	}
	const end = `UPDATE cards SET state = ?, card = ? WHERE id = ?`
	args := []any{string(c.State), brief(c), c.ID}
	_, err := write(end, args...)
	if c.State == wire.CardAllowed { // which does not count unless it is recorded now
		return err
	}
	return s.makeUpFor(err, end, args...)
}

func brief(c wire.Card) string {
	for _, text := range []*string{&c.Command, &c.Stdin, &c.Diff} {
		if len(*text) > briefTextBytes {
			kept := output.WholeRunes([]byte((*text)[:briefTextBytes]))
			*text = fmt.Sprintf("%s\n[%d more bytes: open the card to see them]", (*text)[:kept], len(*text)-kept)
		}
	}
	return asJSON(&c)
}

// Card returns one card, whole.
func (s *Store) Card(id string) (wire.Card, error) {
	var c wire.Card
	err := s.reader.QueryRow(`SELECT card, state, command, stdin, diff FROM cards WHERE id = ?`, id).
		Scan(jsonColumn{&c}, &c.State, &c.Command, &c.Stdin, &c.Diff)
	if errors.Is(err, sql.ErrNoRows) {
		return wire.Card{}, fault.NotFound.Errorf("there is no card %.80q; koloni cards lists them", id)
	}
	return c, s.explain(err)
}

// CardsEndingIn returns the ids of the recent cards that end in these characters.
func (s *Store) CardsEndingIn(ending string) ([]string, error) {
	return all(s, scanText, `SELECT id FROM (SELECT id FROM cards WHERE state = 'pending'
		UNION SELECT * FROM (SELECT id FROM cards ORDER BY id DESC LIMIT 1000)) WHERE substr(id, -length(?1)) = ?1`, ending)
}

// Cards lists the newest first, with the start of each long text. If any
// projects or kinds are given, it keeps to those.
func (s *Store) Cards(q wire.CardQuery, projects []string, kinds []wire.CardKind) (wire.Page[wire.Card], error) {
	query, args := among("SELECT card, state FROM cards"+cardsIndex(q)+" WHERE true", nil, "project", projects)
	query, args = among(query, args, "kind", kinds)
	for _, by := range []struct{ column, value string }{{"state", string(q.State)}, {"project", q.Project}, {"workspace", q.Workspace}, {"turn", q.Turn}} {
		if by.value != "" {
			query, args = query+" AND "+by.column+" = ?", append(args, by.value)
		}
	}
	return listing[wire.Card]{
		kind:  "k:",
		query: query,
		args:  args,
		scan: func(r row) (wire.Card, string, int, error) {
			var c wire.Card
			err := r.Scan(jsonColumn{&c}, &c.State)
			return c, c.ID, len(c.Command) + len(c.Stdin) + len(c.Diff), err
		},
	}.page(s, q.Cursor, q.Limit)
}

// cardsIndex names the narrowest, which SQLite cannot tell without statistics.
func cardsIndex(q wire.CardQuery) string {
	switch {
	case q.State == wire.CardPending:
		return " INDEXED BY cards_by_state"
	case q.Turn != "":
		return " INDEXED BY cards_by_turn"
	case q.Workspace != "":
		return " INDEXED BY cards_by_workspace"
	}
	return ""
}
