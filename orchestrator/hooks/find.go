package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// maxFirstLineSize is how much of a script the kernel reads for its interpreter.
const maxFirstLineSize = 256

// separators may come before and after a path, within one argument.
const separators = " \t\n=:,;&|<>()'\"`"

// A finder finds a hook's program, and checks that the hook's command leads
// nowhere that agents can write. It serves for one run.
type finder struct {
	Runner
	folders []string // what is safe of PATH
	checked map[string]bool
}

func (r Runner) newFinder() *finder {
	f := &finder{Runner: r, checked: map[string]bool{}}
	f.folders = slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || f.checkPlace(folder) != nil
	})
	return f
}

// program returns the absolute path of a command's program.
func (f *finder) program(command []string) (string, error) {
	if len(command) == 0 {
		return "", errors.New("its command is empty")
	}
	path := command[0]
	if !filepath.IsAbs(path) {
		if strings.Contains(path, "/") {
			return "", fmt.Errorf("its program %s is a relative path: give an absolute one, outside every project", path)
		}
		if path = f.search(path); path == "" {
			return "", fmt.Errorf("there is no program %q on PATH, outside the places where agents can write", command[0])
		}
	}
	return path, f.checkWords(append([]string{path}, command[1:]...))
}

func (f *finder) search(name string) string {
	for _, folder := range f.folders {
		if path := folder + "/" + name; isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// checkWords checks all that words may name, since any may be a script to run.
// It looks into each too, for --require=FILE or the text after sh -c.
func (f *finder) checkWords(words []string) error {
	for _, rest := range words {
		for rest != "" {
			end := strings.IndexAny(rest+" ", separators)
			// The rest is for a path that has a separator in it.
			if err := cmp.Or(f.checkFile(f.named(rest[:end])), f.checkFile(f.named(rest))); err != nil {
				return err
			}
			rest = strings.TrimLeft(rest[end:], separators)
		}
	}
	return nil
}

// named returns the absolute path that a word may stand for, or "".
func (f *finder) named(word string) string {
	head, rest, hasSlash := strings.Cut(word, "/")
	switch {
	case !hasSlash:
		return f.search(word)
	case head == "~", head == "$HOME", head == "${HOME}":
		return os.Getenv("HOME") + "/" + rest
	case head == "", head[0] == '-' && !strings.ContainsAny(head, separators): // as in -r/path
		return "/" + rest
	case strings.Contains(word, "../"): // the hook's folder is empty, so no other relative path leads anywhere
		return f.Dir + "/" + word
	}
	return ""
}

// checkFile checks a path and, if it is a script that can be run, its #! line.
// A missing file counts too: an agent could make it just after the check.
func (f *finder) checkFile(path string) error {
	if path == "" || f.checked[path] {
		return nil
	}
	f.checked[path] = true
	if err := f.checkPlace(path); err != nil || !isProgram(path) {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("it cannot be checked: %w", err)
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, maxFirstLineSize))
	if err != nil {
		return fmt.Errorf("it cannot be checked: %w", err)
	}
	line, _, _ := strings.Cut(string(start), "\n")
	if interpreter, isScript := strings.CutPrefix(line, "#!"); isScript {
		return f.checkWords(strings.Fields(interpreter))
	}
	return nil
}

// checkPlace walks an absolute path as the kernel would. Every step counts,
// since an agent could swap any that it can write for a link.
func (f *finder) checkPlace(path string) error {
	route := nofollow.TraceWith(path, func(link string) (string, error) {
		if strings.HasPrefix(link, fmt.Sprintf("/proc/%d/fd/", os.Getpid())) {
			return "", fs.ErrInvalid // /dev/stderr and its kind will be the hook's own pipes, not koloni's files
		}
		return os.Readlink(link)
	})
	if i := slices.IndexFunc(route.Steps, f.AgentsWrite); i >= 0 {
		return fmt.Errorf("it uses a path in %s, where agents can write, so koloni will not run it: move that file out", route.Steps[i])
	}
	if route.Target == "" {
		return fmt.Errorf("%s leads through too many links", path)
	}
	return nil
}

// NamesWritable reports whether text names, anywhere in it, a path that leads through a place where agents can write.
func (r Runner) NamesWritable(text string) bool {
	f := finder{Runner: r, checked: map[string]bool{}}
	return f.checkWords([]string{text}) != nil
}

// Find returns the path of a program that no agent can have written, nor what its arguments name, and a PATH with only such places.
func (r Runner) Find(name string, args ...string) (path, searchPath string, err error) {
	finder := r.newFinder()
	path, err = finder.program(append([]string{name}, args...))
	return path, strings.Join(finder.folders, ":"), err
}
