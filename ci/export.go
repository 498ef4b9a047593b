package ci

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Export writes a file whole or not at all, with its folders, and through no link that lies in project.
// A pipe or a device gets the text only once all of it is there. An empty path asks for nothing.
func Export(project, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	target, isStream, err := exportTarget(project, path)
	switch {
	case err != nil:
		return err
	case isStream:
		err = exportToStream(target, write)
	default:
		err = exportToFile(target, write)
	}
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", path, err)
	}
	return nil
}

// ClearExports deletes what lies where files are to be exported, and tells of a path that cannot be used.
func ClearExports(project string, paths ...string) (failure error) {
	for _, path := range paths {
		if path == "" {
			continue
		}
		target, isStream, err := exportTarget(project, path)
		if err == nil && !isStream {
			if err = os.Remove(target); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// Unstarted leaves the files as a Runner would, for a job that never reached one.
func (e Exports) Unstarted(project string, report wire.TaskReport) error {
	return cmp.Or(ClearExports(project, e.Patch, e.Bundle), Export(project, e.Transcript, func(w io.Writer) error { return new(transcript).end(w, report) }))
}

// exportTarget returns the file to replace, or the stream to open.
func exportTarget(project, path string) (target string, isStream bool, _ error) {
	path, err := inFull(path)
	if err != nil {
		return "", false, err
	}
	inProject := within(project)
	dir, name := filepath.Split(path)
	route := nofollow.Trace(dir)
	// In the project, a link of that very name is only replaced.
	if target = filepath.Join(route.Target, name); !inProject(target) {
		route = nofollow.Trace(path)
		target = route.Target
	}
	if err := checkRoute(project, path, route); err != nil {
		return "", false, err
	}
	if slices.ContainsFunc(route.Links, func(link string) bool { return strings.HasPrefix(link, "/proc/") && strings.Contains(link, "/fd/") }) {
		return path, true, nil // such as /dev/stdout
	}
	info, err := os.Lstat(target)
	if route.Target == "" || name == "" || err == nil && info.IsDir() {
		return "", false, fault.Invalid.Errorf("%q is a folder, or a loop of links; name a file", path)
	}
	return target, err == nil && info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) != 0, nil
}

// CheckNoLinks refuses a path that leads through a link in project.
func CheckNoLinks(project, path string) error {
	path, err := inFull(path)
	if err != nil {
		return err
	}
	return checkRoute(project, path, nofollow.Trace(path))
}

func checkRoute(project, path string, route nofollow.Route) error {
	if i := slices.IndexFunc(route.Links, within(project)); i >= 0 {
		return fault.Invalid.Errorf("%q leads through %q, a link of the checkout's; choose a path outside the repository", path, route.Links[i])
	}
	return nil
}

// inFull does not clean a path, since ".." after a link does not undo that.
func inFull(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	cwd, err := syscall.Getwd()
	return nofollow.From(cwd, path), err
}

// within returns a test for paths without links. With no project, as when none was found, the current folder stands for it.
func within(project string) func(string) bool {
	top, _ := inFull(project)
	top = nofollow.Trace(top).Target
	return func(path string) bool { return top != "/" && pathkind.Within(path, top) }
}

func exportToFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // only a draft could be left
	buffered := bufio.NewWriter(draft)
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

func exportToStream(path string, write func(io.Writer) error) error {
	var text strings.Builder
	if err := write(&text); err != nil {
		return err
	}
	// Opened anew, a file that these were sent to would have a second offset.
	named, _ := os.Stat(path)
	for _, own := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := own.Stat(); err == nil && os.SameFile(info, named) {
			_, err := own.WriteString(text.String())
			return err
		}
	}
	stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = stream.WriteString(text.String())
	return cmp.Or(err, stream.Close())
}
