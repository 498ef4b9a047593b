package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/branches/github"
)

func newPRCommand() *cobra.Command {
	var gate gateFlags
	var request wire.NewPullRequest
	cmd := workspaceCommand(&cobra.Command{
		Use:   "pr NAME",
		Short: "Push a workspace's work through the gate, and open a pull request",
		Long: `Push the commit that passed the gate to the branch koloni/NAME on GitHub, and
print the address of its pull request. Run it again to update that.

The token is GH_TOKEN or GITHUB_TOKEN, or else the one that gh has stored. For
GitHub Enterprise, also set GH_HOST or GITHUB_API_URL.`,
		Example: `  koloni pr fix-login
  koloni pr fix-login --draft --base next --title "Fix the login"`,
	}, func(ctx context.Context, b backend, w wire.Workspace) error {
		request.Token, request.APIURL = github.TokenInEnv()
		request.SSHAgent = os.Getenv("SSH_AUTH_SOCK")
		var pull wire.PullRequest
		err := gate.pass(func(checked wire.NewMerge) (err error) {
			request.Gate = checked
			pull, err = b.OpenPullRequest(ctx, w.ID, request)
			return err
		})
		switch {
		case err != nil:
			return err
		case *gate.asJSON:
			return printJSON(pull)
		case pull.Created:
			say("opened a pull request from %s into %s: %s", pull.Branch, pull.Base, describeWork(pull.Gate))
		default:
			say("its pull request was open already, and keeps its title and body. It is now at %.12s: %s", pull.Gate.Result, describeWork(pull.Gate))
		}
		_, err = fmt.Println(visible.Line(pull.URL))
		return err
	})
	gate.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&request.Title, "title", "", "the pull request's `TITLE` (default: the first commit's subject)")
	flags.StringVar(&request.Body, "body", "", "its `TEXT` (default: the commits' messages)")
	flags.BoolVar(&request.Draft, "draft", false, "open it as a draft")
	flags.StringVar(&request.Base, "base", "", "the `BRANCH` to merge into (default: the one that the workspace was made on)")
	flags.StringVar(&request.Remote, "remote", "", "the remote's `NAME` (default: the one that your branch follows, or origin)")
	flags.BoolVar(&request.IncludeMyCommits, "include-my-commits", false, "also publish your unpushed commits that the work rests on")
	for _, flag := range []string{"title", "body", "base", "remote"} {
		complete(cmd, flag, cobra.NoFileCompletions)
	}
	return cmd
}
