package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

const (
	separator = "__"
	// Models' APIs take names of 64 characters, and clients put their own prefix first. This is the longest.
	mostNameBytes   = 64 - len("mcp__koloni__")
	mostServerBytes = 16
	startPoll       = time.Second
)

// listForeign returns the tools of other people's servers. The controller does not wait long for a slow one.
func (s *server) listForeign(ctx context.Context) (tools []*sdk.Tool) {
	offered, err := s.agent.Tools(ctx)
	if err != nil {
		if ctx.Err() == nil {
			s.Log.Print("the tools of other MCP servers are left out: " + visible.Line(err.Error()))
		}
		return nil
	}
	for _, trouble := range offered.Troubles {
		s.Log.Print(visible.Text(trouble))
	}
	if offered.Starting && s.awaiting.CompareAndSwap(false, true) {
		go s.announceLateTools(len(offered.Items))
	}
	named := map[string]wire.Tool{}
	for _, t := range offered.Items {
		name := foreignName(t.Server, t.Name)
		if _, taken := named[name]; !taken {
			// With no annotations a client assumes the worst, which is all that is known.
			named[name], tools = t, append(tools, &sdk.Tool{Name: name, Description: t.Description, InputSchema: usableSchema(t.InputSchema)})
		}
	}
	s.foreign.Store(&named)
	return tools
}

// announceLateTools tells clients to list the tools again, as each slow server comes up.
func (s *server) announceLateTools(known int) {
	defer s.awaiting.Store(false)
	for pause(s.life, startPoll) {
		offered, err := s.agent.Tools(s.life)
		if err == nil && len(offered.Items) != known {
			known = len(offered.Items)
			s.offer(ownTools()[0]) // Only a change to its table makes the SDK tell clients of every version.
		}
		if !offered.Starting {
			return
		}
	}
}

// foreignName is SERVER__TOOL. One that would be invalid or ambiguous is changed, and ends in
// a hash. So a name never depends on which other tools there are, and none of koloni's has the separator.
func foreignName(server, tool string) string {
	name := server + separator + tool
	if len(name) <= mostNameBytes && asWord(name) == name && strings.Index(name, separator) == len(server) {
		return name
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q%q", server, tool))
	suffix := fmt.Sprintf("_%x", hash[:4])
	return fmt.Sprintf("%.*s", mostNameBytes-len(suffix), fmt.Sprintf("%.*s", mostServerBytes, asWord(server))+separator+asWord(tool)) + suffix
}

func asWord(name string) string {
	return strings.Map(func(r rune) rune {
		if isWordRune(r) {
			return r
		}
		return '_'
	}, name)
}

// usableSchema replaces one for which a client would reject the whole list.
func usableSchema(schema json.RawMessage) json.RawMessage {
	var shape struct {
		Type       string               `json:"type"`
		Properties map[string]*struct{} `json:"properties"`
		Required   []*string            `json:"required"`
	}
	if json.Unmarshal(schema, &shape) != nil || shape.Type != "object" {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return schema
}

func foreignAction(name string) action {
	return func(s *server, ctx context.Context, arguments json.RawMessage) (reply, error) {
		t, known := s.listed(name)
		if !known { // A client may have its list from before a restart.
			s.listForeign(ctx)
			if t, known = s.listed(name); !known {
				return reply{}, fault.NotFound.Errorf("there is no tool %.100q, or its server is not up. Use one that is listed, or tell the person", name)
			}
		}
		result, err := s.agent.CallTool(ctx, wire.NewToolCall{Server: t.Server, Tool: t.Name, Arguments: arguments})
		if err != nil {
			return reply{}, err
		}
		reason := framing.Defuse(result.Reason)
		if result.Framed == "" {
			return failure(reason), nil
		}
		text := s.shelf.begin(result.ID, framing.Split(result.Framed, pageBytes))
		return reply{text: lines(text, noted(reason)), failed: result.Failed || result.Status != wire.StatusDone}, nil
	}
}

func (s *server) listed(name string) (t wire.Tool, known bool) {
	if named := s.foreign.Load(); named != nil {
		t, known = (*named)[name]
	}
	return t, known
}
