// Package stdio joins this process's standard streams, terminal and signals to
// a command in a container, so that it behaves as if it ran here.
//
// Only bytes cross. The container never gets a descriptor of the caller's,
// with which it could reopen a file or type into the terminal.
package stdio

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
)

// A Program is a command that has started, here or in the controller.
type Program interface {
	Signal(sig syscall.Signal) error
	Resize(rows, cols uint16) error
	Wait() (wire.RunResult, error)
}

// A Starter starts a command. Cancelling ctx kills it.
type Starter func(ctx context.Context, command wire.NewRun, streams client.Streams) (Program, error)

// An Ending is how a command ended, and so how this process should.
type Ending struct {
	wire.RunResult
	// Code is the status to exit with.
	Code int

	interrupted bool // by a SIGINT that the person sent
	typed       bool // as a Ctrl-C in raw mode, which no other process has seen
}

// Run runs command on this process's streams. Notices go to standard error as
// format words them. It takes over the process's signals for good, so only
// cleaning up and Exit should follow. The terminal is restored when it returns.
func Run(command wire.NewRun, start Starter, format func(notice string) string) (Ending, error) {
	s := newSession()
	defer s.keyboard.close()
	command.Terminal = s.terminal
	command.MergeOutput = s.merged

	ending, err := s.supervise(func(ctx context.Context) (Program, error) {
		return start(ctx, command, s.streams(format))
	})
	s.input.settle(ending.StdinRead)
	// The program may have ended well, unaware that its output was lost.
	return ending, errors.Join(err, s.stdout.failure(), s.stderr.failure())
}

// Exit ends this process. After an interrupt it dies of SIGINT, because a
// shell leaves a loop for that, but not for a status of 130.
func (e Ending) Exit() {
	if e.typed {
		signalOthersInGroup(syscall.SIGINT)
	}
	if e.interrupted {
		raise(syscall.SIGINT)
	}
	os.Exit(e.Code)
}

// CanAsk reports whether a person is there to answer a question, with no other
// program of a pipeline reading the same keys.
func CanAsk() bool {
	return term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2) && inForeground()
}

// A session is what Run found out about the streams, and made of them.
type session struct {
	input          input
	keyboard       *keyboard // nil unless standard input is a terminal
	stdout, stderr *output
	terminal       *wire.Terminal
	merged         bool
	signals        chan os.Signal
	suspended      chan struct{}
}

func newSession() *session {
	s := &session{
		stdout:    newOutput(os.Stdout, 1),
		stderr:    newOutput(os.Stderr, 2),
		signals:   make(chan os.Signal, 32),
		suspended: make(chan struct{}, 1),
	}
	same := os.SameFile(s.stdout.info, s.stderr.info)
	in, out := term.IsTerminal(0), term.IsTerminal(1)
	// There is one terminal inside, so a second one here is served by a pipe.
	errOut := term.IsTerminal(2) && (same || !out)
	if out || errOut {
		s.terminal = &wire.Terminal{Stdin: in && out, Stdout: out, Stderr: errOut}
		s.terminal.Rows, s.terminal.Cols = s.size()
	}
	s.merged = same && !out
	if in {
		s.keyboard = newKeyboard(out, func() { channel.Offer(s.signals, os.Signal(syscall.SIGWINCH)) })
		s.input = s.keyboard
	} else {
		s.input = newInput()
	}
	return s
}

func (s *session) streams(format func(string) string) client.Streams {
	streams := client.Streams{
		Stdin:     s.input,
		Stdout:    screened(s.stdout, 1),
		Stderr:    screened(s.stderr, 2),
		OnSuspend: func() { channel.Offer(s.suspended, struct{}{}) },
		OnNotice: func(notice string) {
			text := format(notice)
			if s.keyboard.isRaw() && s.terminal.Stderr {
				text = strings.ReplaceAll(text, "\n", "\r\n")
			}
			_, _ = io.WriteString(s.stderr, text) // failure reports it
		},
	}
	switch input := s.input.(type) {
	case noInput:
		streams.Stdin = nil
	case *peekedInput:
		streams.OnStdinTaken = input.taken
	case *keyboard:
		if input.raw {
			// Not sooner than the program's first sign of life, so that
			// Ctrl-C can still interrupt a slow start.
			s.stdout.beforeWrite = sync.OnceFunc(input.claim)
		} else {
			streams.OnStdinTaken = func() {} // so at most one line is read ahead
		}
	}
	return streams
}

// screened leaves a file or a pipe its bytes as they are.
func screened(o *output, fd int) io.Writer {
	if term.IsTerminal(fd) {
		return &screen{to: o}
	}
	return o
}

// size returns that of the terminal that shows the output.
func (s *session) size() (rows, cols uint16) {
	fd := 2
	if s.terminal.Stdout {
		fd = 1
	}
	width, height, _ := term.GetSize(fd) // Zero is how a terminal says "unknown".
	return uint16(height), uint16(width)
}
