package main

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/lending"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

func newRunCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] [--] PROGRAM [ARGS...]",
		Short: "Run one command in a new container",
		Long: `Run one command in a new container that holds the project and this machine's
programs, or those of --image. It reaches only the hosts that the flags and the
settings grant. Secret files are hidden, and files that steer git, editors and
agents are read-only.

The exit status is the command's own, or 124 for a time-out, 125 when koloni
failed, 126 when it refused, and 127 for a program that is not there.`,
		Example: `  koloni run --cache go -- go test ./...
  koloni run --net @npm -- npm install
  koloni run --send api.github.com --secret GH_TOKEN@api.github.com -- gh pr list
  koloni run --service localhost:5432=127.0.0.1:5432 --publish 3000 -- npm start
  koloni run -- bash
  koloni run -- sh -c 'make 2>&1 | tail'
  koloni run --env CI=1 --timeout 5m --memory 2g -- npm test
  koloni run --read ../fixtures --write .vscode -- ./generate.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset shell variable must not put the command in the project itself.
			if cmd.Flags().Changed("workspace") && flags.workspace == "" {
				return usageError(cmd, "--workspace was given an empty name")
			}
			if len(args) == 0 {
				return usageError(cmd, "run needs a program, as in: koloni run -- make test")
			}
			return run(flags, args)
		},
	}
	flags.register(cmd)
	return cmd
}

// run returns only if koloni failed or refused.
func run(flags runFlags, args []string) error {
	collectLater()
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	project, cwd, err := findProject(flags.project)
	if err != nil {
		return err
	}
	settings, err := config.NewSource(dirs).For(project)
	if err != nil {
		return err
	}
	command, err := describeRun(flags, args, project, cwd, settings)
	if err != nil {
		return err
	}
	open := openBackendWith
	if !survivesJSON(command) {
		open = openLocalWith
	}
	engine := cmp.Or(command.Engine, settings.Engine)
	b, err := open(orchestrator.Options{Dirs: dirs, ExpectNative: engine == wire.EngineAuto || engine == wire.EngineNative})
	if err != nil {
		return err
	}
	// These two write notes in the state folder, which is now known to be this version's.
	mentionTrustOnce(settings, dirs.Project(project))
	lend, unanswered, err := offerCaches(command, dirs, settings)
	if err != nil {
		return errors.Join(err, b.Close())
	}
	command.Cache = append(command.Cache, lend...)
	ending, err := stdio.Run(command, b.Start, message)
	if err := errors.Join(err, b.Close()); err != nil {
		return err
	}
	if ending.Command.Reason != "" {
		say("%s", ending.Command.Reason)
	}
	// No cache mends a signal, or one of koloni's own statuses.
	if programFailed := ending.Code != 0 && ending.Code < wire.ExitTimedOut; programFailed && len(unanswered) > 0 {
		say("if this failed for want of packages, lend it yours with --cache %s, or let it fetch them with --net @%s", strings.Join(unanswered, ","), strings.Join(unanswered, ",@"))
	}
	ending.Exit()
	return nil
}

// collectLater spends a few megabytes, so that a short command ends before the first collection of garbage.
func collectLater() { debug.SetGCPercent(300) }

// survivesJSON is false if a path, variable or secret would reach a controller changed.
func survivesJSON(command wire.NewRun) bool {
	texts := slices.Concat([]string{command.Project}, command.HostEnv, command.Read, command.Write, slices.Collect(maps.Values(command.Env)))
	for _, secret := range command.Secrets {
		texts = append(texts, secret.Value)
	}
	return utf8.ValidString(strings.Join(texts, " "))
}

// describeRun gathers what the command takes from its caller.
func describeRun(flags runFlags, args []string, project, cwd string, settings *config.Settings) (wire.NewRun, error) {
	grants, err := flags.grants(settings)
	if err != nil {
		return wire.NewRun{}, err
	}
	hostEnv := slices.DeleteFunc(images.FilterEnv(os.Environ()), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return isSecret(name, grants.Secrets)
	})
	umask := syscall.Umask(0o077) // Setting it is the only way to read it.
	syscall.Umask(umask)
	command := wire.NewRun{
		Project: project, Workspace: flags.workspace, Cwd: []byte(cwd), HostEnv: hostEnv, Umask: uint32(umask),
		Engine: flags.engine, Image: flags.image, Daemons: daemonsInEnv(), Grants: grants,
	}
	for _, arg := range args {
		command.Args = append(command.Args, []byte(arg))
	}
	return command, nil
}

func offerCaches(command wire.NewRun, dirs config.Dirs, settings *config.Settings) (lend, unanswered []string, err error) {
	offer := lending.Offer{
		Project: command.Project, StateDir: dirs.Project(command.Project),
		Lent: slices.Concat(command.Cache, settings.Cache),
	}
	// A preset does as well as a cache.
	for _, target := range slices.Concat(command.Net, command.Send, command.Tunnel, settings.Net, settings.Send, settings.Tunnel) {
		if name, isPreset := strings.CutPrefix(target, "@"); isPreset {
			offer.Lent = append(offer.Lent, name)
		}
	}
	if stdio.CanAsk() {
		offer.Answers, offer.Questions = os.Stdin, os.Stderr
	}
	return offer.Decide()
}
