package api

import (
	"bufio"
	"net/http"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestAQuietStreamHasNoOutput(t *testing.T) {
	f := newFixture(t)
	_, agent := f.newTurn()
	response, err := http.DefaultTransport.RoundTrip(f.request(t.Context(), f.key, "GET /v1/events?quiet=true", nil))
	must(t, err)
	defer response.Body.Close()
	result, err := agent.Execute(t.Context(), wire.NewCommand{Command: "echo loud"})
	must(t, err)
	if result.Stdout != "loud\n" {
		t.Fatalf("the command gave %+v", result)
	}

	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		switch lines.Text() {
		case "event: command.output":
			t.Fatal("the stream has output")
		case "event: command.ended":
			return
		}
	}
	t.Fatal("the stream lacks the command's end")
}
