// Package gitrepo reads a repository's layout, settings and ignore rules from
// its files. It never runs git, which would obey a hostile configuration.
package gitrepo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	maxFileBytes    = 4 << 20
	maxIncludeFiles = 64
)

// A Repo says where the parts of a repository are. Its paths are as git would
// spell them, with links unresolved.
type Repo struct {
	Worktree string
	// GitDir is the worktree's own git folder. CommonDir differs from it in a
	// linked worktree.
	GitDir, CommonDir string
}

// TopLevel returns the nearest folder at or above dir that has a .git. It
// stops short of home, where people keep their dotfiles in git.
func TopLevel(dir, home string) (string, bool) {
	for ; dir != "/" && !pathkind.Within(home, dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			return dir, true
		}
	}
	return "", false
}

// At follows the .git of a worktree.
func At(worktree string) Repo {
	gitDir := worktree + "/.git"
	if target, ok := strings.CutPrefix(readLine(gitDir), "gitdir: "); ok {
		gitDir = nofollow.From(worktree, target)
	}
	repo := Bare(gitDir)
	repo.Worktree = worktree
	return repo
}

// Bare describes a git folder without a worktree. Hooks run in the folder itself.
func Bare(gitDir string) Repo {
	repo := Repo{gitDir, gitDir, gitDir}
	if common := readLine(gitDir + "/commondir"); common != "" {
		repo.CommonDir = nofollow.From(gitDir, common)
	}
	return repo
}

// PointsBack returns the resolved common folder if the repository itself names
// this worktree. A .git file alone proves nothing, since a project brings it.
func (r Repo) PointsBack() (commonDir string, ok bool) {
	gitDir, commonDir := resolved(r.GitDir), resolved(r.CommonDir)
	if _, err := os.Lstat(gitDir + "/HEAD"); err != nil {
		return "", false
	}
	if gitDir != commonDir {
		back := nofollow.From(gitDir, readLine(gitDir+"/gitdir"))
		return commonDir, filepath.Dir(gitDir) == commonDir+"/worktrees" && resolved(back) == r.Worktree+"/.git"
	}
	settings := slices.Concat(parse(read(gitDir+"/config")), parse(read(gitDir+"/config.worktree")))
	return commonDir, slices.ContainsFunc(settings, func(s setting) bool {
		return s.is("core", "worktree") && resolved(nofollow.From(gitDir, s.value)) == r.Worktree
	})
}

// Config is what matters to koloni in some configuration files and all that
// they include, whatever the conditions on that.
type Config struct {
	// Includes are absolute. The others may be relative to a worktree.
	Includes, HooksPaths, ExcludesFiles []string
}

// Config reads the repository's own configuration.
func (r Repo) Config(home string) Config {
	return readConfig(home, r.CommonDir+"/config", r.GitDir+"/config.worktree")
}

var systemConfig = "/etc/gitconfig" // tests use another

// UserConfig reads the configuration that applies to all repositories.
func UserConfig(home string) Config {
	config := readConfig(home, systemConfig, userFolder(home)+"/config", home+"/.gitconfig")
	if len(config.ExcludesFiles) == 0 {
		config.ExcludesFiles = []string{userFolder(home) + "/ignore"}
	}
	return config
}

func userFolder(home string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return dir + "/git"
	}
	return home + "/.config/git"
}

func readConfig(home string, files ...string) Config {
	var config Config
	for i := 0; i < len(files) && i < maxIncludeFiles; i++ {
		for _, s := range parse(read(files[i])) {
			path := s.value
			if rest, ok := strings.CutPrefix(path, "~/"); ok {
				path = home + "/" + rest
			}
			switch {
			case path == "":
			case s.is("core", "hookspath"):
				config.HooksPaths = append(config.HooksPaths, path)
			case s.is("core", "excludesfile"):
				config.ExcludesFiles = append(config.ExcludesFiles, path)
			case s.is("include", "path"), s.is("includeif", "path"):
				path = nofollow.From(files[i][:strings.LastIndexByte(files[i], '/')], path)
				config.Includes, files = append(config.Includes, path), append(files, path)
			}
		}
	}
	return config
}

func resolved(path string) string { return nofollow.Trace(path).Target }

// read follows links, as git does, and gives "" for what git could not read.
func read(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, err := nofollow.Read(path, maxFileBytes)
	if err != nil {
		content, _ = nofollow.Read(resolved(path), maxFileBytes)
	}
	return string(content)
}

func readLine(path string) string { return strings.TrimRight(read(path), "\r\n") }
