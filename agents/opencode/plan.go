package opencode

import (
	"cmp"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

//go:embed plugin.js
var plugin string

const preface = "Your own file, shell and web tools are off. Where your instructions name one, use koloni's, whose names start with " + toolPrefix + ". " +
	"You cannot reach the folders of skills.\n\n"

// noShell is the shell for !`…` in the person's commands and skills, and for what they type after a !.
const noShell = `#!/bin/sh
printf '(Not run, since it would be outside the sandbox. Use ` + toolPrefix + `run for: %s)' "$2"
`

// noSearch is an rg that finds nothing. Where there is none, the model's call of a skill would make opencode download one, and run it.
const noSearch = "#!/bin/sh\nexit 1\n"

func plan(s agents.Setup) (p agents.Plan, err error) {
	if p.Args, err = arguments(s); err != nil {
		return p, err
	}
	o, err := readOwn(s.Person)
	// root is made anew each time.
	root := filepath.Join(s.Private, "setup")
	if err = cmp.Or(err, fence(s), os.RemoveAll(root)); err != nil {
		return p, err
	}
	delete(o.screen, "plugin")
	if s.Headless {
		o.settings = headlessSettings(s.Env)
	}
	carried := settings(o)
	p.Env = moveSecrets(carried, environment(s, root))
	err = cmp.Or(
		o.standIn(filepath.Join(root, "home"), filepath.Join(root, "config")),
		writeFiles(root, 0o700, map[string]string{"no-shell": noShell, "bin/rg": noSearch}),
		writeFiles(root, 0o600, map[string]string{
			"koloni.md": preface + s.Context,
			"koloni.json": asJSON(object{
				"url": s.URL, "start": s.StartHook, "end": s.EndHook, "kept": keptTools, "lock": lock, "providers": o.settings["enabled_providers"],
			}),
			"config/opencode/opencode.json": asJSON(carried),
			"config/opencode/tui.json":      asJSON(o.screen),
			// A version that read the person's ~/.opencode in place of this one would lack the plugin, and so fail the probe.
			"home/.opencode/plugins/koloni.js": plugin,
		}),
	)
	for _, dir := range []string{"config/opencode", "home/.opencode"} {
		// Without these it would wait for npm before it loads a plugin.
		err = cmp.Or(err, writeFiles(filepath.Join(root, dir), 0o600, map[string]string{
			"node_modules/": "", "package-lock.json": `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`,
		}))
	}
	if _, names := o.loginPlugins(); len(names) > 0 {
		p.Notes = append(p.Notes, "these look like login plugins, so they run on the host as usual, without their tools: "+strings.Join(names, ", "))
	}
	if slices.Contains(p.Args, resumeFlag) && slices.Contains(p.Args, promptFlag+s.Message) {
		p.Notes = append(p.Notes, "opencode sends no first message when it resumes, so type: "+s.Message)
	}
	return p, err
}

// fence makes the empty folder a repository. No setting stops opencode's search for skills and plugins in the folders above, but a repository's top does.
func fence(s agents.Setup) error {
	if !slices.ContainsFunc(filepath.SplitList(s.Env.Get("PATH")), func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, "git"))
		return err == nil
	}) {
		return fault.Unavailable.Errorf("without git, opencode would load files from the folders above its own. Install git, and try again")
	}
	return writeFiles(s.Dir, 0o600, map[string]string{".git/HEAD": "ref: refs/heads/koloni\n", ".git/objects/": "", ".git/refs/": ""})
}

// droppedVariables are the starts of the names of those that bring in other settings, tools or folders.
var droppedVariables = []string{
	"OPENCODE_CONFIG", "OPENCODE_TUI_CONFIG", "OPENCODE_PERMISSION", "OPENCODE_PURE", "OPENCODE_EXPERIMENTAL", "OPENCODE_AUTO_SHARE", "OPENCODE_WORKSPACE_ID", "GIT_",
	secretPrefix,
}

func environment(s agents.Setup, root string) agents.Env {
	env := slices.DeleteFunc(slices.Clone(s.Env), func(variable string) bool {
		return slices.ContainsFunc(droppedVariables, func(start string) bool { return strings.HasPrefix(variable, start) }) &&
			!strings.HasPrefix(variable, "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX=")
	})
	return env.Unproxied().With(
		agents.TokenVariable+"="+s.Token, "XDG_CONFIG_HOME="+filepath.Join(root, "config"),
		"PATH="+env.Get("PATH")+":"+filepath.Join(root, "bin"),
		// This moves ~/.opencode, and leaves HOME to the providers' own logins.
		"OPENCODE_TEST_HOME="+filepath.Join(root, "home"),
		// Opening a conversation from elsewhere would load that one's folder.
		"OPENCODE_DB="+filepath.Join(s.Private, "opencode.db"),
		"OPENCODE_DISABLE_PROJECT_CONFIG=true", "OPENCODE_DISABLE_AUTOUPDATE=true", "OPENCODE_DISABLE_MODELS_FETCH=true",
	)
}
