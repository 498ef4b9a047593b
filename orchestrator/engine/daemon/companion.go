package daemon

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
)

// copyCompanion returns the Linux binary that stands in for a Mac's own. It makes a
// copy, since the virtual machine has the person's home, but not all other folders.
func (s *space) copyCompanion() (string, error) {
	name, err := hostos.Companion()
	if err != nil {
		return "", err
	}
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		build, _ := debug.ReadBuildInfo() // every module's binary has it
		err = checkCompanion(file, runtime.GOARCH, build.Main)
	}
	if err != nil {
		return "", fault.Unavailable.Errorf("containers on macOS need koloni's Linux binary, and %s will not do: %w\nRun make install in koloni's source, which builds and installs both", name, err)
	}
	return s.writeOwn("guest", file, 0o755)
}

func checkCompanion(file io.ReaderAt, goarch string, ours debug.Module) error {
	binary, err := elf.NewFile(file)
	if err != nil {
		return errors.New("it is no Linux program")
	}
	machine := elf.EM_X86_64
	if goarch == "arm64" {
		machine = elf.EM_AARCH64
	}
	var build []byte
	if section := binary.Section(".go.buildinfo"); section != nil {
		build, _ = section.Data() // without it, the version differs
	}
	switch {
	case binary.Machine != machine:
		return fmt.Errorf("it is not built for %s", goarch)
	case slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return errors.New("it is not static")
	case !bytes.Contains(build, fmt.Appendf(nil, "\nmod\t%s\t%s\t", ours.Path, ours.Version)):
		return fmt.Errorf("it is not koloni %s, as this one is", ours.Version)
	}
	return nil
}
