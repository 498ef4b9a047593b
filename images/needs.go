package images

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A need is the sign that a project fetches packages of one kind.
type need struct {
	cache string
	// file holds one of the signs when there is something to fetch.
	file  string
	signs []string
	// kept lists the folders in which a project keeps its own copies.
	kept []string
}

var needs = []need{
	{"go", "go.mod", []string{"\nrequire"}, []string{"vendor"}},
	{"go", "go.work", []string{"use"}, []string{"vendor"}},
	{"npm", "package-lock.json", []string{`"integrity"`, `"resolved"`}, []string{"node_modules"}},
	{"pip", "requirements.txt", []string{"=", ">"}, []string{".venv", "venv"}},
	{"cargo", "Cargo.lock", []string{"\nsource = "}, []string{"vendor"}},
}

// NeededCaches names the caches that the project needs to build with the
// network off, of those that this process's user has.
func NeededCaches(project string) (names []string) {
	for _, n := range needs {
		if slices.Contains(names, n.cache) || !n.appliesTo(project) {
			continue
		}
		if _, err := FindCache(n.cache, os.Environ(), os.Getenv("HOME"), project); err == nil {
			names = append(names, n.cache)
		}
	}
	return names
}

func (n need) appliesTo(project string) bool {
	content := readHead(filepath.Join(project, n.file), 64<<10)
	return slices.ContainsFunc(n.signs, func(sign string) bool { return strings.Contains(content, sign) }) &&
		!slices.ContainsFunc(n.kept, func(dir string) bool {
			_, err := os.Lstat(filepath.Join(project, dir))
			return err == nil
		})
}
