package merge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// resolve returns a ref's commit, or "" if there is no such ref.
func resolve(ctx context.Context, p project.Repo, ref string) (string, error) {
	if ref == "HEAD" {
		_, commit, err := p.Head(ctx)
		return commit, err
	}
	// Unlike rev-parse, it takes no tag of that name for the branch.
	list, err := p.Line(ctx, "for-each-ref", "--format=%(objectname) %(refname)", ref)
	for line := range strings.SplitSeq(list, "\n") {
		if commit, name, _ := strings.Cut(line, " "); name == ref {
			return commit, err
		}
	}
	return "", err
}

// A heldRef is a ref that git has locked, and found at the commit that was expected.
type heldRef struct {
	cmd    *exec.Cmd
	orders io.WriteCloser
	stderr bytes.Buffer
}

func holdRef(ctx context.Context, p project.Repo, ref, from, to, reason string) (*heldRef, error) {
	name, email := p.Identity(ctx)
	h := &heldRef{cmd: p.With("GIT_COMMITTER_NAME="+name, "GIT_COMMITTER_EMAIL="+email).Command(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", reason, "--stdin")}
	h.cmd.Stderr = &h.stderr
	orders, ordersErr := h.cmd.StdinPipe()
	answers, err := h.cmd.StdoutPipe()
	if err = cmp.Or(ordersErr, err); err == nil {
		err = h.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	h.orders = orders
	_, _ = fmt.Fprintf(orders, "start\nupdate %s %s %s\nprepare\n", ref, to, cmp.Or(from, strings.Repeat("0", len(to)))) // a failure shows below
	for lines := bufio.NewScanner(answers); lines.Scan(); {
		if lines.Text() == "prepare: ok" {
			return h, nil
		}
	}
	h.release()
	said := errors.New(strings.TrimSpace(h.stderr.String()))
	if fault.IsDiskFull(said) || strings.Contains(said.Error(), "couldn't write") { // For the latter git does not say why.
		return nil, fault.Unavailable.Errorf("git cannot move %s (%w); free some space on that disk, and try again", short(ref), said)
	}
	return nil, fault.Conflict.Errorf("git cannot move %s (%w); let other git commands end, and try again", short(ref), said)
}

func (h *heldRef) move() error {
	_, err := io.WriteString(h.orders, "commit\n")
	if err = cmp.Or(err, h.orders.Close(), h.cmd.Wait()); err != nil {
		return fmt.Errorf("git update-ref: %w: %s", err, h.stderr.Bytes())
	}
	return nil
}

// release leaves the ref as it was. It is harmless after move.
func (h *heldRef) release() {
	_ = h.orders.Close()
	_ = h.cmd.Wait()
}

// usedElsewhere reports whether another work tree has the ref checked out, or any is rebasing it.
func usedElsewhere(ctx context.Context, p project.Repo, ref string, here bool) (bool, error) {
	list, err := p.Line(ctx, "worktree", "list", "--porcelain")
	users := strings.Count(list+"\n", "\nbranch "+ref+"\n")
	dirs := []string{p.CommonDir}
	linked, _ := os.ReadDir(p.CommonDir + "/worktrees")
	for _, one := range linked {
		dirs = append(dirs, filepath.Join(p.CommonDir, "worktrees", one.Name()))
	}
	for _, dir := range dirs {
		if lines(dir+"/rebase-merge/head-name") == ref+"\n" || lines(dir+"/rebase-apply/head-name") == ref+"\n" {
			return true, err
		}
	}
	return users > 1 || users == 1 && !here, err
}

// operation names what the person is in the middle of, or is "".
func operation(ctx context.Context, p project.Repo) string {
	for _, sign := range [][2]string{
		{"rebase-merge", "rebase"}, {"rebase-apply", "rebase or git am"}, {"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"}, {"sequencer", "cherry-pick or revert"},
	} {
		if exists(filepath.Join(p.Dir, sign[0])) {
			return sign[1]
		}
		// These are refs, which a reftable holds.
		if (sign[0] == "CHERRY_PICK_HEAD" || sign[0] == "REVERT_HEAD") && exists(p.Dir+"/reftable") {
			if _, err := p.Line(ctx, "show-ref", "--exists", sign[0]); err == nil {
				return sign[1]
			}
		}
	}
	return ""
}

// checkTarget returns what keeps the target from moving, and whether it is checked out here.
func (plan *Plan) checkTarget(ctx context.Context) (findings []wire.Finding, here bool, err error) {
	p, name := plan.project, short(plan.Target)
	head, _, headErr := p.Head(ctx)
	now, nowErr := resolve(ctx, p, plan.Target)
	here = head == plan.Target
	elsewhere, err := usedElsewhere(ctx, p, plan.Target, here)
	var f wire.Finding
	switch doing := operation(ctx, p); {
	case cmp.Or(headErr, nowErr, err) != nil:
		return nil, false, cmp.Or(headErr, nowErr, err)
	case doing != "":
		f = blocked(RuleBusy, "", "the project is in the middle of a git "+doing, "Finish or abort it, and merge again")
	case plan.foreign:
		f = blocked(RuleTargetGone, "", "the project is another repository now, with no commit in common with the workspace", "Put the earlier one back, or merge with --keep to get the work as a branch of its own")
	case plan.gone:
		f = blocked(RuleTargetGone, "", "the branch "+name+" no longer exists", "Make it again with git branch, or merge with --keep to get the work as a branch of its own")
	case now != plan.Onto || plan.Target == "HEAD" && !here:
		f = blocked(RuleTargetMoved, "", name+" has moved since the work was checked", "Merge again")
	case elsewhere:
		f = blocked(RuleCheckedOut, "", name+" is checked out in another work tree", "Switch that one to another branch, or merge with --keep")
	default:
		return nil, here, nil
	}
	f.Matched = name
	return []wire.Finding{f}, here, nil
}

func isAncestor(ctx context.Context, p project.Repo, ancestor, commit string) (bool, error) {
	if commit == "" || commit == ancestor {
		return commit != "", nil
	} else if _, err := p.Line(ctx, "cat-file", "-e", ancestor); git.Exited(err, 1) {
		return false, nil
	}
	_, err := p.Line(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	if git.Exited(err, 1) {
		return false, nil
	}
	return err == nil, err
}
