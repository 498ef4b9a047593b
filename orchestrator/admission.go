package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/gate"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/scrub"
	"github.com/koloni-dev/koloni/orchestrator/checkpoints"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// An admission decides on work that has come out of a branch.
type admission struct {
	o *Orchestrator
	w *workspace
	b *branches.Branch
	// ending may be nil. turns are all that have not yet ended, the oldest first.
	ending *turn
	turns  []*turn
}

// admitWork keeps what has come out, unless it holds a secret. ending is the turn
// whose end this is, with its secrets still known, or nil. in is nil, and failure
// says why, if nothing could come out. It returns what the person should hear.
func (o *Orchestrator) admitWork(ctx context.Context, w *workspace, b *branches.Branch, in *haul.Incoming, failure error, ending *turn) (alert string, err error) {
	if b.Block != nil { // which has ended this turn, and was made with its secrets in mind
		return "", nil
	}
	a := &admission{o, w, b, ending, slices.DeleteFunc(o.liveTurns(), func(t *turn) bool { return t.workspace != w || t != ending && !t.holdsBranch })}
	exposed := strings.Fields(b.Exposed)
	wasExposed := slices.Contains(exposed, ending.id())
	if wasExposed {
		// The way out may have used up its time.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), haulTime)
		defer cancel()
	}
	places, doubt := a.findInHaul(ctx, in, a.secretsOf(a.turns))
	if len(places) > 0 && w.hold.turns > 0 {
		// A turn that is still at work answers for its own secrets when it ends.
		failure = fault.Conflict.Errorf("the work holds a secret of a live turn's, and stays in the workspace %s; wait for that turn's end", b.Name)
		if places = nil; ending != nil {
			places, doubt = a.findInHaul(ctx, in, givenTo(ending))
		}
	}
	if lent := a.lent(); wasExposed && len(lent) > 0 && len(places) == 0 && doubt == nil {
		places, doubt = a.search(lent).Find(ctx)
	}
	if wasExposed && len(places) == 0 && doubt == nil && w.errand == nil {
		// This comes before the turn counts as searched, or after a crash an undo could bring a copy back.
		doubt = o.withCheckpoints(ctx, w, b, (*checkpoints.Store).DropTainted)
	}
	if len(places) > 0 || wasExposed && doubt != nil {
		return a.refuse(in, places, doubt)
	}
	b.Exposed = strings.Join(slices.DeleteFunc(exposed, func(id string) bool { return id == ending.id() }), " ")
	if err := cmp.Or(failure, doubt); err != nil {
		b.Stale = true
		return "", errors.Join(err, b.Save())
	}
	if err := in.Accept(ctx); err != nil || len(in.Left) == 0 {
		return "", err
	}
	left := fault.Conflict.Errorf("%w of the workspace %s: %s", errLeftBehind, b.Name, w.masker.text(strings.Join(in.Left, ". Also, ")))
	if ending != nil {
		return left.Error(), nil
	}
	return "", left
}

// lent returns what the ending turn had by value.
func (a *admission) lent() []sweep.Secret {
	return a.ending.byValue()
}

// givenTo has the secrets for a host too, which a host may have shown back.
func givenTo(t *turn) []sweep.Secret {
	return append(slices.Concat(t.secrets.all(), t.parent.byValue()), sweep.Secret{Name: secrets.CanaryLabel, Value: string(t.link.canary)})
}

func (a *admission) secretsOf(turns []*turn) []sweep.Secret {
	given := []sweep.Secret{{Name: secrets.CanaryLabel, Value: string(a.w.link.canary)}}
	for _, t := range turns {
		given = append(given, givenTo(t)...)
	}
	return given
}

func (a *admission) search(given []sweep.Secret) *scrub.Search {
	since := time.Now()
	if len(a.turns) > 0 {
		since = a.turns[0].info.StartedAt
	}
	return scrub.For(a.b, a.o.inside(a.w, a.ending), since, given)
}

// findInHaul says where the secrets are in what has come out.
func (a *admission) findInHaul(ctx context.Context, in *haul.Incoming, given []sweep.Secret) (places []string, err error) {
	if in == nil || in.Tip == a.b.Tip {
		return nil, nil
	}
	findings, err := gate.FindGiven(ctx, gate.Range{Repo: in.Repo, Tip: in.Tip, Not: in.Known, LFS: []string{in.LFS()}}, given)
	for _, f := range findings {
		if f.Path != "" {
			f.Why = strconv.Quote(f.Path) + ": " + f.Why
		}
		places = append(places, strings.TrimSuffix(f.Why, ", which was given to a turn"))
	}
	if len(places) == 0 && err == nil && a.b.Exposed != "" {
		return a.search(given).FindIn(ctx, in)
	}
	return places, err
}

// refuse blocks the branch, and takes the secrets out of it while they are known.
// If nobody watched the turn, it drops that turn's work instead.
func (a *admission) refuse(in *haul.Incoming, places []string, doubt error) (alert string, err error) {
	o, w, b, given := a.o, a.w, a.b, a.secretsOf(a.turns)
	ctx, cancel := context.WithTimeout(context.Background(), haulTime)
	defer cancel()
	why := "a turn left a secret on the branch: " + strings.Join(places[:min(len(places), 5)], "; ")
	if len(places) == 0 {
		why = fmt.Sprintf("a turn held a secret, and not all of its work could be searched for it: %v", doubt)
	}
	why, turnID, unwatched := a.hide(why, given), a.turnAtFault(), a.nobodyWatched()
	// A fault of the machine's is no reason to delete work.
	if len(places) == 0 && (errors.Is(doubt, fault.Unavailable) || errors.Is(doubt, engine.ErrLost) || fault.IsDiskFull(doubt)) {
		unwatched = false
	}
	// From here on a crash leaves it blocked.
	b.Block, b.Exposed, b.Stale = newBlock(b, turnID, why, ""), "", true
	if err := b.Save(); err != nil {
		return "", err
	}
	if w.errand != nil { // which is about to be deleted
		return why, nil
	}
	stop := &sandbox.Stop{Reason: "a secret was left on its workspace's branch"}
	for _, t := range a.turns {
		t.life.cancel(stop)
	}
	stopped, err := o.readyForUndo(w, b)
	if unwatched && err == nil {
		if err = a.drop(ctx); err == nil {
			alert = why + ". Nobody watched that turn, so its work was deleted. Earlier turns' work is kept"
			o.announce(w, wire.EventWorkDropped, turnID, alert)
			return alert, nil
		}
	}
	var scrubbed string
	if err = cmp.Or(err, a.dropCheckpoints(ctx)); err == nil {
		scrubbed, err = a.scrub(ctx, in, stopped > 0 || len(a.turns) > 1 || unwatched, given)
	}
	if err != nil {
		why += ". It could not be taken out: " + a.hide(err.Error(), given)
	}
	b.Block = newBlock(b, turnID, why, scrubbed)
	alert = blockedError(b).Error()
	o.announce(w, wire.EventWorkspaceBlocked, turnID, alert)
	return alert, cmp.Or(b.Save(), haul.Clean(b))
}

// hide makes a text fit to be stored.
func (a *admission) hide(text string, given []sweep.Secret) string {
	var values mask.Values
	for _, secret := range given {
		values.Held = append(values.Held, secret.Value)
	}
	return fmt.Sprintf("%.2000s", mask.New(values).Text(a.w.masker.text(text)))
}

// turnAtFault is the one that an undo must go back before. Between turns, that is the last.
func (a *admission) turnAtFault() (id string) {
	if len(a.turns) > 0 {
		return a.turns[0].info.ID
	}
	list, _ := checkpoints.ListIn(a.o.checkpointsDir(a.w.stored.ID)) // with none, there is no undo
	for _, c := range list {
		if c.Cause == wire.CheckpointTurnStart {
			id = c.Turn
		}
	}
	return id
}

// nobodyWatched is false if another turn ran beside it, whose work would be dropped too.
func (a *admission) nobodyWatched() bool {
	t := a.ending
	return t != nil && !t.sharedBranch && (t.info.Unattended || !t.personal() && sandbox.StopOf(t.life.ctx).Limit == wire.LimitTime)
}

// dropCheckpoints spares those that have only a canary. It is worth nothing, and
// may have lain in an ignored file since before the checkpoint that an undo needs.
func (a *admission) dropCheckpoints(ctx context.Context) error {
	var lent []sweep.Secret
	for _, t := range a.turns {
		lent = slices.Concat(lent, t.secrets.all(), t.parent.byValue())
	}
	return a.o.dropCheckpointsHolding(ctx, a.w, lent)
}

func (a *admission) drop(ctx context.Context) error {
	err := a.o.dropTurn(ctx, a.w, a.b, a.ending.info.ID)
	if err == nil {
		err = a.dropCheckpoints(ctx)
	}
	if err == nil {
		err = a.o.clearBlock(ctx, a.w, a.b)
	}
	return err
}

// scrub returns the clone's new HEAD, which has been searched again. outdated says that the clone may have changed since in came out.
func (a *admission) scrub(ctx context.Context, in *haul.Incoming, outdated bool, given []sweep.Secret) (tip string, err error) {
	inside := a.o.inside(a.w, a.ending)
	if in == nil || outdated {
		if in, err = haul.Out(ctx, a.b, inside, leftoverMessage(a.b)); err != nil {
			return "", err
		}
	}
	// The gate's limits keep a few trees that name a billion paths from the rewrite.
	if _, err := a.findInHaul(ctx, in, given); err != nil {
		return "", err
	}
	if err := a.search(given).Remove(ctx, in); err != nil {
		return "", err
	}
	if in, err = haul.Out(ctx, a.b, inside, ""); err != nil {
		return "", err
	}
	places, err := a.findInHaul(ctx, in, given)
	if len(places) > 0 {
		return "", errors.New(places[0])
	} else if err != nil {
		return "", err
	}
	return in.Tip, nil
}

func leftoverMessage(b *branches.Branch) string { return "Work left uncommitted in " + b.Name }
