package codex

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

// checkOwn refuses what Codex would read or run on the host, if an agent can write it. A link that an agent
// put in place of such a file would hand the model any file of the person's.
func (o own) checkOwn(person agents.Person, overrides []string) error {
	paths := []string{filepath.Join(o.home, ".agents", "skills")}
	for _, name := range []string{"auth.json", ".env", "AGENTS.md", "AGENTS.override.md", "skills"} {
		paths = append(paths, filepath.Join(o.dir, name))
	}
	for _, key := range fileKeys {
		if path, set := o.config[key].(string); set {
			paths = append(paths, o.resolve(path))
		}
	}
	variables, _ := os.ReadFile(filepath.Join(o.dir, ".env")) // They may have none.
	// A provider's login can be a command.
	for _, named := range []struct{ what, text string }{
		{"model_providers in " + filepath.Join(o.dir, configName), words(o.config["model_providers"])},
		{filepath.Join(o.dir, ".env"), string(variables)},
		{"--config", strings.Join(overrides, " ")},
	} {
		if person.AgentsWrite(named.text) {
			return fault.Refused.Errorf("%s names a place where agents can write, and codex would use it on the host. Put a copy outside every project, and name that", named.what)
		}
	}
	return person.CheckOwn(paths...)
}

// words returns all strings of a value, with a space after each.
func words(value any) (text string) {
	switch value := value.(type) {
	case string:
		return value + " "
	case []any:
		for _, item := range value {
			text += words(item)
		}
	case table:
		for _, item := range value {
			text += words(item)
		}
	}
	return text
}
