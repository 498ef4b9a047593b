package orchestrator

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// pinImage returns the name under which a workspace keeps the image ref.
func (o *Orchestrator) pinImage(_ context.Context, _ Caller, _ *sandbox.Rules, ref string, _ func(string)) (string, error) {
	if ref != wire.HostImage {
		return "", fault.Invalid.Errorf("this version has no image %.100q, only %s, which is this machine's own programs; leave the image out", ref, wire.HostImage)
	}
	return ref, nil
}
