package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// answered does an action whose card somebody other than the test must answer.
func (c *controller) answered(a *agent, what action, state wire.CardState, by string) outcome {
	c.t.Helper()
	sent := a.send(what)
	if sent.raisesCard() {
		c.requireCard(sent.card.ID, state, by)
	}
	o := sent.wait()
	c.requireCard(o.require(o.action.Card != "", "a card").action.Card, state, by)
	return o
}

func TestThePersonsProgramAnswersCards(t *testing.T) {
	u := newUser(t).withTools()
	sleep := longSleep()
	u.write(u.home+"/approve", `#!/bin/sh
case $(tee ~/card) in
*'"touch yes"'*) echo '{"answer": "allow"}' ;;
*'"touch no"'*) echo '{"answer": "deny", "message": "Not today"}' ;;
*'"npm test"'*) echo '{"answer": "always"}' ;;
*'"touch broken"'*) echo '{"answer": "allow"}'; exit 1 ;;
*) `+sleep+` ;;
esac`)
	u.configure("[approvers.hook]\ncommand = [\"~/approve\"]\n")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	yes := c.answered(a, "touch yes", wire.CardAllowed, "hook").ok()
	var shown wire.Card
	u.sh("cat ~/card").decode(&shown)
	yes.require(shown.ID == yes.action.Card && shown.Project == u.project && shown.Ordinary, "its card, not %+v,", shown)
	c.answered(a, "touch no", wire.CardDenied, "hook").refusedBy("level").says("Not today")
	c.answered(a, "npm test", wire.CardAllowed, "hook").ok()
	a.run("npm test").ok()
	u.koloni("rules").shows("hook", "npm test")
	u.koloni("cards", "--all").shows("allowed by hook", "denied by hook")

	until := follow(t, c.person)
	broken := a.asks("level", "touch broken")
	until(wire.EventApproverFailed)
	broken.deny()

	slow := a.asks("level", "touch slow")
	eventually(t, "the program runs", func() bool { return processRuns(sleep) })
	slow.allow().ok()
	eventually(t, "the program is ended", func() bool { return !processRuns(sleep) })
	c.requireCard(slow.card.ID, wire.CardAllowed, "person")
	u.sh("ls").prints("README\nruns\nslow\nyes\n")
}

// serveOnLoopback returns the address of a mock that ends with the test.
func serveOnLoopback(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// A notification is what a phone shows.
type notification struct {
	SequenceID string `json:"sequence_id"`
	Message    string
	Actions    []struct{ Label, Method, URL, Body string }
}

// tap does what the app does for a button.
func (n notification) tap(t *testing.T, label string) {
	t.Helper()
	for _, button := range n.Actions {
		if button.Label == label {
			request, err := http.NewRequestWithContext(t.Context(), button.Method, button.URL, strings.NewReader(button.Body))
			must(t, err)
			reply, err := http.DefaultClient.Do(request)
			must(t, err)
			reply.Body.Close()
			return
		}
	}
	t.Fatalf("no button %s on %+v", label, n)
}

// mockNtfy serves the topic cards, which needs the token, and its topic for answers.
func mockNtfy(t *testing.T, token string) (url string, shown <-chan notification, withdrawn <-chan string) {
	notes, ids := make(chan notification, 100), make(chan string, 100)
	var answers transcript
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		var note notification
		if r.Header.Get("Authorization") != "Bearer "+token || json.NewDecoder(r.Body).Decode(&note) != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		notes <- note
	})
	mux.HandleFunc("DELETE /cards/{id}", func(_ http.ResponseWriter, r *http.Request) { ids <- r.PathValue("id") })
	mux.HandleFunc("POST /cards-answers", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&answers, "{\"event\": \"message\", \"message\": %q}\n", body)
	})
	// Each stream gives all answers so far, as a server does from its cache.
	mux.HandleFunc("GET /cards-answers/json", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, `{"event": "open", "time": 1}`)
		for sent := 0; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			n, _ := io.WriteString(w, answers.String()[sent:])
			sent += n
			w.(http.Flusher).Flush()
		}
	})
	return serveOnLoopback(t, mux), notes, ids
}

func TestAPhoneAnswersEachCardOnce(t *testing.T) {
	u := newUser(t)
	url, shown, withdrawn := mockNtfy(t, marker)
	u.env = append(u.env, "NTFY_TOKEN="+marker)
	u.configure(fmt.Sprintf("[approvers.phone]\nserver = %q\ntopic = \"cards\"\ntoken_env = \"NTFY_TOKEN\"\n", url))
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	ring := func() (*request, notification) {
		waiting := a.asks("level", "echo ran >> runs")
		note := receive(t, "a notification", shown)
		if !strings.Contains(note.Message, "echo ran >> runs") || !strings.Contains(note.Message, waiting.card.ID) || strings.Contains(fmt.Sprint(note), marker) {
			t.Fatalf("the phone shows %+v", note)
		}
		return waiting, note
	}
	ends := func(waiting *request, note notification, state wire.CardState, by string) outcome {
		c.requireCard(waiting.card.ID, state, by)
		if id := receive(t, "a withdrawal", withdrawn); id != note.SequenceID {
			t.Errorf("%s was withdrawn in place of %s", id, note.SequenceID)
		}
		return waiting.wait()
	}

	waiting, first := ring()
	first.tap(t, "Allow")
	ends(waiting, first, wire.CardAllowed, "phone").ok()

	waiting, second := ring()
	first.tap(t, "Allow")
	second.tap(t, "Deny")
	ends(waiting, second, wire.CardDenied, "phone").refusedBy("level")

	waiting, third := ring()
	ends(waiting.decide(wire.AnswerDeny), third, wire.CardDenied, "person")
	third.tap(t, "Allow")
	a.run("printenv NTFY_TOKEN; cat runs").prints("ran\n")
}

func TestAModelAllowsOnlyOrdinaryCommands(t *testing.T) {
	u := newUser(t)
	u.write(".env", marker)
	var questions transcript
	url := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		verdict := `{"verdict":"allow"}`
		switch question := string(body); {
		case r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer made-up":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(question, "touch doubtful"):
			verdict = `{"verdict":"unsure"}`
		case strings.Contains(question, "touch garbled"):
			verdict = "Sure, allow it."
		}
		fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", "content": %q}, "finish_reason": "stop"}]}`, verdict)
		fmt.Fprintln(&questions, string(body))
	}))
	u.env = append(u.env, "MODEL_KEY=made-up")
	u.configure(fmt.Sprintf("[rules]\ndeny = [\"touch denied\"]\n[approvers.classifier]\nurl = \"%s/v1\"\nmodel = \"small\"\nkey_env = \"MODEL_KEY\"\n", url))
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	a.run("touch denied").refusedBy("deny-rule")
	waiting := []*request{
		a.asks("harmful", "rm README"), a.asks("secret-file", "cat .env"), a.asks("steering-file", "touch .envrc"), a.asks("instruction-file", "touch AGENTS.md"),
		a.asks("git-in-place", "git tag v1"), a.asks("level", wire.WriteFile{Path: "written"}), a.asks("hidden-characters", "touch \u202e"),
		a.asks("level", "touch doubtful"),
	}
	until := follow(t, c.person)
	waiting = append(waiting, a.asks("level", "touch garbled"))
	until(wire.EventApproverFailed)
	c.answered(a, "touch routine", wire.CardAllowed, "classifier").ok()
	eventually(t, "the model has had three questions", func() bool { return strings.Count(questions.String(), `"small"`) >= 3 })
	for _, r := range waiting {
		r.deny()
	}
	u.sh("ls -A").prints(".env\n.git\nREADME\nroutine\n").require(strings.Count(questions.String(), `"small"`) == 3, "three questions, not %s,", questions.String())
}
