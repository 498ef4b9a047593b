package containerd

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

// Check implements daemon.Runtime.
func (r *Runtime) Check(ctx context.Context) []wire.Check {
	description, err := r.Describe(ctx)
	if err != nil {
		return []wire.Check{{Name: Name, Result: wire.CheckFailed, Detail: err.Error()}}
	}
	return []wire.Check{{Name: Name, Result: wire.CheckOK, Detail: description}}
}
