package inside

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

// files are both sides of a program's streams.
type files struct {
	theirs   [3]uintptr
	ours     [3]*os.File // nil where there is no pipe
	terminal *os.File
}

// openFiles leaves what it has opened if it fails, as the container is then thrown away.
func openFiles(wiring program.Wiring, terminal *wire.Terminal) (*files, error) {
	f := &files{}
	names := wiring.Files
	if terminal != nil {
		root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err == nil {
			f.terminal, err = program.OpenTerminal(root, *terminal)
			unix.Close(root)
		}
		if err == nil {
			names, err = wiring.FilesOn(f.terminal)
		}
		if err != nil {
			return nil, fmt.Errorf("open a terminal: %w", err)
		}
	}
	for stream, name := range names {
		switch {
		case stream == 2 && wiring.MergeOutput:
			f.theirs[2] = f.theirs[1]
		case name != "":
			fd, err := unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
			if err != nil {
				return nil, fmt.Errorf("open %s: %w", name, err)
			}
			f.theirs[stream] = uintptr(fd)
		default:
			var pipe [2]int
			if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
				return nil, fmt.Errorf("make a pipe: %w", err)
			}
			theirs := min(stream, 1) // the reading end, for input
			f.theirs[stream], f.ours[stream] = uintptr(pipe[theirs]), rawfd.Pollable(pipe[1-theirs])
		}
	}
	// The init leads the session. If the program did, its group would be an orphan, and deaf to Ctrl-Z.
	if wiring.Controlling {
		if err := unix.IoctlSetInt(int(f.theirs[0]), unix.TIOCSCTTY, 0); err != nil {
			return nil, fmt.Errorf("take control of the terminal: %w", err)
		}
	}
	return f, nil
}

// closeTheirPipes leaves those to the program, so that it can close them. A
// terminal stays open, as the program may come back to it through /dev/tty.
func (f *files) closeTheirPipes() {
	for stream, ours := range f.ours {
		if ours != nil {
			unix.Close(int(f.theirs[stream]))
		}
	}
}

// spawn starts the job as execvp would, in a process group of its own.
func spawn(job link.Job, streams [3]uintptr, controlling bool) (pid int, err error) {
	args, env := job.Args.List(), job.Env.List()
	attributes := &syscall.ProcAttr{Env: env, Files: streams[:], Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: controlling, Ctty: int(streams[0])}}
	if shortcut := job.Shortcut.List(); len(shortcut) > 0 {
		// Only the first that exists is tried. Whatever is wrong with it, the full way will tell.
		for _, path := range program.Candidates(shortcut[0], env) {
			if unix.Access(path, unix.F_OK) != nil {
				continue
			}
			if pid, err := syscall.ForkExec(path, shortcut, attributes); err == nil {
				return pid, nil
			}
			break
		}
	}
	var cause error = unix.ENOENT
	for _, path := range program.Candidates(args[0], env) {
		// Looking first saves a fork for each folder on the PATH.
		if err = unix.Access(path, unix.F_OK); err == nil {
			pid, err = syscall.ForkExec(path, args, attributes)
		}
		if errors.Is(err, unix.ENOEXEC) {
			if pid, err := syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", path}, args[1:]...), attributes); err == nil {
				return pid, nil
			}
		}
		switch {
		case errors.Is(err, unix.EACCES):
			cause = err
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR):
			return pid, err
		}
	}
	return 0, cause
}
