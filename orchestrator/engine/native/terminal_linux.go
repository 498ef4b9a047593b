package native

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// terminalPath is the first terminal in a container's own devpts.
const terminalPath = "/dev/pts/0"

// openTerminal makes terminalPath, and returns its master side. No command has
// run in the container yet, so its paths can be trusted.
func (c *container) openTerminal(want wire.Terminal) (*os.File, error) {
	root, err := c.enter(keeper.Enter{})
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	fd, err := unix.Openat(root, "dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	master := pollable(fd)
	if err = setUpTerminal(fd, want.Stdin); err == nil {
		err = resize(master, want.Rows, want.Cols)
	}
	if err != nil {
		master.Close()
		return nil, err
	}
	return master, nil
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

func resize(master *os.File, rows, cols uint16) error {
	return withFD(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	})
}
