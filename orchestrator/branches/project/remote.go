package project

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// PushAddress returns where the person's own git would push to a remote first. It may hold a password.
func (r Repo) PushAddress(ctx context.Context, remote string) (string, error) {
	return r.address(ctx, remote, "--push")
}

// FetchAddress is like PushAddress, for where git fetches from.
func (r Repo) FetchAddress(ctx context.Context, remote string) (string, error) {
	return r.address(ctx, remote, "--no-push")
}

func (r Repo) address(ctx context.Context, remote, which string) (string, error) {
	address, err := r.asPerson(ctx, "remote", "get-url", which, "--", remote).Output()
	if err != nil {
		// Not repeated if it is an address, for the same reason.
		name, _, _ := strings.Cut(remote, ":")
		return "", fault.Invalid.Errorf("the project has no remote %q; add one with git remote add, or give another's name with --remote", name)
	}
	return strings.TrimSpace(string(address)), nil
}

// asPerson returns a command that also reads the person's global settings, and so must only print them.
func (r Repo) asPerson(ctx context.Context, args ...string) *exec.Cmd {
	cmd := r.Command(ctx, args...)
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"} {
		cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
		if value, isSet := os.LookupEnv(name); isSet {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}
