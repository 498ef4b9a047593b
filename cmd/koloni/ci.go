package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// errTold ends a command that has printed why it failed, with koloni's own status.
var errTold = errors.New("koloni failed")

func newCICommand() *cobra.Command {
	var flags ciFlags
	cmd := &cobra.Command{
		Use:   "ci [flags] [--] PROGRAM [ARGS...]",
		Short: "Run one turn that nobody watches, and keep its work only if it passes",
		Long: `Run a program, or a coding agent, on a private clone of the last commit. Whatever
would be a card is refused at once. Work that passes the gate and its checks is
left as the branch koloni/NAME, and other work leaves nothing in the repository.

Settings come from the flags and from --base, and never from the checkout. With
--agent, what follows -- is for the client.

The exit status is 0 if the work passed, 1 if it failed or was blocked, and 125
when koloni failed.`,
		Example: `  koloni ci -w format --check 'go vet ./...' -- gofmt -w .
  koloni ci --base origin/main --agent claude --prompt-file task.md --check 'make test' \
    --report report.json --patch work.patch --transcript transcript.jsonl
  koloni ci --batch tasks.jsonl --parallel 4 --report ../reports`,
		RunE: func(cmd *cobra.Command, args []string) error {
			collectLater()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			// A reader of the log that leaves must not end the job without its clean-up.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			log := report.Log(&untilCancelled{ctx: ctx, to: os.Stderr})
			defer log.Close()
			run := flags.runOne
			if cmd.Flags().Changed("batch") {
				run = flags.runBatch
			}
			err := run(ctx, cmd, args, log)
			if err == nil || errors.Is(err, errAnswerIsNo) {
				return err
			}
			fmt.Fprint(log, message(err.Error())) // It may quote the checkout's names.
			return errTold
		},
	}
	flags.register(cmd)
	return cmd
}

// runOne writes the report in every case.
func (f *ciFlags) runOne(ctx context.Context, cmd *cobra.Command, args []string, log io.Writer) error {
	var result wire.TaskReport
	project, _, err := findProject(f.project)
	if err = cmp.Or(err, f.check(cmd), f.checkOne(cmd, args)); err == nil {
		err = ci.ClearExports(project, f.report, f.digests.sarif)
	}
	if err == nil {
		err = f.withRunner(ctx, project, args, func(_ *orchestrator.Orchestrator, runner ci.Runner, job ci.Job) (err error) {
			job.Log = log
			result, err = runner.Run(ctx, job)
			return err
		})
	}
	if result.Outcome == "" {
		result = ci.Unfinished(f.workspace, err)
		_ = f.exports.Unstarted(project, result) // one failure is enough to tell
	}
	failure := ci.Export(project, f.report, func(w io.Writer) error { return report.JSON(w, result) })
	if err != nil && failure != nil && failure.Error() == err.Error() {
		failure = nil
	}
	if err = errors.Join(err, failure, f.digests.write(project, slices.Values([]wire.TaskReport{result})), f.print(&untilCancelled{ctx: ctx, to: os.Stdout}, result, err == nil)); err == nil && result.Outcome != wire.OutcomePassed {
		return errAnswerIsNo
	}
	return err
}

func (f *ciFlags) checkOne(cmd *cobra.Command, args []string) error {
	switch {
	case f.agent == "" && len(args) == 0:
		return usageError(cmd, "ci needs a program or --agent, as in: koloni ci -- make format")
	case (f.agent == "") != (f.promptFile == ""):
		return usageError(cmd, "--agent and --prompt-file go together")
	case cmd.Flags().Changed("parallel"):
		return usageError(cmd, "--parallel is only for --batch")
	}
	return nil
}

// withRunner calls use with the job that the flags describe. It never asks a controller, whose variables are not the job's.
func (f *ciFlags) withRunner(ctx context.Context, project string, args []string, use func(*orchestrator.Orchestrator, ci.Runner, ci.Job) error) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	for _, dir := range []string{dirs.Config, dirs.State, dirs.Cache} {
		if pathkind.Within(dir, project) {
			return fault.Refused.Errorf("koloni's folder %q lies in the checkout, which could have put settings there; set KOLONI_HOME to a folder outside it", dir)
		}
	}
	o, err := orchestrator.New(orchestrator.Options{Dirs: dirs})
	if err != nil {
		return err
	}
	job, err := f.job(ctx, o, project, args)
	if err == nil {
		err = f.kube.withRunner(ctx, o, func(runner ci.Runner) error { return use(o, runner, job) })
	}
	return errors.Join(err, o.Close())
}

// print leaves the text out where the error says it all.
func (f *ciFlags) print(stdout io.Writer, result wire.TaskReport, finished bool) error {
	out := report.Log(stdout)
	switch {
	case *f.asJSON:
		return report.JSON(stdout, result)
	case finished:
		return cmp.Or(report.Text(out, result), out.Close())
	}
	return nil
}

// untilCancelled gives up on a reader that has stalled, soon after ctx has ended. It takes one Write at a time.
type untilCancelled struct {
	ctx     context.Context
	to      io.Writer
	stalled bool
}

func (u *untilCancelled) Write(p []byte) (int, error) {
	const patience = time.Second
	if u.stalled {
		return 0, os.ErrDeadlineExceeded
	}
	written, text := make(chan error, 1), slices.Clone(p)
	go func() {
		_, err := u.to.Write(text)
		written <- err
	}()
	select {
	case err := <-written:
		return len(p), err
	case <-u.ctx.Done():
	}
	select {
	case err := <-written:
		return len(p), err
	case <-time.After(patience):
		u.stalled = true
		return 0, os.ErrDeadlineExceeded
	}
}
