package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/singleflight"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon/fence"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

var errClosed = fmt.Errorf("%w: its workspace was closed", engine.ErrLost)

type space struct {
	runtime Runtime
	// dir lasts between runs, and ownDir as long as the Space.
	dir, ownDir string
	// stateDir is koloni's. It takes what was found in place of a protected link, for good.
	stateDir string
	owner    string
	unlock   func()
	canFence bool

	// life ends, with the cause, when the Space is closed or lost. So does each instance.
	life context.Context
	end  context.CancelCauseFunc
	// busy counts the calls in progress, and the instances that are not yet removed.
	busy    sync.WaitGroup
	closing sync.Once

	anchoring singleflight.Group
	anchor    *anchor    // only for the function that anchoring runs
	viewing   sync.Mutex // held while a view is made
	writing   sync.Mutex // held while a file is made in ownDir

	mu    sync.Mutex
	views []*view
}

func newSpace(r Runtime, dir string) *space {
	s := &space{runtime: r, dir: dir, canFence: !hostos.IsMac() && fence.Possible()}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

// enter keeps Close from returning until s.busy.Done is called.
func (s *space) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := context.Cause(s.life)
	if err == nil {
		s.busy.Add(1)
	}
	return err
}

// bound returns a context that also ends with the Space, and with patience.
func (s *space) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	stop := context.AfterFunc(s.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// blame puts the Space's end before the errors that follow from it.
func (s *space) blame(err error) error {
	if cause := context.Cause(s.life); cause != nil && err != nil {
		return cause
	}
	return err
}

func (s *space) Load(_ context.Context, spec *specs.Spec) (engine.Template, error) {
	if err := engine.CheckSpec(spec); err != nil {
		return nil, err
	}
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	t := &template{space: s, spec: spec, networked: hasSockets(spec)}
	gatherer, can := s.runtime.(Gatherer)
	if t.anchored = t.networked || can && gatherer.Gathers(); t.anchored {
		go s.awaitAnchor(s.life) //nolint:errcheck // Create tries again, and has someone to tell
	}
	var err error
	if t.layout, err = s.layOut(spec, guest.InitArgs, t.networked && s.canFence); err != nil {
		return nil, err
	}
	return t, nil
}

// hasSockets is false of an aloof container, which has no use for a network.
func hasSockets(spec *specs.Spec) bool {
	return slices.ContainsFunc(spec.Linux.Seccomp.Syscalls, func(rule specs.LinuxSyscall) bool {
		return rule.Action == specs.ActAllow && slices.Contains(rule.Names, "socket")
	})
}

func (s *space) Network() engine.Network { return network{s} }

// Close returns once the daemon has removed everything, or has failed to.
func (s *space) Close() error {
	s.closing.Do(func() {
		s.mu.Lock()
		s.end(errClosed)
		s.mu.Unlock()
		s.busy.Wait()
		var releases sync.WaitGroup
		for _, v := range s.views {
			releases.Go(v.close)
		}
		releases.Wait()
		removeOwnDir(s.ownDir)
		s.unlock()
	})
	return nil
}

// A template is a spec in a daemon's terms.
type template struct {
	space     *space
	spec      *specs.Spec
	layout    *layout
	networked bool
	anchored  bool
}

func (t *template) Close() error { return nil }

func (t *template) Create(ctx context.Context) (engine.Container, error) {
	s := t.space
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	ctx, cancel := s.bound(ctx)
	defer cancel()
	var joined Instance
	setup := guest.Setup{Spec: t.spec}
	if t.anchored {
		a, err := s.awaitAnchor(ctx)
		if err != nil {
			return nil, s.blame(err)
		}
		joined, setup.Anchor = a.instance, a.network
	}
	// On macOS no mount hides or freezes a file of the person's, so a way round one is of no use.
	c := &container{space: s, links: t.layout.links, takesTurns: t.networked && !hostos.IsMac(), runsAlone: !s.canFence || t.layout.hidesSockets && !fence.ShutsSockets()}
	var err error
	c.conn, err = s.start(ctx, t.layout, joined, func(conn *conn) (err error) {
		c.Init, err = guest.ConnectInit(ctx, conn, setup)
		return err
	})
	if err != nil {
		return nil, s.blame(err)
	}
	return c, nil
}

// start makes a container, and vouches that it has the files that l meant. It needs s.enter.
func (s *space) start(ctx context.Context, l *layout, joined Instance, connect func(*conn) error) (*conn, error) {
	sitting, err := s.beginSitting(l)
	if err != nil {
		return nil, err
	}
	var c *conn
	instance, err := s.runtime.Start(ctx, Request{Owner: s.owner, Spec: l.spec, Anchor: joined, Dir: s.ownDir})
	if err == nil {
		c = s.adopt(instance)
		if err = connect(c); err != nil {
			err = c.explainStart(ctx, err)
		}
	}
	if changed := sitting.end(); changed != nil {
		err = changed
	}
	if err != nil && c != nil {
		c.Close()
		<-c.dead
	}
	if errors.Is(err, errChanged) {
		sitting.removeStrays()
	}
	return c, err
}
