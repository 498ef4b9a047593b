package api

import (
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
)

func TestAnAgentsRequestsComeInAFewAtATime(t *testing.T) {
	const waves = 10
	atOnce := max(2, runtime.GOMAXPROCS(0))
	entered, leave := make(chan time.Time), make(chan struct{})
	f := newFixture(t, func(s *server) {
		s.audiences[route{http.MethodGet, "/slow"}] = agents
		s.router.GET("/slow", func(echo.Context) error {
			entered <- time.Now()
			<-leave
			return nil
		})
	})
	turn, _ := f.newTurn()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer close(leave)
	began := time.Now()
	for range waves * atOnce {
		sending.Go(func() { f.send(turn.Token, "GET /slow", "") })
	}
	// None ends, so all get in only because each makes way once it is no longer brief.
	var took time.Duration
	for range waves * atOnce {
		took = max(took, (<-entered).Sub(began))
	}
	if least := (waves - 1) * briefRequest; took < least {
		t.Errorf("all were let in within %v, and not after %v", took, least)
	}
}

func TestAnAgentsStreamsAreCounted(t *testing.T) {
	f := newFixture(t)
	turn, agent := f.newTurn()
	_, other := f.newTurn()
	for range mostStreams - 1 {
		events, err := agent.Events(t.Context(), 0)
		must(t, err)
		t.Cleanup(func() { events.Close() })
	}
	last, err := agent.Events(t.Context(), 0)
	must(t, err)
	refused, err := http.DefaultTransport.RoundTrip(f.request(t.Context(), turn.Token, "GET "+eventsPath, nil))
	if must(t, err); refused.StatusCode == http.StatusOK {
		t.Fatal("one stream too many was opened")
	}
	wantProblem(t, "one more", f.read(refused), http.StatusTooManyRequests, "Close one")
	others, err := other.Events(t.Context(), 0)
	must(t, err)
	must(t, others.Close())
	must(t, last.Close())
	eventually(t, "a closed stream makes room", func() bool {
		events, err := agent.Events(t.Context(), 0)
		return err == nil && events.Close() == nil
	})
}
