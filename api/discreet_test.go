package api

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// A transcript is a log that a test may read at any time.
type transcript struct {
	sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func TestNoProblemRepeatsABodyThatMayHoldASecret(t *testing.T) {
	// Neither the sign nor the digits are in any message of koloni's.
	const value, digits = "~made~up~", "7391"
	var logged transcript
	f := newFixture(t, func(s *server) { s.options.Log = slog.New(slog.NewTextHandler(&logged, nil)) })
	turn, _ := f.newTurn()
	secrets := func(fields string) string { return `"secrets": [{"name": "TOKEN", ` + fields + `}]` }
	decision := func(fields string) string { return fields }
	for _, route := range []struct {
		line, start, where string
		holding            func(string) string
	}{
		{"POST /v1/cards/none/decision", `{"answer": "allow", `, "body", decision},
		{"POST /v1/workspaces", `{"project": "` + f.project + `", "in_place": true, `, "body.secrets", secrets},
		{"POST /v1/workspaces/" + turn.Workspace + "/turns", `{`, "body.secrets", secrets},
		{"POST /v1/runs", `{"project": "/", "args": [""], "cwd": "", "umask": 0, `, "body.secrets", secrets},
	} {
		body := func(fields string) string { return route.start + route.holding(fields) + "}" }
		const notJSON = "body: expected one JSON object"
		for text, about := range map[string]string{
			value:                                        notJSON,
			`"` + value + `"`:                            notJSON,
			`["` + value + `"]`:                          "body: expected object",
			body(`"value": ` + value):                    notJSON,
			body(`"value": "a\` + value + `"`):           notJSON,
			body(`"value": "a"` + value + `"`):           notJSON,
			body(`"value": ` + digits + `e999`):          notJSON,
			body(`"value": "a"`) + value:                 notJSON,
			body(`"value": ` + digits):                   route.where + ".value: expected string",
			body(`"value": {"` + value + `": 1}`):        route.where + ".value: expected string",
			body(`"value": "a", "` + value + `": ""`):    route.where + ": unexpected property",
			body(`"value.` + value + `": ""`):            "unexpected property",
			body(`"value[` + digits + `]": ""`):          "unexpected property",
			route.start + `"env": {"` + value + `": 1}}`: "body",
		} {
			for _, header := range []string{"Upgrade: koloni-run/1", "Idempotency-Key: " + route.line + text} {
				a := f.send(f.key, route.line, text, header)
				wantProblem(t, route.line+" "+text, a, http.StatusBadRequest, about)
				if strings.Contains(a.body, "~") || strings.Contains(a.body, digits) {
					t.Errorf("%s with %s gave %s", route.line, text, a.body)
				}
			}
		}
	}
	logged.Lock()
	defer logged.Unlock()
	if logged.text.Len() > 0 {
		t.Errorf("the log has %s", &logged.text)
	}
}

func TestEveryBodyWithAValueIsKnownToHoldSecrets(t *testing.T) {
	f := newFixture(t)
	document := f.server.api.OpenAPI()
	for _, item := range document.Paths {
		if item.Post == nil || item.Post.RequestBody == nil || item.Post.RequestBody.Content["application/json"] == nil {
			continue
		}
		fields := document.Components.Schemas.SchemaFromRef(item.Post.RequestBody.Content["application/json"].Schema.Ref).Properties
		if has := fields["value"] != nil || fields["secrets"] != nil || fields["token"] != nil || fields["code"] != nil || fields["servers"] != nil; has != holdsSecrets(item.Post.OperationID) {
			t.Errorf("holdsSecrets(%q) should be %v", item.Post.OperationID, has)
		}
	}
}
