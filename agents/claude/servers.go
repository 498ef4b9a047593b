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
			notes = append(notes, agents.NotOffered(name, why))
		} else {
			offered = append(offered, agents.Expanded(s.imported(name), expand))
		}
	}
	return offered, notes, nil
}

func (s server) imported(name string) wire.ToolServer {
	if s.Command == "" {
		return wire.ToolServer{Name: name, URL: s.URL, Headers: s.Headers}
	}
	return wire.ToolServer{Name: name, Command: append([]string{s.Command}, s.Args...), Env: s.Env}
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
