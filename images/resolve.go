package images

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A resolver follows the host's links, but none that an agent may have made.
// It remembers what it has seen, so it serves for one moment only.
type resolver struct {
	home, project string
	kinds         map[string]uint32 // S_IFMT bits
}

const (
	missing  = 0
	maxLinks = 40
)

// A resolution is where a path leads. The zero value leads nowhere.
type resolution struct {
	path string
	// inProject means that the path entered the project. The rest of it was
	// not looked at, and need not exist.
	inProject bool
	links     []link
}

type link struct{ path, target string }

func (r resolution) onHost() bool { return r.path != "" && !r.inProject }

func (r *resolver) resolve(path string) resolution {
	if !filepath.IsAbs(path) {
		return resolution{}
	}
	var links []link
	for dir, rest := "/", path; ; {
		if pathkind.Within(dir, r.project) {
			if end := filepath.Join(dir, rest); pathkind.Within(end, r.project) {
				return resolution{path: end, inProject: true, links: links}
			}
			return resolution{}
		}
		if rest == "" {
			if r.escapesRepository(links, dir) {
				return resolution{}
			}
			return resolution{path: dir, links: links}
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch next := filepath.Join(dir, name); r.kind(next) {
		case missing:
			return resolution{}
		case syscall.S_IFLNK:
			target, err := os.Readlink(next)
			if err != nil || len(links) == maxLinks {
				return resolution{}
			}
			links, rest = append(links, link{next, target}), target+"/"+rest
			if filepath.IsAbs(target) {
				dir = "/"
			}
		default:
			dir = next
		}
	}
}

// escapesRepository catches a link that an agent left in another project,
// whose folders may still be on PATH.
func (r *resolver) escapesRepository(links []link, end string) bool {
	for _, l := range links {
		if repository := r.repositoryOf(filepath.Dir(l.path)); repository != "" && !pathkind.Within(end, repository) {
			return true
		}
	}
	return false
}

// repositoryOf passes over home and /etc, which people keep in git too.
func (r *resolver) repositoryOf(dir string) string {
	for ; !pathkind.Within(r.home, dir) && dir != "/etc" && dir != "/"; dir = filepath.Dir(dir) {
		if r.exists(dir + "/.git") {
			return dir
		}
	}
	return ""
}

// kind does not follow a link at the end of path.
func (r *resolver) kind(path string) uint32 {
	kind, known := r.kinds[path]
	if !known {
		// Most paths are missing, and os.Lstat would allocate twice for each.
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			kind = uint32(stat.Mode) & syscall.S_IFMT //nolint:unconvert // it is narrower on macOS
		}
		r.kinds[path] = kind
	}
	return kind
}

func (r *resolver) exists(path string) bool { return r.kind(path) != missing }
func (r *resolver) isDir(path string) bool  { return r.kind(path) == syscall.S_IFDIR }
func (r *resolver) isFile(path string) bool { return r.kind(path) == syscall.S_IFREG }
