package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
)

// A card is laid out with the agent's text first, and what matters most last,
// so that no amount of that text can push it off the screen.

// shortID returns an ending of a card's id, which does in its place while the card is recent.
func shortID(id string) string { return id[max(0, len(id)-6):] }

// cardName returns an id that the card can surely be asked for by.
func cardName(c wire.Card) string {
	if c.State == wire.CardPending {
		return shortID(c.ID)
	}
	return c.ID
}

// describeAction puts a command, or a file action, on one line.
func describeAction(kind wire.ActionKind, subject string) string {
	if kind == wire.ActionCommand || kind == "" {
		return subject
	}
	return "(" + string(kind) + ") " + subject
}

// describeCard puts what a card asks for on one line.
func describeCard(c wire.Card) string {
	target := approvers.Target(c.Action)
	switch {
	case c.Kind == wire.CardSecret:
		return "(secret) " + describeSecret(c)
	case c.Kind == wire.CardTool:
		return describeAction(c.Action.Action, c.Server+" "+c.Tool+" "+strings.Join(strings.Fields(c.Arguments), " "))
	case c.Trigger != "":
		return "(trigger) " + c.Source
	case c.Kind == wire.CardNotice:
		return "(notice) orders in " + c.Source
	case c.Kind != wire.CardNetwork:
		return describeAction(c.Action.Action, cmp.Or(c.Command, c.Path))
	}
	if c.Server != "" {
		target += ", for the server " + c.Server
	}
	switch {
	case c.Name != "":
		return "(network) send the secret " + c.Name + " to " + target
	case c.Tunnel:
		return "(network) tunnel to " + target
	case c.Send:
		return "(network) send to " + target
	}
	return "(network) fetch from " + target
}

func describeSecret(c wire.Card) string {
	if c.Host == "" {
		return c.Name + " by value"
	}
	return c.Name + " for " + approvers.Target(c.Action)
}

// howLong says how far a plain yes goes.
func howLong(c wire.Card) string {
	if c.Kind == wire.CardNetwork || c.Kind == wire.CardSecret {
		return "for this turn"
	}
	return "once"
}

func meaningOfYes(c wire.Card) string {
	if c.NeedsValue {
		return "yes, " + howLong(c) + ": it asks for the value"
	}
	return "yes, " + howLong(c)
}

// cardOutcome says how a card ended, and by whom.
func cardOutcome(c wire.Card) string {
	if c.AnsweredBy != "" {
		return cardState(c) + " by " + c.AnsweredBy
	}
	return cardState(c)
}

func cardState(c wire.Card) string {
	if c.Kind == wire.CardNotice && c.AnsweredBy != "" {
		return "put away"
	}
	return string(c.State)
}

func timeLeft(c wire.Card) string {
	return max(0, time.Until(c.ExpiresAt)).Round(time.Second).String()
}

// action adds what the agent asks to do, in full.
func (s *sheet) action(c wire.Card) (rows int) {
	verb, command := string(c.Action.Action)+" a path", "command"
	switch {
	case c.Kind == wire.CardNetwork:
		verb, command = "reach a host", "waiting command"
	case c.Kind == wire.CardSecret:
		verb = "be given a secret"
	case c.Kind == wire.CardTool:
		verb = "call a tool of an MCP server"
	case c.Background:
		verb = "run a command in the background"
	case c.Kind == wire.CardCommand:
		verb = "run a command"
	}
	switch {
	case c.Trigger != "":
		s.line(bold, fmt.Sprintf("Notice %s: the trigger %s", cardName(c), c.Source))
		s.field("project", plain, c.Project)
		return s.block(c.Report, allIn(plain))
	case c.Kind == wire.CardNotice:
		s.line(bold, fmt.Sprintf("Notice %s: an agent was given text that seems to give it orders", cardName(c)))
	case c.Kind == wire.CardNetwork && c.Server != "":
		s.line(bold, fmt.Sprintf("Card %s: an MCP server asks to %s", cardName(c), verb))
	default:
		s.line(bold, fmt.Sprintf("Card %s: an agent asks to %s", cardName(c), verb))
	}
	s.field("project", plain, c.Project)
	s.field("workspace", plain, c.Workspace)
	if c.Cwd != "" && c.Cwd != c.Project {
		s.field("folder", plain, c.Cwd)
	}
	if len(c.Variables) > 0 {
		s.field("variables", plain, "changed by earlier commands: "+strings.Join(c.Variables, " "))
	}
	for _, field := range [][2]string{{"pattern", c.Pattern}, {"path", c.Path}, {"source", c.Source}, {"server", c.Server}, {"tool", c.Tool}} {
		if field[1] != "" {
			s.field(field[0], bold, field[1])
		}
	}
	for _, part := range []struct {
		label, text string
		styleOf     func(string) style
	}{
		{"the agent's words", c.Reason, allIn(plain)}, {"input", c.Stdin, allIn(plain)},
		{command, c.Command, allIn(bold)}, {"request", c.Request, allIn(bold)}, {"arguments", c.Arguments, allIn(bold)}, {"diff", c.Diff, diffStyle},
		{"passage", c.Passage, allIn(plain)},
	} {
		if part.text != "" {
			s.line(dim, part.label)
			rows += s.block(part.text, part.styleOf)
		}
	}
	return rows
}

func diffStyle(line string) style {
	switch line[0] {
	case '+':
		return green
	case '-':
		return red
	case '@':
		return cyan
	}
	return plain
}

// trial adds what the trial run did. With brief it takes only a few rows.
func (s *sheet) trial(t wire.Trial, brief bool) {
	how := "it is still running"
	switch {
	case t.State == wire.TrialUnavailable:
		s.field("trial run", dim, "none: "+t.Note)
		return
	case t.State == wire.TrialCutShort:
		how = "it was cut short, so it may do more"
	case t.ExitCode != nil:
		how = fmt.Sprint("it exited with ", *t.ExitCode)
	case t.State == wire.TrialDone:
		how = "it ended"
	}
	if t.State != wire.TrialRunning && t.Created.Count+t.Changed.Count+t.Deleted.Count == 0 {
		how += "; it changed no file"
	}
	if brief { // The note says so at more length.
		how = "a guide, not a promise: " + how
	}
	s.field("trial run", plain, how)
	s.paths("  creates", green, t.Created, brief)
	s.paths("  changes", yellow, t.Changed, brief)
	s.paths("  deletes", red, t.Deleted, brief)
	if !brief {
		s.field("", dim, t.Note)
	}
}

func (s *sheet) paths(label string, how style, paths wire.Paths, brief bool) {
	rows := slices.Clone(paths.First)
	if brief {
		rows = rows[:min(len(rows), 3)]
		for i, path := range rows {
			rows[i] = clip(path, 60)
		}
	}
	if more := paths.Count - len(rows); more > 0 {
		rows = append(rows, fmt.Sprintf("and %d more", more))
	}
	if brief && len(rows) > 0 {
		rows = []string{strings.Join(rows, ", ")}
	}
	for _, row := range rows {
		s.field(label, how, row)
		label = ""
	}
}

func (s *sheet) opens(opens wire.Opens) {
	for _, path := range opens.Read {
		s.field("yes opens", yellow, "for reading, this once: "+path)
	}
	for _, path := range opens.Write {
		s.field("yes opens", yellow, "for writing, this once: "+path)
	}
}

// reasons adds why the card asks, the gravest last, and what became of it.
// rows is what its action took.
func (s *sheet) reasons(c wire.Card, rows int) {
	s.opens(c.Opens)
	for _, t := range approvers.Terms(c) {
		s.field(t.Label, bold, t.Text)
	}
	for _, r := range slices.Backward(c.Reasons) {
		label, how := "why", red
		if r.Rule == "level" || c.Kind == wire.CardNotice {
			how = yellow
		}
		if r.Matched != "" {
			s.field(label, bold, clip(r.Matched, 300))
			label = ""
		}
		s.field(label, how, clip(r.Why, 300)+" (rule: "+r.Rule+")")
	}
	if s.height > 0 && rows > s.height/2 {
		s.field("note", yellow, "the agent's text takes "+visible.Count(rows, "row")+". Scroll up to read it all")
	}
	if c.State != wire.CardPending {
		s.outcome(c)
	} else if c.Kind != wire.CardNotice {
		if c.Kind == wire.CardWrite && len(c.Reasons) == 1 && c.Reasons[0].Rule == "level" {
			s.field("tip", dim, "to let such writes run: koloni level "+c.Workspace+" auto-edit")
		}
		s.field("expires", plain, "in "+timeLeft(c)+", as a no")
	}
}

func (s *sheet) outcome(c wire.Card) {
	how := red
	if c.Kind == wire.CardNotice {
		how = plain
	} else if c.State == wire.CardAllowed {
		how = green
	}
	s.field("outcome", how, "card "+shortID(c.ID)+": "+cardOutcome(c)+", at "+clock(c.EndedAt))
	if c.Message != "" {
		s.field("message", plain, clip(c.Message, 1000))
	}
	if c.Rule != "" {
		s.field(whatLasts(c), plain, ruleMade(c))
	}
}

// whatLasts names what a card's offers make.
func whatLasts(c wire.Card) string {
	if c.Kind == wire.CardNetwork {
		return "grant"
	}
	return "rule"
}

// ruleMade describes the rule or grant that a card's answer made.
func ruleMade(c wire.Card) string {
	var label string
	for _, offer := range c.Offers {
		if offer.Answer == c.Answer {
			label = clip(offer.Label, 200)
		}
	}
	undo := "koloni rules remove "
	if c.Kind == wire.CardNetwork {
		undo = "koloni grants revoke "
	}
	return cmp.Or(label, "a new one") + ". Undo that with: " + undo + c.Rule
}

// answerCommands adds how to answer a pending card from a shell.
func (s *sheet) answerCommands(c wire.Card) {
	if c.State != wire.CardPending {
		return
	}
	id := shortID(c.ID)
	if c.Kind == wire.CardNotice {
		s.field("put away", plain, "koloni approve "+id+"  # it allows nothing")
		return
	}
	s.field("answer", plain, "koloni approve "+id+"  # "+meaningOfYes(c))
	for _, offer := range c.Offers {
		s.field("", plain, fmt.Sprintf("koloni approve %s --%s  # %s", id, offer.Answer, clip(offer.Label, 200)))
	}
	s.field("", plain, "koloni deny "+id+" [-m TEXT]")
}
