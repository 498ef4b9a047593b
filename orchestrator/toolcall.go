package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/toolservers"
)

// A toolCall is an action that calls another MCP server's tool.
type toolCall struct {
	action
	spec      serverSpec
	tool      string
	arguments json.RawMessage
	// outgoing is all of the agent's text that would leave, in each form in which a secret could be in it.
	outgoing []byte
	result   wire.ToolResult
}

// CallTool calls a tool of another MCP server. Ending ctx withdraws its card, or cancels it.
func (o *Orchestrator) CallTool(ctx context.Context, caller Caller, r wire.NewToolCall) (wire.ToolResult, error) {
	t := caller.turn
	if t == nil {
		return wire.ToolResult{}, errNoTurn
	}
	c, err := o.newToolCall(t, r)
	if err == nil {
		err = o.submit(ctx, &c.action, t.life)
	}
	if err != nil {
		return wire.ToolResult{}, err
	}
	if err = o.permitted(&c.action); c.holdsCanary() {
		t.link.trip("the MCP server "+c.spec.name, []*action{&c.action})
		err = c.trouble.canaryRefusal()
	} else if err == nil {
		o.recordStart(&c.action)
		unlisten := context.AfterFunc(ctx, func() { c.life.cancel(sandbox.StopOf(ctx)) })
		err = o.sendCall(c)
		unlisten()
	}
	ended, _ := describeEndOf(&c.action, err) // every failure is a result, as a command's would be
	if stop, is := errors.AsType[*sandbox.Stop](err); is && stop.Limit == wire.LimitTime {
		ended.Status, ended.ExitCode, ended.Limit = wire.StatusTimedOut, new(wire.ExitTimedOut), wire.LimitTime
	} else if c.result.Failed {
		ended.ExitCode = new(1)
	}
	ended = o.conclude(&c.action, ended)
	c.result.ID, c.result.Status, c.result.Reason, c.result.Permission = ended.ID, ended.Status, ended.Reason, ended.Permission
	c.result.Failed = ended.Status == wire.StatusDone && *ended.ExitCode != 0
	return c.result, nil
}

func (o *Orchestrator) newToolCall(t *turn, r wire.NewToolCall) (*toolCall, error) {
	arguments, err := toolservers.ParseArguments(r.Arguments)
	if err != nil {
		return nil, err
	}
	view, err := o.currentView(t)
	if err != nil {
		return nil, err
	}
	w := t.workspace
	specs, _ := o.specsOf(w, view.Rules)
	spec, known := specs[r.Server]
	if !known || !toolservers.IsToolName(r.Tool) || w.servers.lacks(r.Server, r.Tool) {
		return nil, fault.NotFound.Errorf("there is no MCP server %q with a tool %q; list the tools again", w.masker.text(r.Server), w.masker.text(r.Tool))
	}
	c := &toolCall{spec: spec, tool: r.Tool, arguments: toolservers.Encode(arguments.Object, "")}
	// Joined with nothing between, they show a secret that is split over several values.
	// The card's spelling is there too, since a mask on the card would hide a part of what is sent.
	shown := string(toolservers.Encode(arguments.Object, "  "))
	if len(shown) > toolservers.MaxArgumentBytes { // Indents can make it many times as long.
		shown = string(c.arguments)
	}
	c.outgoing = []byte(strings.Join(slices.Concat([]string{r.Tool, string(c.arguments), shown, strings.Join(arguments.Values, "")}, arguments.Keys, arguments.Values), "\n"))
	c.turn, c.view, c.size, c.cardKind = t, view, len(c.outgoing), wire.CardTool
	asked := wire.Action{Action: wire.ActionTool, Server: r.Server, Tool: t.link.hideCanary(r.Tool)}
	c.info = wire.Command{Action: asked.Action, Command: asked.Server + " " + asked.Tool}
	// A mask could miss a secret that is split, so arguments that have one are neither shown nor kept.
	if !c.holdsSecret() && !c.holdsCanary() {
		asked.Arguments = shown
		c.info.Command += " " + string(c.arguments)
	}
	c.shown = func() wire.Action { return asked }
	c.judge = func(*policy.Policy) (policy.Verdict, error) { return c.verdictFor(asked), nil }
	return c, nil
}

// lacks reports whether a server that runs has listed its tools, and not this one.
func (all *toolServers) lacks(server, tool string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.latest[server]
	return s != nil && s.isReady() && s.stands(0) && !s.conn.Changed() &&
		!slices.ContainsFunc(s.listing.Load().Items, func(t wire.Tool) bool { return t.Name == tool })
}

func (c *toolCall) holdsSecret() bool {
	return len(c.turn.workspace.masker.set().Spans(c.outgoing)) > 0
}

func (c *toolCall) holdsCanary() bool {
	canary := string(c.turn.link.canary)
	return len(mask.New(mask.Values{Held: []string{canary, strings.ToUpper(canary)}}).Spans(c.outgoing)) > 0
}

func (c *toolCall) verdictFor(asked wire.Action) (v policy.Verdict) {
	matched := asked.Server + " " + asked.Tool
	switch {
	case asked.Arguments == "" || c.holdsSecret():
		return policy.Refuse(wire.Reason{
			Rule: "secret-leaves", Matched: matched, Why: "its arguments hold a secret, or what has the shape of a key",
			Next: "Leave it out. A server that needs a secret gets it from the person, under " + c.spec.section() + " in koloni's settings.",
		})
	case c.spec.Trusted:
		return alreadyGranted()
	}
	v.Ask(wire.Reason{Rule: "untrusted-server", Matched: matched, Why: "the MCP server " + asked.Server + " is not trusted, and would get these arguments"})
	return v
}

// sendCall makes a call that was permitted.
func (o *Orchestrator) sendCall(c *toolCall) error {
	w, rules := c.turn.workspace, c.view.Rules
	specs, client := o.specsOf(w, rules)
	if !reflect.DeepEqual(specs[c.spec.name], c.spec) {
		return errors.New("it was not called, because the server's settings changed while the card waited; call it again")
	}
	s, err := o.toolServer(w, client, rules, c.spec, 0)
	if err != nil {
		return err
	}
	select {
	case <-s.ready:
	case <-c.life.ctx.Done():
		return context.Canceled
	}
	if s.failure != nil {
		c.result.Framed = s.framedFailure
		return errors.New(s.failureReason)
	}
	if err := s.holdFor(c.turn); err != nil {
		return err
	}
	limit := cmp.Or(s.Timeout, rules.Limits.Timeout)
	late := &sandbox.Stop{Limit: wire.LimitTime, Reason: fmt.Sprintf("the call was cancelled at its time limit of %v; if it needs longer, ask the person to raise timeout under %s", limit, s.section())}
	ctx, cancel := context.WithTimeoutCause(c.life.ctx, limit, late)
	defer cancel()
	result, err := s.conn.Call(ctx, c.tool, c.arguments)
	switch {
	case err != nil && c.life.ctx.Err() != nil:
		return context.Canceled
	case errors.Is(err, late):
		go s.conn.EndIfHung()
		o.frameResult(c, s, "")
		return late
	case err != nil:
		var reason string
		reason, c.result.Framed = o.explainServer(s, err)
		return errors.New(reason)
	}
	text, most := c.mask(result.Text), int(rules.Limits.OutputBytes)
	if c.notes = append(c.notes, result.Note); len(text) > most {
		c.notes = append(c.notes, fmt.Sprintf("the result has %d bytes, and was cut at %d; ask the tool for less", len(text), most))
	}
	o.frameResult(c, s, toolservers.Cut(text, most))
	c.result.Failed = result.Failed
	return nil
}

// frameResult adds the hosts that the server has not reached.
func (o *Orchestrator) frameResult(c *toolCall, s *toolServer, text string) {
	advice, setbacks := s.takeSetbacks()
	c.notes = append(c.notes, advice)
	c.result.Framed = o.frame(s.workspace, fmt.Sprintf("the tool %s of the MCP server %s", c.tool, s.name), joinNotes(text, setbacks)).Framed
}
