package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/internal/hostos"
)

// A keyboard is the terminal on standard input. Nothing reads ahead, so what
// has not been asked for is still the terminal's, and can be thrown away.
type keyboard struct {
	original unix.Termios
	// typed says that there may be something to read.
	typed chan struct{}
}

func openKeyboard() (*keyboard, error) {
	original, err := unix.IoctlGetTermios(0, hostos.GetTermios)
	if err != nil {
		return nil, fmt.Errorf("cannot use the terminal: %w", err)
	}
	k := &keyboard{original: *original, typed: make(chan struct{})}
	go func() {
		for {
			if inputWaits(-1) {
				k.typed <- struct{}{}
			}
		}
	}()
	return k, nil
}

func inputWaits(milliseconds int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, milliseconds)
	return n > 0
}

// Changing modes fails only on a terminal that has gone, as read then reports.

// byKey gives each key at once, unseen. Ctrl-C and Ctrl-Z still work.
func (k *keyboard) byKey() {
	mode := k.original
	mode.Lflag &^= unix.ICANON | unix.ECHO
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	_ = unix.IoctlSetTermios(0, hostos.SetTermios, &mode)
}

// byLine leaves the editing of a line to the terminal.
func (k *keyboard) byLine() {
	mode := k.original
	mode.Lflag |= unix.ICANON | unix.ECHO
	mode.Iflag |= unix.ICRNL
	_ = unix.IoctlSetTermios(0, hostos.SetTermios, &mode)
}

// hidden gives every byte at once and unchanged, and shows none. A line that the
// terminal edits could hold only 4095. Ctrl-C works, and Ctrl-Z does not.
func (k *keyboard) hidden() {
	mode := k.original
	mode.Lflag &^= unix.ICANON | unix.ECHO | unix.ECHONL | unix.IEXTEN
	mode.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR | unix.ISTRIP
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME], mode.Cc[unix.VSUSP] = 1, 0, hostos.KeyOff
	_ = unix.IoctlSetTermios(0, hostos.SetTermios, &mode)
}

// restore also keeps stray keys from reaching the shell.
func (k *keyboard) restore() {
	discardTyped()
	_ = unix.IoctlSetTermios(0, hostos.SetTermios, &k.original)
}

// read returns what has been typed, which may be nothing. It never waits.
func (k *keyboard) read() (string, error) {
	if !inputWaits(0) {
		return "", nil
	}
	var typed [4096]byte
	switch n, err := unix.Read(0, typed[:]); {
	case n > 0:
		return string(typed[:n]), nil
	case errors.Is(err, unix.EINTR):
		return "", nil
	}
	return "", io.EOF
}

func discardTyped() { _ = hostos.DiscardTyped(0) }

// confirm asks a question. Only a yes typed after it counts, and only on a terminal.
func confirm(question string) bool {
	if !stdio.CanAsk() {
		return false
	}
	line, _ := askLine(question + " [y/N]")
	return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes")
}

// askLine returns the line that is typed after the question, unless the input ends.
func askLine(question string) (line string, answered bool) {
	discardTyped()
	prompt(question)
	var typed [4096]byte
	n, _ := os.Stdin.Read(typed[:]) // A terminal gives one line, or nothing.
	if n == 0 {
		fmt.Fprintln(os.Stderr)
	}
	return strings.TrimSpace(string(typed[:n])), n > 0
}

func prompt(text string) { fmt.Fprint(os.Stderr, strings.TrimSuffix(message(text), "\n")+" ") }
