package sandbox

import (
	"errors"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A neighbourhood is the commands that are running in one project.
//
// Two of them can meet at a Unix socket, and one can pass the other a
// descriptor of a folder. That keeps the first one's mounts alive after it has
// ended, with its grants, and with no way to add a protection to them. Nothing
// can see this happen, so a command that ends beside others has its mounts
// sealed. Where that fails, or is not worth its cost, the others are stopped as
// soon as such a view could be of use to them.
type neighbourhood struct {
	mu      sync.Mutex
	running []*Process
}

func (n *neighbourhood) join(p *Process) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.running = append(n.running, p)
}

// leave is called once p has no process left, and before its container is closed.
func (n *neighbourhood) leave(p *Process) {
	n.mu.Lock()
	n.running = slices.DeleteFunc(n.running, func(other *Process) bool { return other == p })
	others := slices.Clone(n.running)
	n.mu.Unlock()
	if p.endedAlone = p.ran && len(others) == 0; !p.ran || p.endedAlone {
		return
	}
	lacksGrants := func(other *Process) bool {
		return slices.ContainsFunc(p.writeGrants, func(path string) bool { return !slices.Contains(other.writeGrants, path) })
	}
	sealed := slices.ContainsFunc(others, func(other *Process) bool { return other.longLived || lacksGrants(other) }) && p.container.Seal() == nil
	for _, other := range others {
		switch {
		case !sealed && lacksGrants(other):
			other.stop(&Stop{Reason: "a command beside it, with other write grants, was killed or left a file open, and could have passed those grants on; run it again"})
		case !sealed || p.mayHoldView.Load():
			other.mayHoldView.Store(true)
		}
	}
}

// checkViews fails if the command may have another's view, in which the paths
// that have just been protected again are writable.
func (p *Process) checkViews(added []specs.Mount) error {
	if !p.mayHoldView.Load() {
		return nil
	}
	for _, m := range added {
		if !slices.ContainsFunc(p.pool.plan.Mounts, func(above specs.Mount) bool {
			return above.Destination != m.Destination && pathkind.Within(m.Destination, above.Destination) && slices.Contains(above.Options, "ro")
		}) {
			return errors.New("an earlier command could have passed it a way round that")
		}
	}
	return nil
}
