package images

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	prompt      = `(koloni) \w \$ `
)

// An environment maps variables' names to their values.
type environment map[string]string

// parseEnv keeps the first of two values, as getenv does.
func parseEnv(environ []string) environment {
	env := make(environment, len(environ))
	for _, entry := range slices.Backward(environ) {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for name, value := range e {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// dir returns the folder that a variable names, or else the fallback.
func (e environment) dir(name, fallback string) string {
	if filepath.IsAbs(e[name]) {
		return filepath.Clean(e[name])
	}
	return fallback
}

func (e environment) configHome(home string) string { return e.dir("XDG_CONFIG_HOME", home+"/.config") }

// path returns the entries of PATH whose programs can run in a container.
func (e environment) path() []string {
	path := e["PATH"]
	if path == "" {
		path = defaultPath
	}
	return slices.DeleteFunc(filepath.SplitList(path), func(entry string) bool {
		// WSL adds dozens of folders of Windows programs, each slow to stat.
		onWindowsDrive := strings.HasPrefix(entry, "/mnt/c/") && isWSL()
		// Snaps start through a daemon on the host.
		return !filepath.IsAbs(entry) || onWindowsDrive || entry == "/snap/bin"
	})
}

func isWSL() bool {
	_, err := os.Stat("/run/WSL")
	return err == nil
}

func expandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return path
}

// baseEnv leaves out the paths that lead nowhere inside, so that tools fall
// back on their defaults.
func (v *view) baseEnv(env environment, person account) []string {
	inside := environment{}
	for name, value := range env {
		program, _, hasArguments := strings.Cut(value, " ")
		switch {
		case name == "PATH", !listed(name) && readByPresets(name):
		case !filepath.IsAbs(value), hasArguments && v.searchablePath(program) != "":
			inside[name] = value
		default:
			translate := v.readablePath
			if namesWritableFolder(name) {
				translate = v.writablePath
			}
			if paths := translateAll(filepath.SplitList(value), translate); paths != "" {
				inside[name] = paths
			}
		}
	}
	if inside["PATH"] = translateAll(env.path(), v.searchablePath); inside["PATH"] == "" {
		inside["PATH"] = defaultPath
	}
	person.addTo(inside)
	if !v.exists("/etc/bash.bashrc") {
		// This machine's bash was not built to read that file.
		inside["PS1"] = prompt
	}
	return inside.list()
}

func translateAll(paths []string, translate func(string) string) string {
	var kept []string
	for _, path := range paths {
		if filepath.IsAbs(path) {
			path = translate(path)
		}
		if path != "" && !slices.Contains(kept, path) {
			kept = append(kept, path)
		}
	}
	return strings.Join(kept, ":")
}

func (v *view) searchablePath(path string) string {
	if found := v.resolve(path); found.inProject || found.onHost() && v.visible(found.path) {
		return v.pathInside(path, found)
	}
	return ""
}

// readablePath also accepts a manager's root of which only parts are shown.
func (v *view) readablePath(path string) string {
	if found := v.resolve(path); found.onHost() && v.leadsToShown(found.path) {
		return v.pathInside(path, found)
	}
	return v.searchablePath(path)
}

func (v *view) writablePath(path string) string {
	if path = filepath.Clean(path); pathkind.Within(path, v.project) || pathkind.Within(path, v.home) && !v.visible(path) {
		return path
	}
	return ""
}
