package github

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxRefusals bounds the tries, since GitHub may ban a client that goes on.
const maxRefusals = 6

// TimeAfterWait is what a wait must leave before the context's deadline, for the work that follows.
const TimeAfterWait = 10 * time.Minute

// A rateLimit is a refusal that passes.
type rateLimit struct {
	error
	wait time.Duration
}

func (l rateLimit) Unwrap() error { return l.error }

// patiently calls try again after each rate limit that it meets, if the client is Patient.
func (c Client) patiently(ctx context.Context, try func() error) error {
	for refusals := 0; ; refusals++ {
		err := try()
		if limit, is := errors.AsType[rateLimit](err); !is || !c.Patient || !limit.waitOut(ctx, refusals) {
			return err
		}
	}
}

// waitOut reports whether to try again. Each earlier refusal doubles the wait, as GitHub asks.
func (l rateLimit) waitOut(ctx context.Context, refusals int) bool {
	wait := max(l.wait, min(l.wait, time.Minute)<<refusals)
	if deadline, has := ctx.Deadline(); refusals >= maxRefusals || has && time.Until(deadline) < wait+TimeAfterWait {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// rateLimitWait says whether a rate limit was met, and how long it lasts.
func rateLimitWait(response *http.Response, said complaint) (wait time.Duration, isLimited bool) {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return 0, false
	}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(max(seconds, 1)) * time.Second, true
	}
	if reset, err := strconv.ParseInt(response.Header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && response.Header.Get("X-Ratelimit-Remaining") == "0" {
		return time.Duration(max(reset-time.Now().Unix(), 1)) * time.Second, true
	}
	return time.Minute, response.StatusCode == http.StatusTooManyRequests || strings.Contains(said.Message, "rate limit")
}
