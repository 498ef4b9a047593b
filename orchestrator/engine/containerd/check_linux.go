package containerd

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

// Check implements daemon.Runtime.
func (r *Runtime) Check(ctx context.Context) []wire.Check {
	description, err := r.Describe(ctx)
	if err != nil {
		return []wire.Check{{Name: wire.EngineContainerd, Result: wire.CheckFailed, Detail: err.Error()}}
	}
	checks := []wire.Check{{Name: wire.EngineContainerd, Result: wire.CheckOK, Detail: description}}
	if !r.gvisor() {
		return checks
	}
	for _, lack := range [][2]string{
		{"limits", "under gVisor a workspace's commands share their limits on memory and processes, with room for gVisor itself; when one strikes, all of them are stopped"},
		{"ports", "under gVisor koloni catches only ports 80 and 443 and those that a grant names, and no bare address raises a card"},
		{"pipes and sockets", "under gVisor a named pipe, or a socket with a path, works only within the command that made it; commands reach each other over loopback"},
		{"terminals", "under gVisor a command can open the terminal of another that runs beside it in the same workspace"},
		{"init", "under gVisor a command can stop or kill its container's process 1, which costs it its own result and nothing else"},
	} {
		checks = append(checks, wire.Check{Name: lack[0], Result: wire.CheckWarning, Detail: lack[1], Cure: "The runtime runc has no such limit."})
	}
	return checks
}
