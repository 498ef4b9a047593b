package codex

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
)

// A server is an entry of mcp_servers.
type server struct {
	Command, URL, Cwd string
	Args              []string
	Enabled           *bool
	Env               map[string]string
	// EnvVars are names, each alone or in a table.
	EnvVars       []any             `toml:"env_vars"`
	Headers       map[string]string `toml:"http_headers"`
	EnvHeaders    map[string]string `toml:"env_http_headers"`
	TokenVariable string            `toml:"bearer_token_env_var"`
	HeadersHelper any               `toml:"http_headers_helper"`
	EnabledTools  any               `toml:"enabled_tools"`
	DisabledTools []string          `toml:"disabled_tools"`

	OAuth, Auth, Scopes any
}

// obstacle returns why koloni cannot offer the server as Codex would, or "".
func (s server) obstacle(env agents.Env) string {
	switch {
	case s.Command == "" && s.URL == "":
		return "it has neither a command nor an address"
	case s.OAuth != nil || s.Auth != nil || s.Scopes != nil || s.HeadersHelper != nil:
		return "it signs in through Codex"
	case s.EnabledTools != nil || len(s.DisabledTools) > 0:
		return "you allow only some of its tools, and koloni would offer all"
	case s.Cwd != "":
		return "it starts in a folder of the host's"
	case s.TokenVariable != "" && env.Get(s.TokenVariable) == "":
		return s.TokenVariable + " is not set"
	}
	return ""
}

func servers(person agents.Person) (offered []wire.ToolServer, notes []string, err error) {
	var config struct {
		Servers map[string]server `toml:"mcp_servers"`
	}
	if err := readTOML(person, filepath.Join(ownDir(person), configName), &config); err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(config.Servers)) {
		s := config.Servers[name]
		switch why := s.obstacle(person.Env); {
		case name == agents.ServerName, s.Enabled != nil && !*s.Enabled:
		case why != "":
			notes = append(notes, agents.NotOffered(name, why))
		default:
			offered = append(offered, s.imported(name, person.Env))
		}
	}
	return offered, notes, nil
}

func (s server) imported(name string, env agents.Env) wire.ToolServer {
	values := map[string]string{}
	pass := func(key, prefix, variable string) {
		if value := env.Get(variable); value != "" {
			values[key] = prefix + value
		}
	}
	if s.Command == "" {
		maps.Copy(values, s.Headers)
		for header, variable := range s.EnvHeaders {
			pass(header, "", variable)
		}
		pass("Authorization", "Bearer ", s.TokenVariable)
		return wire.ToolServer{Name: name, URL: s.URL, Headers: values}
	}
	for _, entry := range s.EnvVars {
		if long, is := entry.(table); is {
			entry = long["name"]
		}
		variable, _ := entry.(string)
		pass(variable, "", variable)
	}
	maps.Copy(values, s.Env)
	return wire.ToolServer{Name: name, Command: append([]string{s.Command}, s.Args...), Env: values}
}
