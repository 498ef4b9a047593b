package api

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// keyless are the only routes that need no key.
var keyless = []string{"GET /", "GET /page/*", "POST /v1/page/pairings", "POST /v1/page/challenges", "POST /v1/page/keys"}

// isOpen also counts the route that takes a signature in the place of a key.
func isOpen(line string) bool {
	return slices.Contains(keyless, line) || line == "POST "+deliveriesPath
}

// routes returns a request line for each of the other routes.
func (f *fixture) routes() (lines []string) {
	for _, r := range f.server.router.Routes() {
		if line := r.Method + " " + r.Path; !isOpen(line) {
			lines = append(lines, strings.ReplaceAll(line, ":id", "x"))
		}
	}
	return lines
}

func TestEveryRequestNeedsAKey(t *testing.T) {
	f := newFixture(t)
	ended, agent := f.newTurn()
	_, err := agent.EndTurn(t.Context(), ended.ID)
	must(t, err)
	for _, line := range append(f.routes(), "POST /", "GET /nowhere", "PUT /v1/status", "OPTIONS /v1/commands") {
		for _, token := range []string{"", "made-up", f.key[:len(f.key)-1], f.key + "x", ended.Token} {
			a := f.send(token, line, "")
			wantProblem(t, line, a, http.StatusUnauthorized, "")
			if a.header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s: no challenge", line)
			}
		}
	}
	wantProblem(t, "another scheme", f.send("", "GET /v1/status", "", "Authorization: Basic "+f.key), http.StatusUnauthorized, "Bearer")
}

func TestAnAgentCannotReachAnotherWorkspace(t *testing.T) {
	f := newFixture(t)
	mine, _ := f.newTurn()
	theirs, other := f.newTurn()
	command, err := other.Execute(t.Context(), wire.NewCommand{Command: "sleep 100", Background: true})
	must(t, err)
	for _, line := range []string{
		"GET /v1/workspaces/" + theirs.Workspace, "DELETE /v1/turns/" + theirs.ID,
		"GET /v1/commands/" + command.ID, "DELETE /v1/commands/" + command.ID,
	} {
		wantProblem(t, line, f.send(mine.Token, line, ""), http.StatusNotFound, "")
	}
	if a := f.send(mine.Token, "GET /v1/commands?workspace="+theirs.Workspace, ""); strings.Contains(a.body, command.ID) {
		t.Errorf("the record showed %s", a.body)
	}
}

func TestOtherSitesAreRefused(t *testing.T) {
	f := newFixture(t)
	port := f.server.url[strings.LastIndex(f.server.url, ":"):]
	for header, allowed := range map[string]bool{
		"Host: localhost" + port:                       true,
		"Host: LOCALHOST" + port:                       true,
		"Host: localhost":                              false,
		"Host: 127.0.0.1:1":                            false,
		"Host: rebound.example" + port:                 false,
		"Host: localhost.example" + port:               false,
		"Origin: " + f.server.url:                      true,
		"Origin: http://localhost" + port:              true,
		"Origin: http://localhost:1":                   false,
		"Origin: https://localhost" + port:             false,
		"Origin: http://localhost" + port + ".example": false,
		"Origin: null":                                 false,
		"Origin: ":                                     false,
	} {
		if a := f.send(f.key, "GET /v1/status", "", header); !allowed {
			wantProblem(t, header, a, http.StatusForbidden, "controller")
		} else if a.status != http.StatusOK {
			t.Errorf("%s: %s", header, a.body)
		}
	}
}

func TestARefusalDoesNotWaitForTheBody(t *testing.T) {
	f := newFixture(t)
	turn, _ := f.newTurn()
	host := f.server.hosts[0]
	for _, c := range []struct {
		line, token    string
		length, status int
	}{
		{"POST /v1/workspaces", "made-up", 100, http.StatusUnauthorized},
		{"OPTIONS *", "made-up", 100, http.StatusUnauthorized},
		{"POST /v1/workspaces", turn.Token, 100, http.StatusForbidden},
		{"POST /v1/workspaces", f.key, wire.MaxRequestBytes + 1, http.StatusRequestEntityTooLarge},
	} {
		conn, err := net.Dial("tcp", host)
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(bodyTimeout/2)))
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nIdempotency-Key: k\r\nContent-Length: %d\r\n\r\n", c.line, host, c.token, c.length)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		wantProblem(t, c.line, f.read(response), c.status, "")
		conn.Close()
	}
}

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	listener, err := listen(0)
	must(t, err)
	defer listener.Close()
	if ip := listener.Addr().(*net.TCPAddr).IP; ip.String() != "127.0.0.1" {
		t.Errorf("listening on %v", ip)
	}
}
