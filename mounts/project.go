package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// The machine runs what is in systemTrees. People keep projects in the other
// lists, but not as the whole of a sharedFolder.
var (
	systemTrees   = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/snap", "/var/spool"}
	macTrees      = []string{"/System", "/Library", "/Applications", "/private/etc", "/opt/homebrew"}
	macFolders    = []string{"/Volumes", "/Users/Shared", "/private", "/private/tmp", "/private/var", "/private/var/tmp"}
	sourceTrees   = []string{"/usr/src", "/usr/local/src"}
	sharedFolders = []string{"/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/var", "/var/cache", "/var/lib", "/var/log", "/var/tmp"}
)

const chooseAnother = "change to the project's own folder, or name it with --project"

// CheckProject resolves dir, and refuses what may not be a project.
func CheckProject(m *pathkind.Matcher, dir string) (resolved string, err error) {
	if resolved, err = resolveFolder(dir); err != nil {
		return "", err
	}
	if m.HoldsHome(resolved) {
		return "", fault.Refused.Errorf("%q cannot be a project, because it is your home folder or lies above it; %s", resolved, chooseAnother)
	}
	if place, blocked := m.Blocked(resolved); blocked {
		return "", fault.Refused.Errorf("%q cannot be a project, because %q is a blocked place; %s", resolved, place, chooseAnother)
	}
	within := func(dir string) bool { return pathkind.Within(resolved, dir) }
	isMacs := hostos.IsMac() && (slices.Contains(macFolders, resolved) || slices.ContainsFunc(macTrees, within))
	if isMacs || slices.Contains(sharedFolders, resolved) || slices.ContainsFunc(systemTrees, within) && !slices.ContainsFunc(sourceTrees, within) {
		return "", fault.Refused.Errorf("%q cannot be a project, because it is a system folder; %s", resolved, chooseAnother)
	}
	return resolved, nil
}

// IsGone reports whether nothing is at a project's path any more.
func IsGone(project string) bool {
	_, err := os.Lstat(project)
	return nofollow.Gone(err)
}

// FindProject returns the git top level of cwd, or else cwd. A repository in
// or above home does not count.
func FindProject(cwd, home string) (string, error) {
	resolved, err := resolveFolder(cwd)
	if err != nil {
		return "", err
	}
	if top, ok := gitrepo.TopLevel(resolved, home); ok && !slices.Contains(sharedFolders, top) {
		return top, nil
	}
	return resolved, nil
}

func resolveFolder(dir string) (string, error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.Invalid.Errorf("the folder %q does not exist; %s", dir, chooseAnother)
	case err != nil:
		return "", fault.Invalid.Errorf("cannot open %q: %w; %s", dir, cause(err), chooseAnother)
	case !info.IsDir():
		return "", fault.Invalid.Errorf("%q is a file, not a folder; %s", dir, chooseAnother)
	}
	return resolved, nil
}

// cause strips a file name from err, as that is unquoted and may hold control characters.
func cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}
