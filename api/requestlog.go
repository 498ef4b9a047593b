package api

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/internal/logs"
)

// logRequest gives each request an id, which its reply and its lines in the log share.
// It logs the route, since the path and the query are the caller's text.
func (s *server) logRequest(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		id, r, began := "req_"+strings.ToLower(rand.Text()[:16]), c.Request(), time.Now()
		ctx := logs.WithScope(r.Context(), id)
		c.SetRequest(r.WithContext(ctx))
		c.Response().Header().Set(echo.HeaderXRequestID, id)
		if err := next(c); err != nil {
			c.Error(err)
		}
		s.tally.CountReply(c.Response().Status)
		if s.options.Log.Enabled(ctx, slog.LevelDebug) {
			asked := "none"
			if s.serves(route{r.Method, c.Path()}) {
				asked = r.Method + " " + c.Path()
			}
			s.options.Log.DebugContext(ctx, "request", "route", asked, "status", c.Response().Status, "duration_ms", float64(time.Since(began).Microseconds())/1000)
		}
		return nil
	}
}
