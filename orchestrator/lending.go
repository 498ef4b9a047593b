package orchestrator

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// turnSecrets are what a turn has been lent.
type turnSecrets struct {
	loans atomic.Pointer[secrets.Loans]
	// clients are those of its Cell, which no command gets.
	clients atomic.Pointer[secrets.Loans]

	changing sync.Mutex
	exposure *sandbox.Exposure // nil until one is given by value
	returned bool
}

func (s *turnSecrets) current() secrets.Loans {
	if loans := s.loans.Load(); loans != nil {
		return *loans
	}
	return nil
}

// all returns those that its work must not hold.
func (s *turnSecrets) all() []sweep.Secret {
	all := s.current().All()
	if loans := s.clients.Load(); loans != nil {
		all = append(all, loans.All()...)
	}
	return all
}

// changeLoans gives a live turn other secrets. They are masked and guarded before any command has them.
func (o *Orchestrator) changeLoans(t *turn, change func(secrets.Loans) (secrets.Loans, error)) error {
	s, w := &t.secrets, t.workspace
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.returned {
		return turnIsOver(sandbox.StopOf(t.life.ctx))
	}
	loans, err := change(s.current())
	if err == nil && s.exposure == nil && (loans.AnyByValue() || len(t.parent.byValue()) > 0) {
		if err = o.noteExposed(t); err == nil {
			s.exposure, err = w.sandbox.Expose()
		}
	}
	if err != nil {
		return err
	}
	s.loans.Store(&loans)
	for _, child := range o.liveTurns() {
		if child.parent == t && s.exposure != nil {
			_ = o.exposeChild(child) // which fails closed
		}
	}
	o.remask(w.stored.Project)
	return t.link.update()
}

// exposed waits until a change has reached the mask and the proxy.
func (s *turnSecrets) exposed() (secrets.Loans, *sandbox.Exposure) {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.current(), s.exposure
}

// lendAtStart gives a turn the secrets that were asked for with it or its workspace, and the standing ones.
func (o *Orchestrator) lendAtStart(ctx context.Context, t *turn, standing []config.Secret, asked []wire.Secret) error {
	if asked = t.withStanding(asked, standing); len(asked) == 0 {
		return nil
	}
	loans, err := o.loansOf(ctx, t, asked, standing)
	if err != nil {
		return err
	}
	return o.changeLoans(t, func(secrets.Loans) (secrets.Loans, error) { return loans, nil })
}

func (t *turn) withStanding(asked []wire.Secret, standing []config.Secret) []wire.Secret {
	asked = slices.Clone(asked)
	for _, s := range standing {
		// As with env, a variable that is not set is left out.
		if !s.Ask && (s.Command != nil || t.standingVariable(s) != "") {
			asked = append(asked, wire.Secret{Name: s.Name, Host: s.Host})
		}
	}
	return asked
}

// loansOf finds the values that are missing.
func (o *Orchestrator) loansOf(ctx context.Context, t *turn, asked []wire.Secret, standing []config.Secret) (loans secrets.Loans, _ error) {
	for _, secret := range asked {
		purpose, err := secrets.ParsePurpose(secret.Name, secret.Host)
		if err != nil {
			return nil, err
		} else if loans.Has(purpose) {
			continue
		}
		if secret.Value == "" {
			if secret.Value, err = o.findValue(ctx, t, secret, asked, standing); err != nil {
				return nil, err
			}
		}
		if loans, err = loans.With(purpose, secret.Value); err != nil {
			return nil, err
		}
	}
	return loans, nil
}

// findValue looks for the value of a secret that the person named without one.
func (o *Orchestrator) findValue(ctx context.Context, t *turn, wanted wire.Secret, given []wire.Secret, standing []config.Secret) (string, error) {
	if i := slices.IndexFunc(given, func(s wire.Secret) bool { return s.Name == wanted.Name && s.Host == wanted.Host && s.Value != "" }); i >= 0 {
		return given[i].Value, nil
	}
	i := slices.IndexFunc(standing, func(s config.Secret) bool { return s.Name == wanted.Name && s.Host == wanted.Host })
	if i < 0 {
		i = slices.IndexFunc(standing, func(s config.Secret) bool { return s.Name == wanted.Name })
	}
	switch {
	case i >= 0:
		return o.standingValue(ctx, t, standing[i])
	case t.personal():
		return "", fault.Invalid.Errorf("--secret %s: you have no such variable, or it is empty. Export it, or name its source under [[secrets]] in the settings", wanted.Name)
	}
	return "", fault.Invalid.Errorf("the secret %s has no value, and koloni stores none across a restart; give it in the turn's secrets, or name its source under [[secrets]] in the settings", wanted.Name)
}

// standingVariable is empty for the person's own turn, whose values come with its request.
func (t *turn) standingVariable(s config.Secret) string {
	if t.personal() {
		return ""
	}
	return os.Getenv(cmp.Or(s.Variable, s.Name))
}

func (o *Orchestrator) standingValue(ctx context.Context, t *turn, s config.Secret) (string, error) {
	return o.valueOf(ctx, s, t.standingVariable(s))
}

// valueOf runs a secret's command, or else returns variable, which is the value of its variable.
func (o *Orchestrator) valueOf(ctx context.Context, s config.Secret, variable string) (string, error) {
	if s.Command == nil {
		if variable != "" {
			return variable, nil
		}
		return "", fault.Invalid.Errorf("the secret %s comes from the variable %s, which is not set; export it before you start koloni", s.Name, cmp.Or(s.Variable, s.Name))
	}
	runner, err := o.programs.runner()
	if err != nil {
		return "", err
	}
	value, err := runner.Secret(ctx, *s.Command)
	if err != nil {
		return "", fault.Unavailable.Errorf("cannot get the secret %s: %w; try its command from the settings in your shell", s.Name, err)
	}
	return value, nil
}
