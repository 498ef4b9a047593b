package agents

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// deepest is how far links are looked for, and imports followed. No client goes further.
const deepest = 6

// AgentsWrite reports whether text names a path that leads through a place where agents can write.
// A client that read or ran such a path would do an agent's bidding on the host.
func (p Person) AgentsWrite(text string) bool { return p.Writable != nil && p.Writable(text) }

// Guarded takes out of env what names a place where agents can write, as a project's shell leaves in NODE_OPTIONS,
// PYTHONPATH or CODEX_HOME. It returns the names of the variables that it changed.
func (p Person) Guarded(env Env) (kept Env, changed []string) {
	return hooks.Guarded(env, func(name, value string) bool { return p.AgentsWrite(value) || p.AgentsWrite(settingsPath(name, value)) })
}

// settingsPath returns where a variable leads that may name a client's settings, or "". koloni
// reads those from the current folder, in the project, so a relative path counts too.
func settingsPath(name, value string) (path string) {
	if !slices.ContainsFunc([]string{"_HOME", "_DIR", "_CONFIG", "_PATH"}, func(end string) bool { return strings.HasSuffix(name, end) }) {
		return ""
	}
	if _, err := os.Lstat(value); err == nil {
		path, _ = filepath.Abs(value) // With no current folder it leads nowhere.
	}
	return path
}

// CheckOwn refuses paths of the person's if one, or a link below it, leads to where agents can write.
func (p Person) CheckOwn(paths ...string) error { return refuseWritable(p.findWritable(paths, false)) }

// CheckInstructions is CheckOwn for Markdown in which @path imports a file.
func (p Person) CheckInstructions(paths ...string) error {
	return refuseWritable(p.findWritable(paths, true))
}

func refuseWritable(path string) error {
	if path == "" {
		return nil
	}
	return fault.Refused.Errorf("%q leads to a place where agents can write, and the client would use it on the host. Put a copy outside every project, and use that", path)
}

// findWritable returns the first such path, or "".
func (p Person) findWritable(paths []string, imports bool) string {
	var seen []fs.FileInfo // of the folders that links lead to, which may form a circle
	for range deepest {
		var next []string
		for _, path := range paths {
			if p.AgentsWrite(path) {
				return path
			}
			switch info, err := os.Stat(path); {
			case err != nil:
			case info.IsDir() && !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
				seen = append(seen, info)
				entries, _ := os.ReadDir(path) // What cannot be read is lost to the client too.
				for _, entry := range entries {
					if entry.Name() != "node_modules" && entry.Name() != ".git" {
						next = append(next, path+"/"+entry.Name())
					}
				}
			case info.Mode().IsRegular() && imports:
				next = append(next, p.importsOf(path)...)
			}
		}
		paths = slices.Compact(slices.Sorted(slices.Values(next)))
	}
	return ""
}

// importsOf returns the paths that a file may import, but for folders of the person's.
func (p Person) importsOf(file string) (paths []string) {
	text, _ := os.ReadFile(file) // What cannot be read imports nothing.
	target, _ := filepath.EvalSymlinks(file)
	for word := range strings.FieldsSeq(string(text)) {
		name, marked := strings.CutPrefix(word, "@")
		switch {
		case !marked:
		case strings.HasPrefix(name, "~/"):
			paths = append(paths, p.Home+name[1:])
		case filepath.IsAbs(name):
			paths = append(paths, name)
		default:
			paths = append(paths, filepath.Join(file, "..", name), filepath.Join(target, "..", name))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir() && !p.AgentsWrite(path)
	})
}
