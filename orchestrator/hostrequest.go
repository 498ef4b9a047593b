package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator/policy"
)

// RequestNetwork asks ahead for a host, and waits for the card.
func (o *Orchestrator) RequestNetwork(ctx context.Context, caller Caller, r wire.NetworkRequest) (wire.Granted, error) {
	t := caller.turn
	if t == nil {
		return wire.Granted{}, errNoTurn
	}
	access, target := netpolicy.Fetch, r.Host
	if r.Tunnel {
		access = netpolicy.Tunnel
	} else if r.Send {
		access = netpolicy.Send
	}
	target, err := checkTarget(accessLevels[access], target)
	if err != nil {
		return wire.Granted{}, err
	}
	asked := wire.Action{Host: target, Reason: r.Reason}
	if !isPreset(target) {
		pattern, _ := hosts.ParsePattern(target)
		if asked.Port = int(pattern.Port); r.Port != 0 && asked.Port != 0 && r.Port != asked.Port {
			return wire.Granted{}, fault.Invalid.Errorf("the host has the port %d, and the request %d; give only one", asked.Port, r.Port)
		}
		asked.Port, pattern.Port = max(asked.Port, r.Port), 0
		asked.Host = strings.Trim(pattern.String(), "[]")
	}
	return granted(o.put(ctx, t, o.hostRequest(t, asked, access)))
}

// hostRequest asks for access to asked's Host, which may be a pattern or a preset, and Port.
func (o *Orchestrator) hostRequest(t *turn, asked wire.Action, access netpolicy.Access) request {
	asked.Action, asked.Send, asked.Tunnel = wire.ActionNetwork, access >= netpolicy.Send, access == netpolicy.Tunnel
	target := asked.Host
	if asked.Port != 0 && !isPreset(target) {
		target = net.JoinHostPort(target, strconv.Itoa(asked.Port))
	}
	keep := func(workspace, turn, by string) (wire.NetworkGrant, error) {
		g := grantFor(t.workspace.stored.Project, workspace, turn)
		g.Access, g.Target = accessLevels[access], target
		g, _, err := o.keepGrant(g, by)
		return g, err
	}
	return request{
		kind: wire.CardNetwork, asked: asked, subject: string(accessLevels[access]) + " " + target,
		verdict: func() policy.Verdict { return t.link.judgeHost(target, access) },
		takeOffer: func(offer wire.Offer, by string) (string, error) {
			workspace := ""
			if offer.Answer == wire.AnswerWorkspace {
				workspace = t.info.Workspace
			}
			g, err := keep(workspace, "", by)
			return g.ID, err
		},
		give: func(_ context.Context, card wire.Card) (string, error) {
			if card.Rule == "" {
				if _, err := keep(t.info.Workspace, t.info.ID, card.AnsweredBy); err != nil {
					return "", err
				}
			}
			// Another workspace's trouble is not this agent's to hear of.
			_ = o.updateLinks(grantFor(t.workspace.stored.Project, "", ""))
			_, err := o.currentView(t)
			return "", err
		},
	}
}

// accessWords say what each of netpolicy's levels lets commands do.
var accessWords = [...]string{
	netpolicy.Fetch:  "fetch from %s",
	netpolicy.Send:   "send data to %s",
	netpolicy.Tunnel: "open connections to %s that koloni cannot look into, so that neither secrets nor the canary are noticed",
}

func (l *link) judgeHost(target string, access netpolicy.Access) (v policy.Verdict) {
	l.mu.Lock()
	patterns, err := l.patternsOf(target)
	l.mu.Unlock()
	if err != nil {
		return policy.Refuse(wire.Reason{Rule: "network", Matched: target, Why: err.Error(), Next: "Ask for the host by its name."})
	}
	now, names := l.session.Policy(), make([]string, len(patterns))
	for i, p := range patterns {
		if names[i] = p.String(); !isPreset(target) && isLocal(p) && !slices.ContainsFunc(now.Services, func(s hosts.Service) bool { return p.Names(s.Host) }) {
			return policy.Refuse(l.notPublic(hosts.Target{Host: p.Host, Port: p.Port}, "it is not a public address"))
		}
	}
	if !slices.ContainsFunc(patterns, func(p hosts.Pattern) bool { return !allowsAll(now, p, access) }) {
		return alreadyGranted()
	}
	// A grant would keep the secret, and show it.
	if l.workspace.masker.text(target) != target {
		return policy.Refuse(wire.Reason{
			Rule: "secret-leaves", Matched: target, Why: "the host's name holds a secret",
			Next: "Leave it out. If it is a value in .env that is no secret, ask the person to mark it harmless with: koloni dotenv mark",
		})
	}
	for _, s := range now.Services {
		if slices.ContainsFunc(patterns, func(p hosts.Pattern) bool { return p.Names(s.Host) && cmp.Or(p.Port, s.Port) == s.Port }) {
			names = append(names, "and so the person's own service "+s.String())
		}
	}
	what := fmt.Sprintf(accessWords[access], strings.Join(names, ", "))
	v.Ask(wire.Reason{Rule: "network", Matched: target, Why: "this workspace has no grant to " + what + l.mirrorNote(patterns)})
	v.Offers = []wire.Offer{
		{Answer: wire.AnswerAlways, Scope: wire.ScopeHost, Pattern: target, Label: "always let this project's agents " + what},
		{Answer: wire.AnswerWorkspace, Scope: wire.ScopeHost, Pattern: target, Label: "let this workspace " + what},
	}
	return v
}

// mirrorNote warns of a public registry that the person's own tool does not use. A private package's name may be a stranger's there.
func (l *link) mirrorNote(asked []hosts.Pattern) string {
	if len(asked) != 1 {
		return ""
	}
	preset := images.PresetOfPublic(asked[0].Host)
	if preset == "" {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	own, err := l.patternsOf(preset)
	if err != nil || slices.ContainsFunc(own, func(p hosts.Pattern) bool { return p.Names(asked[0].Host) }) {
		return ""
	}
	return ". That is a public registry, and the person's own settings name another, which the preset " + preset + " grants"
}

func isLocal(p hosts.Pattern) bool {
	address, err := netip.ParseAddr(p.Host)
	return hosts.IsLocalhost(p.Host) || err == nil && !hosts.Public(address, nil)
}

// allowsAll reports whether a grant for p would add nothing.
func allowsAll(now *netpolicy.Policy, p hosts.Pattern, access netpolicy.Access) bool {
	ports := []uint16{p.Port}
	if p.Port == 0 {
		ports = []uint16{80, 443}
	}
	if p.Below {
		p.Host = "*." + p.Host // which only a pattern as wide can name
	}
	return !slices.ContainsFunc(ports, func(port uint16) bool { return !now.Allows(hosts.Target{Host: p.Host, Port: port}, access) })
}
