package agents

import (
	"fmt"

	"github.com/koloni-dev/koloni/api/wire"
)

// TokenVariable is where a client finds its bearer token.
const TokenVariable = "KOLONI_MCP_TOKEN"

// NotOffered is the note for an MCP server of the person's that koloni leaves out.
func NotOffered(name, why string) string {
	return fmt.Sprintf("your MCP server %q is not offered: %s", name, why)
}

// Expanded fills in the variables of a server, as the client would. One with a URL is no program.
func Expanded(s wire.ToolServer, expand func(string) string) wire.ToolServer {
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			values[key] = expand(value)
		}
	}
	if s.URL != "" {
		return wire.ToolServer{Name: s.Name, URL: expand(s.URL), Headers: s.Headers}
	}
	for i, word := range s.Command {
		s.Command[i] = expand(word)
	}
	return wire.ToolServer{Name: s.Name, Command: s.Command, Env: s.Env}
}
