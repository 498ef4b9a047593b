package api

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/web"
)

const (
	pageIndex = "index.html"
	// pagePolicy lets the page load its own files and call its own controller. With
	// trusted types and no policy for them, no string can become markup or script.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// guardReplies keeps a browser from storing a reply, or taking it for what it is not.
func guardReplies(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		header := c.Response().Header()
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Set(echo.HeaderCacheControl, "no-store")
		return next(c)
	}
}

func (s *server) addPageFiles() {
	for _, pattern := range []string{"/", "/page/*"} {
		s.audiences[route{http.MethodGet, pattern}] = strangers
		s.router.GET(pattern, servePageFile)
	}
}

func servePageFile(c echo.Context) error {
	name := c.Param("*")
	if c.Path() != "/" && (name == "" || name == pageIndex) {
		return echo.ErrNotFound
	}
	name = cmp.Or(name, pageIndex)
	content, err := fs.ReadFile(web.Files, name)
	if err != nil {
		return echo.ErrNotFound
	}
	header := c.Response().Header()
	header.Set(echo.HeaderContentType, pageFileType(name))
	header.Set(echo.HeaderCacheControl, "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(content)))
	header.Set(echo.HeaderContentSecurityPolicy, pagePolicy)
	header.Set(echo.HeaderXFrameOptions, "DENY")
	header.Set(echo.HeaderReferrerPolicy, "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	http.ServeContent(c.Response(), c.Request(), name, time.Time{}, bytes.NewReader(content))
	return nil
}

// pageFileType does without package mime, whose answers depend on the machine's files.
func pageFileType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	case ".png":
		return "image/png"
	}
	return echo.MIMEOctetStream
}
