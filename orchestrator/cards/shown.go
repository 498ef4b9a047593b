package cards

import (
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/internal/visible"
)

// shown makes all of a card's text that an agent chose safe to read and to keep.
func shown(c wire.Card) wire.Card {
	c.Command, c.Stdin, c.Diff = text(c.Command), text(c.Stdin), text(c.Diff)
	c.Cwd, c.Path, c.Pattern = line(c.Cwd), line(c.Path), line(c.Pattern)
	c.Variables, c.Opens = lines(c.Variables), wire.Opens{Read: lines(c.Opens.Read), Write: lines(c.Opens.Write)}
	c.Reasons, c.Offers = slices.Clone(c.Reasons), slices.Clone(c.Offers)
	for i, r := range c.Reasons {
		c.Reasons[i] = wire.Reason{Rule: r.Rule, Matched: text(r.Matched), Why: line(r.Why)}
	}
	for i, o := range c.Offers {
		c.Offers[i].Pattern, c.Offers[i].Label = line(o.Pattern), line(o.Label)
	}
	return c
}

func shownTrial(t wire.Trial) *wire.Trial {
	t.Note = line(t.Note)
	t.Created.First, t.Changed.First, t.Deleted.First = lines(t.Created.First), lines(t.Changed.First), lines(t.Deleted.First)
	return &t
}

func text(s string) string { return visible.Text(tokens.Mask(s)) }
func line(s string) string { return visible.Line(tokens.Mask(s)) }

func lines(list []string) (safe []string) {
	for _, s := range list {
		safe = append(safe, line(s))
	}
	return safe
}
