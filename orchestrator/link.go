package orchestrator

import (
	"sync"
	"sync/atomic"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// A link is the way out for the commands that share their network grants: all
// those of an agent's workspace, or the one of a koloni run.
type link struct {
	o         *Orchestrator
	workspace *workspace
	session   *netpolicy.Session
	canary    secrets.Canary
	ports     publisher
	questions questions
	// turn is nil between an agent's turns.
	turn atomic.Pointer[turn]

	mu sync.Mutex
	// turnGrants are those that end with the turn, and sessionGrants with the session.
	turnGrants, sessionGrants []wire.NetworkGrant
	presets                   map[string]images.Preset // as they were when the turn first needed them
	hostEnv                   []string
	// newTurn says that current has not been called since begin.
	newTurn bool
	// The session's policy was last worked out from these, with this result.
	rules       *sandbox.Rules
	files       *dotenv.Known
	dialer      *upstream.Dialer
	online      *sandbox.Online
	onlineNeeds []wire.NetworkGrant
	failure     error
	closed      bool
}

func (o *Orchestrator) newLink(w *workspace) *link {
	l := &link{o: o, workspace: w, canary: secrets.NewCanary(), ports: publisher{gateway: w.gateway}}
	l.session = netpolicy.NewSession(l, o.authority)
	return l
}

// personal reports whether it is a koloni run's.
func (l *link) personal() bool { return l != l.workspace.link }

// begin makes t the link's turn. The next call of current takes that up.
func (l *link) begin(t *turn, grants []wire.NetworkGrant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turn.Store(t)
	l.turnGrants, l.hostEnv, l.presets, l.online, l.newTurn = grants, t.wants.HostEnv, map[string]images.Preset{}, nil, true
}

func (l *link) setSessionGrants(grants []wire.NetworkGrant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// New ones wait for a turn, which brings the variables that presets are read from.
	if l.sessionGrants = grants; len(grants) == 0 {
		_ = l.apply() // which fails closed
	}
}

// end closes all that only the turn allowed.
func (l *link) end() {
	if l.personal() {
		l.close()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turn.Store(nil)
	l.turnGrants = nil
	_ = l.apply() // which fails closed
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.workspace.gateway.Drop(l.session)
	l.ports.set(nil)
}

// current takes up any change in the settings or the secret files, and returns
// what containers need for the network. It is the same pointer until that changes.
func (l *link) current(rules *sandbox.Rules) (*sandbox.Online, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.newTurn || rules != l.rules || l.files != l.workspace.masker.files.Load() || l.failure != nil {
		l.rules, l.dialer, l.newTurn = rules, nil, false
		_ = l.apply() // it is in l.failure
	}
	return l.online, l.failure
}

// update takes up a change in the grants or the secrets.
func (l *link) update() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.apply()
}

// updateSound is like update, but keeps quiet about a link that was failing already.
func (l *link) updateSound() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasSound := l.failure == nil
	if err := l.apply(); wasSound {
		return err
	}
	return nil
}
