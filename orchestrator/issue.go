package orchestrator

import (
	"cmp"
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches/github"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// ReadIssue gets one from GitHub, by the same way as a pull request goes there.
func (o *Orchestrator) ReadIssue(ctx context.Context, request wire.ReadIssue) (issue wire.Issue, err error) {
	address, number, isIssue := github.ParseIssue(request.Ref)
	if !isIssue {
		return issue, fault.Invalid.Errorf("that names no issue; give its number, or an address like https://github.com/OWNER/REPO/issues/12")
	}
	if address == "" {
		if address, err = o.issueRemote(ctx, request.Project); err != nil {
			return issue, err
		}
	}
	rules, err := o.host.Rules()
	runner, runnerErr := o.programs.runner()
	if err = cmp.Or(err, runnerErr); err != nil {
		return issue, err
	}
	reader, err := github.NewReader(ctx, address, github.Access{Token: request.Token, APIURL: request.APIURL, Network: rules.Network, Runner: runner})
	if err == nil {
		issue.URL, issue.Text, err = reader.Issue(ctx, number)
	}
	return issue, err
}

// issueRemote prefers upstream, since a fork's issues are there.
func (o *Orchestrator) issueRemote(ctx context.Context, dir string) (address string, err error) {
	top, err := o.resolveProject(dir)
	program, gitErr := o.git()
	if err = cmp.Or(err, gitErr); err != nil {
		return "", err
	}
	if repo, err := project.Open(top, program); err == nil {
		for _, remote := range []string{"upstream", "origin"} {
			if address, err = repo.FetchAddress(ctx, remote); err == nil {
				return address, nil
			}
		}
	}
	return "", fault.Invalid.Errorf("the project has no git remote called upstream or origin, so a number names no issue; give the issue's address")
}
