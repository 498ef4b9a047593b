package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// haulTime bounds the way out, which the agent's git settings could make endless.
const haulTime = 5 * time.Minute

// openWork readies a workspace's files for a turn that has just begun. On a branch, the turn holds that until closeWork.
func (o *Orchestrator) openWork(ctx context.Context, t *turn) error {
	w := t.workspace
	if w.stored.InPlace {
		return o.checkpointTurn(ctx, t, false)
	}
	return o.withBranch(ctx, w, func(b *branches.Branch) error {
		if err := o.checkUsable(w, b); err != nil {
			return err
		}
		if b.Stale && o.isIdle(w) {
			b.ClearLocks()
		}
		if err := o.checkpointTurn(ctx, t, false); err != nil {
			return err
		}
		if !b.Stale {
			b.Stale = true
			if err := b.Save(); err != nil {
				return err
			}
		}
		w.hold.users, w.hold.turns, t.holdsBranch = w.hold.users+1, w.hold.turns+1, true
		for _, other := range o.liveTurns() {
			if other != t && other.workspace == w && other.holdsBranch {
				other.sharedBranch, t.sharedBranch = true, true
			}
		}
		return nil
	})
}

// closeWork is called when t's commands have ended, and its secrets are still known. It returns what the person should hear.
func (o *Orchestrator) closeWork(t *turn) (alert string) {
	w := t.workspace
	ctx, cancel := context.WithTimeout(context.Background(), haulTime)
	defer cancel()
	var err error
	if w.stored.InPlace {
		err = o.checkpointTurn(ctx, t, true)
	} else if t.holdsBranch {
		err = o.withBranch(ctx, w, func(b *branches.Branch) (err error) {
			w.hold.users, w.hold.turns, t.holdsBranch = w.hold.users-1, w.hold.turns-1, false
			// A block has ended this turn, and the clone must stay as that left it.
			if w.discarded.Load() || b.Block != nil {
				return nil
			}
			// A merge's checks may have held the branch for longer than that.
			ctx, cancel := context.WithTimeout(context.Background(), haulTime)
			defer cancel()
			alert, err = o.bringOut(ctx, w, b, t)
			if b.Block == nil {
				err = cmp.Or(err, o.checkpointBranchEnd(ctx, t, b))
			}
			return err
		})
	}
	if err != nil {
		alert = joinNotes(alert, fmt.Sprintf("the turn's work is in the workspace %s, but could not be put away: %.2000v", w.stored.Name, fault.ExplainFullDisk(err)))
	}
	return w.masker.text(alert)
}

// bringOut brings b's Tip up to date. ending is the turn that has just ended, or nil.
// What is uncommitted is left alone while another turn is at work.
func (o *Orchestrator) bringOut(ctx context.Context, w *workspace, b *branches.Branch, ending *turn) (alert string, err error) {
	var message string
	if w.hold.turns == 0 {
		message = leftoverMessage(b)
	}
	idle := o.isIdle(w)
	if idle {
		b.ClearLocks()
	}
	in, err := haul.Out(ctx, b, o.inside(w, ending), message)
	if err == nil {
		defer in.Drop()
		b.Stale = !idle || len(in.Left) > 0
	}
	if alert, err = o.admitWork(ctx, w, b, in, err, ending); err != nil {
		b.Stale = true
	}
	return alert, err
}

// isIdle needs w's branch to be held. A command in the background can go on changing files after its turn.
func (o *Orchestrator) isIdle(w *workspace) bool {
	return w.hold.turns == 0 && len(o.commandsOf(w)) == 0
}

// freshen makes sure that b is not blocked, and that its Tip is the agent's work as it is now.
func (o *Orchestrator) freshen(ctx context.Context, w *workspace, b *branches.Branch) error {
	if err := o.checkUsable(w, b); err != nil || !b.Stale {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, haulTime)
	defer cancel()
	_, err := o.bringOut(ctx, w, b, nil)
	return cmp.Or(err, o.checkUsable(w, b))
}

// inside runs koloni's own scripts in w, whose branch must be held, with this machine's programs: those on t's PATH, if t is not nil.
func (o *Orchestrator) inside(w *workspace, t *turn) branches.Inside {
	return func(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error {
		view, err := o.scriptView(w, t)
		if err != nil {
			return err
		}
		if w.errand != nil { // A turn's end waits for these scripts, and a cancelled job cannot.
			var stop func()
			ctx, stop = w.errand.bound(ctx)
			defer stop()
		}
		stderr := output.NewBuffer(0, 2<<10)
		masked := w.masker.writer(stderr)
		process, err := w.sandbox.Start(ctx, sandbox.Launch{View: view, Describe: func(bool) engine.Process {
			return engine.Process{
				Args: append([]string{view.Shell, "--noprofile", "--norc", "-c", script, "koloni"}, args...), Env: view.Env, Cwd: w.stored.Project,
				Stdin: stdin, Stdout: cmp.Or(stdout, io.Discard), Stderr: masked,
			}
		}})
		var outcome sandbox.Outcome
		if err == nil {
			outcome, err = process.Wait()
		}
		_ = masked.Close() // a Buffer takes all
		if text, _, _ := stderr.Text(); outcome.Stopped != nil {
			return cmp.Or(context.Cause(ctx), error(outcome.Stopped))
		} else if err == nil && outcome.Code != 0 {
			return &branches.ScriptError{Status: outcome.Code, Stderr: strings.TrimSpace(text)}
		}
		return err
	}
}

func (o *Orchestrator) scriptView(w *workspace, t *turn) (*sandbox.View, error) {
	wants := agentWants(wire.Grants{}, scriptImage())
	if t != nil {
		if view := t.lastView(); view != nil && view.OnHostImage() {
			return view.Sealed(), nil
		}
		wants.HostEnv, wants.Umask = t.wants.HostEnv, t.wants.Umask
	}
	rules, err := o.rulesOf(w)
	if err != nil {
		return nil, err
	}
	view, err := o.host.View(rules, w.stored.Project, wants)
	if err != nil {
		return nil, err
	}
	return view.Sealed(), nil
}
