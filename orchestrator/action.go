package orchestrator

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/cards"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/queue"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// An action is a command, a file action, a fetch or a request, on its way through the pipeline.
type action struct {
	turn *turn
	view *sandbox.View
	// shown is what hooks and cards see of it.
	shown    func() wire.Action
	judge    func(*policy.Policy) (policy.Verdict, error)
	cardKind wire.CardKind
	// needsNoPlace is for one that others with a place may be waiting for, or the other way round.
	needsNoPlace bool
	// size is that of its request's long texts.
	size int
	// onQueued, if set, hears that it has to wait for a place.
	onQueued func()
	// These two are as in cards.Question.
	rehearse func(context.Context) wire.Trial
	makeRule func(offer wire.Offer, by string) (string, error)
	// Only a request for a secret has these two.
	accept     func(wire.CardDecision) error
	needsValue bool
	// Only a fetch has room.
	room *reservation
	// stdout and stderr keep a command's output, or for the person's own just
	// enough to explain a failure. Other actions have neither.
	stdout, stderr *output.Buffer

	// The pipeline fills in the rest.
	caller     context.Context
	life       *lifetime
	verdict    policy.Verdict
	ticket     *cards.Ticket
	doneAsking func()
	place      *queue.Place
	// alone is true if no other action was under way when it came.
	alone bool
	notes []string
	// allow is as in wire.Refusal, in an Errand.
	allow string
	// beside are the commands that were running when it began, if it writes a protected path.
	beside []*action
	// launched tells a command's connections from others', while it can make any.
	launched atomic.Pointer[func(net.Conn) bool]
	// asksNoMore is under the lock of its link's questions.
	asksNoMore bool
	trouble    trouble

	mu      sync.Mutex
	info    wire.Command     // without output
	began   time.Time        // when it was permitted
	process *sandbox.Process // a command's, once it has started
}

// personal reports whether the action is the person's own.
func (a *action) personal() bool { return a.turn.personal() }

// mask hides the secrets in text that is to be kept or shown.
func (a *action) mask(text string) string { return a.turn.workspace.masker.text(text) }

func (a *action) summary() wire.Command {
	a.mu.Lock()
	defer a.mu.Unlock()
	info := a.info
	info.Cwd = a.mask(info.Cwd)
	if info.Status == wire.StatusRunning && !a.began.IsZero() {
		info.DurationMS = float64(time.Since(a.began).Microseconds()) / 1000
	}
	return info
}

// snapshot is the action as it stands, with its output so far.
func (a *action) snapshot() wire.Command { return a.withOutput(a.summary()) }

func (a *action) withOutput(info wire.Command) wire.Command {
	if a.stdout == nil {
		return info
	}
	stdout, stdoutBytes, stdoutCut := a.stdout.Text()
	stderr, stderrBytes, stderrCut := a.stderr.Text()
	info.StdoutBytes, info.StderrBytes = stdoutBytes, stderrBytes
	if !a.personal() {
		info.Stdout, info.Stderr, info.Truncated = stdout, stderr, stdoutCut || stderrCut
	}
	return info
}

func (a *action) event(kind wire.EventType, text string) wire.Event {
	event := a.turn.event(kind, text)
	event.Command = a.info.ID
	return event
}

// forTheRecord leaves out the output of a command for which a card opened a secret file,
// which may hold more than koloni knows to mask. Its turn keeps that in memory.
func (a *action) forTheRecord(result wire.Command) wire.Command {
	if a.verdict.NamesSecretFile && a.ticket != nil && result.Stdout+result.Stderr != "" {
		a.turn.unrecorded.Store(result.ID, result)
		result.Stdout, result.Stderr = "", ""
		result.Reason = joinNotes(result.Reason, "its output is not recorded, since it named a secret file")
	}
	return result
}

// recordStart gives a its row. If that fails, conclude writes the whole row or says that it could not.
func (o *Orchestrator) recordStart(a *action) {
	if record, err := o.record(); err == nil {
		logs.Failure(record.StartCommand(a.summary()), "cannot record the start of a command", "command", a.info.ID)
	}
}

func (o *Orchestrator) runningAction(caller Caller, id string) *action {
	o.mu.Lock()
	defer o.mu.Unlock()
	if a := o.running[id]; a != nil && caller.sees(a.info.Project, a.info.Workspace) {
		return a
	}
	return nil
}

// Command returns an action's state, and its output so far.
func (o *Orchestrator) Command(caller Caller, id string) (wire.Command, error) {
	if a := o.runningAction(caller, id); a != nil {
		soFar := a.snapshot()
		if caller.turn != nil {
			o.scanOutput(a, soFar)
		}
		return soFar, nil
	}
	record, err := o.record()
	if err != nil {
		return wire.Command{}, err
	}
	stored, err := record.Command(id)
	if err != nil || !caller.sees(stored.Project, stored.Workspace) {
		return wire.Command{}, notFound("command", id, err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if t := o.turns[stored.Turn]; t != nil {
		if whole, kept := t.unrecorded.Load(id); kept {
			return whole.(wire.Command), nil
		}
	}
	return stored, nil
}

// StopCommand returns once the action has ended. It does not mind one that has already.
func (o *Orchestrator) StopCommand(caller Caller, id string) (wire.Command, error) {
	if a := o.runningAction(caller, id); a != nil {
		if a.personal() && !caller.person {
			return wire.Command{}, fault.Refused.Errorf("the command %s is the person's own, and only they can stop it", id)
		}
		a.life.cancel(&sandbox.Stop{Reason: "that was asked for"})
		<-a.life.over.Done()
		return a.snapshot(), nil
	}
	stored, err := o.Command(caller, id)
	if err == nil && stored.Status == wire.StatusRunning {
		return wire.Command{}, elsewhere("command", id)
	}
	return stored, err
}

// Commands lists the record, newest first. An agent sees its own workspace's.
func (o *Orchestrator) Commands(caller Caller, filter store.CommandFilter) (wire.Page[wire.Command], error) {
	if caller.turn != nil && filter.Workspace == "" {
		filter.Workspace = caller.turn.info.Workspace
	}
	if caller.key == nil && !caller.sees("", filter.Workspace) {
		return wire.Page[wire.Command]{}, notFound("workspace", filter.Workspace, nil)
	}
	record, err := o.record()
	if err != nil {
		return wire.Page[wire.Command]{}, err
	}
	return record.Commands(filter, caller.limits().Projects...)
}
