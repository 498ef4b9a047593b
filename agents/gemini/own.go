package gemini

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// systemDir is a variable for the tests.
var systemDir = "/etc/gemini-cli"

// A settingsFile is what koloni needs of one of Gemini's.
type settingsFile struct {
	AdminPolicyPaths []string
	Tools            struct {
		Core             []string
		DiscoveryCommand string
	}
	Experimental struct{ EnableAgents bool }
	Context      struct {
		IncludeDirectories []string
		// FileName is one name, or a list.
		FileName any
	}
	MCP         struct{ Allowed, Excluded []string }
	MCPServers  map[string]server
	HooksConfig struct{ Enabled *bool }
	// Hooks has lists of groups, but older versions kept switches here too.
	Hooks map[string]any
}

// own is how the person and their administrator have set Gemini up.
type own struct {
	// dir is the person's .gemini folder, in home.
	home, dir string
	// Each wins over the one before. koloni's settings come between the last two.
	defaults, user, system settingsFile
	systemPath             string
	// dotenv is the file that Gemini would take variables from outside any project, or "".
	dotenv    string
	variables map[string]string
}

func readOwn(person agents.Person) (own, error) {
	home := cmp.Or(person.Env.Get("GEMINI_CLI_HOME"), person.Home)
	o := own{
		home:       home,
		dir:        filepath.Join(home, ".gemini"),
		systemPath: cmp.Or(person.Env.Get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(systemDir, "settings.json")),
	}
	for _, path := range []string{filepath.Join(home, ".env"), filepath.Join(o.dir, ".env")} {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			o.dotenv = path
		}
	}
	defaults := cmp.Or(person.Env.Get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Join(filepath.Dir(o.systemPath), "system-defaults.json"))
	user := filepath.Join(o.dir, "settings.json")
	if err := person.CheckOwn(user, o.dotenv); err != nil {
		return o, err
	}
	o.variables, _ = godotenv.Read(o.dotenv) // Gemini, too, goes on without it.
	return o, cmp.Or(
		agents.ReadSettings(defaults, &o.defaults),
		agents.ReadSettings(user, &o.user),
		agents.ReadSettings(o.systemPath, &o.system),
	)
}

// checkPrompts refuses instructions, skills and commands that an agent could write. Gemini reads them
// on the host, through any link, and no setting of a folder's takes one of the person's away.
func (o own) checkPrompts(s agents.Setup) error {
	expand, names, folders := o.expander(s.Env), []any{"GEMINI.md"}, []string{o.dir}
	for _, file := range []settingsFile{o.defaults, o.user, o.system} {
		list, _ := file.Context.FileName.([]any)
		names = append(append(names, file.Context.FileName), list...)
		for _, folder := range file.Context.IncludeDirectories {
			path := expand(folder)
			if path == "~" || strings.HasPrefix(path, "~/") {
				path = o.home + path[1:]
			}
			if filepath.IsLocal(path) { // in the folder that it starts in
				continue
			} else if path = filepath.Clean(nofollow.From(s.Dir, path)); s.AgentsWrite(path) {
				return fault.Refused.Errorf("gemini would read files in %q on the host, and agents can write there. Take it out of context.includeDirectories in gemini's settings", folder)
			}
			folders = append(folders, path)
		}
	}
	var instructions []string
	for _, folder := range folders {
		for _, name := range names {
			if name, _ := name.(string); name != "" {
				instructions = append(instructions, filepath.Join(folder, name))
			}
		}
	}
	return cmp.Or(s.CheckInstructions(instructions...), s.CheckOwn(o.dir+"/skills", o.home+"/.agents/skills", o.dir+"/commands", o.dir+"/agents", o.dir+"/system.md"))
}

// hookNames returns what Gemini calls the person's hooks.
func (o own) hookNames() []string {
	names := []string{}
	for _, event := range o.user.Hooks {
		groups, _ := event.([]any)
		for _, item := range groups {
			group, _ := item.(map[string]any)
			hooks, _ := group["hooks"].([]any)
			for _, item := range hooks {
				hook, _ := item.(map[string]any)
				name, _ := hook["name"].(string)
				command, _ := hook["command"].(string)
				names = append(names, cmp.Or(name, command))
			}
		}
	}
	slices.Sort(names)
	return names
}

// adminPolicies returns the policies that an administrator's settings name.
func (o own) adminPolicies() []string {
	return slices.Concat(o.defaults.AdminPolicyPaths, o.system.AdminPolicyPaths)
}

// administered reports whether an administrator's policies come before koloni's. With any in the system's
// folder, Gemini does not even read koloni's. Then only the settings hold it.
func (o own) administered() bool {
	system, _ := filepath.Glob(filepath.Join(systemDir, "policies", "*.toml")) // The pattern is well formed.
	return len(system) > 0 || len(o.adminPolicies()) > 0
}

// checkSystem refuses an administrator's settings that bar koloni, or that would bring Gemini's own tools back.
func (o own) checkSystem() error {
	var key string
	switch s := o.system; {
	case s.HooksConfig.Enabled != nil && !*s.HooksConfig.Enabled:
		key = "hooksConfig.enabled"
	case !s.admits(agents.ServerName):
		key = "mcp.allowed or mcp.excluded"
	case s.MCPServers[agents.ServerName].defined():
		key = "mcpServers." + agents.ServerName
	case !o.administered():
		return nil
	case s.Tools.Core != nil:
		key = "tools.core"
	case s.Tools.DiscoveryCommand != "":
		key = "tools.discoveryCommand"
	case s.Experimental.EnableAgents:
		key = "experimental.enableAgents"
	default:
		return nil
	}
	return fault.Unavailable.Errorf("gemini cannot be limited to koloni's tools, because %s sets %s, which wins over koloni's settings. "+
		"Ask this machine's administrator to change it, or use another client", o.systemPath, key)
}

// admits reports whether the file lets an MCP server be used.
func (s settingsFile) admits(name string) bool {
	same := func(listed string) bool { return strings.EqualFold(strings.TrimSpace(listed), name) }
	return !slices.ContainsFunc(s.MCP.Excluded, same) && (len(s.MCP.Allowed) == 0 || slices.ContainsFunc(s.MCP.Allowed, same))
}
