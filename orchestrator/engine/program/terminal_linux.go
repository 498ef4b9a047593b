package program

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/rawfd"
)

// OpenTerminal makes a container's terminal, and returns its master side. root is the container's.
// No command may have run there yet, so that its paths can be trusted.
func OpenTerminal(root int, want wire.Terminal) (*os.File, error) {
	fd, err := unix.Openat(root, "dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	master := rawfd.Pollable(fd)
	if err = setUpTerminal(fd, want.Stdin); err == nil {
		err = Resize(master, want.Rows, want.Cols)
	}
	if err != nil {
		master.Close()
		return nil, err
	}
	return master, nil
}

// FilesOn is Files for a terminal that may not be the first. Under gVisor, a Space's containers share one devpts.
func (w Wiring) FilesOn(master *os.File) ([3]string, error) {
	err := rawfd.With(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		for stream, name := range w.Files {
			if name == terminalPath {
				w.Files[stream] = fmt.Sprint("/dev/pts/", number)
			}
		}
		return err
	})
	return w.Files, err
}

func setUpTerminal(master int, takesInput bool) error {
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	if !takesInput {
		// The caller's terminal is not raw then, and turns line ends itself.
		modes.Oflag &^= unix.OPOST
	}
	if err := unix.IoctlSetTermios(master, unix.TCSETS, modes); err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
}

// Resize changes the size of a terminal.
func Resize(master *os.File, rows, cols uint16) error {
	return rawfd.With(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	})
}
