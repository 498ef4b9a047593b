package api

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	// briefRequest is how long a request is taken to be using a processor. After that it is most likely waiting.
	briefRequest = 20 * time.Millisecond
	// mostStreams is how many streams of events one agent may have open.
	mostStreams = 16
)

// A pacer keeps an agent that sends hundreds of requests at once from having hundreds of shares of the processors.
type pacer struct{ brief, streams chan struct{} }

// pacers holds one for each agent's token, by its life.
type pacers struct{ byToken sync.Map }

func (all *pacers) of(life context.Context) *pacer {
	p, known := all.byToken.Load(life)
	if !known {
		fresh := &pacer{brief: make(chan struct{}, max(2, runtime.GOMAXPROCS(0))), streams: make(chan struct{}, mostStreams)}
		if p, known = all.byToken.LoadOrStore(life, fresh); !known {
			context.AfterFunc(life, func() { all.byToken.Delete(life) })
		}
	}
	return p.(*pacer)
}

// paceAgents lets in an agent's next request when one of its last few has ended, or is no longer brief.
func (all *pacers) paceAgents(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx := c.Request().Context()
		life := callerOf(ctx).TokenLife()
		if life == nil || c.Path() == mcpPath { // An MCP call makes requests of its own, which come through here.
			return next(c)
		}
		p := all.of(life)
		if c.Path() == eventsPath {
			select {
			case p.streams <- struct{}{}:
				defer func() { <-p.streams }()
			default:
				return fault.Busy.Errorf("this token has %d streams of events open, which is the limit. Close one", mostStreams)
			}
		}
		select {
		case p.brief <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		timer := time.AfterFunc(briefRequest, func() { <-p.brief })
		defer func() {
			if timer.Stop() {
				<-p.brief
			}
		}()
		return next(c)
	}
}
