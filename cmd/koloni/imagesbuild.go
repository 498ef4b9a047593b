package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator"
)

func newBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build [FILE] NAME[:TAG]",
		Short: "Build an image from a Dockerfile or a devcontainer.json",
		Long: `Build an image with Docker or Podman, and print its digest. The FILE needs your
koloni trust. Without one, the project's devcontainer.json or Dockerfile is used.
The build gets no secret files, and no network unless you allow it.`,
		Example: "  koloni trust && koloni images build dev\n  koloni images build --network --context . docker/Dockerfile app:test",
		Args:    atMost(2),
	}
	var request wire.ImageBuild
	projectFlag(cmd, &request.Project)
	flags := cmd.Flags()
	flags.BoolVar(&request.Network, "network", false, "let the build pull images and use the network (default: ask)")
	flags.StringVar(&request.Context, "context", "", "the folder `DIR` that COPY reads (default: the file's own)")
	flags.StringVar(&request.Target, "target", "", "end at the stage `NAME`")
	pairs := flags.StringArray("build-arg", nil, "set an ARG, as `NAME=VALUE`")
	cobra.CheckErr(cmd.MarkFlagDirname("context"))
	complete(cmd, "target", cobra.NoFileCompletions)
	complete(cmd, "build-arg", cobra.NoFileCompletions)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 || args[len(args)-1] == "" {
			return usageError(cmd, "build needs a name for the image")
		}
		if request.Name = args[len(args)-1]; len(args) == 2 {
			request.File = fromHere(args[0])
		}
		request.Context, request.Args = fromHere(request.Context), map[string]string{}
		for _, pair := range *pairs {
			name, value, hasValue := strings.Cut(pair, "=")
			if name == "" || !hasValue {
				return usageError(cmd, "--build-arg takes NAME=VALUE")
			}
			request.Args[name] = value
		}
		if request.Project, _, err = findProject(request.Project); err != nil {
			return err
		}
		return addImage(cmd.Context(), request.Name, *asJSON, func(ctx context.Context, o *orchestrator.Orchestrator) (wire.Image, error) {
			return o.BuildImage(ctx, request, buildWatcher{ctx, request.Network, !flags.Changed("network")})
		})
	}
	return cmd
}

// fromHere makes a path absolute, and leaves its links alone. An empty one stays so.
func fromHere(path string) string {
	cwd, err := syscall.Getwd()
	if path == "" || err != nil {
		return path
	}
	return nofollow.From(cwd, path)
}

// A buildWatcher is the person at the command line.
type buildWatcher struct {
	ctx             context.Context
	network, mayAsk bool
}

func (w buildWatcher) AllowsNetwork(needs []string) bool {
	if !w.mayAsk {
		return w.network
	}
	question := "Let this build use the network? It could send the project's files anywhere."
	if len(needs) > 0 {
		question = "The build needs the network, for " + strings.Join(needs, ", ") + ".\n" + question
	}
	// Ctrl-C ends the context, and not the read.
	answer := make(chan bool, 1)
	go func() { answer <- confirm(question) }()
	select {
	case yes := <-answer:
		return yes
	case <-w.ctx.Done():
		return false
	}
}

func (buildWatcher) Show(line string) { fmt.Fprintln(os.Stderr, "  │", line) }
func (buildWatcher) Note(line string) { say("%s", line) }

// trustBuildFiles asks about each on its own, so that a yes to one is no yes to the rest. With no file, they are the usual ones.
func (d *settingsDialogue) trustBuildFiles(ctx context.Context, file string) error {
	return with(openBackend, func(b backend) (err error) {
		if d.buildFiles, err = b.BuildFiles(ctx, d.project, file); err != nil {
			return err
		}
		var declined error
		for i, f := range d.buildFiles {
			path := visible.Line(f.File)
			switch {
			case f.Problem != "":
				say("no image can be built from %s: %s", path, visible.Line(f.Problem))
				continue
			case f.Trusted:
				say("%s is trusted already. Take that back with: koloni trust --revoke", path)
				continue
			case d.yes && file == "":
				// The yes came before the file was shown, and may be meant for the settings alone.
				say("%s is not trusted, since --yes covers only a build file that you name. See it with: koloni trust %q", path, f.File)
				continue
			case !d.asJSON:
				if err := printBuildFile(f); err != nil {
					return err
				}
			}
			if !d.agree("Trust " + path + ", for koloni images build?") {
				say("%s is not trusted. To trust it, run: koloni trust --yes %q", path, f.File)
				declined = errAnswerIsNo
				continue
			}
			if d.buildFiles[i], err = b.TrustBuildFile(ctx, wire.BuildTrust{Project: d.project, File: f.File, Digest: f.Digest}); err != nil {
				d.buildFiles[i] = f
				return err
			}
			say("trusted %s, until it changes", path)
		}
		return declined
	})
}

func printBuildFile(f wire.BuildFile) error {
	s := newSheet()
	s.line(bold, "With trust, koloni images build has Docker or Podman run:")
	for _, source := range f.Sources {
		s.field("File", bold, source.Path)
		s.block(strings.ReplaceAll(source.Content, "\r\n", "\n"), allIn(yellow))
	}
	if len(f.LeftOut) > 0 {
		s.field("Left out", plain, strings.Join(f.LeftOut, ", "))
	}
	return s.print()
}
