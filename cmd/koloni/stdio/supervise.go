package stdio

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
)

// fatalSignals would end a program that does not handle them.
var fatalSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// startPatience is how long a fatal signal waits for a program to pass it to,
// before it calls off the start.
const startPatience = 250 * time.Millisecond

// supervise starts the program and passes signals to it until it ends.
func (s *session) supervise(start func(context.Context) (Program, error)) (Ending, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s.catchSignals()

	var result wire.RunResult
	started, ended := make(chan Program), make(chan error)
	go func() {
		program, err := start(ctx)
		if err == nil {
			started <- program
			result, err = program.Wait()
		}
		ended <- err
	}()

	var (
		program     Program
		suspended   <-chan struct{} // nil until there is a program to continue
		early       []syscall.Signal
		impatient   <-chan time.Time // set while a signal waits for the program to start
		interrupted bool
	)
	for {
		select {
		case program = <-started:
			suspended, impatient = s.suspended, nil
			s.keyboard.claim()
			s.pass(program, syscall.SIGWINCH)
			for _, sig := range early {
				s.pass(program, sig)
			}
		case received := <-s.signals:
			sig := received.(syscall.Signal)
			interrupted = interrupted || sig == syscall.SIGINT
			switch {
			case program != nil:
				s.pass(program, sig)
			case slices.Contains(fatalSignals, received):
				if early = append(early, sig); impatient == nil {
					impatient = time.After(startPatience)
				}
			case sig == syscall.SIGTSTP:
				early = append(early, sig)
			}
		case <-impatient:
			cancel()
		case <-suspended:
			s.followSuspend()
		case err := <-ended:
			if program == nil && ctx.Err() != nil {
				return Ending{Code: 128 + int(early[0]), interrupted: interrupted}, nil
			}
			return s.ending(result, interrupted), err
		}
	}
}

func (s *session) catchSignals() {
	// Catching SIGPIPE turns a closed output into an error, for the program.
	caught := []os.Signal{syscall.SIGPIPE, syscall.SIGTSTP, syscall.SIGCONT}
	if s.terminal != nil {
		caught = append(caught, syscall.SIGWINCH)
	}
	for _, sig := range fatalSignals {
		// What nohup or a shell's & has turned off stays off.
		if !signal.Ignored(sig) {
			caught = append(caught, sig)
		}
	}
	signal.Notify(s.signals, caught...)
}

// pass does for the program what sig would have done to it. Signal and Resize
// fail only for a program that has ended, which Wait reports.
func (s *session) pass(program Program, sig syscall.Signal) {
	switch sig {
	case syscall.SIGPIPE:
		return
	case syscall.SIGWINCH:
		if s.terminal != nil {
			_ = program.Resize(s.size())
		}
		return
	case syscall.SIGCONT:
		s.keyboard.claim()
		s.pass(program, syscall.SIGWINCH)
	case syscall.SIGTERM, syscall.SIGHUP:
		s.stdout.hurry()
		s.stderr.hurry()
	}
	_ = program.Signal(sig)
	// The rest of a pipeline has stopped already, and the shell waits for this
	// process. Word from the program could be stuck behind unread output.
	if sig == syscall.SIGTSTP && !s.keyboard.wantsRaw() {
		raise(syscall.SIGTSTP)
		_ = program.Signal(syscall.SIGCONT)
	}
}

// followSuspend stops this job as the program was stopped, so that the shell
// takes the terminal back. With nobody at the keyboard to continue it, this
// process keeps running, and the command's limits with it.
func (s *session) followSuspend() {
	if !s.keyboard.wantsRaw() {
		return
	}
	s.keyboard.whileReleased(func(typed bool) {
		if typed {
			signalOthersInGroup(syscall.SIGTSTP)
			signal.Notify(s.signals, syscall.SIGTSTP) // on macOS, that has ended the catching
		}
		raise(syscall.SIGTSTP)
	})
	// Where there is no job control the kernel dropped the stop, and no SIGCONT will come.
	channel.Offer(s.signals, os.Signal(syscall.SIGCONT))
}

func (s *session) ending(result wire.RunResult, interrupted bool) Ending {
	ending := Ending{RunResult: result, Code: wire.ExitFailed}
	if result.Command.ExitCode != nil {
		ending.Code = *result.Command.ExitCode
	}
	if syscall.Signal(result.Signal) == syscall.SIGINT {
		ending.typed = s.keyboard.sawInterrupt()
		ending.interrupted = interrupted || ending.typed
	}
	return ending
}
