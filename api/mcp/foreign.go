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
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

const (
	separator = "__"
	// Models' APIs take names of 64 characters, and clients put their own prefix first. This is the longest.
	mostNameBytes   = 64 - len("mcp__koloni__")
	mostServerBytes = 16
	// listTimeout is shorter than clients wait, so that a server that hangs cannot cost them koloni's own tools.
	listTimeout = 25 * time.Second
)

// listForeign returns the tools of other people's servers, and why some gave none.
func (s *server) listForeign(ctx context.Context) (tools []*sdk.Tool, troubles string) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	offered, err := s.agent.Tools(ctx)
	if err != nil {
		offered.Troubles = []string{"the tools of other MCP servers are left out: " + err.Error()}
	}
	for _, trouble := range offered.Troubles {
		s.Log.Print(visible.Line(trouble))
	}
	named := map[string]wire.Tool{}
	for _, t := range offered.Items {
		name := foreignName(t.Server, t.Name)
		if _, taken := named[name]; !taken {
			// With no annotations a client assumes the worst, which is all that is known.
			named[name], tools = t, append(tools, &sdk.Tool{Name: name, Description: t.Description, InputSchema: usableSchema(t.InputSchema)})
		}
	}
	if err == nil {
		s.foreign.Store(&named)
	}
	return tools, framing.Defuse(lines(offered.Troubles...))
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

// findForeign returns nil if there is no such tool.
func (s *server) findForeign(ctx context.Context, name string) (_ action, troubles string) {
	t, known := s.listed(name)
	// A client may have its list from before a restart.
	if !known && strings.Contains(name, separator) {
		_, troubles = s.listForeign(ctx)
		t, known = s.listed(name)
	}
	if !known {
		return nil, troubles
	}
	return func(s *server, ctx context.Context, arguments json.RawMessage) (reply, error) {
		result, err := s.agent.CallTool(ctx, wire.NewToolCall{Server: t.Server, Tool: t.Name, Arguments: arguments})
		reason := framing.Defuse(result.Reason)
		if result.Framed == "" {
			return failure(reason), err
		}
		return reply{text: lines(s.shelf.begin(result.ID, framing.Split(result.Framed, pageBytes)), noted(reason)), failed: result.Failed}, err
	}, ""
}

func (s *server) listed(name string) (t wire.Tool, known bool) {
	if named := s.foreign.Load(); named != nil {
		t, known = (*named)[name]
	}
	return t, known
}
