package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newDotenvCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use:   "dotenv [mark [KEY...] | reset]",
		Short: "Say what commands may see of this project's .env files",
		Long: `A .env file is hidden from commands. Once you have marked its keys, they see a
stand-in: a harmless key has its value, a key for a host has a placeholder that
works for that host alone, and a hidden one has a made-up value.
List the keys with their marks. No value is shown.`,
		Example: `  koloni dotenv
  koloni dotenv mark            # go through those that have no mark
  koloni dotenv mark PORT --harmless
  koloni dotenv mark STRIPE_KEY --host api.stripe.com`,
		Args: atMost(0),
	}
	projectFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		keys, err := fetchDotenvKeys(cmd.Context(), projectDir)
		if err != nil {
			return err
		}
		return printDotenvKeys(keys, *asJSON)
	}
	cmd.AddCommand(newMarkDotenvCommand(&projectDir), newResetDotenvCommand(&projectDir))
	return cmd
}

func fetchDotenvKeys(ctx context.Context, projectDir string) ([]wire.DotenvKey, error) {
	project, _, err := findProject(projectDir)
	if err != nil {
		return nil, err
	}
	return ask(ctx, backend.DotenvKeys, project)
}

func printDotenvKeys(keys []wire.DotenvKey, asJSON bool) error {
	switch {
	case asJSON:
		return printJSON(wire.Page[wire.DotenvKey]{Items: keys})
	case len(keys) == 0:
		say("this project has no .env file with a key in it")
		return nil
	}
	t, unmarked := newTable("FILE", "KEY", "MARK", "NOTE"), 0
	for _, key := range keys {
		mark, note := describeMark(key.Mark, key.Host), key.Note
		if key.Proposed != "" {
			mark, note = "none", cmp.Or(note, "proposed: "+describeMark(key.Proposed, key.Host))
			unmarked++
		}
		t.row(key.File, key.Key, mark, cmp.Or(note, "-"))
	}
	err := t.Flush()
	if unmarked > 0 {
		say("a key with no mark stays hidden. Go through the %s with: koloni dotenv mark", visible.Count(unmarked, "key"))
	}
	return err
}

func describeMark(mark wire.DotenvMark, host string) string {
	if mark == wire.DotenvForHost {
		return "for " + host
	}
	return string(mark)
}

func newResetDotenvCommand(projectDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "reset",
		Short:             "Forget all marks",
		Long:              "Forget all of this project's marks, which hides its .env files again.",
		Example:           "  koloni dotenv reset",
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		project, _, err := findProject(*projectDir)
		if err != nil {
			return err
		}
		keys, err := ask(cmd.Context(), backend.MarkDotenv, wire.DotenvMarks{Project: project, Reset: true})
		if err != nil {
			return err
		}
		if *asJSON {
			return printDotenvKeys(keys, true)
		}
		say("forgot all marks, so this project's .env files are hidden again")
		return nil
	}
	return cmd
}
