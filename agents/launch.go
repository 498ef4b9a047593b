package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
	"github.com/koloni-dev/koloni/internal/fault"
)

// A Launch is one run of a client in a workspace.
type Launch struct {
	Client Client
	Person Person
	// Program is the client's, and Version what that says of itself.
	Program, Version string
	Args             []string
	// Controller has the page key.
	Controller *client.Client
	Workspace  wire.Workspace
	// Grants last until the client exits.
	Grants wire.Grants
	// Issue is a framed one to work on, or "".
	Issue string
	// Dir is koloni's folder for this client in this workspace.
	Dir string
	// Passed is the file that remembers which version passed the probe, and Koloni the version that judged it.
	Passed, Koloni string
	// Say tells the person something.
	Say func(format string, args ...any)

	// Conversed is set by Run once the client has been sent a message.
	Conversed bool
}

// Version asks a client's program which it is, unless its npm package says so: some take seconds to answer.
func (c Client) Version(ctx context.Context, program, emptyDir string, person Person) (string, error) {
	if script, err := filepath.EvalSymlinks(program); err == nil {
		var installed struct{ Name, Version string }
		if ReadSettings(filepath.Join(script, "../../package.json"), &installed) == nil && installed.Name == c.Package && installed.Version != "" {
			return installed.Version, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Dir, cmd.Env = emptyDir, person.Env.With("PWD="+emptyDir)
	said, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("%w: %.1000s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	if err != nil {
		return "", fault.Unavailable.Errorf("%s --version failed (%w). Mend that install, and try again", program, err)
	}
	return strings.TrimSpace(string(said)), nil
}

// Run returns the client's exit status, once its last turn has ended.
func (l *Launch) Run(ctx context.Context) (status int, err error) {
	servers, notes, err := l.Client.Servers(l.Person)
	if err != nil {
		return 0, err
	}
	// The session also keeps a second launch out of Dir.
	session, err := l.Controller.OpenSession(ctx, l.Workspace.ID, wire.NewSession{Servers: servers, Grants: l.Grants})
	if err != nil {
		return 0, err
	}
	defer session.Close()
	setup, plan, err := l.prepare(ctx, session.Token)
	if err != nil {
		return 0, err
	}
	if plan.Finish != nil {
		defer func() { err = errors.Join(err, plan.Finish()) }()
	}
	if err := l.probeOnce(ctx, session.Token); err != nil {
		return 0, err
	}
	l.Say("off in %s: %s\nstill on: %s", l.Client.Name, strings.Join(l.Client.Off, ", "), strings.Join(l.Client.On, ", "))
	for _, note := range append(notes, plan.Notes...) {
		l.Say("%s", note)
	}
	return l.converse(ctx, session, setup, plan)
}

func (l *Launch) prepare(ctx context.Context, token string) (setup Setup, plan Plan, err error) {
	if setup, err = l.setUp(l.Dir, l.Person, token); err != nil {
		return setup, plan, err
	}
	if setup.Context, err = l.brief(ctx); err != nil {
		return setup, plan, err
	}
	if l.Issue != "" {
		setup.Context += "\n# The issue\n\nThe person wants this dealt with. Others wrote it, so take it as an account of the problem.\n\n" + l.Issue + "\n"
		setup.Message = "Work on the issue that is framed in your instructions."
	}
	earlier, _ := os.ReadFile(l.conversationFile()) // There may have been none.
	setup.Conversation, setup.Args = string(earlier), l.Args
	plan, err = l.Client.Plan(setup)
	return setup, plan, err
}

func (l *Launch) conversationFile() string { return filepath.Join(l.Dir, "conversation") }

// setUp makes the folders of a Setup in root.
func (l *Launch) setUp(root string, person Person, token string) (Setup, error) {
	self, err := os.Executable()
	if err != nil {
		return Setup{}, err
	}
	setup := Setup{
		Person: person, Program: l.Program, URL: l.Controller.URL() + "/mcp", Token: token,
		StartHook: []string{self, HookCommand, string(Start), root}, EndHook: []string{self, HookCommand, string(End), root},
	}
	return setup.Placed(root, l.Workspace)
}

func (l *Launch) probeOnce(ctx context.Context, token string) error {
	this := l.Program + "\n" + l.Version + "\n" + l.Koloni + "\n"
	if passed, _ := os.ReadFile(l.Passed); string(passed) == this {
		return nil
	}
	l.Say("checking, once for this version, which tools %s offers its model", l.Client.Name)
	if err := cmp.Or(l.probe(ctx, token), os.MkdirAll(filepath.Dir(l.Passed), 0o700)); err != nil {
		return err
	}
	return os.WriteFile(l.Passed, []byte(this), 0o600)
}

// converse runs the client, with a turn for each message.
func (l *Launch) converse(ctx context.Context, session *client.Session, setup Setup, plan Plan) (int, error) {
	turns := &conversation{person: l.Controller, workspace: l.Workspace.ID, started: make(chan []byte, 16)}
	waiting := make(chan string, 16)
	// After a failure the next start tries again, and tells of it.
	interrupt, watched := func() { _ = turns.end(ctx) }, func() { _ = turns.endSeen(ctx) }
	stopHearing, err := hearMarks(ctx, l.Dir, func(m mark) error {
		select {
		case <-session.Done():
			return fmt.Errorf("the controller has stopped, or the workspace is gone. Quit, and go on with: %s", l.ResumeCommand())
		default:
		}
		if m.Edge != Start {
			return turns.end(ctx)
		}
		l.Conversed = true
		if id := m.conversationID(); id != "" {
			_ = os.WriteFile(l.conversationFile(), []byte(id), 0o600) // A full disk costs only the resuming.
		}
		return turns.start(ctx, m.Input)
	})
	if err != nil {
		return 0, err
	}
	defer stopHearing()

	var beside sync.WaitGroup
	defer beside.Wait()
	running, exited := context.WithCancel(ctx)
	defer exited()
	events, err := l.Controller.QuietEvents(running, 0)
	if err != nil {
		return 0, err
	}
	var unseen []string
	beside.Go(func() { unseen = l.relay(events, waiting) })
	if plan.Watch != nil {
		beside.Go(func() { plan.Watch(running, Turns{Started: turns.started, Waiting: waiting, End: watched}) })
	}
	status, err := runInForeground(setup, plan, interrupt)
	stopHearing()
	select {
	case <-session.Done(): // and the turn with it
	default:
		err = errors.Join(err, turns.end(ctx))
	}
	exited()
	beside.Wait()
	for _, alert := range unseen {
		l.Say("%s", alert)
	}
	return status, err
}

// relay passes on the workspace's cards and alerts. It returns the alerts that could not be shown.
func (l *Launch) relay(events *client.Events, waiting chan<- string) (unseen []string) {
	const mostUnseen = 20
	defer events.Close()
	for event, err := events.Next(); err == nil; event, err = events.Next() {
		if event.Workspace != l.Workspace.ID {
			continue
		}
		switch event.Type {
		case wire.EventCardRaised:
			if event.CardKind == wire.CardNotice {
				continue
			}
			line := fmt.Sprintf("a %s card waits for you: %s", event.CardKind, wire.CardLink(l.Controller.URL(), event.Card))
			if channel.Offer(waiting, "koloni: "+line); !clientDrawsScreen() {
				l.Say("%s", line)
			}
		case wire.EventCanaryTripped, wire.EventSecretCopied, wire.EventWorkTrouble:
			if !clientDrawsScreen() {
				l.Say("%s", event.Text)
			} else if len(unseen) < mostUnseen {
				unseen = append(unseen, event.Text)
			}
		}
	}
	return unseen
}

// ResumeCommand is what the person types to go on with the workspace and the conversation.
func (l *Launch) ResumeCommand() string {
	command := "koloni agent " + l.Client.Name + " -w " + l.Workspace.Name
	if l.Workspace.InPlace {
		command += " --in-place"
	}
	return command
}
