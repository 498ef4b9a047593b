// Package git runs git on the host. It names the git folder itself, reads no
// settings but that folder's, and turns off all by which git runs other programs.
//
// It is for koloni's own repositories, and for plumbing in the person's. It is
// never for an agent's. Filters and drivers are named in a repository's settings,
// so a Repo of the person's must get no command that reads or writes a work tree,
// merges, or shows a diff: do those in one of koloni's.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// A Program is git, from a place that no agent can write.
type Program struct {
	Path string
	// SearchPath is a PATH of such places.
	SearchPath string
}

// A Repo is a git folder.
type Repo struct {
	Program
	Dir string
	// Env holds more variables, such as GIT_INDEX_FILE.
	Env []string
}

// At returns the Repo whose git folder is dir.
func (p Program) At(dir string) Repo { return Repo{Program: p, Dir: dir} }

// With returns the Repo with more variables.
func (r Repo) With(variables ...string) Repo {
	r.Env = slices.Concat(r.Env, variables)
	return r
}

// Before 2.36, git took false for the name of a monitor, and ran it.
var safeOptions = []string{
	"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.attributesFile=/dev/null", "-c", "core.excludesFile=/dev/null",
	"-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false",
	"-c", "commit.gpgSign=false", "-c", "log.showSignature=false", "--no-pager", "--no-replace-objects", "--literal-pathspecs",
}

// An older git knows no GIT_NO_LAZY_FETCH, and a repository's settings can undo protocol.allow, but not GIT_ALLOW_PROTOCOL.
var safeVariables = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1",
	"GIT_ALLOW_PROTOCOL=", "GIT_OPTIONAL_LOCKS=0", "HOME=/nonexistent", "LC_ALL=C",
}

// Command returns one that has not started. It ends with ctx, and with koloni.
func (r Repo) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.Path, slices.Concat([]string{"--git-dir", r.Dir}, safeOptions, args)...)
	cmd.Dir, cmd.Env = "/", slices.Concat([]string{"PATH=" + r.SearchPath}, safeVariables, r.Env)
	// On this signal git removes its lock files.
	cmd.SysProcAttr = hostos.SignalOrphan(&syscall.SysProcAttr{Setpgid: true}, syscall.SIGTERM)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

// An Error is a git command that failed.
type Error struct {
	Command string
	// Status is -1 unless it exited.
	Status int
	Stderr string
	cause  error
}

func (e *Error) Error() string {
	return fmt.Sprintf("git %s: %v: %s", e.Command, e.cause, e.Stderr)
}

func (e *Error) Unwrap() error { return e.cause }

// Exited reports whether err says that git ended with this status.
func Exited(err error, status int) bool {
	failed, is := errors.AsType[*Error](err)
	return is && failed.Status == status
}

// Stream runs a command to its end. Either stream may be nil.
func (r Repo) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr head
	cmd := r.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	if err := cmd.Run(); err != nil {
		return &Error{args[0], cmd.ProcessState.ExitCode(), strings.TrimSpace(string(stderr)), errors.Join(context.Cause(ctx), err)}
	}
	return nil
}

// Output gives a command its input, and returns what it prints, even with an error.
func (r Repo) Output(ctx context.Context, stdin string, args ...string) (string, error) {
	var stdout bytes.Buffer
	err := r.Stream(ctx, strings.NewReader(stdin), &stdout, args...)
	return stdout.String(), err
}

// Line is Output for a command with no input, without the last line end.
func (r Repo) Line(ctx context.Context, args ...string) (string, error) {
	text, err := r.Output(ctx, "", args...)
	return strings.TrimSuffix(text, "\n"), err
}

// head keeps the start of a stream.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const most = 2000
	*h = append(*h, p[:min(len(p), most-len(*h))]...)
	return len(p), nil
}
