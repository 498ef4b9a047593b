package agents

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// runInForeground gives the client the terminal, and returns its exit status.
func runInForeground(setup Setup, plan Plan, onInterrupt func()) (int, error) {
	cmd := exec.Command(setup.Program, plan.Args...)
	cmd.Dir, cmd.Env = setup.Dir, plan.Env.Without("OLDPWD").With("PWD="+setup.Dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The kernel sends that signal when the thread that started the client ends.
	cmd.SysProcAttr = hostos.SignalOrphan(&syscall.SysProcAttr{}, syscall.SIGTERM)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			return exitStatus(err)
		case sig := <-signals:
			// What is typed has reached the client too, and a second would make it quit.
			if typed := sig == syscall.SIGINT || sig == syscall.SIGQUIT; !typed || !term.IsTerminal(0) {
				_ = cmd.Process.Signal(sig) // It may have just exited.
			}
			go onInterrupt()
		}
	}
}

func exitStatus(err error) (int, error) {
	exit, failed := errors.AsType[*exec.ExitError](err)
	if !failed {
		return 0, err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

// ShowInTitle makes a line the terminal's title, the one place on a client's screen that koloni can write to.
func ShowInTitle(line string) {
	if clientDrawsScreen() {
		fmt.Fprintf(os.Stderr, "\x1b]2;%s\a", line)
	}
}

// clientDrawsScreen reports whether a line on standard error would land in the middle of the client's own screen.
func clientDrawsScreen() bool {
	mode, err := unix.IoctlGetTermios(2, hostos.GetTermios)
	return err == nil && mode.Lflag&unix.ICANON == 0
}
