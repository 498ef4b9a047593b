package api

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func eventsUntil(t *testing.T, events *client.Events, last wire.EventType) (seen []wire.Event) {
	t.Helper()
	for len(seen) == 0 || seen[len(seen)-1].Type != last {
		event, err := events.Next()
		must(t, err)
		seen = append(seen, event)
	}
	return seen
}

func TestEventsResumeAndStayInTheirWorkspace(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	turn, agent := f.newTurn()
	_, other := f.newTurn()
	events, err := agent.Events(ctx, 0)
	must(t, err)
	defer events.Close()
	_, err = other.Execute(ctx, wire.NewCommand{Command: "echo theirs"})
	must(t, err)
	_, err = agent.Execute(ctx, wire.NewCommand{Command: `printf 'mine\n\ndata: x\r'`})
	must(t, err)

	seen := eventsUntil(t, events, wire.EventCommandEnded)
	var output strings.Builder
	for _, event := range seen[1:] {
		output.WriteString(event.Text)
	}
	if seen[0].Workspace != turn.Workspace || output.String() != "mine\n\ndata: x\r" {
		t.Fatalf("the agent saw %+v", seen)
	}
	resumed, err := f.person.Events(ctx, seen[0].ID)
	must(t, err)
	defer resumed.Close()
	if again := eventsUntil(t, resumed, wire.EventCommandEnded); !slices.EqualFunc(again, seen[1:], func(a, b wire.Event) bool { return a.ID == b.ID }) {
		t.Errorf("resuming gave %+v", again)
	}

	_, err = f.person.EndTurn(ctx, turn.ID)
	for err == nil {
		_, err = events.Next()
	}
	if !errors.Is(err, io.EOF) {
		t.Errorf("the end of the turn gave %v", err)
	}
}

func TestEventsHaveIDsAndKeepAlives(t *testing.T) {
	f := newFixture(t, func(s *server) { s.pace.keepAlive = 10 * time.Millisecond })
	response, err := http.DefaultTransport.RoundTrip(f.request(t.Context(), f.key, "GET /v1/events", nil))
	must(t, err)
	defer response.Body.Close()
	if got := response.Header.Get("Content-Type"); got != "text/event-stream" {
		t.Errorf("the type is %q", got)
	}
	f.newTurn()
	lines := bufio.NewScanner(response.Body)
	for _, want := range []string{"id: ", "event: workspace.created", "data: {", ": alive"} {
		for lines.Scan() && !strings.HasPrefix(lines.Text(), want) { //nolint:revive // The condition does the work.
		}
		must(t, lines.Err())
	}
}

func TestAStalledReaderIsDropped(t *testing.T) {
	var dropped atomic.Bool
	f := newFixture(t, func(s *server) {
		s.pace.stall = 50 * time.Millisecond
		s.router.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				defer dropped.CompareAndSwap(false, c.Path() == "/v1/events")
				return next(c)
			}
		})
	})
	_, agent := f.newTurn()
	events, err := agent.Events(t.Context(), 0)
	must(t, err)
	defer events.Close()
	eventually(t, "the reader is dropped", func() bool {
		_, err := agent.Execute(t.Context(), wire.NewCommand{Command: "head -c 50000 /dev/zero"})
		must(t, err)
		return dropped.Load()
	})
}
