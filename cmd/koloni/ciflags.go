package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/koloni-dev/koloni/agents/clients"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator"
)

type ciFlags struct {
	runFlags
	kube                                      kubeFlags
	base, agent, promptFile, report, deadline string
	checks                                    []string
	maxCommands                               int
	exports                                   ci.Exports
	digests                                   digestFlags
	batch                                     batchFlags
	asJSON                                    *bool
}

func (f *ciFlags) register(cmd *cobra.Command) {
	f.runFlags.register(cmd)
	f.kube.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("workspace").Usage = "leave the work on the new branch koloni/`NAME` (default: a new name)"
	flags.Lookup("timeout").Usage = "stop any one command or check after `DURATION`, such as 30s"
	flags.StringVar(&f.base, "base", "", "trust the settings and instruction files of the commit `REF` (default: none are read)")
	flags.StringArrayVar(&f.checks, "check", nil, "the shell line `COMMAND` must succeed on the result")
	flags.StringVar(&f.agent, "agent", "", "run the coding agent `CLIENT`: claude, codex, gemini or opencode")
	flags.StringVar(&f.promptFile, "prompt-file", "", "read the agent's task from `FILE`, or with - from standard input")
	flags.StringVar(&f.deadline, "deadline", "", "stop the turn after `DURATION` (default 1h)")
	flags.IntVar(&f.maxCommands, "max-commands", 0, "stop the turn after `N` commands (default 1000)")
	flags.StringVar(&f.report, "report", "", "write the report to `FILE`, as JSON")
	flags.StringVar(&f.exports.Transcript, "transcript", "", "write the masked transcript to `FILE`, as JSON Lines")
	flags.StringVar(&f.exports.Patch, "patch", "", "write the work to `FILE` as a patch, unless a secret is in it")
	flags.StringVar(&f.exports.Bundle, "bundle", "", "write work that passed to `FILE`, as a git bundle")
	flags.BoolVar(&f.exports.PullRequest, "pr", false, "push work that passed, and open a pull request")
	flags.StringVar(&f.exports.PullRequestBase, "pr-base", "", "the `BRANCH` that the pull request is for (default: the one that is checked out)")
	f.digests.register(cmd)
	f.batch.register(cmd)
	f.asJSON = jsonFlag(cmd)

	complete(cmd, "agent", oneOf(clients.Names()...))
	complete(cmd, "deadline", oneOf("10m", "1h", "6h"))
	for _, flag := range []string{"base", "check", "max-commands", "pr-base"} {
		complete(cmd, flag, cobra.NoFileCompletions)
	}
}

// check refuses what is wrong for one task and for many alike.
func (f *ciFlags) check(cmd *cobra.Command) error {
	// An unset shell variable must not drop the base's rules, or an export.
	for _, name := range []string{"workspace", "base", "agent", "prompt-file", "deadline", "report", "transcript", "patch", "bundle", "pr-base", "summary", "sarif"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usageError(cmd, "--%s was given an empty value", name)
		}
	}
	files := slices.DeleteFunc([]string{f.report, f.exports.Transcript, f.exports.Patch, f.exports.Bundle, f.digests.summary, f.digests.sarif}, func(path string) bool { return path == "" || path == os.DevNull })
	switch slices.Sort(files); {
	case cmd.Flags().Changed("max-commands") && f.maxCommands < 1:
		return usageError(cmd, "--max-commands must be at least 1")
	case f.exports.PullRequestBase != "" && !f.exports.PullRequest:
		return usageError(cmd, "--pr-base is only for --pr")
	case len(slices.Compact(slices.Clone(files))) < len(files):
		return usageError(cmd, "two of --report, --transcript, --patch, --bundle, --summary and --sarif name the same file")
	}
	return f.kube.check(cmd)
}

// job returns the one that the flags describe. It need have neither a program nor an agent.
func (f *ciFlags) job(ctx context.Context, o *orchestrator.Orchestrator, project string, args []string) (job ci.Job, err error) {
	job = ci.Job{Project: project, Exports: f.exports, Task: wire.Task{
		Name: f.workspace, Agent: f.agent, Base: f.base, Checks: f.checks, Engine: f.engine, Image: f.image, MaxCommands: f.maxCommands,
	}}
	if f.deadline != "" {
		deadline, err := time.ParseDuration(f.deadline)
		if err != nil || deadline <= 0 || deadline > wire.LongestTime {
			return job, fault.Invalid.Errorf("--deadline %q is not a time above zero and within a year. Write it like 30m or 2h", f.deadline)
		}
		job.DeadlineS = deadline.Seconds()
	}
	settings, err := o.BaseSettings(ctx, project, f.base)
	if err != nil {
		return job, err
	}
	if job.Grants, err = f.grants(settings); err != nil {
		return job, err
	}
	if f.promptFile != "" {
		if job.Prompt, err = readPrompt(ctx, project, f.promptFile); err != nil {
			return job, err
		}
	}
	if f.promptFile != "" && f.promptFile != "-" {
		cwd, err := syscall.Getwd()
		if err = cmp.Or(err, o.CheckAsInBase(ctx, project, f.base, nofollow.Trace(nofollow.From(cwd, f.promptFile)).Target)); err != nil {
			return job, err
		}
	}
	if f.agent == "" {
		job.Program = args
		return job, nil
	}
	job.AgentArgs = args
	job.Model, err = ci.ModelGrants(f.agent, os.Environ(), settings.Secrets...)
	return job, err
}

// readPrompt follows a byte order mark. It follows no link of the checkout's, which could lead to the job's own files.
func readPrompt(ctx context.Context, project, path string) (string, error) {
	const most = 4 << 20 // ci.Validate has the limit, which UTF-16 may take twice
	var text []byte
	read := make(chan error, 1)
	go func() { // A pipe may never end, and a signal must still count.
		file, err := os.Stdin, error(nil)
		if path != "-" {
			if err = ci.CheckNoLinks(project, path); err == nil {
				file, err = os.Open(path)
			}
		}
		if err == nil {
			text, err = io.ReadAll(transform.NewReader(io.LimitReader(file, most), unicode.BOMOverride(transform.Nop)))
			err = cmp.Or(err, file.Close())
		}
		read <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-read:
		if err != nil {
			return "", fault.Invalid.Errorf("cannot read the prompt: %w", err)
		}
	}
	if len(text) < most && (!utf8.Valid(text) || slices.Contains(text, 0)) {
		return "", fault.Invalid.Errorf("the prompt in %s is not UTF-8 text. Save it as UTF-8", path)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}
