package hooks

import (
	"path/filepath"
	"slices"
	"strings"
)

// Guarded takes out of env the values, and the entries of path lists, that are unsafe. A project's shell
// leaves such in NODE_OPTIONS, PYTHONPATH or BASH_ENV. It also returns the names of the variables that it changed.
func Guarded(env []string, unsafe func(name, value string) bool) (kept, changed []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		parts := []string{value}
		if strings.HasSuffix(name, "PATH") {
			parts = filepath.SplitList(value)
		}
		safe := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return unsafe(name, part) }), ":")
		if safe != value {
			changed = append(changed, name)
		}
		if safe != "" || value == "" {
			kept = append(kept, name+"="+safe)
		}
	}
	return kept, changed
}

// Environ returns env for a program on the host, with searchPath as its PATH.
func (r Runner) Environ(env []string, searchPath string) []string {
	kept, _ := Guarded(env, func(name, value string) bool {
		// A word alone is as likely a password as a program.
		return name != "PATH" && strings.Contains(value, "/") && r.NamesWritable(value)
	})
	return append(kept, "PATH="+searchPath)
}
