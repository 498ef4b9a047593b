// Package config finds koloni's own folders, and reads the person's settings
// and each project's.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Dirs are the folders that hold koloni's own files. Each is absolute and
// free of links.
type Dirs struct {
	Config, State, Cache string
}

// FindDirs returns the folders under KOLONI_HOME, or else the XDG ones, and
// makes those that are missing.
func FindDirs() (Dirs, error) {
	dirs, err := nameDirs()
	if err != nil {
		return Dirs{}, err
	}
	for _, dir := range []*string{&dirs.Config, &dirs.State, &dirs.Cache} {
		resolved, err := makeAndResolve(*dir)
		if err != nil {
			return Dirs{}, fault.Unavailable.Errorf("cannot make koloni's folder %s: %w; set KOLONI_HOME to a folder that you can write", *dir, err)
		}
		*dir = resolved
	}
	return dirs, nil
}

func nameDirs() (Dirs, error) {
	if root := os.Getenv("KOLONI_HOME"); root != "" {
		root, err := expandHome(root)
		if err == nil {
			root, err = filepath.Abs(root)
		}
		if err != nil {
			return Dirs{}, fault.Invalid.Errorf("cannot use KOLONI_HOME: %w", err)
		}
		return Dirs{Config: root, State: filepath.Join(root, "state"), Cache: filepath.Join(root, "cache")}, nil
	}
	dirs := Dirs{
		Config: xdgDir("XDG_CONFIG_HOME", ".config"),
		State:  xdgDir("XDG_STATE_HOME", ".local/state"),
		Cache:  xdgDir("XDG_CACHE_HOME", ".cache"),
	}
	if dirs.Config == "" || dirs.State == "" || dirs.Cache == "" {
		return Dirs{}, fault.Invalid.Errorf("HOME is not an absolute path, so koloni has no place for its files; set HOME or KOLONI_HOME")
	}
	return dirs, nil
}

// xdgDir ignores relative paths, as the XDG specification says. They would
// put koloni's keys in whichever project it was started from.
func xdgDir(variable, underHome string) string {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "koloni")
	}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, underHome, "koloni")
	}
	return ""
}

func makeAndResolve(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// All returns the folders that no container may see. None lies in another.
func (d Dirs) All() []string {
	all := []string{d.Config}
	for _, dir := range []string{d.State, d.Cache} {
		covered := slices.ContainsFunc(all, func(outer string) bool {
			rel, err := filepath.Rel(outer, dir)
			return err == nil && filepath.IsLocal(rel)
		})
		if !covered {
			all = append(all, dir)
		}
	}
	return all
}

// Project names the folder for the state of one project. It does not make it.
func (d Dirs) Project(resolvedPath string) string {
	// 96 bits, since a project that shared another's folder would share its home.
	sum := sha256.Sum256([]byte(resolvedPath))
	return filepath.Join(d.Projects(), hex.EncodeToString(sum[:12]))
}

// Projects is the folder that holds each Project.
func (d Dirs) Projects() string { return filepath.Join(d.State, "projects") }

// File is the path of the person's settings.
func (d Dirs) File() string { return filepath.Join(d.Config, fileName) }
