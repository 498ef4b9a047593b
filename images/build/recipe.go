// Package build makes an image of a project's Dockerfile or devcontainer.json,
// through Docker or Podman, and puts it in koloni's store.
package build

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/internal/bom"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// MaxFileBytes is the limit of a build file, and of a .dockerignore.
const MaxFileBytes = 256 << 10

// A Project is a folder without links, and the guard that judges its paths.
type Project struct {
	Dir   string
	Guard *mounts.Guard
}

// A Source is a build file, as it was when it was read.
type Source struct{ Path, Content string }

// A Recipe is what to build. Its sources are read once, so what is trusted is what is sent.
type Recipe struct {
	// Path is the absolute one that the file was found by.
	Path string
	// Sources are the file that was named, and then the Dockerfile that it names. Their paths are from the project's top.
	Sources []Source
	// LeftOut lists what a devcontainer.json asks for in vain.
	LeftOut []string

	// Context is an absolute path. The person may change these three.
	Context string
	Args    map[string]string
	Target  string

	project    Project
	dockerfile Source
}

// Usual returns the build files in the usual places of a folder, the preferred one first.
func Usual(dir string) (found []string) {
	paths := []string{".devcontainer/devcontainer.json", ".devcontainer.json"}
	variants, _ := os.ReadDir(filepath.Join(dir, ".devcontainer")) // most projects have none
	for _, variant := range variants {
		paths = append(paths, ".devcontainer/"+variant.Name()+"/devcontainer.json")
	}
	for _, path := range append(paths, "Dockerfile", "Containerfile") {
		if info, err := os.Lstat(filepath.Join(dir, path)); err == nil && !info.IsDir() {
			found = append(found, filepath.Join(dir, path))
		}
	}
	return found
}

// Read reads the build file at an absolute path, or the preferred one in the folder there.
func (p Project) Read(path string) (*Recipe, error) {
	place, _, err := p.survey(path)
	if err != nil {
		return nil, err
	}
	if place.IsDir {
		found := Usual(place.Path)
		if len(found) == 0 {
			return nil, fault.NotFound.Errorf("there is no devcontainer.json, Dockerfile or Containerfile in %q; write one, or name the file", path)
		}
		path = found[0]
	}
	source, err := p.read(path)
	if err != nil {
		return nil, err
	}
	parent, _ := filepath.Split(path) // Dir would undo a ".." before the links are followed
	folder, _, err := p.survey(parent)
	if err != nil {
		return nil, err
	}
	r := &Recipe{Path: path, Sources: []Source{source}, Context: folder.Path, Args: map[string]string{}, project: p, dockerfile: source}
	if strings.HasSuffix(source.Path, ".json") {
		if err := r.readDevcontainer(); err != nil {
			return nil, fmt.Errorf("%q: %w", source.Path, err)
		}
	}
	return r, nil
}

// Digest is a hash of the sources, with their paths.
func (r *Recipe) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", r.Sources)))
}

// survey refuses a path that leads out of the project, or to what commands may not see.
func (p Project) survey(path string) (mounts.Place, mounts.Spot, error) {
	place, spot, err := p.Guard.Survey(mounts.Access{}, path)
	switch {
	case err != nil:
	case place.Outside:
		err = fault.Refused.Errorf("%.200q is outside the project, and a build uses only the project's files; keep it inside %q", place.Path, p.Dir)
	case isWithheld(place.Kind, place.StandIn) || strings.Contains(pathkind.Fold(place.Path[len(p.Dir):])+"/", "/.git/"):
		err = fault.Refused.Errorf("%.200q is secret, blocked or git's, so no build gets it; use another", path)
	case !place.Exists:
		err = fault.NotFound.Errorf("there is no %.200q; check the path", path)
	}
	return place, spot, err
}

// isWithheld is true of all that a command does not see as it is.
func isWithheld(kind mounts.PlaceKind, standIn string) bool {
	return kind >= mounts.Secret || standIn != ""
}

func (p Project) read(path string) (Source, error) {
	place, _, err := p.survey(path)
	if err != nil {
		return Source{}, err
	}
	content, err := nofollow.Read(place.Path, MaxFileBytes+1)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Source{}, fault.Invalid.Errorf("you may not read %q; change its permissions", path)
	case err != nil:
		return Source{}, fault.Invalid.Errorf("cannot read %q (%w); put a plain file there", path, err)
	case len(content) > MaxFileBytes:
		return Source{}, fault.TooLarge.Errorf("%q is over %d KiB, which is koloni's limit; make it shorter", path, MaxFileBytes>>10)
	}
	return Source{pathkind.Relative(p.Dir, place.Path), bom.Decode(string(content))}, nil
}
