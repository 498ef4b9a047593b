package claude

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
)

// A server is an entry of mcpServers.
type server struct {
	Type, Command, URL, HeadersHelper string
	Args                              []string
	Env, Headers                      map[string]string
	OAuth                             object
}

// obstacle returns why koloni cannot offer the server as Claude Code would, or "".
func (s server) obstacle() string {
	switch {
	case !slices.Contains([]string{"", "stdio", "http", "streamable-http"}, s.Type):
		return fmt.Sprintf("koloni does not speak its protocol, %q", s.Type)
	case s.Command == "" && s.URL == "":
		return "it has neither a command nor an address"
	case s.OAuth != nil || s.HeadersHelper != "":
		return "it signs in through Claude Code"
	}
	return ""
}

// servers returns those of the scope "user".
func servers(person agents.Person) (offered []wire.ToolServer, notes []string, err error) {
	o, err := readOwn(person)
	var state struct{ MCPServers map[string]server }
	if err = cmp.Or(err, agents.ReadSettings(o.stateFile(person), &state)); err != nil {
		return nil, nil, err
	}
	delete(state.MCPServers, agents.ServerName)
	expand := expander(o.env)
	for _, name := range slices.Sorted(maps.Keys(state.MCPServers)) {
		s := state.MCPServers[name]
		if why := s.obstacle(); why != "" {
			notes = append(notes, fmt.Sprintf("your MCP server %q is not offered: %s", name, why))
		} else {
			offered = append(offered, s.imported(name, expand))
		}
	}
	return offered, notes, nil
}

func (s server) imported(name string, expand func(string) string) wire.ToolServer {
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			values[key] = expand(value)
		}
	}
	if s.Command == "" {
		return wire.ToolServer{Name: name, URL: expand(s.URL), Headers: s.Headers}
	}
	command := []string{expand(s.Command)}
	for _, arg := range s.Args {
		command = append(command, expand(arg))
	}
	return wire.ToolServer{Name: name, Command: command, Env: s.Env}
}

// expander fills in ${NAME} and ${NAME:-DEFAULT}. Like Claude Code, it leaves one that has no value as it is.
func expander(env agents.Env) func(string) string {
	variable := regexp.MustCompile(`\$\{\w+(:-[^}]*)?\}`)
	return func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(whole string) string {
			name, fallback, hasDefault := strings.Cut(whole[2:len(whole)-1], ":-")
			if !hasDefault {
				fallback = whole
			}
			return cmp.Or(env.Get(name), fallback)
		})
	}
}
