package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/batch"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

type batchFlags struct {
	file     string
	parallel int
}

func (f *batchFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "batch", "", "run the tasks in `FILE`, a JSON object on each line; --report then names a folder")
	cmd.Flags().IntVar(&f.parallel, "parallel", 0, "run up to `N` tasks of a batch at once (default: as many as there are cores)")
	complete(cmd, "parallel", cobra.NoFileCompletions)
}

func (f *ciFlags) checkBatch(cmd *cobra.Command) error {
	switch {
	case f.batch.file == "":
		return usageError(cmd, "--batch was given an empty value")
	case f.report == "":
		return usageError(cmd, "--batch needs a folder for its reports, from which it can also resume. Add --report DIR")
	case f.exports.Transcript+f.exports.Patch+f.exports.Bundle != "":
		return usageError(cmd, "a batch writes each task's transcript and patch into the --report folder. Leave out --transcript, --patch and --bundle")
	case cmd.Flags().Changed("parallel") && (f.batch.parallel < 1 || f.batch.parallel > batch.MaxParallel):
		return usageError(cmd, "--parallel must be from 1 to %d", batch.MaxParallel)
	}
	return nil
}

func (f *ciFlags) runBatch(ctx context.Context, cmd *cobra.Command, args []string, log io.Writer) error {
	project, _, err := findProject(f.project)
	if err = cmp.Or(err, f.check(cmd), f.checkBatch(cmd)); err != nil {
		return err
	}
	return f.withRunner(ctx, project, args, func(o *orchestrator.Orchestrator, runner ci.Runner, job ci.Job) error {
		tasks, err := f.openBatch(ctx, o, job, log)
		if err != nil {
			return err
		}
		defer tasks.Close()
		result, err := tasks.Run(ctx, runner, cmp.Or(f.batch.parallel, runtime.GOMAXPROCS(0)))
		if err != nil {
			err = fault.Unavailable.Errorf("the batch stopped after %d of %d tasks (%w). The same command takes it up again", result.All(), result.Tasks, err)
		}
		if err = errors.Join(err, f.digests.write(project, tasks.Reports), f.printBatch(result)); err == nil && result.Passed < result.Tasks {
			return errAnswerIsNo
		}
		return err
	})
}

func (f *ciFlags) openBatch(ctx context.Context, o *orchestrator.Orchestrator, defaults ci.Job, log io.Writer) (*batch.Batch, error) {
	project := defaults.Project
	repository, err := o.Repository(ctx, project)
	if err = cmp.Or(err, ci.CheckNoLinks(project, f.batch.file)); err != nil {
		return nil, err
	}
	settings, err := o.BaseSettings(ctx, project, f.base)
	if err != nil {
		return nil, err
	}
	return batch.Open(ctx, batch.Options{
		File: f.batch.file, Folder: f.report, Repository: repository, Defaults: defaults, Progress: log,
		ReadPrompt: func(path string) (string, error) { return readPrompt(ctx, project, path) },
		Lend:       func(secret wire.Secret) (wire.Secret, error) { return lendToTask(secret, settings.Secrets) },
		Model: func(agent string) (wire.Grants, error) {
			return ci.ModelGrants(agent, os.Environ(), settings.Secrets...)
		},
	})
}

// lendToTask finds a secret's value as --secret does.
func lendToTask(secret wire.Secret, standing []config.Secret) (wire.Secret, error) {
	if err := config.CheckSecretName(secret.Name); err != nil {
		return secret, err
	}
	secret.Value = cmp.Or(os.Getenv(secret.Name), standingValue(secret, standing))
	for _, s := range standing {
		if s.Name == secret.Name {
			return secret, nil // The turn may find it at its source.
		}
	}
	if secret.Value == "" {
		return secret, fault.Invalid.Errorf("the secret %s has no value; export it", secret.Name)
	}
	return secret, nil
}

func (f *ciFlags) printBatch(result batch.Result) error {
	if *f.asJSON {
		return report.JSON(os.Stdout, result)
	}
	out := report.Log(os.Stdout)
	_, err := io.WriteString(out, message(fmt.Sprintf("%s, of %d. The reports are in %s/tasks", result.Totals, result.Tasks, strings.TrimSuffix(f.report, "/"))))
	return cmp.Or(err, out.Close())
}
