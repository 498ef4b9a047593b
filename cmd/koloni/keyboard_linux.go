package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/stdio"
)

// A keyboard is the terminal on standard input. Nothing reads ahead, so what
// has not been asked for is still the terminal's, and can be thrown away.
type keyboard struct {
	original unix.Termios
	// typed says that there may be something to read.
	typed chan struct{}
}

func openKeyboard() (*keyboard, error) {
	original, err := unix.IoctlGetTermios(0, unix.TCGETS)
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
	_ = unix.IoctlSetTermios(0, unix.TCSETS, &mode)
}

// byLine leaves the editing of a line to the terminal.
func (k *keyboard) byLine() {
	mode := k.original
	mode.Lflag |= unix.ICANON | unix.ECHO
	mode.Iflag |= unix.ICRNL
	_ = unix.IoctlSetTermios(0, unix.TCSETS, &mode)
}

// restore also keeps stray keys from reaching the shell.
func (k *keyboard) restore() {
	discardTyped()
	_ = unix.IoctlSetTermios(0, unix.TCSETS, &k.original)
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

func discardTyped() { _ = unix.IoctlSetInt(0, unix.TCFLSH, unix.TCIFLUSH) }

// confirm asks a question. Only a yes typed after it counts, and only on a terminal.
func confirm(question string) bool {
	if !stdio.CanAsk() {
		return false
	}
	discardTyped()
	fmt.Fprint(os.Stderr, strings.TrimSuffix(message(question), "\n")+" [y/N] ")
	var line [4096]byte
	n, _ := os.Stdin.Read(line[:]) // A terminal gives one line, or nothing, which is a no.
	if n == 0 {
		fmt.Fprintln(os.Stderr)
	}
	answer := strings.ToLower(strings.TrimSpace(string(line[:n])))
	return answer == "y" || answer == "yes"
}
