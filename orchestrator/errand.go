package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/clone"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/framing"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// usualMaxCommands is for a task that names no limit.
const usualMaxCommands = 1000

// NewErrand asks for an Errand. Of the Task it takes all but the program and the agent.
type NewErrand struct {
	wire.Task
	// Start is a revision, or "" for HEAD.
	Project, Start string
	// Uncommitted brings the project's uncommitted work along, on top of HEAD.
	Uncommitted bool
	// BaseNeedsTrust refuses a base that has settings, unless koloni trust has accepted just those.
	BaseNeedsTrust bool
	// Triggered says that a trigger asks for it, which has keys where koloni ci has flags.
	Triggered bool
	// Daemons is as in wire.NewWorkspace.
	Daemons map[string]string
	// Hidden are secrets that it is not lent. They are masked, and its work must not hold them.
	Hidden []sweep.Secret
	// Vet may refuse its settings.
	Vet func(*config.Settings) error
	// Adjust, if set, changes them first.
	Adjust func(*config.Settings)
	// Log gets the masked output of its setup and checks.
	Log io.Writer
	// These get masked text, and may be called at the same time.
	OnAction  func(wire.Command)
	OnRefusal func(wire.Refusal)
	OnNotice  func(string)
}

// An Errand is a branch workspace for one turn that nobody watches. Its settings are fixed, and are not the
// checkout's. It has no cards, checkpoints or children, and the record's rules and grants do not hold in it.
//
// Call Begin, End, Judge and what follows from that in this order, and Close in any case.
type Errand struct {
	o       *Orchestrator
	request NewErrand
	// ctx ends if it is cancelled.
	ctx   context.Context
	base  base
	rules *sandbox.Rules
	start string
	// target is the ref that is checked out at start, or else HEAD.
	target string
	// heard is set if its turn ran on another machine.
	heard *Hearsay
	w     *workspace
	turn  *turn
	// lent is what the turn had, which forgets that at its end.
	lent   []sweep.Secret
	finish []func()

	tried, ran atomic.Int64
	tripped    atomic.Pointer[sandbox.Stop]

	// These are Judge's.
	plan          *merge.Plan
	passed, clean bool
	publication   *publication
}

// OpenErrand makes the workspace. Ending ctx stops all that the Errand does.
func (o *Orchestrator) OpenErrand(ctx context.Context, request NewErrand) (*Errand, error) {
	e, err := o.PlanErrand(ctx, request)
	if err != nil {
		return nil, err
	}
	on, err := o.choosePlatform(ctx, Person, e.rules, platform{request.Engine, request.Image}, request.Daemons[wire.EngineDocker], request.OnNotice)
	if err != nil {
		return nil, err
	}
	if err := e.open(on); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// PlanErrand returns one that has its settings and its start, and no workspace yet.
func (o *Orchestrator) PlanErrand(ctx context.Context, request NewErrand) (_ *Errand, err error) {
	e := &Errand{o: o, request: request, ctx: ctx}
	if e.base, err = o.openBase(ctx, request.Project, request.Base); err != nil {
		return nil, err
	}
	repo, settings := e.base.repo, e.base.settings
	if request.BaseNeedsTrust && e.base.content != "" && !o.host.Settings().Trusts(repo.Top, e.base.content) {
		return nil, fault.Refused.Errorf("you have not trusted the settings in %s, which is %.100q now; check that commit out, and run koloni trust in %q", e.base.file(), request.Base, repo.Top)
	}
	settings.Merge.Checks = slices.Concat(settings.Merge.Checks, request.Checks)
	if request.Adjust != nil {
		request.Adjust(settings)
	}
	if e.rules, err = o.host.PinnedRules(settings, e.base.file()); err != nil {
		return nil, err
	}
	if err = cmp.Or(request.Vet(settings), CheckGrants(request.Grants), CheckBranchName(request.Name), o.checkAllPublished(request.Publish)); err != nil {
		return nil, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		e.target, err = e.findStart(ctx)
		return err
	})
	reading.Go(func() error { return merge.CheckNew(ctx, repo, request.Name) })
	reading.Go(func() error { return e.hideGitCredentials(ctx) })
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Errand) open(on platform) (err error) {
	e.o.clearAbandoned(e.ctx)
	if e.w, err = e.o.adoptFor(e, onBranch(e.base.repo.Top, e.request.Name, on)); err != nil {
		return err
	}
	return e.fill(e.ctx, e.target)
}

// findStart returns the branch that is checked out at the start, or else HEAD.
func (e *Errand) findStart(ctx context.Context) (target string, err error) {
	repo := e.base.repo
	if e.request.Start != "" {
		e.start, err = repo.Commit(ctx, e.request.Start)
		return "HEAD", err
	}
	if target, e.start, err = repo.Head(ctx); err == nil && e.start == "" {
		err = fault.Invalid.Errorf("the repository in %q has no commit to start from, and uncommitted work does not come along; commit first", repo.Top)
	}
	return target, err
}

// hideGitCredentials is for those in files outside the project, where a pipeline's checkout keeps its token.
func (e *Errand) hideGitCredentials(ctx context.Context) error {
	lines, err := e.base.repo.Credentials(ctx)
	for line := range strings.Lines(lines) {
		key, value, _ := strings.Cut(line, " = ")
		for _, secret := range dotenv.LikelySecrets(key, value) {
			e.request.Hidden = append(slices.Clip(e.request.Hidden), sweep.Secret{Name: key + " of git's settings", Value: secret})
		}
	}
	return err
}

func (e *Errand) fill(ctx context.Context, target string) error {
	o, w := e.o, e.w
	w.noteDaemon(e.request.Daemons)
	unlock, err := o.makeUnrecorded(ctx, w)
	if e.finish = append(e.finish, unlock); err != nil {
		return err
	}
	release, err := o.holdImage(w.stored.Image)
	if err != nil {
		return err
	}
	e.finish = append(e.finish, release)
	defer w.sandbox.Retain()()
	w.sandbox.OpenEarly(ctx) // while the files are copied
	options, err := o.cloneOptions(w)
	if err != nil {
		return err
	}
	b, err := e.clone(ctx, options, target)
	if err != nil {
		return err
	}
	w.hold.users, w.hold.branch = 1, b // for as long as it lasts
	w.show(b)
	return o.readSecretFiles(w)
}

func (e *Errand) clone(ctx context.Context, options clone.Options, target string) (*branches.Branch, error) {
	dir, program := e.o.workspaceDir(e.w.stored.ID), e.base.repo.Program
	if !e.request.Uncommitted {
		return clone.Pinned(ctx, dir, program, options, target, e.start)
	}
	b, err := clone.Create(ctx, dir, program, options)
	if err != nil {
		return nil, err
	}
	e.start, b.Pinned = b.Start, true
	return b, b.Save()
}

// Workspace describes it.
func (e *Errand) Workspace() wire.Workspace { return e.w.stored.Workspace }

// Start is the commit that it works on.
func (e *Errand) Start() string { return e.start }

// Mask hides what is secret in it now.
func (e *Errand) Mask(text string) string {
	if e.w == nil {
		return text
	}
	return e.w.masker.text(text)
}

// MaskTrusted is Mask for instructions. It leaves out the values in the project's
// secret files, since a stranger could commit one that names the words to strike.
func (e *Errand) MaskTrusted(text string) string {
	return mask.New(mask.Values{Hidden: e.given(), Formats: true}).Text(text)
}

// given returns the values that are hidden from it, or were lent to its turn or its client.
func (e *Errand) given() (values []string) {
	all := slices.Concat(e.hidden(), e.lent)
	if e.turn != nil {
		all = append(all, e.turn.secrets.all()...)
	}
	for _, secret := range all {
		values = append(values, secret.Value)
	}
	return values
}

// Frame makes a stranger's text fit for its turn.
func (e *Errand) Frame(source, text string) string {
	return framing.Frame(e.Mask(source), e.Mask(text))
}

// hidden returns nothing for no Errand.
func (e *Errand) hidden() []sweep.Secret {
	if e == nil {
		return nil
	}
	return e.request.Hidden
}

// log returns nil for no Errand.
func (e *Errand) log() io.Writer {
	if e == nil {
		return nil
	}
	return e.request.Log
}

// bound returns ctx, which also ends if the Errand is cancelled.
func (e *Errand) bound(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unlisten := context.AfterFunc(e.ctx, func() { cancel(context.Cause(e.ctx)) })
	return ctx, func() {
		unlisten()
		cancel(nil)
	}
}

// Begin runs the setup, and starts the turn. The context that it returns ends with that.
func (e *Errand) Begin() (wire.Turn, context.Context, error) {
	w, grants := e.w, e.request.Grants
	// All its rights are on loan, so no command outlives it.
	t := &turn{workspace: w, hasOwnAccess: true, grants: combine(grants, wire.Grants{}), wants: agentWants(grants, w.stored.Image)}
	t.info.Unattended = true
	started, err := e.o.launchTurn(e.ctx, Person, t, cmp.Or(seconds(e.request.DeadlineS), e.rules.Limits.Turn), grants)
	if err != nil {
		return started, nil, err
	}
	e.turn, e.lent = t, t.secrets.all()
	unlisten := context.AfterFunc(e.ctx, func() {
		w.discarded.Store(true)
		t.life.cancel(&sandbox.Stop{Reason: "its job was cancelled"})
	})
	e.finish = append(e.finish, func() { unlisten() })
	return started, t.life.ctx, nil
}

// Run runs a program in the live turn, with no card. log gets both its streams, masked.
func (e *Errand) Run(ctx context.Context, args []string, stdin io.Reader, log io.Writer) (wire.Command, error) {
	o, t := e.o, e.turn
	view, err := o.currentView(t)
	if err != nil {
		return wire.Command{}, err
	}
	asked, half := wire.Action{Action: wire.ActionCommand, Command: shellLine(args, e.Mask), Cwd: e.w.stored.Project}, int(view.Rules.Limits.OutputBytes/2)
	c := &command{program: args[0], timeout: seconds(t.grants.TimeoutS), awaited: true, needsPorts: len(e.request.Publish) > 0, action: action{
		turn: t, view: view, needsNoPlace: true, cardKind: wire.CardCommand, stdout: output.NewBuffer(half, half), stderr: output.NewBuffer(half, half),
		info:  wire.Command{Action: asked.Action, Command: asked.Command, Cwd: asked.Cwd},
		shown: func() wire.Action { return asked },
		judge: func(p *policy.Policy) (policy.Verdict, error) { return p.Personal(args), nil },
	}}
	if err := o.submit(ctx, &c.action, t.life); err != nil {
		return wire.Command{}, err
	}
	stdout, stderr := c.masked(alsoTo(c.stdout, log), false), c.masked(alsoTo(c.stderr, log), false)
	o.start(c, func(bool) engine.Process {
		return engine.Process{Args: args, Env: c.environment(nil).List(), Cwd: asked.Cwd, Stdin: stdin, Stdout: stdout, Stderr: stderr}
	}, nil)
	outcome, err := c.await(ctx)
	return o.finish(c, outcome, err), nil
}

// End ends the turn, and brings its work out. If it had ended already, stopped says why.
func (e *Errand) End() (commands int, stopped string) {
	t := e.turn
	if t.life.ctx.Err() != nil {
		stop := sandbox.StopOf(t.life.ctx)
		if stopped = strings.Replace(stop.Reason, "its turn", "it", 1); stop.Limit == wire.LimitTime {
			stopped += " of " + t.info.Deadline.Sub(t.info.StartedAt).String() + "; " + e.w.limit("--deadline", "turn") + " gives it longer"
		}
	}
	t.life.end(&sandbox.Stop{Reason: "its turn ended"})
	return int(e.ran.Load()), stopped
}

// Close deletes the workspace.
func (e *Errand) Close() error {
	if e.w == nil {
		return nil
	}
	err := e.o.removeUnrecorded(e.w, "its job ended")
	for _, step := range e.finish {
		step()
	}
	return err
}
