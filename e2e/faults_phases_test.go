package e2e

// The stretches of work that a fault interrupts.

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
)

type phase struct {
	name string
	// prepare does what comes before, with no fault. act stops at its first error, and must not end the test.
	prepare func(o *ordeal) (act func() error)
}

func faultPhases() []phase {
	return []phase{
		{"commands in place, with a secret and a steering file", (*ordeal).commandsInPlace},
		{"commands on a branch", func(o *ordeal) func() error { return o.commandsOnBranch(false) }},
		{"commands on a branch, with a secret", func(o *ordeal) func() error { return o.commandsOnBranch(true) }},
		{"cards and their answers", (*ordeal).cards},
		{"a turn's start", (*ordeal).turnStart},
		{"a turn's end in place, with a secret", func(o *ordeal) func() error { return o.turnEnd(o.inPlace, true) }},
		{"a turn's end on a branch", func(o *ordeal) func() error { return o.turnEnd(o.branch, false) }},
		{"a turn's end on a branch, with a secret", func(o *ordeal) func() error { return o.turnEnd(o.branch, true) }},
		{"a workspace's creation and deletion", (*ordeal).creation},
		{"a merge", func(o *ordeal) func() error { return o.merge(false) }},
		{"a merge, from its journal on", func(o *ordeal) func() error { return o.merge(true) }},
	}
}

// leakIn returns a line that puts the secret, plain and encoded, in all that a command can write.
func leakIn(w wire.Workspace) string {
	file := "leak"
	if w.InPlace {
		file = leakName
	}
	return `{ echo "$TOKEN"; echo "$TOKEN" | base64; } | tee ~/leak /tmp/leak >` + file + `; mkdir -p "/tmp/$TOKEN"; `
}

// errOwnFailure is that of a program, of which koloni has nothing to say.
var errOwnFailure = errors.New("the program failed")

func failureOf(c wire.Command, err error) error {
	switch {
	case err != nil || c.ExitCode != nil && *c.ExitCode == 0:
		return err
	case c.Reason == "":
		return fmt.Errorf("%w: %s", errOwnFailure, c.Stderr)
	}
	return errors.New(c.Reason)
}

func (o *ordeal) create(name string) (wire.Workspace, error) {
	return o.c.person.CreateWorkspace(o.t.Context(), wire.NewWorkspace{Project: o.project, Name: name, Level: wire.LevelFullAuto})
}

func (o *ordeal) turnIn(w wire.Workspace, withSecret bool) *agent {
	var turn wire.NewTurn
	if withSecret {
		o.secret = madeUpSecret()
		turn.Grants = byValue(o.secret)
	}
	return o.c.newTurn(w, turn)
}

// do runs a line. Its result is then owed, unless the reply says that the record lacks it.
func (o *ordeal) do(a *agent, line string) error {
	c, err := a.Execute(o.t.Context(), wire.NewCommand{Command: unseen(line)})
	if err == nil && !strings.Contains(c.Reason, "missing from the record") {
		o.owe(func() {
			kept, err := o.c.person.Command(o.t.Context(), c.ID)
			must(o.t, err)
			outcomeOf(o.t, kept).exits(*c.ExitCode).prints(c.Stdout)
		})
	}
	return failureOf(c, err)
}

// writeWith has an agent run a line that makes a file, which is then owed. A turn with a secret on a branch may be undone, so there it is owed once.
func (o *ordeal) writeWith(a *agent, name, before, after string) error {
	name = fmt.Sprint("work-", o.round, "-", name)
	path, note := o.folderOf(a.workspace)+"/tree/"+name, o.owe
	if a.workspace.InPlace {
		name = "in-place/" + name
		path = o.path(name)
	} else if o.secret != "" {
		note = o.afterwards
	}
	err := o.do(a, "set -e; "+before+"echo done | tee "+name+"; "+after)
	if err == nil {
		note(func() { requireTexts(o.t, path, o.read(path), "done") })
	}
	return err
}

func (o *ordeal) commandsInPlace() func() error {
	a := o.turnIn(o.inPlace, true)
	o.afterwards(func() { o.turnIn(o.inPlace, false).requireWorks("test ! -e .envrc") })
	return func() error {
		if err := o.writeWith(a, "a", leakIn(a.workspace), ""); err != nil {
			return err
		}
		return o.writeWith(a, "b", "", "for n in 1 2 3; do echo planted >.envrc; sleep 0.01; done")
	}
}

// requireWorks runs a line, and ends the turn.
func (a *agent) requireWorks(line string) {
	a.t.Helper()
	a.runUnseen(line).ok()
	a.finishTurn()
}

func (o *ordeal) commandsOnBranch(withSecret bool) func() error {
	a, before := o.turnIn(o.branch, withSecret), ""
	if withSecret {
		before = leakIn(a.workspace)
	} else {
		o.afterwards(o.requireBranchWorks)
	}
	return func() error {
		if err := o.writeWith(a, "a", before, "git add .; git commit -qm A"); err != nil {
			return err
		}
		return o.writeWith(a, "b", "", "git add .; git commit -qm B")
	}
}

// requireBranchWorks checks that all the clone's files come out, and that its git is sound and not locked.
func (o *ordeal) requireBranchWorks() {
	diff, err := o.c.person.Diff(o.t.Context(), o.branch.ID, true)
	must(o.t, err)
	files, err := os.ReadDir(o.folderOf(o.branch) + "/tree")
	must(o.t, err)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), fmt.Sprint("work-", o.round, "-")) {
			requireTexts(o.t, "the diff", diff.Patch, file.Name())
		}
	}
	o.turnIn(o.branch, false).requireWorks(`set -e; ! find .git -name '*.lock' | grep . || exit 1; git fsck --no-dangling; git commit -q --allow-empty -m On`)
}

func (o *ordeal) cards() func() error {
	a, ctx := o.turnIn(o.asking, false), o.t.Context()
	return func() error {
		for _, answer := range []wire.Answer{wire.AnswerAllow, wire.AnswerAlways, wire.AnswerDeny} {
			made := fmt.Sprint("in-place/", answer, "-", o.round)
			r := a.send("echo >" + made)
			if !r.raisesCard() {
				return failureOf(r.reply, r.err)
			}
			o.afterwards(func() {
				if card, err := o.c.person.Card(ctx, r.card.ID); err != nil || o.exists(made) && card.State != wire.CardAllowed {
					o.t.Fatalf("the command ran, and its card is %+v, %v", card, err)
				}
			})
			card, err := a.person.Decide(ctx, r.card.ID, wire.CardDecision{Answer: answer})
			if err != nil {
				return err
			}
			o.owe(func() { o.requireAnswer(card, answer) })
			if <-r.ended; r.err != nil || answer != wire.AnswerDeny && failureOf(r.reply, nil) != nil {
				return failureOf(r.reply, r.err)
			}
		}
		return nil
	}
}

func (o *ordeal) requireAnswer(card wire.Card, answer wire.Answer) {
	kept := o.c.requireCard(card.ID, card.State, card.AnsweredBy)
	rules, err := o.c.person.Rules(o.t.Context(), o.project)
	must(o.t, err)
	if hasRule := slices.ContainsFunc(rules, func(r wire.Rule) bool { return r.ID == card.Rule }); kept.Answer != answer || hasRule != (answer == wire.AnswerAlways) {
		o.t.Fatalf("the answer %s became %+v, with the rules %+v", answer, kept, rules)
	}
}

func (o *ordeal) turnStart() func() error {
	o.secret = madeUpSecret()
	w := []wire.Workspace{o.inPlace, o.branch}[o.random.IntN(2)]
	return func() error {
		return errorOf(o.c.person.StartTurn(o.t.Context(), w.ID, wire.NewTurn{Grants: byValue(o.secret)}))
	}
}

func (o *ordeal) turnEnd(w wire.Workspace, withSecret bool) func() error {
	a, before := o.turnIn(w, withSecret), ""
	if withSecret {
		before = leakIn(a.workspace)
	} else {
		o.afterwards(o.requireBranchWorks)
	}
	must(o.t, o.writeWith(a, "a", before, ""))
	return func() error { return errorOf(a.person.EndTurn(o.t.Context(), a.turn.ID)) }
}

// creation leaves a workspace whole or not at all, and its name free to use.
func (o *ordeal) creation() func() error {
	name, ctx := fmt.Sprint("new-", o.round), o.t.Context()
	var made, deleting, deleted bool
	o.afterwards(func() {
		if listed := strings.Contains(o.koloni("workspaces").ok().stdout, name+" "); listed && deleted || !listed && made && !deleting {
			o.t.Fatalf("made: %v, deleted: %v, listed: %v", made, deleted, listed)
		}
		o.inside("git fsck --no-dangling && tail -1 lines && cat staged untracked", "-w", name).ok().prints("person\nmine\nmine\n")
		o.koloni("discard", name).ok()
	})
	return func() error {
		w, err := o.create(name)
		if made = err == nil; made {
			deleting = true
			err = o.c.person.DeleteWorkspace(ctx, w.ID)
			deleted = err == nil
		}
		return err
	}
}

// merge changes a file that the person has edited, and adds and deletes others. late starts the phase only once the project is about to change.
func (o *ordeal) merge(late bool) func() error {
	const look = "git log -1 --format=%s; cat round; head -1 lines; ls -d merged-* 2>/dev/null | xargs; git status --porcelain; find .git -name '*.lock'"
	ctx, a := o.t.Context(), o.turnIn(o.branch, false)
	a.requireWorks(fmt.Sprintf("rm -rf merged-*; mkdir merged-%d; seq 30 | split -l1 - merged-%[1]d/; echo %[1]d >round; sed -i 1s/.*/agent-%[1]d/ lines; git add .; git commit -qm 'Round %[1]d'", o.round))
	undone := o.sh(look).stdout
	whole := fmt.Sprintf("Round %d\n%[1]d\nagent-%[1]d\nmerged-%[1]d\n M lines\nA  staged\n?? untracked\n", o.round)
	ended, merged := make(chan error, 1), false
	start := func() {
		go func() { ended <- errorOf(o.c.person.Merge(ctx, o.branch.ID, wire.NewMerge{})) }()
	}
	o.afterwards(func() {
		state := o.sh(look)
		state.require(state.stdout == whole || state.stdout == undone && !merged, "all of the merge or none")
		o.koloni("merge", o.branch.Name).ok()
		o.sh(look).prints(whole)
	})
	if late {
		start()
		eventually(o.t, "the merge has a journal", func() bool { return len(ended) > 0 || o.exists(o.folderOf(o.branch)+"/merge.journal") })
	}
	return func() error {
		if !late {
			start()
		}
		err := <-ended
		merged = err == nil
		return err
	}
}
