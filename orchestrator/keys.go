package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// A key is one that works.
type key struct {
	wire.Key
	// valid ends when it is revoked.
	valid  context.Context
	revoke context.CancelFunc
}

func (o *Orchestrator) honour(stored store.Key) {
	k := &key{Key: stored.Key}
	k.valid, k.revoke = context.WithCancel(context.Background())
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keys[tokens.Hash(stored.Hash)] = k
}

// liveKeys returns the record, and its keys that are not revoked.
func (o *Orchestrator) liveKeys() (*store.Store, []store.Key, error) {
	record, err := o.record()
	if err != nil {
		return nil, nil, err
	}
	keys, err := record.Keys()
	return record, slices.DeleteFunc(keys, func(k store.Key) bool { return !k.RevokedAt.IsZero() }), err
}

// CreateKey makes a key that can do less than the page key.
func (o *Orchestrator) CreateKey(request wire.NewKey) (wire.Key, error) {
	if err := checkKey(request); err != nil {
		return wire.Key{}, err
	}
	request.Projects = slices.Clone(request.Projects)
	for i, dir := range request.Projects {
		var err error
		if request.Projects[i], err = o.resolveProject(dir); err != nil {
			return wire.Key{}, err
		}
	}
	o.changingKeys.Lock()
	defer o.changingKeys.Unlock()
	record, live, err := o.liveKeys()
	if err != nil {
		return wire.Key{}, err
	}
	// The record names an approver by its key's name, so no two share one.
	taken := func(name string) bool {
		return slices.ContainsFunc(live, func(k store.Key) bool { return k.Name == name })
	}
	if taken(request.Name) {
		return wire.Key{}, fault.Conflict.Errorf("there is a key called %q already; choose another name, or revoke that key", request.Name)
	}
	request.Name = cmp.Or(request.Name, string(request.Role))
	for n := 2; taken(request.Name); n++ {
		request.Name = fmt.Sprint(request.Role, "-", n)
	}
	secret := tokens.NewKey()
	hash := tokens.HashOf(secret)
	stored := store.Key{Key: wire.Key{ID: newID("key"), NewKey: request, CreatedAt: time.Now().UTC()}, Hash: hash[:]}
	if err := record.SaveKey(stored); err != nil {
		return wire.Key{}, err
	}
	o.honour(stored)
	stored.Key.Key = secret
	return stored.Key, nil
}

func checkKey(k wire.NewKey) error {
	switch {
	case !slices.Contains(wire.Roles, k.Role):
		return fault.Invalid.Errorf("there is no role %.100q; choose approver, orchestrator, viewer or metrics", k.Role)
	case slices.ContainsFunc(k.Kinds, func(kind wire.CardKind) bool { return !slices.Contains(wire.CardKinds, kind) }):
		return fault.Invalid.Errorf("%.100q are not all kinds of card; choose from %q", k.Kinds, wire.CardKinds)
	case k.Projects != nil && len(k.Projects) == 0, k.Kinds != nil && len(k.Kinds) == 0:
		return fault.Invalid.Errorf("an empty list of projects or kinds could mean none or all; name some, or leave it out for all")
	case k.Role == wire.RoleMetrics && len(k.Projects)+len(k.Kinds) > 0:
		return fault.Invalid.Errorf("the metrics count all projects and cards together, so a metrics key has no projects or kinds; leave them out")
	case k.Level != "" && k.Role != wire.RoleOrchestrator:
		return fault.Invalid.Errorf("only an orchestrator's key has a level; leave it out")
	case len(k.Name) > 100 || visible.Line(k.Name) != k.Name:
		return fault.Invalid.Errorf("a key's name has at most 100 bytes, on one line and all visible; choose another")
	}
	return checkLevel(k.Level)
}

// Keys lists them all, the oldest first.
func (o *Orchestrator) Keys() (keys []wire.Key, err error) {
	record, err := o.record()
	if err != nil {
		return nil, err
	}
	stored, err := record.Keys()
	for _, k := range stored {
		keys = append(keys, k.Key)
	}
	return keys, err
}

// RevokeKey ends a key, its event streams, and the turns that it started.
func (o *Orchestrator) RevokeKey(idOrName string) (wire.Key, error) {
	o.changingKeys.Lock()
	defer o.changingKeys.Unlock()
	record, live, err := o.liveKeys()
	if err != nil {
		return wire.Key{}, err
	}
	i := slices.IndexFunc(live, func(k store.Key) bool { return k.ID == idOrName || k.Name == idOrName })
	if i < 0 {
		return wire.Key{}, fault.NotFound.Errorf("no key that works has the id or name %.100q; koloni keys list shows them", idOrName)
	}
	// It stops working even if the record cannot say so.
	hash := tokens.Hash(live[i].Hash)
	o.mu.Lock()
	if k := o.keys[hash]; k != nil {
		k.revoke()
		delete(o.keys, hash)
	}
	o.mu.Unlock()
	live[i].RevokedAt = time.Now().UTC()
	return live[i].Key, record.SaveKey(live[i])
}

// checkGrantor keeps a key from granting itself what its agent would need a card for.
func checkGrantor(caller Caller, level wire.Level, g wire.Grants) error {
	for name, value := range g.Env {
		if !caller.person && !policy.MayCarry(name, value) {
			return fault.Refused.Errorf("only the page key can set the variable %s, which could change what an approved command does; leave it out, or ask the person to put it in the settings", name)
		}
	}
	switch most := caller.limits().Level; {
	case level.AtMost(most) != level:
		return fault.Refused.Errorf("this key may work at the level %s at most, and not at %s; ask for that level", most, level)
	case !caller.person && len(g.Read)+len(g.Write)+len(g.Cache)+len(g.Secrets)+len(grantsIn(g, wire.NetworkGrant{})) > 0:
		return fault.Refused.Errorf("only the page key can give a workspace or turn paths, caches, hosts or secrets; leave them out, or ask the person to put them in the settings")
	}
	return nil
}

// checkChoice keeps a key that may choose any project from choosing a folder
// whose files would take a card, or come under settings, if seen from above.
func checkChoice(caller Caller, rules *sandbox.Rules, project string) error {
	if caller.person || len(caller.limits().Projects) > 0 {
		return nil
	}
	top, err := mounts.FindProject(project, rules.Home)
	if err != nil || top != project || strings.HasPrefix(project, rules.Home+"/.") || rules.Matcher.Classify(project[1:], true).Kind != pathkind.Ordinary {
		return fault.Refused.Errorf("%q lies in a repository, a steering folder or the person's own settings, so only a key that names it can use it; give the top of a project", project)
	}
	return nil
}
