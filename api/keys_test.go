package api

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestARevokedKeyEndsWithItsStream(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	for _, name := range []string{"plain", "a b", "ci/nightly, 100%", "50%25", "bøt?#"} {
		key := f.newKey(wire.NewKey{Role: wire.RoleViewer, Name: name})
		if listed := f.send(f.key, "GET /v1/keys", ""); strings.Contains(listed.body, key) || !strings.Contains(listed.body, name) {
			t.Errorf("the list is %s", listed.body)
		}
		events, err := f.person.WithToken(key).Events(ctx, 0)
		must(t, err)
		if revoked, err := f.person.RevokeKey(ctx, name); err != nil || revoked.Name != name {
			t.Fatalf("revoking %q gave %+v, %v", name, revoked, err)
		}
		if _, err := events.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("its stream gave %v", err)
		}
		events.Close()
		wantProblem(t, name, f.send(key, "GET /v1/cards", ""), http.StatusUnauthorized, "")
	}
}

func TestNoCallerGetsAnothersReply(t *testing.T) {
	f := newFixture(t)
	const retry = "Idempotency-Key: k"
	first := f.send(f.key, "POST /v1/keys", `{"role": "approver"}`, retry)
	if again := f.send(f.key, "POST /v1/keys", `{"role": "approver"}`, retry); first.status != http.StatusOK || again.body != first.body {
		t.Errorf("the person got %s, and then %s", first.body, again.body)
	}
	for caller, token := range f.everyCaller() {
		if caller != "person" {
			wantProblem(t, caller, f.send(token, "POST /v1/keys", `{"role": "approver"}`, retry), http.StatusForbidden, "page key")
		}
	}

	// All three may use this route, whose reply holds a token.
	workspace, err := f.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: f.project, InPlace: true})
	must(t, err)
	start := func(token string) answer {
		return f.send(token, "POST /v1/workspaces/"+workspace.ID+"/turns", "{}", "Idempotency-Key: turn")
	}
	one, two := f.newKey(wire.NewKey{Role: wire.RoleOrchestrator}), f.newKey(wire.NewKey{Role: wire.RoleOrchestrator})
	started := start(one)
	wantProblem(t, "another key", start(two), http.StatusConflict, "live turn")
	wantProblem(t, "the person", start(f.key), http.StatusConflict, "live turn")
	if again := start(one); started.status != http.StatusOK || again.body != started.body {
		t.Errorf("its owner got %s, and then %s", started.body, again.body)
	}
}

func TestInProcessCallsPassTheSameChecks(t *testing.T) {
	f := newFixture(t)
	ctx, local := t.Context(), InProcess(f.server.orchestrator)
	if _, err := local.AddRule(ctx, wire.NewRule{Project: f.project, Effect: "maybe", Pattern: "ls"}); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "body.effect") {
		t.Errorf("a bad rule gave %v", err)
	}
	rule, err := local.AddRule(ctx, wire.NewRule{Project: f.project, Effect: wire.RuleDeny, Pattern: "ls"})
	must(t, err)
	if e, err := f.person.Explain(ctx, wire.NewExplanation{Project: f.project, Command: "ls -l"}); err != nil || e.Decision != wire.DecisionDeny {
		t.Errorf("the rule gave %+v, %v", e, err)
	}
	must(t, local.RemoveRule(ctx, rule.ID))
}
