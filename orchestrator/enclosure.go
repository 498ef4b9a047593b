package orchestrator

import (
	"context"
	"net"
	"slices"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
)

// An enclosure is a sandbox with no project, for a program that works beside an agent. It has a
// home, a /tmp, a loopback, grants and secrets of its own, and nothing of the workspace's but the
// canary. It raises no cards. It is safe for concurrent use.
type enclosure struct {
	enclosed
	sandbox *sandbox.Workspace
	view    *sandbox.View
	gateway *netpolicy.Gateway
	session *netpolicy.Session
	policy  *netpolicy.Policy

	mu       sync.Mutex
	setbacks []wire.Reason
}

// enclosed says what an enclosure is for, and what it is given.
type enclosed struct {
	workspace *workspace
	rules     *sandbox.Rules
	// dir keeps its home and /tmp, which outlast it.
	dir    string
	grants wire.Grants
	loans  secrets.Loans
	// advise says how a grant that it lacks is given.
	advise func(wire.Access, netpolicy.Need) string
}

// newEnclosure returns one with its network off. The caller must close it.
func (o *Orchestrator) newEnclosure(given enclosed) (e *enclosure, err error) {
	w, wants := given.workspace, agentWants(given.grants, wire.HostImage)
	if hostos.IsMac() {
		wants.Image = w.stored.Image
	}
	e = &enclosure{enclosed: given, policy: &netpolicy.Policy{Canary: string(w.link.canary), Swaps: given.loans.Swaps()}}
	// This link serves nobody. It only works the grants out, as a workspace's does.
	planner := &link{o: o, workspace: w, rules: given.rules, hostEnv: wants.HostEnv, presets: map[string]images.Preset{}}
	grants := grantsIn(given.grants, wire.NetworkGrant{})
	for _, g := range grants {
		if err := planner.add(e.policy, new([]uint16), g); err != nil {
			return nil, err
		}
	}
	if len(grants) > 0 {
		if err := planner.goOnline(grants); err != nil {
			return nil, err
		}
	}
	e.policy.Dialer, wants.Online = planner.dialer, planner.online
	if e.view, err = o.host.BareView(given.rules, w.stored.Project, wants); err != nil {
		return nil, err
	}
	if e.sandbox, err = o.host.Bare(w.stored.Project, given.dir); err != nil {
		return nil, err
	}
	e.sandbox.RunOn(func() (engine.Engine, error) { return o.engineOf(w) })
	e.session = netpolicy.NewSession(e, o.authority)
	e.gateway = netpolicy.NewGateway(func(net.Conn) *netpolicy.Session { return e.session })
	e.sandbox.ConnectTo(e.gateway)
	return e, e.connect(false)
}

// connect turns its grants, and its secrets for a host, on or off. Off closes its connections.
func (e *enclosure) connect(on bool) error {
	policy := e.policy
	if !on {
		policy = &netpolicy.Policy{Canary: policy.Canary}
	}
	return e.gateway.Use(context.Background(), e.session, policy)
}

// start runs a program in its home, until ctx ends. variables come on top of the image's.
func (e *enclosure) start(ctx context.Context, program engine.Process, variables map[string]string) (*sandbox.Process, error) {
	program.Env, program.Cwd = e.environment(variables, e.rules.Home), e.rules.Home
	return e.run(ctx, program)
}

// run leaves the program's folder and variables as they are.
func (e *enclosure) run(ctx context.Context, program engine.Process) (*sandbox.Process, error) {
	return e.sandbox.Start(ctx, sandbox.Launch{View: e.view, LongLived: true, Describe: func(bool) engine.Process { return program }})
}

func (e *enclosure) environment(variables map[string]string, cwd string) []string {
	all := environment(e.view, nil, nil, variables, cwd)
	tuneTools(all, e.view, false)
	e.loans.AddTo(all, true)
	return all.List()
}

// close needs its programs to have been waited for.
func (e *enclosure) close() {
	e.gateway.Drop(e.session)
	e.sandbox.Rest()
}

// Ask implements netpolicy.Owner.
func (e *enclosure) Ask(_ context.Context, need netpolicy.Need) error {
	reason := e.workspace.link.notGranted(need)
	if e.session.Policy() != e.policy {
		reason.Why, reason.Next = "its network is off between turns", ""
		return &refusal{reason}
	}
	reason.Next = e.advise(accessLevels[need.Access], unnamed(need))
	e.note(reason)
	return &refusal{reason}
}

// unnamed keeps the host out of koloni's own words, since the program chose it and may have made it a sentence.
func unnamed(need netpolicy.Need) netpolicy.Need {
	need.Host = "HOST"
	return need
}

// Failed implements netpolicy.Owner.
func (e *enclosure) Failed(need netpolicy.Need, cause netpolicy.Cause, err error) {
	reason := e.workspace.link.explainFailure(need, cause, err)
	if cause == netpolicy.NotPublic {
		reason.Next = e.advise(wire.AccessService, unnamed(need))
	}
	e.note(reason)
}

// Tripped implements netpolicy.Owner.
func (e *enclosure) Tripped(need netpolicy.Need) { e.workspace.link.trip(need.String(), nil) }

func (e *enclosure) note(reason wire.Reason) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.setbacks) < mostTold && !slices.Contains(e.setbacks, reason) {
		e.setbacks = append(e.setbacks, reason)
	}
}

// takeSetbacks tells of the hosts that it has not reached since the last call.
// advice is koloni's words alone. theirs has the program's and the hosts', and must end a frame.
func (e *enclosure) takeSetbacks() (advice, theirs string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.setbacks) == 0 {
		return "", ""
	}
	steps := []string{"it could not reach a host; the frame ends with which, and why"}
	for _, reason := range e.setbacks {
		if !slices.Contains(steps, reason.Next) {
			steps = append(steps, reason.Next)
		}
		reason.Next = ""
		theirs = joinNotes(theirs, reason.String())
	}
	e.setbacks = nil
	return joinNotes(steps...), theirs
}
