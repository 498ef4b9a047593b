// Package ci runs turns that nobody watches, and judges what they leave.
package ci

import (
	"context"
	"io"

	"github.com/koloni-dev/koloni/api/wire"
)

// A Job is a task in one repository, and where its results go.
type Job struct {
	wire.Task
	// Project is the repository's folder.
	Project string
	// Start is the commit to work on, or "" for HEAD.
	Start string
	// Uncommitted lets the turn see the work that is not committed, on top of HEAD. Start must be "".
	Uncommitted bool
	// NoEmptyBranch leaves no branch for work that passed and changed nothing.
	NoEmptyBranch bool
	// BaseNeedsTrust refuses a base whose settings the person has not trusted. It is for a base that was
	// named long before, in a repository where agents commit.
	BaseNeedsTrust bool
	// Triggered says that a trigger asks for it, so that advice names the trigger's keys.
	Triggered bool
	// Outside is text that a stranger wrote, such as a webhook's body. It is framed, and then
	// follows an agent's prompt, or is a program's standard input.
	Outside *Outside
	// Log gets what the turn prints as it goes, masked. It is an agent's text. It may be nil.
	Log io.Writer
	// Landing, if set, gets the report of work that has passed, after its exports are written and before
	// its branch is made at the report's Commit. A caller that dies can then tell later whose the branch is.
	// An error stops the landing.
	Landing func(wire.TaskReport) error
	Exports
}

// Outside is a stranger's text, and what to call its source.
type Outside struct {
	Source, Text string
}

// Exports are the files to write. An empty path asks for none.
type Exports struct {
	// Transcript is always written, and Patch unless it holds a secret.
	Transcript, Patch string
	// Bundle is written, and a PullRequest opened, only for work that passed.
	Bundle      string
	PullRequest bool
	// PullRequestBase is the remote's branch to propose it for, or "" for the one that is checked out.
	PullRequestBase string
}

// A Runner runs jobs, any number at once.
type Runner interface {
	// Run returns a whole report even with an error, which is for a job that koloni could not
	// run or finish, as when ctx ends. By then it has cleared away all but the branch and the exports.
	Run(ctx context.Context, job Job) (wire.TaskReport, error)
}
