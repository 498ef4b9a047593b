package images

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/koloni-dev/koloni/internal/gitrepo"
)

const maxGitConfigFiles = 16

// gitSettings returns a git configuration with only the person's name and
// address, their trust in the project, and their global ignore patterns. Running git to ask would take a
// quarter of the time that koloni run has.
func (v *view) gitSettings(env environment) (config, ignore string) {
	xdg := env.configHome(v.home) + "/git"
	reader := gitConfigReader{view: v, values: map[string]string{}}
	reader.read(xdg + "/config")
	reader.read(v.home + "/.gitconfig")

	config = "[core]\n\texcludesFile = /etc/gitignore\n[user]\n"
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, key := range []string{"name", "email"} {
		if value := reader.values["user."+key]; value != "" {
			config += "\t" + key + ` = "` + quote(value) + "\"\n"
		}
	}
	if reader.trustsProject {
		config += "[safe]\n\tdirectory = *\n" // also for its submodules
	}
	return config, v.readSettings(expandHome(cmp.Or(reader.values["core.excludesfile"], xdg+"/ignore"), v.home))
}

type gitConfigReader struct {
	*view
	values map[string]string
	files  int
	// trustsProject says that git may use it, whoever owns it.
	trustsProject bool
}

func (r *gitConfigReader) read(path string) {
	if r.files++; r.files > maxGitConfigFiles {
		return
	}
	gitrepo.EachSetting(r.readSettings(path), func(section, subsection, name, value string) {
		switch key := section + "." + name; {
		case key == "include.path" && subsection == "", key == "includeif.path" && r.projectMatches(subsection):
			included := expandHome(value, r.home)
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(path), included)
			}
			r.read(included)
		case key == "safe.directory" && subsection == "":
			dir := expandHome(value, r.home)
			above, isWild := strings.CutSuffix(dir, "/*")
			r.trustsProject = dir != "" && (r.trustsProject || dir == "*" || filepath.Clean(dir) == r.project || isWild && strings.HasPrefix(r.project, above+"/"))
		case subsection == "":
			r.values[key] = value
		}
	})
}

// projectMatches judges a gitdir condition, by which people keep one address
// for work and another for home.
func (r *gitConfigReader) projectMatches(condition string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if pattern = expandHome(pattern, r.home); !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	gitDir := r.project + "/.git"
	if kind == "gitdir/i" {
		kind, pattern, gitDir = "gitdir", strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	matched, _ := doublestar.Match(pattern, gitDir)
	return matched && kind == "gitdir"
}
