package api

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

var errBodyTooLarge = fault.TooLarge.Errorf("the request is larger than %d MiB. Send less, or put the data in a file of the project", wire.MaxRequestBytes>>20)

type callerKey struct{}

// callerOf returns who sent the request. Before admit, that is nobody.
func callerOf(ctx context.Context) orchestrator.Caller {
	caller, _ := ctx.Value(callerKey{}).(orchestrator.Caller)
	return caller
}

// admit makes every check that needs only the headers.
func (s *server) admit(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		if r.Method == http.MethodPost && c.Path() == deliveriesPath {
			return s.admitDelivery(c, next)
		}
		if err := s.checkSite(r); err != nil {
			return err
		}
		if s.audiences[route{r.Method, c.Path()}] == strangers {
			return admitStranger(c, next)
		}
		caller, valid, err := s.authenticate(r.Header.Get(echo.HeaderAuthorization))
		if err != nil {
			return err
		}
		caller.NoteIn(r.Context())
		if err := s.checkAudience(route{r.Method, c.Path()}, caller); err != nil {
			return err
		}
		if r.ContentLength > wire.MaxRequestBytes {
			return errBodyTooLarge
		}
		// Every body is JSON, though curl -d calls it a form. A real form
		// cannot get here: it has no way to set Authorization.
		r.Header.Del(echo.HeaderContentType)
		ctx := context.WithValue(r.Context(), callerKey{}, caller)
		if valid != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(valid, cancel)()
		}
		c.SetRequest(r.WithContext(ctx))
		return next(c)
	}
}

// serves tells a route that a caller may not use from one that is not there.
func (s *server) serves(asked route) bool {
	return slices.ContainsFunc(s.router.Routes(), func(r *echo.Route) bool {
		return route{r.Method, r.Path} == asked
	})
}

// checkSite stops web pages: Origin gives away another site's script, and
// Host a name that was rebound to 127.0.0.1.
func (s *server) checkSite(r *http.Request) error {
	if !slices.Contains(s.hosts, strings.ToLower(r.Host)) {
		return fault.Refused.Errorf("the Host header does not name this controller. Call it as %s", s.url)
	}
	for _, origin := range r.Header[echo.HeaderOrigin] {
		if host, ok := strings.CutPrefix(origin, "http://"); !ok || !slices.Contains(s.hosts, host) {
			return fault.Refused.Errorf("pages of other sites may not call this controller. Call it from a program, with no Origin header")
		}
	}
	return nil
}

func loopbackURL(port int) string { return "http://127.0.0.1:" + strconv.Itoa(port) }

// loopbackHosts leaves out [::1], where another program may have the same port.
func loopbackHosts(port int) []string {
	suffix := ":" + strconv.Itoa(port)
	hosts := []string{"127.0.0.1" + suffix, "localhost" + suffix}
	if port == 80 {
		hosts = append(hosts, "127.0.0.1", "localhost")
	}
	return hosts
}

// authenticate sets valid for a browser's key, whose requests end with it.
func (s *server) authenticate(authorization string) (_ orchestrator.Caller, valid context.Context, _ error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return orchestrator.Caller{}, nil, fault.Unauthorized.Errorf("the request has no key. Send the header Authorization: Bearer, with a turn token, a key, or the page key from the file that koloni up names")
	}
	if subtle.ConstantTimeCompare([]byte(token), s.key) == 1 {
		return orchestrator.Person, nil, nil
	}
	caller, err := s.orchestrator.Authenticate(token)
	if err != nil {
		if valid = s.door.admit(token); valid != nil {
			return orchestrator.Person, valid, nil
		}
	}
	return caller, nil, err
}
