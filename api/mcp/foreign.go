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
	"github.com/koloni-dev/koloni/internal/logs"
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
			s.Log.Warn("the tools of other MCP servers are left out", "error", visible.Line(err.Error()))
		}
		return nil
	}
	for _, trouble := range offered.Troubles {
		own, theirs, _ := strings.Cut(trouble, "\n") // What a server wrote follows in a frame.
		s.Log.Warn(own, logs.Aside(theirs))
	}
	if offered.Starting && s.awaiting.CompareAndSwap(false, true) {
		go s.announceLateTools(len(offered.Items))
	}
	named, claims := map[string]wire.Tool{}, map[string]int{}
	for _, t := range offered.Items {
		claims[foreignName(t.Server, t.Name)]++
	}
	for _, t := range offered.Items {
		name := foreignName(t.Server, t.Name)
		if claims[name] > 1 { // One server could otherwise take the calls that are meant for another.
			s.Log.Warn(fmt.Sprintf("the tool %s of the MCP server %q is left out, since another would have the same name; rename one of the servers", t.Name, t.Server))
			continue
		}
		// With no annotations a client assumes the worst, which is all that is known.
		tools = append(tools, &sdk.Tool{Name: name, Description: t.Description, InputSchema: usableSchema(t.InputSchema)})
		named[name] = wire.Tool{Server: t.Server, Name: t.Name}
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
		if result.Framed == "" {
			return failure(result.Reason), nil
		}
		text := s.shelf.begin(result.ID, framing.Split(result.Framed, pageBytes))
		return reply{text: lines(text, noted(result.Reason)), failed: result.Failed || result.Status != wire.StatusDone}, nil
	}
}

func (s *server) listed(name string) (t wire.Tool, known bool) {
	if named := s.foreign.Load(); named != nil {
		t, known = (*named)[name]
	}
	return t, known
}
