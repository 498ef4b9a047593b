package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
)

// whoMay lists every route, with the callers that it is for.
var whoMay = map[string]string{
	"POST /v1/workspaces":                "person orchestrator",
	"GET /v1/workspaces":                 "person orchestrator viewer",
	"GET /v1/workspaces/x":               "person agent approver orchestrator viewer",
	"DELETE /v1/workspaces/x":            "person agent orchestrator",
	"POST /v1/workspaces/x/update":       "person agent",
	"POST /v1/workspaces/x/children":     "agent",
	"GET /v1/workspaces/x/children":      "person agent orchestrator viewer",
	"POST /v1/workspaces/x/merge-back":   "person agent",
	"POST /v1/workspaces/x/turns":        "person orchestrator",
	"GET /v1/workspaces/x/checkpoints":   "person orchestrator viewer",
	"POST /v1/workspaces/x/undo":         "person orchestrator",
	"POST /v1/workspaces/x/scrub":        "person",
	"GET /v1/workspaces/x/diff":          "person",
	"POST /v1/workspaces/x/check":        "person",
	"POST /v1/workspaces/x/merge":        "person",
	"GET /v1/images":                     "person",
	"POST /v1/images/pull":               "person",
	"POST /v1/images/import":             "person",
	"POST /v1/images/build":              "person",
	"GET /v1/build-files":                "person",
	"POST /v1/build-files/trust":         "person",
	"DELETE /v1/images/x":                "person",
	"POST /v1/gc":                        "person",
	"POST /v1/workspaces/x/review":       "person",
	"POST /v1/workspaces/x/pull-request": "person",
	"POST /v1/workspaces/x/sessions":     "person",
	"GET /v1/standing":                   "agent",
	"GET /v1/workspaces/x/changes":       "person",
	"DELETE /v1/turns/x":                 "person agent orchestrator",
	"POST /v1/commands":                  "agent",
	"GET /v1/commands":                   "person agent orchestrator viewer",
	"GET /v1/commands/x":                 "person agent orchestrator viewer",
	"DELETE /v1/commands/x":              "person agent orchestrator",
	"POST /v1/files/read":                "agent",
	"POST /v1/files/write":               "agent",
	"POST /v1/files/edit":                "agent",
	"POST /v1/files/glob":                "agent",
	"POST /v1/files/search":              "agent",
	"POST /v1/files/list":                "agent",
	"POST /v1/network-requests":          "agent",
	"POST /v1/secret-requests":           "agent",
	"POST /v1/frames":                    "person agent orchestrator",
	"POST /v1/issues/read":               "person",
	"POST /v1/fetch":                     "agent",
	"GET /v1/tools":                      "agent",
	"POST /v1/tools/calls":               "agent",
	"GET /v1/grants":                     "person agent",
	"POST /v1/grants":                    "person",
	"DELETE /v1/grants/x":                "person",
	"GET /v1/dotenv":                     "person",
	"POST /v1/dotenv":                    "person",
	"GET /v1/cards":                      "person approver orchestrator viewer",
	"GET /v1/cards/x":                    "person approver orchestrator viewer",
	"GET /v1/cards/x/trial":              "person approver",
	"POST /v1/cards/x/decision":          "person approver",
	"GET /v1/events":                     "person agent approver orchestrator viewer",
	"GET /v1/openapi.json":               "person agent approver orchestrator viewer",
	"GET /v1/metrics":                    "person metrics",
	"GET /v1/rules":                      "person",
	"POST /v1/rules":                     "person",
	"DELETE /v1/rules/x":                 "person",
	"POST /v1/explanations":              "person",
	"GET /v1/keys":                       "person",
	"POST /v1/keys":                      "person",
	"DELETE /v1/keys/x":                  "person",
	"GET /v1/settings":                   "person",
	"POST /v1/settings":                  "person",
	"POST /v1/settings/trust":            "person",
	"POST /v1/tasks":                     "person",
	"GET /v1/triggers":                   "person",
	"POST /v1/triggers/x/runs":           "person",
	"POST /v1/runs":                      "person",
	"POST /v1/page/codes":                "person",
	"DELETE /v1/page/pairings/x":         "person",
	"PATCH /v1/workspaces/x":             "person",
	"GET /v1/workspaces/x/turns":         "person orchestrator viewer",
	"GET /v1/places":                     "person",
	"GET /v1/held":                       "person",
	"POST /v1/held/decisions":            "person",
	"GET /v1/status":                     "person",
	"GET /v1/doctor":                     "person",
	"POST /v1/shutdown":                  "person",
}

// everyCaller returns a credential of each kind.
func (f *fixture) everyCaller() map[string]string {
	turn, _ := f.newTurn()
	callers := map[string]string{"person": f.key, "agent": turn.Token}
	for _, role := range wire.Roles {
		callers[string(role)] = f.newKey(wire.NewKey{Role: role})
	}
	return callers
}

func TestEveryRouteWithEveryCaller(t *testing.T) {
	f := newFixture(t)
	// MCP's routes are not in the document, and have a test of their own.
	described := slices.DeleteFunc(f.routes(), func(line string) bool { return strings.HasSuffix(line, " "+mcpPath) })
	if routes, listed := slices.Sorted(slices.Values(described)), slices.Sorted(maps.Keys(whoMay)); !slices.Equal(routes, listed) {
		t.Fatalf("the routes are\n%q, and this test knows\n%q", routes, listed)
	}
	for caller, token := range f.everyCaller() {
		for line, who := range whoMay {
			// The unknown parameter stops a request that is let in before it does anything.
			a := f.send(token, line+"?stop=here", "")
			if caller == "person" || slices.Contains(strings.Fields(who), caller) {
				wantProblem(t, caller+": "+line, a, http.StatusBadRequest, "")
			} else {
				wantProblem(t, caller+": "+line, a, http.StatusForbidden, "needs ")
			}
		}
	}
}

func TestARouteWithNoAudienceIsThePersons(t *testing.T) {
	f := newFixture(t, func(s *server) {
		s.router.GET("/v1/added-without-thought", func(c echo.Context) error { return c.NoContent(http.StatusOK) })
	})
	for caller, token := range f.everyCaller() {
		if a := f.send(token, "GET /v1/added-without-thought", ""); caller != "person" {
			wantProblem(t, caller, a, http.StatusForbidden, "needs the page key")
		} else if a.status != http.StatusOK {
			t.Errorf("the person got %+v", a)
		}
		wantProblem(t, "no route", f.send(token, "GET /v1/nowhere", ""), http.StatusNotFound, "openapi.json")
		wantProblem(t, "no method", f.send(token, "PUT /v1/commands", ""), http.StatusMethodNotAllowed, "POST")
	}
}

func TestTheDocumentSaysWhoMayUseEachRoute(t *testing.T) {
	f := newFixture(t)
	var document struct {
		Paths map[string]map[string]struct{ Security []map[string]any }
	}
	must(t, json.Unmarshal([]byte(f.send(f.key, "GET /v1/openapi.json", "").body), &document))
	asCallers := strings.NewReplacer("pageKey", "person", "turnToken", "agent", "Key", "")
	for line, who := range whoMay {
		method, path, _ := strings.Cut(strings.Replace(line, "/x", "/{id}", 1), " ")
		var schemes []string
		for _, choice := range document.Paths[path][strings.ToLower(method)].Security {
			schemes = slices.AppendSeq(schemes, maps.Keys(choice))
		}
		if got := asCallers.Replace(strings.Join(schemes, " ")); got != who {
			t.Errorf("%s is described as for %q, and not %q", line, got, who)
		}
	}
}
