package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Settings are git's, by their names as git config --list spells them.
type Settings map[string]string

// Settings returns what the person's own git would see, their global settings too.
func (r Repo) Settings(ctx context.Context) (Settings, error) {
	settings := Settings{}
	return settings, r.eachSetting(ctx, func(name, value string) { settings[name] = value })
}

// Credentials returns a line "key = value" for each in those settings, from whichever file they include.
func (r Repo) Credentials(ctx context.Context) (lines string, err error) {
	err = r.eachSetting(ctx, func(name, value string) {
		lines += gitrepo.Credentials(gitrepo.FormatConfig(map[string]string{name: value}))
	})
	return lines, err
}

func (r Repo) eachSetting(ctx context.Context, use func(name, value string)) error {
	list, err := r.asPerson(ctx, "config", "--list", "--null", "--show-scope").Output()
	if err != nil {
		return fmt.Errorf("git's settings for %q cannot be read (%w); mend them until git config --list works there", r.Top, err)
	}
	for fields := strings.Split(string(list), "\x00"); len(fields) >= 2; fields = fields[2:] {
		name, value, hasValue := strings.Cut(fields[1], "\n")
		if !hasValue {
			value = "true"
		}
		if fields[0] != "command" { // those are koloni's own
			use(name, value)
		}
	}
	return nil
}

// Get returns a setting, or "". Only a subsection's letter case matters.
func (s Settings) Get(name string) string {
	first, last := strings.IndexByte(name, '.')+1, strings.LastIndexByte(name, '.')+1
	return s[strings.ToLower(name[:first])+name[first:last]+strings.ToLower(name[last:])]
}

// Bool returns a setting that is true or false.
func (s Settings) Bool(name string, ifUnset bool) bool {
	switch strings.ToLower(s.Get(name)) {
	case "":
		return ifUnset
	case "false", "no", "off", "0":
		return false
	}
	return true
}

// Identity returns who the person commits as, or else a stand-in.
func (s Settings) Identity() (name, email string) {
	return cmp.Or(s.Get("user.name"), os.Getenv("GIT_AUTHOR_NAME"), "koloni"),
		cmp.Or(s.Get("user.email"), os.Getenv("GIT_AUTHOR_EMAIL"), os.Getenv("EMAIL"), "koloni@localhost")
}

// Setting returns one of the Settings, or "".
func (r Repo) Setting(ctx context.Context, name string) string {
	settings, _ := r.Settings(ctx)
	return settings.Get(name)
}

// Identity is that of the Settings.
func (r Repo) Identity(ctx context.Context) (name, email string) {
	settings, _ := r.Settings(ctx)
	return settings.Identity()
}

// LFSStore returns the folder of the repository's LFS objects, given its setting lfs.storage.
func (r Repo) LFSStore(storage string) string {
	return nofollow.From(r.CommonDir, cmp.Or(storage, "lfs")) + "/objects"
}

func (r Repo) resolvedLFSStore(ctx context.Context) string {
	return nofollow.Trace(r.LFSStore(r.Setting(ctx, "lfs.storage"))).Target
}
