// Package daemon is all that the docker and containerd engines have in common.
// A Runtime only starts and removes containers. In each, koloni's own binary is
// process 1 and takes its orders over standard input, so no command, variable
// or secret is ever told to the daemon.
package daemon

import (
	"context"
	"io"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A Runtime is one daemon. Its errors name it, with the next step. Those that a new
// container may not meet, as when the daemon has restarted, wrap engine.ErrLost.
type Runtime interface {
	// Start returns a running container. It refuses a spec that it cannot honour.
	Start(ctx context.Context, request Request) (Instance, error)
	// Overlay makes a copy-on-write view, and returns what stands for it as a bind mount's source.
	// Its whiteouts and attributes are those of a mount with userxattr. It lasts until release is called.
	Overlay(ctx context.Context, layers Layers) (source string, release func(), err error)
	// Check reports what works, and lists each feature that the daemon lacks.
	Check(ctx context.Context) []wire.Check
	// Sweep removes what has koloni's labels and an owner for which gone is true.
	Sweep(ctx context.Context, gone func(owner string) bool) error
}

// A Request is for one container.
type Request struct {
	// Owner goes in a label, and tells a later Sweep whose it was.
	Owner string
	// Spec is an engine.Sandbox's, with its process's arguments and variables those of package guest. Its root
	// is a small folder that never changes, of links and mount points only. No two mounts have one
	// destination, each comes after those that it lies in, and no path in them is or leads through a link.
	Spec *specs.Spec
	// Anchor is the container whose network it joins. Without one, it has its own, with only loopback.
	Anchor Instance
	// Dir is a private folder of the host's in which the runtime may keep files. It outlasts the container.
	Dir string
}

// An Instance is a running container. Reading and writing reach its standard output and input.
// It stops when this process ends, however that comes about.
type Instance interface {
	io.ReadWriter
	// Struck returns the limit that it has run into, or "". It is asked before Close.
	Struck() engine.Limit
	// Trouble says why its streams have ended, from its standard error or the daemon.
	Trouble() error
	// Close kills and removes it, and cuts short a Read or a Write. It may be called twice.
	Close() error
}

// Layers are the folders of an overlay mount.
type Layers struct {
	Lower, Upper, Work string
	// Owner is as a Request's.
	Owner string
}

// A Refresher is a Runtime that can make an overlay forget the names that it did not find.
type Refresher interface {
	Refresh(ctx context.Context, source string) error
}

// A Killer is an Instance whose processes can be ended sooner than it can be removed.
type Killer interface {
	// Kill reports whether no process is left. If one may be, Close is called.
	Kill() bool
}

// A Gatherer is a Runtime that may need an Anchor even for a container with no use for a network.
type Gatherer interface {
	Gathers() bool
}
