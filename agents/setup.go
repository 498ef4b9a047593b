package agents

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/mcp"
	"github.com/koloni-dev/koloni/api/wire"
)

// Placed makes its folders in root, for work in w.
func (s Setup) Placed(root string, w wire.Workspace) (Setup, error) {
	// Clients show their folder's name. With a dot it could be one that they read settings from.
	name := cmp.Or(strings.TrimLeft(filepath.Base(w.Project), "."), "project")
	s.Dir, s.Private, s.Instructions = filepath.Join(root, "empty", name), filepath.Join(root, "private"), mcp.Instructions(w)
	return s, cmp.Or(emptyFolder(s.Dir), os.MkdirAll(s.Private, 0o700))
}

func emptyFolder(path string) error {
	return cmp.Or(os.RemoveAll(path), os.MkdirAll(path, 0o700))
}

// Ask runs Program in Dir to its end, for a Plan that must learn something of it.
func (s Setup) Ask(ctx context.Context, args []string, env Env, stdout, stderr io.Writer) (status int, err error) {
	if env = env.With("PWD=" + s.Dir); s.Contained != nil {
		return s.Contained(ctx, args, env, stdout, stderr)
	}
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.Dir, env, stdout, stderr, time.Second
	err = cmd.Run()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return exit.ExitCode(), nil
	}
	return 0, err
}
