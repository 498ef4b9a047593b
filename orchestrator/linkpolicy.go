package orchestrator

import (
	"context"
	"errors"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// apply needs the lock. If the policy cannot be worked out, nothing is allowed.
func (l *link) apply() error {
	if l.closed {
		return nil
	}
	policy := &netpolicy.Policy{Canary: string(l.canary)}
	var err error
	if l.files = l.workspace.masker.files.Load(); l.rules != nil {
		if err = l.fill(policy); err != nil {
			policy = &netpolicy.Policy{Canary: policy.Canary}
			l.ports.set(nil)
		}
	}
	useErr := l.workspace.gateway.Use(context.Background(), l.session, policy)
	if errors.Is(useErr, engine.ErrLost) { // The next command gets a new network, with this policy.
		useErr = nil
	}
	l.failure = errors.Join(err, useErr)
	l.workspace.logFailure(l.failure, "cannot apply the network's grants, so it is closed")
	l.withdrawAnswered()
	return l.failure
}

func (l *link) fill(policy *netpolicy.Policy) error {
	grants := grantsIn(settingsGrants(l.rules), wire.NetworkGrant{})
	if w := l.workspace.stored; !l.personal() && l.workspace.errand == nil {
		stored, err := l.o.storedGrants(w.Project, w.ID)
		if err != nil {
			return err
		}
		grants = slices.Concat(grants, stored, l.sessionGrants)
	}
	if t := l.turn.Load(); t != nil {
		// Values stay guarded while the commands that have them are dying.
		loans := t.secrets.current()
		if policy.Guarded = loans.Guarded(); t.life.ctx.Err() == nil {
			grants, policy.MayAsk = append(grants, l.turnGrants...), t.mayAsk()
			swaps, err := fileSwaps(l.files)
			if err != nil {
				return err
			}
			policy.Swaps = append(loans.Swaps(), swaps...)
		}
	}
	var published []uint16
	var needs []wire.NetworkGrant
	for _, g := range grants {
		if err := l.add(policy, &published, g); err != nil {
			return err
		} else if g.Access == wire.AccessTunnel || isPreset(g.Target) {
			needs = append(needs, g)
		}
	}
	l.ports.set(published)
	if !policy.MayAsk && len(policy.Grants)+len(policy.Services) == 0 {
		return nil
	}
	err := l.goOnline(needs)
	policy.Dialer = l.dialer
	return err
}

func (l *link) add(policy *netpolicy.Policy, published *[]uint16, g wire.NetworkGrant) error {
	switch g.Access {
	case wire.AccessPublish:
		port, err := parsePort(g.Target)
		if err == nil {
			err = l.o.checkPublished(port)
		}
		*published = append(*published, port)
		return err
	case wire.AccessService:
		service, err := hosts.ParseService(g.Target)
		// The narrowest scope comes last, and wins.
		policy.Services = append(slices.DeleteFunc(policy.Services, func(s hosts.Service) bool { return s.Target == service.Target }), service)
		return err
	}
	patterns, err := l.patternsOf(g.Target)
	for _, pattern := range patterns {
		policy.Grants = append(policy.Grants, netpolicy.Grant{Pattern: pattern, Access: netpolicy.Access(slices.Index(accessLevels, g.Access))})
	}
	return err
}

// patternsOf takes a host or a preset. It needs the lock.
func (l *link) patternsOf(target string) (patterns []hosts.Pattern, err error) {
	names := []string{target}
	if isPreset(target) {
		preset, known := l.presets[target]
		if !known {
			if preset, err = images.FindPreset(target, l.hostEnv, l.rules.Home, l.workspace.stored.Project, l.o.dirs.Cache); err != nil {
				return nil, err
			}
			l.presets[target] = preset
		}
		names = preset.Hosts
	}
	for _, name := range names {
		pattern, err := hosts.ParsePattern(name)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// goOnline readies both ends: the dialer, and what tools inside need for the presets and tunnels in needs.
func (l *link) goOnline(needs []wire.NetworkGrant) (err error) {
	if l.dialer == nil {
		if l.dialer, err = l.o.newDialer(l.rules.Network); err != nil {
			return err
		}
	}
	if l.online != nil && slices.Equal(needs, l.onlineNeeds) {
		return nil
	}
	authority, err := l.o.authority()
	if err != nil {
		return err
	}
	online := &sandbox.Online{Authority: authority.Certificate(), Tunnels: slices.ContainsFunc(needs, func(g wire.NetworkGrant) bool { return g.Access == wire.AccessTunnel })}
	for _, name := range wire.Presets {
		if slices.ContainsFunc(needs, func(g wire.NetworkGrant) bool { return g.Target == name }) {
			online.Presets = append(online.Presets, l.presets[name])
		}
	}
	l.online, l.onlineNeeds = online, needs
	return nil
}

func (o *Orchestrator) newDialer(settings config.Network) (*upstream.Dialer, error) {
	return upstream.New(upstream.Options{CAFiles: settings.CAFiles, Proxy: settings.Proxy, APIPorts: o.apiPorts})
}

func fileSwaps(files *dotenv.Known) (swaps []netpolicy.Swap, err error) {
	if files == nil {
		return nil, nil
	}
	for _, s := range files.Swaps {
		host, err := hosts.ParsePattern(s.Host)
		if err != nil {
			return nil, err
		}
		swaps = append(swaps, netpolicy.Swap{Host: host, Placeholder: s.Placeholder, Value: s.Value})
	}
	return swaps, nil
}
