package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func question(id string) string { return "Allow " + shortID(id) + "?" }

func TestWatchTakesEachAnswer(t *testing.T) {
	f := newFixture(t).up()
	first := f.raise("touch first")
	w := f.terminal("watch")
	w.expect("touch first", "trial run", question(first))
	w.press("y")
	w.expect("allowed by person")

	id := f.raise("mkdir second")
	w.expect("a  yes, and always", question(id))
	w.press("a")
	w.expect("allowed by person", "`mkdir`")
	if f.wantCard(id, wire.CardAllowed).Rule == "" {
		t.Error("no rule was made")
	}

	id = f.raise("touch third")
	w.expect(question(id))
	w.press("s")
	w.expect("skipped")
	f.wantCard(id, wire.CardPending)
	w.press("r")
	w.expect("touch third", question(id))
	w.press("m")
	w.expect("tell the agent")
	w.press("yes, but not thix\x7fs one\r")
	w.expect("denied by person")
	if card := f.wantCard(id, wire.CardDenied); card.Message != "yes, but not this one" {
		t.Errorf("the message is %q", card.Message)
	}

	id = f.raise("touch fourth")
	w.expect(question(id))
	w.press("n")
	w.expect("denied by person")
	w.press("q")
	w.exits(0)
	if !strings.Contains(w.String(), "\x1b[1m") {
		t.Error("there is no colour")
	}
}

func TestWorkspacesTakeTurnsInWatch(t *testing.T) {
	f := newFixture(t).up()
	first, second := f.raise("touch first"), f.raise("touch second")
	other := f.startTurn().raise("touch other")
	w := f.terminal("watch")
	for _, id := range []string{first, other, second} {
		w.expect(question(id))
		f.decide(id, wire.AnswerDeny)
	}
}

func TestAKeyForOneCardNeverAnswersTheNext(t *testing.T) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		f := newFixture(t).up()
		first, second := f.raise("touch first"), f.raise("rm second")
		w := f.terminal("watch")
		w.expect(question(first))

		replaced := time.Now()
		f.decide(first, wire.AnswerDeny)
		w.expect("denied by person", "rm second", "q  quit")
		w.press("y")
		if time.Since(replaced) >= moment {
			f.down() // So late a key is an answer, and shows nothing.
			continue
		}
		w.expect(question(second))
		w.press("n")
		w.expect("outcome")
		f.wantCard(second, wire.CardDenied)
		return
	}
	t.Fatal("the next card never came in time to type within the moment")
}

func TestAPasteOrAnArrowIsNoAnswer(t *testing.T) {
	f := newFixture(t).up()
	// A file's card has no trial, whose arrival would put the question again.
	go func() { _, _ = f.agent.WriteFile(t.Context(), wire.WriteFile{Path: "new", Content: "text\n"}) }()
	w := f.terminal("watch")
	w.expect("+text", "Allow ")
	for _, keys := range []string{"yes", "\x1b[A", "o"} {
		w.press(keys)
		w.expect("Allow ")
	}
	w.press("n")
	w.expect("denied by person")
}

func TestKeysTypedBeforeACardAnswerNothing(t *testing.T) {
	f := newFixture(t).up()
	w := f.terminal("watch")
	w.expect("watching")
	w.press("y")
	id := f.raise("rm early")
	w.expect(question(id))
	w.press("n")
	w.expect("outcome")
	f.wantCard(id, wire.CardDenied)
}

func TestTheRestOfAMessageAnswersNothing(t *testing.T) {
	f := newFixture(t).up()
	first, second := f.raise("touch first"), f.raise("rm second")
	w := f.terminal("watch")
	w.expect(question(first))
	w.press("m")
	w.expect("tell the agent")
	f.decide(first, wire.AnswerAllow)
	w.expect("allowed by person", "Press Enter")
	w.press("y\r")
	w.expect(question(second))
	f.wantCard(second, wire.CardPending)
}

func TestWatchEndsCleanly(t *testing.T) {
	f := newFixture(t).up()
	t.Setenv("NO_COLOR", "1")
	id := f.raise("touch waits")
	for _, end := range []func(*session){
		func(w *session) { w.press("\x03") },
		func(w *session) { w.press("\x1c") },
		func(w *session) { must(t, w.cmd.Process.Signal(syscall.SIGTERM)) },
	} {
		w := f.terminal("watch")
		w.expect(question(id))
		end(w)
		w.exits(0)
	}
	w := f.terminal("watch")
	w.expect(question(id))
	f.down()
	w.expect("the controller has stopped")
	w.exits(wire.ExitFailed)
	if strings.Contains(strings.ReplaceAll(w.String(), "\x1b[K", ""), "\x1b") {
		t.Errorf("NO_COLOR gave %q", w)
	}
	_, said := f.koloni(wire.ExitFailed, "watch")
	wantInOrder(t, said, "koloni up")
}

func TestWatchWithNoTerminalOnlyPrints(t *testing.T) {
	f := newFixture(t).up()
	first := f.raise("touch first")
	lines := &session{t: t}
	cmd := f.command("watch", "--json")
	cmd.Stdin, cmd.Stdout = strings.NewReader("y\n"), lines
	asJSON, asText, elsewhere := f.start(cmd), f.start(f.command("watch")), f.start(f.command("watch", "--project", t.TempDir()))
	lines.expect(first)
	asText.expect("touch first")
	elsewhere.expect("printing cards")
	second := f.raise("touch second")
	lines.expect(second, "\n")
	asText.expect("touch second", "koloni approve "+shortID(second))
	f.wantCard(first, wire.CardPending)
	f.down()
	asJSON.exits(wire.ExitFailed)
	elsewhere.exits(wire.ExitFailed)
	for line := range strings.Lines(lines.String()) {
		must(t, json.Unmarshal([]byte(line), new(wire.Card)))
	}
	if strings.Count(lines.String(), "\n") != 2 || strings.Contains(elsewhere.String(), "touch") {
		t.Errorf("got %s, and for another project %s", lines, elsewhere)
	}
}

// A real controller loses events only under a flood, so this one is scripted.
func TestTheFeedMakesUpForLostEvents(t *testing.T) {
	lists := []string{
		`{"items": [{"id": "b"}], "next": "more"}`, `{"items": [{"id": "a"}]}`,
		`{"items": [{"id": "c"}, {"id": "b"}]}`, // after the gap
		`{"items": [{"id": "d"}, {"id": "c"}]}`, // after the stream was dropped
	}
	streams := []string{`data: {"type": "card.raised", "card": "b"}` + "\n\n" + `data: {"type": "gap"}` + "\n\n", ""}
	var listed, streamed atomic.Int32
	controller := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		script, used := lists, &listed
		if r.URL.Path == "/v1/events" {
			script, used = streams, &streamed
		}
		if n := int(used.Add(1)); n <= len(script) {
			_, _ = io.WriteString(w, script[n-1])
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer controller.Close()
	news, err := followCards(t.Context(), client.New(controller.URL, "made-up"), "")
	must(t, err)
	var got strings.Builder
	for event := range news {
		fmt.Fprint(&got, strings.TrimPrefix(string(event.Type), "card."), " ", event.Card, ", ")
	}
	if want := "raised a, raised b, ended a, raised c, ended b, raised d, "; got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
	}
}
