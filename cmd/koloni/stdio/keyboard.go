package stdio

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// lookAgain is how soon a job notices that it may read. No signal says so when
// a pager ends, or when a shell brings a running job to the foreground.
const lookAgain = 100 * time.Millisecond

// A keyboard is standard input that is a terminal. It is touched only from the
// foreground, so a background job is never stopped for it. The methods that a
// session calls take a nil keyboard.
type keyboard struct {
	// raw passes every key to a terminal inside. Otherwise whole lines go
	// through a pipe.
	raw     bool
	fd      int
	onClaim func()

	mu     sync.Mutex
	saved  *unix.Termios // set while raw mode is this process's doing
	closed bool
	// Whether the last keys held the ones that make a signal.
	interruptTyped, suspendTyped bool
}

func newKeyboard(raw bool, onClaim func()) *keyboard {
	return &keyboard{raw: raw, fd: reopen(0, unix.O_RDONLY), onClaim: onClaim}
}

func (k *keyboard) Read(p []byte) (int, error) {
	for {
		n, err := k.tryRead(p)
		switch {
		case errors.Is(err, errNotOurs):
			time.Sleep(lookAgain)
		case errors.Is(err, unix.EAGAIN):
			readable(0, lookAgain)
		default:
			return n, err
		}
	}
}

var errNotOurs = errors.New("the keys are for another program")

func (k *keyboard) tryRead(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return 0, io.EOF
	}
	modes, err := unix.IoctlGetTermios(0, hostos.GetTermios)
	if err != nil {
		return 0, io.EOF // It has hung up.
	}
	// A pager has turned lines off, and a password prompt the echo.
	const linesAndEcho = unix.ICANON | unix.ECHO
	if !inForeground() || !k.raw && modes.Lflag&linesAndEcho != linesAndEcho {
		return 0, errNotOurs
	}
	k.claimLocked()
	if !readable(0, 0) {
		return 0, unix.EAGAIN
	}
	n, err := endOrError(unix.Read(k.fd, p))
	if k.raw && n > 0 {
		k.interruptTyped = bytes.IndexByte(p[:n], modes.Cc[unix.VINTR]) >= 0
		k.suspendTyped = bytes.IndexByte(p[:n], modes.Cc[unix.VSUSP]) >= 0
	}
	return n, err
}

// settle has nothing to do, since keys cannot be put back.
func (*keyboard) settle(int64) {}

// claim turns raw mode on, if it is wanted and this job has the terminal.
func (k *keyboard) claim() {
	if k.wantsRaw() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.claimLocked()
	}
}

func (k *keyboard) claimLocked() {
	if !k.raw || k.closed || !inForeground() {
		return
	}
	// Raw modes are never saved: they may be those of a koloni beside this
	// one, and putting them back last would leave the terminal unusable.
	modes, err := unix.IoctlGetTermios(0, hostos.GetTermios)
	if err != nil || modes.Lflag&(unix.ICANON|unix.ECHO|unix.ISIG) == 0 && modes.Oflag&unix.OPOST == 0 {
		return
	}
	if _, err := term.MakeRaw(0); err == nil {
		k.saved = modes
		k.onClaim()
	}
}

func (k *keyboard) releaseLocked() {
	if k.saved != nil && inForeground() {
		_ = unix.IoctlSetTermios(0, hostos.SetTermios, k.saved) // It fails only after a hang-up.
	}
	k.saved = nil
}

// whileReleased calls f with the terminal as it was found. It tells f whether
// the person has just typed Ctrl-Z.
func (k *keyboard) whileReleased(f func(suspendTyped bool)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.releaseLocked()
	f(k.suspendTyped)
	k.suspendTyped = false
}

func (k *keyboard) close() {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.releaseLocked()
}

func (k *keyboard) wantsRaw() bool { return k != nil && k.raw }

func (k *keyboard) isRaw() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved != nil
}

func (k *keyboard) sawInterrupt() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.interruptTyped
}

// inForeground is also true of a terminal that has no job control over this process.
func inForeground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}
