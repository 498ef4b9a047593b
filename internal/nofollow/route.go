package nofollow

import (
	"os"
	"path/filepath"
	"strings"
)

const (
	// maxLinks is how many links the kernel follows in one path.
	maxLinks = 40
	// MaxPath bounds the bytes of a path with its links written out, since each
	// link can add as much again.
	MaxPath = 4096
	// MaxSteps bounds its names.
	MaxSteps = MaxPath / 2
)

// A Route is the way that the kernel would take along a path.
type Route struct {
	// Target is where the path leads, or would once its missing parts exist. It
	// is empty if the links form a loop, or the way is TooLong.
	Target  string
	TooLong bool
	// Steps holds every path looked up on the way, and Links those that are links.
	Steps, Links []string
}

// Trace reads the links in an absolute path, without opening anything.
func Trace(path string) Route { return TraceWith(path, os.Readlink) }

// TraceWith is Trace for a path whose links readlink knows.
func TraceWith(path string, readlink func(string) (string, error)) Route {
	route := Route{Target: "/"}
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		if name == "" || name == "." {
			continue
		}
		next := filepath.Join(route.Target, name)
		if name == ".." {
			route.Target = next
			continue
		}
		if len(route.Steps) == MaxSteps || len(next) > MaxPath {
			route.Target, route.TooLong = "", true
			break
		}
		route.Steps = append(route.Steps, next)
		text, err := readlink(next)
		if err != nil {
			route.Target = next
			continue
		}
		if route.Links = append(route.Links, next); len(route.Links) > maxLinks {
			route.Target = ""
			break
		}
		if filepath.IsAbs(text) {
			route.Target = "/"
		}
		path = text + "/" + path
	}
	return route
}

// From joins a path to the folder that it is relative to. It does not clean
// the result, since ".." after a link does not undo that link.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}
