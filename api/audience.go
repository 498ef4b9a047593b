package api

import (
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

// An audience is the set of callers that a route is for. The person is let in
// everywhere, and alone where a route was registered without one.
type audience uint8

const (
	person audience = 1 << iota
	agents
	approvers
	orchestrators
	viewers
	// scrapers read metrics, and are not among everyone.
	scrapers
	// idle is a session's token between turns.
	idle
	// strangers have no key. A route of theirs takes none, from anyone.
	strangers

	everyone = person | agents | approvers | orchestrators | viewers
)

// credentials are what each kind of caller holds.
var credentials = []struct {
	holder              audience
	scheme, name, about string
}{
	{person, "pageKey", "the page key", "The person's key, from the controller's key file."},
	{agents, "turnToken", "a turn token", "An agent's token, which lasts for one turn."},
	{approvers, "approverKey", "an approver's key", "A key that reads cards and answers them."},
	{orchestrators, "orchestratorKey", "an orchestrator's key", "A key that makes workspaces and turns, and answers no card."},
	{viewers, "viewerKey", "a viewer's key", "A key that sees what happens, and changes nothing."},
	{scrapers, "metricsKey", "a metrics key", "A key that reads the metrics, and nothing else."},
}

// kindOf returns the one member that the caller is, or none.
func kindOf(caller orchestrator.Caller) audience {
	switch {
	case caller.IsPerson():
		return person
	case caller.Turn() != "":
		return agents
	case caller.InSession():
		return idle
	case caller.Role() == wire.RoleApprover:
		return approvers
	case caller.Role() == wire.RoleOrchestrator:
		return orchestrators
	case caller.Role() == wire.RoleViewer:
		return viewers
	case caller.Role() == wire.RoleMetrics:
		return scrapers
	}
	return 0
}

// String names the credentials of its members.
func (a audience) String() string {
	var names []string
	for _, c := range credentials {
		if a&c.holder != 0 {
			names = append(names, c.name)
		}
	}
	return strings.Join(names, " or ")
}

var errBetweenTurns = fault.Conflict.Errorf("no turn is live, so nothing was done: the last one was interrupted, was stopped or ran out of time. Stop here; the person's next message starts a new one")

// checkAudience leaves a route that is not there to the router.
func (s *server) checkAudience(asked route, caller orchestrator.Caller) error {
	kind, welcome := kindOf(caller), s.audiences[asked]
	if kind&(welcome|person) != 0 || !s.serves(asked) {
		return nil
	}
	if kind == idle && welcome&agents != 0 {
		return errBetweenTurns
	} else if kind == idle {
		kind = agents
	}
	if welcome == 0 {
		welcome = person
	}
	return fault.Refused.Errorf("%s %s needs %s, and this is %s. Ask the person to do it", asked.method, asked.path, welcome, kind)
}

// security describes the audience for OpenAPI.
func (a audience) security() (choices []map[string][]string) {
	for _, c := range credentials {
		if a&c.holder != 0 {
			choices = append(choices, map[string][]string{c.scheme: {}})
		}
	}
	return choices
}

func securitySchemes() map[string]*huma.SecurityScheme {
	schemes := map[string]*huma.SecurityScheme{}
	for _, c := range credentials {
		schemes[c.scheme] = &huma.SecurityScheme{Type: "http", Scheme: "bearer", Description: c.about}
	}
	return schemes
}
