package api

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestAGrantFromStartToEnd(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	_, agent := f.newTurn()
	_, other := f.newTurn()
	asked := later(ctx, t, agent.RequestNetwork, wire.NetworkRequest{Host: "api.example", Send: true, Reason: "to publish"})
	card, err := f.person.Decide(ctx, f.awaitCard().ID, wire.CardDecision{Answer: wire.AnswerWorkspace})
	if must(t, err); !asked().Granted || card.Kind != wire.CardNetwork {
		t.Fatalf("the card is %+v", card)
	}
	for who, list := range map[string]func() ([]wire.NetworkGrant, error){
		"agent":  func() ([]wire.NetworkGrant, error) { return agent.NetworkGrants(ctx, "") },
		"person": func() ([]wire.NetworkGrant, error) { return f.person.NetworkGrants(ctx, f.project) },
	} {
		if grants, err := list(); err != nil || len(grants) != 1 || grants[0].ID != card.Rule || grants[0].Access != wire.AccessSend {
			t.Errorf("the %s sees %+v, %v", who, grants, err)
		}
	}
	if grants, err := other.NetworkGrants(ctx, f.project); err != nil || len(grants) != 0 {
		t.Errorf("another workspace sees %+v, %v", grants, err)
	}
	must(t, f.person.RevokeNetworkGrant(ctx, card.Rule))
	if err := f.person.RevokeNetworkGrant(ctx, card.Rule); !errors.Is(err, fault.NotFound) {
		t.Errorf("revoking it again gave %v", err)
	}
}

func TestFetchReachesAServiceButNeverTheController(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	_, agent := f.newTurn()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer service.Close()
	fetchThrough := func(name, url string) (wire.Fetched, error) {
		_, err := f.person.AddNetworkGrant(ctx, wire.NewNetworkGrant{Project: f.project, Access: wire.AccessService, Target: name + ":80=" + strings.TrimPrefix(url, "http://")})
		if err != nil {
			return wire.Fetched{}, err
		}
		return agent.Fetch(ctx, wire.NewFetch{URL: "http://" + name + "/"})
	}
	if got, err := fetchThrough("docs.example", service.URL); err != nil || got.Result == nil || got.Result.Body != "hello" {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := fetchThrough("own.example", f.server.url); got.Result != nil || err == nil && !strings.Contains(got.Reason, "API") {
		t.Errorf("the controller's own port gave %+v, %v", got, err)
	}
}

func TestNoReplyHoldsASecret(t *testing.T) {
	const value = "made-up-value-4711"
	var seen transcript
	f := newFixture(t, func(s *server) { s.options.Log = slog.New(slog.NewTextHandler(&seen, nil)) })
	send := func(status int, line, body string) {
		t.Helper()
		a := f.send(f.key, line, body)
		if _, _ = io.WriteString(&seen, line+": "+a.body); a.status != status {
			t.Errorf("%s with %s gave %+v", line, body, a)
		}
	}
	turn, agent := f.newTurn()
	asked := later(t.Context(), t, agent.RequestSecret, wire.SecretRequest{Name: "TOKEN", Reason: "to publish"})
	card := "/v1/cards/" + f.awaitCard().ID
	send(http.StatusBadRequest, "POST "+card+"/decision", `{"answer": "allow"}`)
	send(http.StatusBadRequest, "POST "+card+"/decision", `{"answer": "allow", "value": "`+value+`\u0000"}`)
	send(http.StatusOK, "POST "+card+"/decision", `{"answer": "allow", "value": "`+value+`"}`)
	send(http.StatusConflict, "POST "+card+"/decision", `{"answer": "allow", "value": "`+value+`"}`)
	send(http.StatusOK, "GET "+card, "")
	if granted := asked(); !granted.Granted || strings.Contains(granted.Reason, value) {
		t.Errorf("the agent got %+v", granted)
	}
	send(http.StatusOK, "DELETE /v1/turns/"+turn.ID, "")

	for _, c := range []struct {
		secret string
		status int
	}{
		{`"name": "PATH", "value": "` + value + `"`, http.StatusBadRequest},
		{`"name": "TOKEN=` + value + `"`, http.StatusBadRequest},
		{`"name": "TOKEN", "host": "no host", "value": "` + value + `"`, http.StatusBadRequest},
		{`"name": "TOKEN", "value": "` + value + `"`, http.StatusOK},
	} {
		secrets := `"secrets": [{` + c.secret + `}]}`
		send(c.status, "POST /v1/workspaces", `{"project": "`+f.project+`", "in_place": true, `+secrets)
		send(c.status, "POST /v1/workspaces/"+turn.Workspace+"/turns", `{`+secrets)
	}
	send(http.StatusOK, "GET /v1/workspaces", "")
	send(http.StatusOK, "GET /v1/status", "")
	seen.Lock()
	defer seen.Unlock()
	for line := range strings.Lines(seen.text.String()) {
		if strings.Contains(line, value) {
			t.Errorf("the value is in %s", line)
		}
	}
}

func TestDotenvKeysComeWithoutValues(t *testing.T) {
	f := newFixture(t)
	if a := f.send(f.key, "GET /v1/dotenv?project="+f.project, ""); a.body != `{"items":[]}`+"\n" {
		t.Errorf("with no file, got %+v", a)
	}
	must(t, os.WriteFile(f.project+"/.env", []byte("TOKEN=made-up-value\n"), 0o600))
	keys, err := f.person.MarkDotenv(t.Context(), wire.DotenvMarks{Project: f.project, Keys: []wire.DotenvKey{{File: ".env", Key: "TOKEN", Mark: wire.DotenvForHost, Host: "api.example"}}})
	if err != nil || len(keys) != 1 || keys[0].Mark != wire.DotenvForHost {
		t.Errorf("got %+v, %v", keys, err)
	}
	if a := f.send(f.key, "GET /v1/dotenv?project="+f.project, ""); !strings.Contains(a.body, "api.example") || strings.Contains(a.body, "made-up") {
		t.Errorf("got %+v", a)
	}
}
