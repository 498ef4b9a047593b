package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

// failed stands for an error that has no class.
const failed fault.Class = "failed"

var statuses = map[fault.Class]int{
	fault.Invalid:      http.StatusBadRequest,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.Refused:      http.StatusForbidden,
	fault.NotFound:     http.StatusNotFound,
	fault.Conflict:     http.StatusConflict,
	fault.TooLarge:     http.StatusRequestEntityTooLarge,
	fault.Busy:         http.StatusTooManyRequests,
	fault.Unavailable:  http.StatusServiceUnavailable,
	failed:             http.StatusInternalServerError,
}

// A reply never repeats much of what was sent.
const (
	maxDetailBytes    = 4096
	maxComplaints     = 5
	maxComplaintBytes = 200
)

func newProblem(class fault.Class, detail string) *wire.Problem {
	status := statuses[class]
	return &wire.Problem{Title: http.StatusText(status), Status: status, Detail: shorten(detail, maxDetailBytes), Code: string(class)}
}

// problem returns what the caller is told about err.
func (s *server) problem(ctx context.Context, err error) *wire.Problem {
	if fault.ClassOf(err) == "" && fault.IsDiskFull(err) && !callerOf(ctx).IsPerson() {
		return newProblem(fault.Unavailable, "a disk that koloni writes to is full. Ask the person to free some space, and try again")
	}
	err = fault.ExplainFullDisk(err)
	text := callerOf(ctx).Mask(err.Error()) // It may repeat what was sent.
	if class := fault.ClassOf(err); class != "" {
		problem := newProblem(class, text)
		if refused, is := errors.AsType[*orchestrator.GateError](err); is {
			rest := refused.Gate
			problem.Findings, problem.Gate, rest.Findings = rest.Findings, &rest, []wire.Finding{}
		}
		return problem
	}
	if ctx.Err() == nil {
		s.options.Log.ErrorContext(ctx, "a request failed", "error", s.orchestrator.MaskAll(text))
	}
	// Nobody wrote this message for an agent, and it may name the host's files.
	if !callerOf(ctx).IsPerson() {
		return newProblem(failed, "koloni failed, and the controller has printed why. Ask the person to look there, or to run: koloni doctor")
	}
	return newProblem(failed, text+". For what may be wrong, run: koloni doctor")
}

// writeProblem answers the errors of the router and its middleware.
func (s *server) writeProblem(err error, c echo.Context) {
	r, w := c.Request(), c.Response()
	var problem *wire.Problem
	switch {
	case errors.Is(err, echo.ErrNotFound):
		problem = newProblem(fault.NotFound, "there is no such route. See GET /v1/openapi.json for those that exist")
	case errors.Is(err, echo.ErrMethodNotAllowed):
		problem = newProblem(fault.Invalid, "this path does not take that method. Use one of: "+w.Header().Get(echo.HeaderAllow))
		problem.Status, problem.Title = http.StatusMethodNotAllowed, http.StatusText(http.StatusMethodNotAllowed)
	default:
		problem = s.problem(r.Context(), err)
	}
	if problem.Status == http.StatusUnauthorized {
		w.Header().Set(echo.HeaderWWWAuthenticate, "Bearer")
	}
	if r.ContentLength != 0 {
		// Otherwise net/http waits for the body before it replies.
		w.Header().Set(echo.HeaderConnection, "close")
	}
	w.Header().Set(echo.HeaderContentType, problem.ContentType(""))
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // It fails only if nobody listens.
}

// adviseRetry gives every 429 its Retry-After, whoever writes it.
func adviseRetry(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		reply := c.Response()
		reply.Before(func() {
			if reply.Status == http.StatusTooManyRequests {
				reply.Header().Set(echo.HeaderRetryAfter, "1")
			}
		})
		return next(c)
	}
}

// useProblemsInHuma makes huma's own errors, which are about requests that
// break their schema, look like all others. Huma offers only globals for it.
var useProblemsInHuma = sync.OnceFunc(func() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if status == http.StatusRequestEntityTooLarge {
			return newProblem(fault.TooLarge, errBodyTooLarge.Error())
		}
		if len(causes) > 0 {
			message = "the request is malformed: " + complaints(causes)
		}
		return newProblem(fault.Invalid, message+". See GET /v1/openapi.json for what this route takes")
	}
	huma.NewErrorWithContext = func(ctx huma.Context, status int, message string, causes ...error) huma.StatusError {
		if ctx != nil {
			causes = discreetly(ctx.Operation(), causes)
		}
		return huma.NewError(status, message, causes...)
	}
})

// complaints says where each cause lies and what it is, but not its value.
func complaints(causes []error) string {
	var list []string
	for _, cause := range causes[:min(len(causes), maxComplaints)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			list = append(list, shorten(detail.Location+": "+detail.Message, maxComplaintBytes))
		} else {
			list = append(list, shorten(cause.Error(), maxComplaintBytes))
		}
	}
	if more := len(causes) - len(list); more > 0 {
		list = append(list, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(list, "; ")
}

// shorten cuts out the middle, since a message's end holds the next step.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"…"+text[len(text)-limit/2:], "")
}
