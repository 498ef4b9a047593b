package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

const (
	maxOutputBytes  = 64 << 10
	stderrTailBytes = 500
	// A hook's children may hold its pipes after it has exited. The wait for
	// the reply is the longer, since one such as tee may still be passing it on.
	replyGrace  = time.Second
	stderrGrace = 500 * time.Millisecond
)

var errTimeLimit = errors.New("it ran past its time limit")

// Run gives a program its input as JSON, and returns its reply, which may have
// these fields. An error is a clause about the program, without its name.
func (r Runner) Run(ctx context.Context, program config.Program, input any, fields ...string) (Reply, error) {
	var stdin bytes.Buffer
	encoder := json.NewEncoder(&stdin)
	encoder.SetEscapeHTML(false) // so that a hook can grep for && or >
	if err := encoder.Encode(input); err != nil {
		return nil, err
	}
	stderr := output.NewBuffer(0, stderrTailBytes)
	stdout, err := r.execute(ctx, program, &stdin, stderr)
	var reply Reply
	if err == nil {
		reply, err = ParseReply(stdout, fields...)
	}
	if tail := bytes.TrimSpace(stderr.Last(stderrTailBytes)); err != nil && len(tail) > 0 {
		err = fmt.Errorf("%w; its standard error ends: %s", err, visible.Line(string(tail)))
	}
	return reply, err
}

// execute returns the output of a command that exits with 0. It leaves nothing
// running in the command's process group.
func (r Runner) execute(ctx context.Context, program config.Program, stdin io.Reader, stderr io.Writer) ([]byte, error) {
	if program.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, program.Timeout, fmt.Errorf("%w of %v", errTimeLimit, program.Timeout))
		defer cancel()
	}
	finder := r.newFinder()
	path, err := finder.program(program.Command)
	if err != nil {
		return nil, err
	}
	group, err := startGroup(finder)
	if err != nil {
		return nil, fmt.Errorf("its process group could not be made: %w", err)
	}
	defer group.end()
	pipe, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer pipe.Close()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	cmd := exec.CommandContext(ctx, path, program.Command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Dir, stdin, stdout, stderr
	cmd.Env = r.Environ(cmd.Environ(), strings.Join(finder.folders, ":"))
	cmd.SysProcAttr = group.member()
	cmd.WaitDelay = stderrGrace
	err = cmd.Start()
	stdout.Close()
	if errors.Is(err, syscall.ENOEXEC) {
		return nil, fmt.Errorf("%s is no program: a script needs a first line such as #!/bin/sh", path)
	} else if err != nil {
		return nil, fmt.Errorf("it could not start: %w", err)
	}
	defer context.AfterFunc(ctx, group.end)()

	printed := make(chan []byte)
	go func() {
		text := readOutput(pipe)
		if len(text) > maxOutputBytes {
			stop(fmt.Errorf("it printed more than %d KiB", maxOutputBytes>>10))
		}
		printed <- text
	}()
	err = cmd.Wait()
	_ = pipe.SetReadDeadline(time.Now().Add(replyGrace)) // pipes take deadlines
	text := <-printed
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("it ended with %w", err)
	}
	return text, nil
}

// readOutput reads to the end, to the deadline, or to one byte past the limit.
func readOutput(pipe *os.File) []byte {
	text, err := io.ReadAll(io.LimitReader(pipe, maxOutputBytes+1))
	if err == nil {
		return text
	}
	// A deadline strikes even if there is more to read, and a refusal that was
	// lost would count as a pass. The pipe does not block.
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // the pipe is open
			rest := make([]byte, maxOutputBytes+1)
			n, _ := syscall.Read(int(fd), rest)
			text = append(text, rest[:max(n, 0)]...)
		})
	}
	return text
}
