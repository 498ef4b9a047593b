package agents

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
)

func TestALateInterruptSparesTheNextTurn(t *testing.T) {
	turns := &conversation{workspace: "w", started: make(chan []byte, 1)}
	controller := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && len(turns.started) == 0 {
			t.Error("a turn starts, and the watcher has not been told")
		}
		fmt.Fprint(w, `{"id": "turn_1"}`)
	}))
	defer controller.Close()
	turns.person = client.New(controller.URL, "made-up")
	must(t, turns.start(t.Context(), nil))
	if must(t, turns.endSeen(t.Context())); turns.live == "" {
		t.Fatal("an interrupt ended a turn that the watcher had not heard of")
	}
	<-turns.started
	if must(t, turns.endSeen(t.Context())); turns.live != "" {
		t.Fatal("an interrupt left its turn live")
	}
}

func TestAStartThatItsClientGaveUpOnIsEnded(t *testing.T) {
	hook, launch := net.Pipe()
	go func() {
		defer hook.Close()
		_ = json.NewEncoder(hook).Encode(mark{Edge: Start})
	}()
	var heard []Edge
	answer(launch, func(m mark) error { heard = append(heard, m.Edge); return nil })
	if !slices.Equal(heard, []Edge{Start, End}) {
		t.Errorf("heard %q", heard)
	}
}
