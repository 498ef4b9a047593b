package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/github"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// publishTime bounds all that a pull request sends, during which its workspace waits. GitHub's longest rate limit lasts an hour.
const publishTime = time.Hour + github.TimeAfterWait

// OpenPullRequest passes the gate as a kept branch does, pushes the commit that was checked, and proposes it.
func (o *Orchestrator) OpenPullRequest(ctx context.Context, id string, request wire.NewPullRequest) (reply wire.PullRequest, err error) {
	if request.Gate.Keep = true; request.Token == "" && request.APIURL == "" { // as from the page, which has no variables
		request.Token, request.APIURL = github.TokenInEnv()
	}
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) error {
		// The project's checks may take long, so first find what else is amiss.
		p, err := o.newPublication(ctx, w, b, request)
		if err != nil {
			return err
		}
		gate, plan, err := o.passGate(ctx, w, b, request.Gate, false)
		switch {
		case err != nil:
			return err
		case !gate.Passed:
			return refusedBy(gate)
		case plan.Result == plan.Onto:
			return fault.Conflict.Errorf("the workspace %s has no commits that %s lacks, so there is nothing to propose", b.Name, gate.Target)
		}
		reply, err = p.publish(ctx, plan)
		reply.Gate = gate
		return err
	})
	return reply, err
}

// A publication is one pull request on its way.
type publication struct {
	wire.NewPullRequest
	branch  *branches.Branch
	project project.Repo
	masker  *masker
	client  github.Client
	// base is Base, or else its default.
	base string
	// tracked says that the project's refs/remotes tell what the remote has.
	tracked bool
}

func (o *Orchestrator) newPublication(ctx context.Context, w *workspace, b *branches.Branch, request wire.NewPullRequest) (*publication, error) {
	repo, err := project.Open(b.Project, b.Git)
	if err != nil {
		return nil, err
	}
	settings, err := repo.Settings(ctx)
	if err != nil {
		return nil, err
	}
	p := &publication{NewPullRequest: request, branch: b, project: repo, masker: &w.masker}
	target, onBranch := strings.CutPrefix(b.Target, "refs/heads/")
	if !onBranch && p.Base == "" {
		return nil, fault.Invalid.Errorf("the workspace %s was made on no branch of yours; name the one to merge into with --base", b.Name)
	}
	followed := settings.Get("branch." + target + ".remote")
	if p.Remote == "" && followed != "." {
		p.Remote = followed
	}
	if p.Remote = cmp.Or(p.Remote, "origin"); p.Remote == followed {
		target = cmp.Or(strings.TrimPrefix(settings.Get("branch."+target+".merge"), "refs/heads/"), target)
	}
	p.base, p.tracked = cmp.Or(p.Base, target), settings.Get("remote."+p.Remote+".pushurl") == ""
	address, err := repo.PushAddress(ctx, p.Remote)
	if err != nil {
		return nil, err
	}
	rules, err := o.host.Rules()
	runner, runnerErr := o.programs.runner()
	if err = cmp.Or(err, runnerErr); err != nil {
		return nil, err
	}
	p.client, err = github.NewClient(ctx, address, github.Access{
		Token: p.Token, APIURL: p.APIURL, SSHAgent: cmp.Or(p.SSHAgent, os.Getenv("SSH_AUTH_SOCK")), Network: rules.Network, Runner: runner, Dir: b.Dir,
	})
	p.client.Patient = b.Pinned
	return p, err
}

func (p *publication) publish(ctx context.Context, plan *merge.Plan) (reply wire.PullRequest, err error) {
	ctx, cancel := context.WithTimeout(ctx, publishTime)
	defer cancel()
	proposal, err := p.proposal(ctx, plan)
	if err != nil {
		return reply, err
	}
	// This also tries the token before anything is pushed.
	pull, err := p.client.FindPull(ctx, proposal.Head, p.Base)
	if err != nil {
		return reply, err
	} else if pull != nil {
		p.base = pull.Base.Ref
	}
	if err := p.push(ctx, plan); err != nil {
		return reply, err
	}
	if pull == nil {
		if pull, reply.Created, err = p.client.OpenPull(ctx, proposal); err != nil {
			return reply, fmt.Errorf("%s is pushed, but has no pull request: %w", proposal.Head, err)
		}
	}
	reply.URL, reply.Number, reply.Branch, reply.Base = pull.URL, pull.Number, proposal.Head, p.base
	// The pull request is open, so neither the deadline nor a caller that leaves may stop this.
	if err := plan.Keep(context.WithoutCancel(ctx)); err != nil {
		return reply, fmt.Errorf("%s is open, but your project did not get its branch: %w", pull.URL, err)
	}
	return reply, nil
}

func (p *publication) proposal(ctx context.Context, plan *merge.Plan) (github.Proposal, error) {
	title, body, err := github.Describe(ctx, p.branch.Quarantine(), plan.Result, plan.Onto, p.masker.set())
	head := strings.TrimPrefix(p.branch.Ref(), "refs/heads/")
	return github.Proposal{
		Title: cmp.Or(p.masker.text(p.Title), title, head), Body: cmp.Or(p.masker.text(p.Body), body), Head: head, Base: p.base, Draft: p.Draft,
	}, err
}

func (p *publication) push(ctx context.Context, plan *merge.Plan) error {
	b, repo := p.branch, p.branch.Quarantine()
	there, err := p.client.Branches(ctx, repo)
	if err != nil {
		return err
	} else if there["refs/heads/"+p.base] == "" {
		flag := "--base"
		if b.Pinned {
			flag = "--pr-base"
		}
		return fault.Invalid.Errorf("%s has no branch %s to merge into; push it, or name another with %s", p.client.Remote, p.base, flag)
	}
	published, err := p.published(ctx, there)
	if err = cmp.Or(err, p.checkMine(ctx, plan, published)); err != nil {
		return err
	}
	pointers, err := github.Pointers(ctx, repo, plan.Result, published)
	if err == nil {
		err = p.upload(ctx, plan, pointers)
	}
	// Before the push, so that after a crash the commit is still known for koloni's.
	if err == nil && !slices.Contains(b.Pushed, plan.Result) {
		b.Pushed = append(b.Pushed, plan.Result)
		err = b.Save()
	}
	if err != nil {
		return err
	}
	var replaceable string
	if slices.Contains(b.Pushed, there[b.Ref()]) {
		replaceable = there[b.Ref()]
	}
	return p.client.Push(ctx, repo, plan.Result, b.Ref(), replaceable)
}

// published returns commits that the remote has. Its branches may have moved on to ones that the project does not know.
func (p *publication) published(ctx context.Context, there map[string]string) ([]string, error) {
	commits := slices.Collect(maps.Values(there))
	if !p.tracked {
		return commits, nil
	}
	fetched, err := p.project.Line(ctx, "for-each-ref", "--format=%(objectname)", "refs/remotes/"+p.Remote+"/")
	return append(commits, strings.Fields(fetched)...), err
}

// checkMine keeps the person's own commits, which no gate has read, from going along unasked.
func (p *publication) checkMine(ctx context.Context, plan *merge.Plan, published []string) error {
	if plan.Onto == "" || p.IncludeMyCommits {
		return nil
	}
	count, err := github.CountBeyond(ctx, p.branch.Quarantine(), plan.Onto, published)
	if err == nil && count > 0 {
		next := "push or fetch first"
		if !p.branch.Pinned { // koloni ci has no such flag
			next += ", or add --include-my-commits"
		}
		return fault.Conflict.Errorf("%s does not have %d of your own commits, up to %.12s, which would be published along with the work; %s", p.Remote, count, plan.Onto, next)
	}
	return err
}

func (p *publication) upload(ctx context.Context, plan *merge.Plan, pointers []blobs.Pointer) error {
	if len(pointers) == 0 {
		return nil
	}
	named, _ := p.branch.Quarantine().Line(ctx, "config", "--blob", plan.Result+":.lfsconfig", "--get-regexp", `(^lfs\.(push)?|\.lfs(push)?)url$`) // It fails if there is none.
	settings, err := p.project.Settings(ctx)
	if err != nil {
		return err
	} else if cmp.Or(named, settings.Get("lfs.url"), settings.Get("lfs.pushurl"), settings.Get("remote."+p.Remote+".lfsurl"), settings.Get("remote."+p.Remote+".lfspushurl")) != "" {
		return fault.Conflict.Errorf("the work has LFS files, and the project names its own server for them, to which koloni sends nothing; run koloni merge --keep, and push that branch yourself")
	}
	return p.client.Upload(ctx, p.branch, pointers)
}
