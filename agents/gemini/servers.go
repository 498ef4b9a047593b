package gemini

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
)

// A server is an entry of mcpServers.
type server struct {
	Command, Cwd               string
	Args                       []string
	URL, HTTPURL, Type         string
	Env, Headers               map[string]string
	IncludeTools, ExcludeTools []string
	OAuth                      struct{ Enabled bool }
	AuthProviderType           string
}

func (s server) defined() bool { return s.Command != "" || s.URL != "" || s.HTTPURL != "" }

// obstacle returns why koloni cannot offer the server as Gemini would, or "".
func (s server) obstacle() string {
	switch {
	case !s.defined():
		return "it has neither a command nor an address"
	case s.Type == "sse" && s.HTTPURL == "":
		return "it speaks the older protocol, SSE"
	case s.OAuth.Enabled || s.AuthProviderType != "":
		return "it signs in through Gemini"
	case s.Cwd != "":
		return "it starts in a folder of the host's"
	case s.IncludeTools != nil || len(s.ExcludeTools) > 0:
		return "you allow only some of its tools"
	}
	return ""
}

func servers(person agents.Person) (offered []wire.ToolServer, notes []string, err error) {
	o, err := readOwn(person)
	if err != nil {
		return nil, nil, err
	}
	var switches map[string]struct{ Enabled *bool }
	if err := agents.ReadSettings(filepath.Join(o.dir, "mcp-server-enablement.json"), &switches); err != nil {
		return nil, nil, err
	}
	files, all := []settingsFile{o.defaults, o.user, o.system}, map[string]server{}
	for _, file := range files {
		maps.Copy(all, file.MCPServers)
	}
	expand := o.expander(person.Env)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		on := switches[strings.ToLower(name)].Enabled
		barred := slices.ContainsFunc(files, func(file settingsFile) bool { return !file.admits(name) })
		if name == agents.ServerName || barred || on != nil && !*on {
			continue
		} else if why := all[name].obstacle(); why != "" {
			notes = append(notes, agents.NotOffered(name, why))
		} else {
			offered = append(offered, agents.Expanded(all[name].imported(name), expand))
		}
	}
	return offered, notes, nil
}

func (s server) imported(name string) wire.ToolServer {
	return wire.ToolServer{Name: name, URL: cmp.Or(s.HTTPURL, s.URL), Headers: s.Headers, Command: append([]string{s.Command}, s.Args...), Env: s.Env}
}

// expander fills in $NAME, ${NAME} and ${NAME:-DEFAULT}, as Gemini does in every string of its settings.
func (o own) expander(env agents.Env) func(string) string {
	variable := regexp.MustCompile(`\$(?:(\w+)|\{([^}]+?)(:-[^}]*)?\})`)
	return func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(whole string) string {
			part := variable.FindStringSubmatch(whole)
			name := part[1] + part[2]
			fallback, hasDefault := strings.CutPrefix(part[3], ":-")
			if !hasDefault {
				fallback = whole
			}
			return cmp.Or(env.Get(name), o.variables[name], fallback)
		})
	}
}
