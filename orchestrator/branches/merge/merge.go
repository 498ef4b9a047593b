// Package merge builds the commit that a workspace's work becomes, in the
// quarantine, and then moves the person's branch, index and files to it.
package merge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/gate"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// The rules of this package's findings, all of which are blocked ones.
const (
	RuleConflict    = "conflict"
	RuleRests       = "rests-on-your-changes"
	RuleFilter      = "filter"
	RuleOverlap     = "overlaps-your-changes"
	RuleInTheWay    = "in-the-way"
	RuleSecretFile  = "secret-file"
	RuleTargetMoved = "target-moved"
	RuleTargetGone  = "target-gone"
	RuleCheckedOut  = "checked-out"
	RuleBusy        = "project-busy"
)

// Options say what the work becomes.
type Options struct {
	Squash bool
	// Message is that of a squash. Without one, it gets those of its commits.
	Message string
	// IncludeMyChanges makes the uncommitted work in Base a commit of the person's.
	IncludeMyChanges bool
}

// A Plan is a merge that is ready to be checked.
type Plan struct {
	// Target is a ref, or HEAD.
	Target string
	// Onto is the target's commit, "" if it is unborn, and Start if it was deleted.
	// Result has Onto in its history. It is Onto if there is no work, or there are Findings.
	Onto, Result string
	Findings     []wire.Finding

	branch  *branches.Branch
	project project.Repo
	tip     string
	// gone says that the target was deleted, or with foreign that another repository has taken the project's place.
	gone, foreign bool
	// included is the commit that was made of Base, if any.
	included string
}

// Prepare builds the Result, in the quarantine only. The project has lent its objects just before.
func Prepare(ctx context.Context, b *branches.Branch, p project.Repo, o Options) (*Plan, error) {
	if strings.Contains(o.Message, "\x00") {
		return nil, fault.Invalid.Errorf("a commit's message cannot hold a NUL byte; remove it")
	}
	plan := &Plan{Target: b.Target, branch: b, project: p, tip: b.Tip}
	var err error
	switch {
	case b.Pinned:
		plan.Onto = b.Start
	case b.Target == "HEAD":
		plan.Target, plan.Onto, err = p.Head(ctx)
	default:
		plan.Onto, err = resolve(ctx, p, b.Target)
	}
	if err != nil {
		return nil, err
	}
	if plan.Onto == "" && b.Start != "" {
		plan.Onto, plan.gone = b.Start, true
	}
	s := openStore(ctx, b.Quarantine())
	defer s.close()
	if plan.Onto != "" && !s.has(plan.Onto) && s.err == nil {
		return nil, fault.Conflict.Errorf("%s moved while the merge was being prepared; run the command again", short(plan.Target))
	}
	if plan.Onto != b.Start && b.Start != "" && s.mergeBase(plan.Onto, b.Start) == "" {
		// History that the person has rewritten still has its old commits.
		if _, err := p.Line(ctx, "cat-file", "-e", b.Start); git.Exited(err, 1) {
			plan.Onto, plan.gone, plan.foreign = b.Start, true, true
		}
	}
	plan.build(s, o)
	if len(plan.Findings) == 0 && plan.Result != plan.Onto {
		plan.Findings = plan.filtered(s)
	}
	if len(plan.Findings) > 0 {
		plan.Result = plan.Onto
	}
	if s.err != nil {
		return nil, s.err
	}
	return plan, nil
}

func (plan *Plan) build(s *store, o Options) {
	b := plan.branch
	plan.Result = plan.Onto
	var landed []string
	if !plan.gone {
		landed = slices.Clone(b.Landed)
	}
	if b.Kept != "" && s.has(b.Kept) && s.reaches(plan.Onto, b.Kept) { // the person has merged it with git
		if b.KeptTip == b.Merged {
			landed = append(landed, b.KeptTip)
		} else {
			landed = slices.Insert(landed, 0, b.KeptTip)
		}
	}
	r := newReplay(s, b, plan.Onto, landed, o.IncludeMyChanges)
	if r == nil {
		return
	}
	if o.IncludeMyChanges && b.Base != "" && b.LandedBase != b.Base {
		plan.included = plan.commitMine(s)
		r.onto = cmp.Or(plan.included, r.onto)
	}
	switch {
	case o.Squash:
		r.own = []commit{squash(r.own, o.Message)}
	case r.onto == plan.Onto && s.reaches(b.Tip, r.onto) && s.line("rev-list", "--count", b.Tip, "^"+r.onto) == fmt.Sprint(len(r.own)):
		r.below = func(id string) string { return id }
	}
	plan.Result = r.run()
	// The agent may have settled the conflict in a merge commit, which only its own shape of history keeps.
	if len(r.conflicts) > 0 && r.below == nil && !o.Squash && slices.ContainsFunc(r.own, func(c commit) bool { return len(c.parents) > 1 }) {
		shaped := *r
		shaped.below = func(id string) string {
			if id == b.Base && plan.included == "" {
				id = b.Start
			}
			if id == "" || s.reaches(r.onto, id) {
				return id
			}
			return r.onto
		}
		if result := shaped.run(); len(shaped.conflicts) == 0 {
			plan.Result, r = result, &shaped
		}
	}
	for _, path := range slices.Sorted(maps.Keys(r.rests)) {
		f := blocked(RuleRests, path, fmt.Sprintf("the work overlaps, rests on or copies changes to %s that you had not committed when the workspace was made", path),
			"Commit them, or merge with --include-my-changes, which commits all of them for you")
		f.Commit = r.rests[path]
		plan.Findings = append(plan.Findings, f)
	}
	for _, path := range slices.Sorted(maps.Keys(r.conflicts)) {
		f := blocked(RuleConflict, path, fmt.Sprintf("%s and the workspace both changed %s", short(plan.Target), path),
			"Run koloni update "+b.Name+", have the conflict settled in the workspace, then merge again")
		f.Commit = r.conflicts[path]
		plan.Findings = append(plan.Findings, f)
	}
}

// newReplay returns nil if the agent has no commits of its own.
func newReplay(s *store, b *branches.Branch, onto string, landed []string, public bool) *replay {
	if b.Tip == "" {
		return nil
	}
	// A scrub deletes the commits that it replaces.
	landed = slices.DeleteFunc(landed, func(id string) bool { return id == "" || !s.has(id) })
	r := &replay{store: s, onto: onto, base: b.Base, anchors: slices.Concat([]string{b.Start, b.Base}, landed, b.Taken)}
	if r.own = s.history(b.Tip, append([]string{onto}, r.anchors...)...); len(r.own) == 0 {
		return nil
	}
	if len(landed) > 0 && !s.reaches(b.Tip, landed[len(landed)-1]) {
		r.landed = s.treeOf(landed[len(landed)-1])
	}
	r.mine = newUncommitted(s, s.treeOf(b.Start), s.treeOf(cmp.Or(b.Base, b.Start)), s.treeOf(onto), public || b.LandedBase == b.Base)
	return r
}

// commitMine returns a commit on Onto with the work in Base, or "" if Onto has it all.
// Where the two conflict, what the person has committed since counts.
func (plan *Plan) commitMine(s *store) string {
	base, onto := s.commit(plan.branch.Base), s.commit(plan.Onto)
	merged, _ := s.mergeRenamed(s.treeOf(plan.branch.Start), onto.tree, base.tree)
	if merged == onto.tree {
		return ""
	}
	name, email := plan.project.Identity(s.ctx)
	plain := strings.NewReplacer("<", "", ">", "", "\n", "")
	person := fmt.Sprintf("%s <%s>%s", plain.Replace(name), plain.Replace(email), base.committer[strings.LastIndex(base.committer, ">")+1:])
	c := commit{tree: merged, author: person, committer: person, message: "Add the changes that " + plan.branch.Name + " started from\n"}
	if plan.Onto != "" {
		c.parents = []string{plan.Onto}
	}
	return s.writeCommit(c)
}

// squash returns one commit with the tree of the last, whose parents are all that they rest on.
func squash(own []commit, message string) commit {
	all := own[len(own)-1]
	all.parents, all.author, all.madeUp = nil, own[0].author, true
	seen := map[string]bool{}
	var messages []string
	for _, c := range own {
		for _, parent := range c.parents {
			if !seen[parent] {
				seen[parent], all.parents = true, append(all.parents, parent)
			}
		}
		seen[c.id], messages = true, append(messages, strings.TrimSpace(c.message))
	}
	if message = strings.TrimSpace(message); message != "" {
		all.encoding = ""
	}
	all.message = cmp.Or(message, strings.Join(messages, "\n\n")) + "\n"
	return all
}

// Changes returns two trees of the quarantine, whose difference is the work that
// was neither merged nor kept. They are equal if there is none. It walks
// that difference, so that no git is given one that is past the limits.
func Changes(ctx context.Context, b *branches.Branch) (from, to string, err error) {
	s := openStore(ctx, b.Quarantine())
	defer s.close()
	if taken := lastTaken(s, b); taken != "" {
		from, to = s.realTree(withBase(s, b, taken)), s.treeOf(b.Tip)
		s.diff(from, to)
		return from, to, s.err
	}
	anchor, given := cmp.Or(b.Base, b.Start), slices.Clone(b.Landed)
	if b.Merged != "" && s.has(b.Merged) {
		anchor, given = b.Merged, append(given, b.Merged)
	}
	from = s.treeOf(anchor)
	to = from
	if r := newReplay(s, b, anchor, given, true); r != nil {
		r.own = []commit{squash(r.own, "")}
		if to = s.treeOf(r.run()); len(r.conflicts) > 0 {
			to = s.treeOf(b.Tip)
		}
	}
	from, to = s.realTree(from), s.realTree(to)
	s.diff(from, to)
	return from, to, s.err
}

func blocked(rule, path, why, next string) wire.Finding {
	return wire.Finding{ID: gate.FindingID(rule, path), Severity: wire.SeverityBlocked, Path: path, Reason: wire.Reason{Rule: rule, Matched: path, Why: why, Next: next}}
}

func short(ref string) string { return strings.TrimPrefix(ref, "refs/heads/") }
