package api

import (
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
)

// dropStalled frees a reply, or a stream, whose reader has stopped reading.
func (s *server) dropStalled(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		reply := c.Response()
		if _, hasSocket := reply.Writer.(deadliner); hasSocket {
			w := impatientWriter{reply.Writer, s.pace.stall}
			reply.Writer = w
			defer w.wait() // for the end of a stream that has been idle
		}
		return next(c)
	}
}

type deadliner interface{ SetWriteDeadline(time.Time) error }

// An impatientWriter gives each write so long. There is no limit on the whole, since a reply waits for its command.
type impatientWriter struct {
	http.ResponseWriter
	patience time.Duration
}

func (w impatientWriter) wait() {
	_ = w.ResponseWriter.(deadliner).SetWriteDeadline(time.Now().Add(w.patience)) // If it fails, so does the write.
}

func (w impatientWriter) Write(p []byte) (int, error) {
	w.wait()
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w impatientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
