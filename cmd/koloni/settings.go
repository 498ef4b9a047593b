package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// A settingsDialogue shows a project's settings, and changes them after a yes.
type settingsDialogue struct {
	project     string
	yes, asJSON bool
	buildFiles  []wire.BuildFile
}

// conduct completes cmd. With --json it prints the settings that talk returns,
// also after a no.
func (d *settingsDialogue) conduct(cmd *cobra.Command, talk func(context.Context) (wire.ProjectSettings, error)) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = atMost(0), cobra.NoFileCompletions
	projectFlag(cmd, &d.project)
	cmd.Flags().BoolVarP(&d.yes, "yes", "y", false, "answer yes, without being asked")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		d.asJSON = *asJSON
		if d.project, _, err = findProject(d.project); err != nil {
			return err
		}
		settings, err := talk(cmd.Context())
		if d.asJSON && settings.File != "" {
			if err := printJSON(struct {
				wire.ProjectSettings
				BuildFiles []wire.BuildFile `json:"build_files,omitempty"`
			}{settings, d.buildFiles}); err != nil {
				return err
			}
		}
		return err
	}
	return cmd
}

// agree asks about nothing that has not been shown, as with --json.
func (d *settingsDialogue) agree(question string) bool {
	return d.yes || !d.asJSON && confirm(question)
}

func newInitCommand() *cobra.Command {
	var d settingsDialogue
	return d.conduct(&cobra.Command{
		Use:   "init",
		Short: "Propose settings for this project",
		Long: `Print settings that suit this project. After a yes, write them to
.koloni/config.toml and trust them. The exit status is 1 after a no.`,
		Example: `  koloni init
  koloni init --yes`,
	}, d.propose)
}

func (d *settingsDialogue) propose(ctx context.Context) (none wire.ProjectSettings, _ error) {
	proposal, err := ask(ctx, backend.Init, wire.NewSettings{Project: d.project})
	if err != nil {
		return none, err
	}
	file := visible.Line(proposal.File)
	if !d.asJSON {
		if _, err := fmt.Print(visible.Text(proposal.Content)); err != nil {
			return none, err
		}
	}
	if proposal.Exists {
		return proposal, fault.Conflict.Errorf("%s exists, and is never replaced. Edit it, and then run: koloni trust", file)
	}
	if !d.agree("Write this to " + file + ", and trust it?") {
		say("nothing was written. To write it, run: koloni init --yes")
		return proposal, errAnswerIsNo
	}
	written, err := ask(ctx, backend.Init, wire.NewSettings{Project: d.project, Write: true})
	if err != nil {
		return none, err
	}
	// The proposal is made from the project's files, which an agent may have changed since.
	if written.Content != proposal.Content {
		if written, err = ask(ctx, backend.Trust, wire.TrustDecision{Project: d.project, Revoke: true}); err != nil {
			return none, err
		}
		return written, fault.Conflict.Errorf("the project changed meanwhile, so %s differs from what you saw, and is not trusted. Read it with: koloni trust", file)
	}
	say("wrote %s, and trusted it", file)
	return written, nil
}

func newTrustCommand() *cobra.Command {
	var d settingsDialogue
	cmd := &cobra.Command{
		Use:   "trust [BUILD-FILE]",
		Short: "Accept this project's settings and build files",
		Long: `What .koloni/config.toml tightens applies at once. Show what it loosens or runs on
this machine, and after a yes let that apply too, until the file changes. Then do
the same for the devcontainer.json and Dockerfile that koloni images build uses,
or only for the BUILD-FILE. --yes covers a build file only if you name it. The
exit status is 1 after a no.`,
		Example: `  koloni trust
  koloni trust docker/Dockerfile
  koloni trust --revoke`,
	}
	revoke := cmd.Flags().Bool("revoke", false, "take the trust back")
	d.conduct(cmd, func(ctx context.Context) (none wire.ProjectSettings, _ error) {
		buildFile := fromHere(cmd.Flags().Arg(0))
		if !*revoke {
			return d.trustAll(ctx, buildFile)
		} else if buildFile != "" {
			return none, usageError(cmd, "--revoke takes back all trust in the project, so it takes no file")
		}
		settings, err := ask(ctx, backend.Trust, wire.TrustDecision{Project: d.project, Revoke: true})
		if err == nil {
			say("%s is not trusted any more, nor is any build file. What it tightens still applies", visible.Line(settings.File))
		}
		return settings, err
	})
	cmd.Args, cmd.ValidArgsFunction = atMost(1), nil
	return cmd
}

// trustAll covers the settings and the usual build files, or else only buildFile.
func (d *settingsDialogue) trustAll(ctx context.Context, buildFile string) (settings wire.ProjectSettings, err error) {
	if buildFile == "" {
		settings, err = d.trust(ctx)
	} else {
		settings, err = ask(ctx, backend.ProjectSettings, d.project)
	}
	if err != nil && !errors.Is(err, errAnswerIsNo) {
		return settings, err
	}
	return settings, cmp.Or(d.trustBuildFiles(ctx, buildFile), err)
}

func (d *settingsDialogue) trust(ctx context.Context) (wire.ProjectSettings, error) {
	settings, err := ask(ctx, backend.ProjectSettings, d.project)
	file := visible.Line(settings.File)
	// A file that has lost its trusted hooks stops all work, even if it now loosens nothing.
	_, stopsWork := projectSettings(d.project)
	switch {
	case err != nil:
		return settings, err
	case !settings.Exists && stopsWork != nil:
		return settings, stopsWork
	case !settings.Exists:
		say("there is no %s, so no settings need trust. To make one, run: koloni init", file)
		return settings, nil
	case len(settings.Loosens) == 0 && !d.yes && stopsWork == nil:
		say("%s loosens nothing and runs nothing, so all of it applies", file)
		return settings, nil
	}
	if !d.asJSON && len(settings.Loosens) > 0 {
		s := newSheet()
		s.line(bold, "With trust, the project's settings loosen or run:")
		for _, setting := range settings.Loosens {
			s.block(visible.Line(setting), allIn(yellow))
		}
		if err := s.print(); err != nil {
			return settings, err
		}
	}
	if settings.Trusted {
		say("%s is trusted already. Take that back with: koloni trust --revoke", file)
		return settings, nil
	}
	if !d.agree(fmt.Sprintf("Trust %s, which loosens or runs %s?", file, visible.Count(len(settings.Loosens), "thing"))) {
		say("it is not trusted. To trust it, run: koloni trust --yes")
		return settings, errAnswerIsNo
	}
	if settings, err = ask(ctx, backend.Trust, wire.TrustDecision{Project: d.project, Digest: settings.Digest}); err == nil {
		say("trusted %s, until it changes", file)
	}
	return settings, err
}

func mentionTrust(settings *config.Settings) {
	if len(settings.Untrusted) > 0 {
		say("this project's settings have parts that apply only with your trust. See them with: koloni trust")
	}
}

// mentionTrustOnce stays quiet until other settings wait.
func mentionTrustOnce(settings *config.Settings, projectState string) {
	if len(settings.Untrusted) == 0 {
		return
	}
	note := filepath.Join(projectState, "trust-mentioned")
	digest := fmt.Sprintf("%x\n", sha256.Sum256([]byte(strings.Join(settings.Untrusted, "\n"))))
	if mentioned, _ := os.ReadFile(note); string(mentioned) != digest {
		mentionTrust(settings)
		// Failing that, it is mentioned again.
		_ = os.MkdirAll(projectState, 0o700)
		_ = os.WriteFile(note, []byte(digest), 0o600)
	}
}
