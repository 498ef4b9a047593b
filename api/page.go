package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// maxStrangerBytes is the largest body of a request that has no key.
const maxStrangerBytes = 1 << 10

// A visitor is where a request without a key comes from.
type visitor struct {
	origin        string
	local, remote netip.AddrPort // invalid without a socket
}

type visitorKey struct{}

func visitorOf(ctx context.Context) visitor {
	v, _ := ctx.Value(visitorKey{}).(visitor)
	return v
}

// admitStranger is admit for the routes that need no key.
func admitStranger(c echo.Context, next echo.HandlerFunc) error {
	r := c.Request()
	v := visitor{origin: "http://" + strings.ToLower(r.Host)}
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get(echo.HeaderOrigin)
	// Any site may link to the page. Another port of this machine is another site.
	linked := c.Path() == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	if !linked && site != "" && site != "same-origin" && site != "none" || origin != "" && origin != v.origin {
		return fault.Refused.Errorf("pages of other sites may not call this controller. Open its own with: koloni open")
	}
	// A browser tries localhost at [::1] first, where any user can listen and pass a signature on.
	if port, byName := strings.CutPrefix(v.origin, "http://localhost"); byName && c.Path() == "/" {
		return c.Redirect(http.StatusTemporaryRedirect, "http://127.0.0.1"+port+"/")
	} else if byName {
		return fault.Refused.Errorf("the page is at 127.0.0.1, and not at localhost. Open it with: koloni open")
	}
	if r.ContentLength < 0 || r.ContentLength > maxStrangerBytes {
		return fault.TooLarge.Errorf("a request without a key has at most %d bytes, and gives their number in Content-Length. Send less", maxStrangerBytes)
	}
	r.Header.Del(echo.HeaderContentType)
	r.Header.Del(idempotencyHeader) // The ledger keeps nothing for a stranger.
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		v.local = local.AddrPort()
		v.remote, _ = netip.ParseAddrPort(r.RemoteAddr)
	}
	c.SetRequest(r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
	return next(c)
}

type changeRequest struct {
	ID   string `path:"id" maxLength:"200"`
	Body wire.WorkspaceChange
}

type turnsRequest struct {
	ID     string `path:"id" maxLength:"200"`
	Cursor string `query:"cursor" doc:"The next field of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type placesRequest struct {
	Project string `query:"project" doc:"The absolute path of a project's folder, to add its own."`
}

func (s *server) addPageRoutes() {
	o, d := s.orchestrator, s.door
	s.addPageFiles()
	handle(s, person, "POST /v1/page/codes", "create-page-code", "Get a link that lets one browser in, within a minute",
		func(context.Context, *noInput) (wire.PageCode, error) { return d.newCode(s.url), nil })
	handle(s, strangers, "POST /v1/page/pairings", "pair-browser", "Trade a code for a pairing",
		func(ctx context.Context, in *withBody[wire.NewPairing]) (wire.Pairing, error) {
			return d.pair(visitorOf(ctx), in.Body)
		})
	handle(s, strangers, "POST /v1/page/challenges", "create-challenge", "Get a challenge to sign in with",
		func(context.Context, *noInput) (wire.Challenge, error) {
			return wire.Challenge{Challenge: d.challenges.issue(d.now())}, nil
		})
	handle(s, strangers, "POST /v1/page/keys", "sign-in", "Trade a signed challenge for a key with the person's rights",
		func(ctx context.Context, in *withBody[wire.SignIn]) (wire.BrowserKey, error) {
			return d.signIn(visitorOf(ctx), in.Body)
		})
	handleDelete(s, person, "DELETE /v1/page/pairings/{id}", "sign-out", "Sign a browser out, or all of them with the id all",
		func(_ context.Context, id string) error { return d.signOut(id) })

	handle(s, person, "PATCH /v1/workspaces/{id}", "change-workspace", "Change a workspace's level",
		func(_ context.Context, in *changeRequest) (wire.Workspace, error) {
			return o.SetLevel(in.ID, in.Body.Level)
		})
	handle(s, person|orchestrators|viewers, "GET /v1/workspaces/{id}/turns", "list-turns", "List a workspace's turns, newest first",
		func(ctx context.Context, in *turnsRequest) (wire.Page[wire.Turn], error) {
			return neverNull(o.Turns(callerOf(ctx), in.ID, in.Cursor, in.Limit))
		})
	handle(s, person, "GET /v1/places", "list-places", "List the paths that are blocked, secret or steering",
		func(_ context.Context, in *placesRequest) (wire.Page[wire.Place], error) {
			return onePage(o.Places(in.Project))
		})
}

// PageCode returns a link that lets one browser in, within a minute.
func (c *Controller) PageCode() wire.PageCode { return c.server.door.newCode(c.server.url) }

// AwaitPage reports whether a browser has signed in by the end of ctx. If none could, it does not wait.
func (c *Controller) AwaitPage(ctx context.Context) bool {
	d := c.server.door
	if pairings, _ := d.orchestrator.Pairings(d.now()); len(pairings) == 0 {
		return false
	}
	select {
	case <-d.entered:
		return true
	case <-ctx.Done():
		return false
	}
}
