package orchestrator

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

const (
	usualFetchTime = 30 * time.Second
	// fetchRoom is how many bytes of replies one workspace may be fetching at once. More fetches wait.
	fetchRoom = 40 << 20
)

// maskMargin is fetched beyond the limit, so that the cut comes after masking and leaves no start of a secret.
const maskMargin = 8 * wire.MaxSecretBytes

// Fetch makes a web request under the turn's grants. A host that has none raises a card, as it does for a command.
func (o *Orchestrator) Fetch(ctx context.Context, caller Caller, r wire.NewFetch) (wire.Fetched, error) {
	t := caller.turn
	if t == nil {
		return wire.Fetched{}, errNoTurn
	}
	address, err := url.Parse(strings.TrimSpace(r.URL))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return wire.Fetched{}, fault.Invalid.Errorf("%.200q is not a web address; write it in full, as in https://example.com/page", t.workspace.masker.text(r.URL))
	}
	view, err := o.currentView(t)
	if err != nil {
		return wire.Fetched{}, err
	}
	limit := min(cmp.Or(r.MaxBytes, view.Rules.Limits.OutputBytes), wire.MaxFetchBytes)
	request := netpolicy.FetchRequest{
		Method: cmp.Or(r.Method, http.MethodGet), URL: address.String(), Header: http.Header{}, Body: []byte(r.Body),
		MaxBytes: limit + maskMargin, Timeout: cmp.Or(seconds(r.TimeoutS), usualFetchTime),
	}
	for name, value := range r.Headers {
		request.Header.Add(name, value)
	}
	asked := wire.Action{Action: wire.ActionFetch, Host: address.Hostname(), Request: request.Method + " " + address.Redacted()}
	a := &action{
		room: &reservation{of: t.workspace.fetching, size: request.MaxBytes},
		turn: t, view: view, size: len(r.Body), cardKind: wire.CardNetwork, info: wire.Command{Action: asked.Action, Command: asked.Request},
		shown: func() wire.Action { return asked },
		judge: func(*policy.Policy) (policy.Verdict, error) { return alreadyGranted(), nil },
	}
	if err := o.submit(ctx, a, t.life); err != nil {
		return wire.Fetched{}, err
	}
	var reply *netpolicy.FetchReply
	if err = o.permitted(a); err == nil {
		unlisten := context.AfterFunc(ctx, func() { a.life.cancel(sandbox.StopOf(ctx)) })
		defer a.room.close()
		if err = a.room.take(a.life.ctx); err == nil {
			request.Tag = a
			reply, err = t.link.session.Fetch(a.life.ctx, request)
		}
		unlisten()
		t.link.leave(a)
	}
	ended := o.conclude(a, describeFetchEnd(a, err))
	fetched := wire.Fetched{ID: ended.ID, Status: ended.Status, Reason: ended.Reason, Permission: ended.Permission}
	if err == nil && ended.Status == wire.StatusDone {
		fetched.Result = t.workspace.masker.reply(reply, int(limit))
		o.frameReply(a, fetched.Result)
	} else if ended.Status == wire.StatusDone { // The error may quote the server.
		o.scanLater(t.workspace, aboutAction(a), reading{source: "the error of " + asked.Request, text: ended.Reason})
	}
	return fetched, nil
}

// describeFetchEnd makes a result of every failure, as a command's would be.
func describeFetchEnd(a *action, failure error) wire.Command {
	_, explained := errors.AsType[*refusal](failure)
	if tripped := a.trouble.canaryRefusal(); tripped != nil {
		failure = tripped
	} else if !explained && errors.Is(failure, fault.Refused) {
		failure = &refusal{cmp.Or(a.trouble.last(), wire.Reason{Rule: "network", Why: failure.Error()})}
	} else if failure != nil && a.life.ctx.Err() != nil {
		failure = context.Canceled
	}
	ended, failure := describeEndOf(a, failure)
	if errors.Is(failure, netpolicy.ErrTimeout) {
		ended.Status, ended.ExitCode, ended.Limit = wire.StatusTimedOut, new(wire.ExitTimedOut), wire.LimitTime
		ended.Reason += "; if it needs longer, raise timeout_s"
	} else if last := a.trouble.last(); failure != nil && last.Why == a.turn.workspace.masker.text(failure.Error()) {
		ended.Reason = last.String() // which adds the next step
	}
	return ended
}

func (m *masker) reply(r *netpolicy.FetchReply, limit int) *wire.WebReply {
	body := r.Body
	if r.Truncated {
		// Masking makes text shorter, so even the margin's end could show. The cut must split no secret.
		cut := limit
		for _, span := range m.set().Spans(body) {
			if span.Start < cut && cut < span.End {
				cut = span.End
			}
		}
		body = body[:output.WholeRunes(body[:cut])]
	}
	reply := &wire.WebReply{URL: m.text(r.URL), Status: r.Status, Headers: map[string]string{}, Body: m.text(string(body)), Truncated: r.Truncated}
	for name, values := range r.Header {
		reply.Headers[m.text(name)] = m.text(strings.Join(values, ", "))
	}
	if len(reply.Body) > limit {
		reply.Body, reply.Truncated = reply.Body[:output.WholeRunes([]byte(reply.Body[:limit]))], true
	}
	if !utf8.ValidString(reply.Body) || strings.ContainsRune(reply.Body, 0) {
		reply.Body, reply.Encoding = base64.StdEncoding.EncodeToString([]byte(reply.Body)), "base64"
	}
	return reply
}
