package daemon

import (
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

const runningBinary = "/proc/self/exe"

// librariesPath holds what a binary that was built with cgo needs, whatever the image has.
const librariesPath = "/.koloni/lib"

// showGuest returns the mounts that the guest needs, and what must come before its arguments and variables.
func (s *space) showGuest() (mounts []specs.Mount, loader, env []string, err error) {
	if hostos.IsMac() {
		binary, err := s.copyCompanion()
		return []specs.Mount{bind.ReadOnly(binary, guest.Path)}, nil, nil, err
	}
	binary, err := s.binary()
	if err != nil {
		return nil, nil, nil, err
	}
	mounts = []specs.Mount{bind.ReadOnly(binary, guest.Path)}
	libraries, err := findLibraries()
	if err != nil || len(libraries) == 0 {
		return mounts, nil, nil, err
	}
	var inside []string
	for _, library := range libraries {
		inside = append(inside, path.Join(librariesPath, filepath.Base(library)))
		mounts = append(mounts, bind.ReadOnly(library, inside[len(inside)-1]))
	}
	return mounts, inside[:1], []string{"LD_PRELOAD=" + strings.Join(inside[1:], ":")}, nil
}

// binary returns the running program, or a copy if that has been replaced or is not for all to run.
func (s *space) binary() (string, error) {
	running, err := os.Open(runningBinary)
	if err != nil {
		return "", err
	}
	defer running.Close()
	name, _ := os.Readlink(runningBinary) // without it, a copy is made
	ours, err := running.Stat()
	if there, statErr := os.Lstat(name); err == nil && statErr == nil && os.SameFile(ours, there) && ours.Mode()&0o005 == 0o005 {
		return name, nil
	}
	return s.writeOwn("guest", running, 0o755)
}

// writeOwn makes a file in the Space's own folder, unless it is there.
func (s *space) writeOwn(name string, content io.Reader, mode fs.FileMode) (string, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	name = filepath.Join(s.ownDir, name)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return name, nil
	} else if err != nil {
		return "", err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		os.Remove(name)
	}
	return name, err
}

var findLibraries = sync.OnceValues(readLibraries)

// readLibraries lists the shared libraries that this process has loaded, the loader first.
func readLibraries() ([]string, error) {
	binary, err := elf.Open(runningBinary)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	at := slices.IndexFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if at < 0 {
		return nil, nil
	}
	name, readErr := io.ReadAll(binary.Progs[at].Open())
	loader, linkErr := filepath.EvalSymlinks(strings.TrimRight(string(name), "\x00"))
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	libraries := []string{loader}
	for line := range strings.Lines(string(maps)) {
		// One that has been upgraded since has a successor of the same name.
		_, file, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), " (deleted)"), " /")
		if file = "/" + file; strings.Contains(filepath.Base(file), ".so") && !slices.Contains(libraries, file) {
			libraries = append(libraries, file)
		}
	}
	return libraries, errors.Join(readErr, linkErr, mapsErr)
}
