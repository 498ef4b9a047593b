package batch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

const branchPrefix = "koloni/"

// checkFolder keeps the code under test from bringing reports of its own, or links for koloni to write through.
func (b *Batch) checkFolder(ctx context.Context) error {
	top := b.Repository.Top
	path, err := filepath.Abs(b.Folder)
	if err = cmp.Or(err, ci.CheckNoLinks(top, path)); err != nil {
		return err
	}
	path = nofollow.Trace(path).Target
	if inside, err := filepath.Rel(top, path); err == nil && filepath.IsLocal(inside) {
		for dir := inside; dir != "."; dir = filepath.Dir(dir) { // The index does not list a submodule's files.
			if _, err := os.Lstat(filepath.Join(top, dir, ".git")); err == nil {
				return fault.Invalid.Errorf("%s lies in a submodule or a nested repository; name a folder for the reports alone, best outside the project", b.Folder)
			}
		}
		if tracked, err := b.Repository.Output(ctx, "", "ls-files", "--", inside); err != nil || tracked != "" {
			return cmp.Or(err, fault.Invalid.Errorf("%s has files of the repository's; name a folder for the reports alone, best outside it", b.Folder))
		}
	}
	return nil
}

func (b *Batch) lockFolder(context.Context) error {
	unlock, err := b.folder.lock()
	if err == nil {
		b.unlock = unlock
	}
	return err
}

// pinStart finds the commit that every task of the batch starts from.
func (b *Batch) pinStart(ctx context.Context) error {
	_, head, err := b.Repository.Head(ctx)
	if err != nil {
		return err
	} else if head == "" {
		return fault.Invalid.Errorf("the repository has no commit for the tasks to start from; commit something first")
	}
	if b.start, err = b.folder.pin(head); err != nil || b.start == head {
		return err
	}
	if found, err := b.Repository.Commit(ctx, b.start); err != nil || found != b.start {
		return fault.Conflict.Errorf("the batch in %s started from %.64q, which this repository lacks; fetch that commit, or name another folder for the reports", b.folder, b.start)
	}
	b.say("HEAD is at %.12s now, but the tasks start from %.12s, as in this batch's first run. For a new batch, name another folder for the reports", head, b.start)
	return nil
}

// tips returns the commit of each of koloni's branches.
func (b *Batch) tips(ctx context.Context) (map[string]string, error) {
	listing, err := b.Repository.Output(ctx, "", "for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads/"+branchPrefix)
	tips := map[string]string{}
	for line := range strings.Lines(listing) {
		branch, tip, _ := strings.Cut(strings.TrimSpace(line), " ")
		tips[branch] = tip
	}
	return tips, err
}

// resume finds which tasks earlier runs have finished, and clears the way for the rest.
func (b *Batch) resume(ctx context.Context) error {
	tips, err := b.tips(ctx)
	if err != nil {
		return err
	}
	taken := faults{file: b.File}
	outdated := map[string]string{}
	for next, err := range b.list.items() {
		if err != nil {
			return err
		}
		branch := branchPrefix + next.Task.Name
		tip := tips[branch]
		earlier, err := b.earlier(next.Task.Name, tip)
		if err != nil {
			return err
		}
		switch {
		case earlier.Finished && earlier.Digest == b.digestOf(next):
			b.done[next.Line] = true
			b.totals.Add(earlier.Outcome)
		case tip == "":
		case earlier.Outcome == wire.OutcomePassed && earlier.Commit == tip:
			outdated[branch] = fmt.Sprintf("%s-was-%.8s", branch, tip)
		default:
			taken.add(next.Line, fmt.Errorf("the branch %s exists, with work that is not this batch's; rename the task or the branch", branch))
		}
	}
	if err := taken.err(); err != nil {
		return err
	}
	for branch, aside := range outdated {
		move := "-m"
		if tips[aside] == tips[branch] {
			move = "-M"
		}
		if _, err := b.Repository.Line(ctx, "branch", move, branch, aside); err != nil {
			return fault.Conflict.Errorf("the task of %s has changed, and its earlier work cannot be moved aside (%w); rename or delete that branch", branch, err)
		}
		b.say("the task of %s has changed, and runs again. Its earlier work is now on %s", branch, aside)
	}
	return nil
}

// earlier returns a task's record, if it has one. Where koloni died just after the branch had landed, it writes the missing report.
func (b *Batch) earlier(task, tip string) (r record, err error) {
	if _, err := load(b.folder.of(task, reportFile), &r); err != nil || r.Finished {
		return r, err
	}
	var landing record
	if found, err := load(b.folder.of(task, landingFile), &landing); !found || tip == "" || landing.Commit != tip {
		return r, err
	}
	if b.Defaults.PullRequest {
		b.say("%s was cut short after its branch had landed, so see whether it has a pull request", task)
	}
	landing.Name, landing.Outcome, landing.Branch, landing.Finished = task, wire.OutcomePassed, branchPrefix+task, true
	return landing, b.folder.finish(landing)
}

func (b *Batch) digestOf(i item) string {
	return digest(over(b.Defaults.Task, i.Task))
}
