package opencode

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

var (
	// mergedFolders hold words and looks, and may be in each of the person's folders.
	mergedFolders = []string{"agent", "agents", "mode", "modes", "command", "commands", "skill", "skills", "themes"}
	// unlinked is what opencode would run, or write to.
	unlinked = []string{
		"plugin", "plugins", "tool", "tools", "node_modules", "package.json", "package-lock.json", "bun.lock", ".gitignore",
		"config", "config.json", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc",
	}
)

// standIn makes a home and an XDG_CONFIG_HOME that link to all of the person's but opencode's settings and code.
// The rest is for their instructions and skills, their editor, and the files of login plugins.
func (o own) standIn(home, configHome string) error {
	err := cmp.Or(link(o.Home, home, ".opencode"), link(o.configHome, configHome, "opencode"))
	to := filepath.Join(configHome, "opencode")
	for _, from := range slices.Backward(o.dirs) {
		err = cmp.Or(err, link(from, to, slices.Concat(unlinked, mergedFolders)...))
		for _, name := range mergedFolders {
			err = cmp.Or(err, link(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
	return err
}

// link gives the folder to a link for each entry of from that it lacks.
func link(from, to string, except ...string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(from) // What cannot be read is lost to opencode too.
	for _, entry := range entries {
		if name := entry.Name(); !slices.Contains(except, name) {
			if err := os.Symlink(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// writeFiles makes files by their paths in dir. A path that ends in a slash is a folder.
func writeFiles(dir string, mode fs.FileMode, files map[string]string) (err error) {
	for path, content := range files {
		folder, name := filepath.Split(path)
		if err = cmp.Or(err, os.MkdirAll(filepath.Join(dir, folder), 0o700)); err == nil && name != "" {
			err = os.WriteFile(filepath.Join(dir, path), []byte(content), mode)
		}
	}
	return err
}
