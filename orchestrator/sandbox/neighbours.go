package sandbox

import (
	"errors"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A neighbourhood is all the commands that are running.
//
// Two that share a folder can meet at a Unix socket, and one can pass the other
// a descriptor of a folder, which can be passed on again. That keeps the first
// one's mounts alive after it has ended, with its grants, and with no way to add
// a protection to them. Nothing can see this happen, so a command that ends
// beside others has its mounts sealed. Where that fails, or is not worth its
// cost, the others are stopped as soon as such a view could be of use to them.
type neighbourhood struct {
	mu      sync.Mutex
	running []*neighbour

	// pipes keeps read-only commands from meeting others at a named pipe.
	pipes mounts.Pipes
	// trials has an element for each trial run. See awaitTrialSlot.
	trials chan struct{}
}

// A neighbour is a Process as the neighbourhood sees it. The neighbourhood's
// lock guards the fields that change.
type neighbour struct {
	process *Process
	// folders are the host's in which it can meet others. A read-only command and
	// a trial run have none.
	folders   []string
	longLived bool
	// opensMore is true if its view, left alone, would show a protected path as
	// writable: it has write grants, or protections that were added later and
	// would fall off at its end.
	opensMore bool
	// mayHoldView is true once a neighbour has ended unsealed.
	mayHoldView bool
}

func (n *neighbourhood) join(newcomer *neighbour) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.running = append(n.running, newcomer)
}

// reach returns those to whom a descriptor could get from start, directly or not.
func (n *neighbourhood) reach(start *neighbour) []*neighbour {
	reached := []*neighbour{start}
	rest := slices.DeleteFunc(slices.Clone(n.running), func(other *neighbour) bool { return other == start })
	for i := 0; i < len(reached); i++ {
		rest = slices.DeleteFunc(rest, func(other *neighbour) bool {
			meets := reached[i].meets(other)
			if meets {
				reached = append(reached, other)
			}
			return meets
		})
	}
	return reached[1:]
}

func (a *neighbour) meets(b *neighbour) bool {
	return slices.ContainsFunc(a.folders, func(one string) bool {
		return slices.ContainsFunc(b.folders, func(other string) bool { return pathkind.Within(one, other) || pathkind.Within(other, one) })
	})
}

// leave is called once a command has no process left, and before its container
// is closed. It reports whether the machine is now quiet: any other command is
// a long-lived one.
func (n *neighbourhood) leave(leaver *neighbour) (quiet bool) {
	n.mu.Lock()
	others := n.reach(leaver)
	worthSealing := len(others) > 0 && (leaver.opensMore || slices.ContainsFunc(others, func(other *neighbour) bool { return other.longLived }))
	n.mu.Unlock()
	sealed := !leaver.process.ran || worthSealing && leaver.process.container.Seal() == nil

	n.mu.Lock()
	defer n.mu.Unlock()
	// Those who came meanwhile count too.
	others = n.reach(leaver)
	n.running = slices.DeleteFunc(n.running, func(other *neighbour) bool { return other == leaver })
	for _, other := range others {
		if !sealed && leaver.opensMore {
			other.process.stop(&Stop{Reason: "a command beside it, which could write a protected path, may have passed that right on; run it again", forSafety: true})
		}
		other.mayHoldView = other.mayHoldView || !sealed || leaver.mayHoldView
	}
	return !slices.ContainsFunc(n.running, func(other *neighbour) bool { return !other.longLived })
}

// protecting is called before mounts are added to a command. It fails if the
// command may have another's view, in which those paths stay writable.
func (n *neighbourhood) protecting(target *neighbour, added []specs.Mount) error {
	planned := target.process.pool.plan.Mounts
	if !slices.ContainsFunc(added, func(m specs.Mount) bool { return !inReadOnlyFolder(m.Destination, planned) }) {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	target.opensMore = true
	if target.mayHoldView || slices.ContainsFunc(n.reach(target), func(other *neighbour) bool { return other.mayHoldView }) {
		return errors.New("an earlier command could have passed it a way round that")
	}
	return nil
}

// inReadOnlyFolder goes by the innermost mount that holds path.
func inReadOnlyFolder(path string, all []specs.Mount) bool {
	var innermost specs.Mount
	for _, m := range all {
		if m.Destination != path && pathkind.Within(path, m.Destination) && len(m.Destination) >= len(innermost.Destination) {
			innermost = m
		}
	}
	return slices.Contains(innermost.Options, "ro")
}
