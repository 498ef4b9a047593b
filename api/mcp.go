package api

import (
	"crypto/subtle"
	"log/slog"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/mcp"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator"
)

const mcpPath = "/mcp"

// MCPAlone serves MCP to one turn's token, at a port of some loopback. It has no other route, and takes no key.
func MCPAlone(o *orchestrator.Orchestrator, token string, port int, failures *slog.Logger) (url string, _ http.Handler) {
	s := newServer(o, Options{Version: "unattended", Log: failures}, tokens.NewKey(), port)
	return s.url + mcpPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.EscapedPath() != mcpPath:
			http.NotFound(w, r)
		case subtle.ConstantTimeCompare([]byte(r.Header.Get(echo.HeaderAuthorization)), []byte("Bearer "+token)) != 1:
			http.Error(w, "this takes only its own turn's token", http.StatusUnauthorized)
		default:
			s.router.ServeHTTP(w, r)
		}
	})
}

func (s *server) addMCPRoutes() {
	handler := mcp.NewHandler(mcp.Options{Version: s.options.Version, Log: s.options.Log})
	loopback := client.Over(handlerTransport(func() http.Handler { return s.router }), s.url, "")
	serve := func(c echo.Context) error {
		r := c.Request()
		caller := callerOf(r.Context())
		if caller.IsPerson() {
			return fault.Refused.Errorf("%s needs a turn token, and this is the page key, which no agent may hold. Start a turn and send its token, or use: koloni mcp", mcpPath)
		}
		_, token, _ := strings.Cut(r.Header.Get(echo.HeaderAuthorization), " ")
		agent := mcp.Caller{Agent: loopback.WithToken(token), Life: caller.TokenLife()}
		if caller.InSession() {
			agent.Interrupts = caller.Turn()
		}
		r.Header.Set(echo.HeaderContentType, echo.MIMEApplicationJSON) // which admit took away
		return handler.Serve(c.Response().Writer, r, agent)
	}
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		s.audiences[route{method, mcpPath}] = agents | idle
		s.router.Add(method, mcpPath, serve)
	}
}
