package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

// The anchor's memory holds the buffers of all the Space's connections to the outside.
const anchorMemoryBytes, anchorPids = 1 << 30, 256

// An anchor is the container that holds a Space's network. The Space is lost with it.
type anchor struct {
	instance Instance
	network  *guest.Anchor
}

// awaitAnchor starts one if there is none. A start goes on even if ctx ends.
func (s *space) awaitAnchor(ctx context.Context) (*anchor, error) {
	select {
	case result := <-s.anchoring.DoChan("", func() (any, error) { return s.startAnchor() }):
		return result.Val.(*anchor), s.blame(result.Err)
	case <-ctx.Done():
		return nil, s.blame(ctx.Err())
	}
}

func (s *space) startAnchor() (*anchor, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	if s.anchor != nil {
		return s.anchor, nil
	}
	ctx, cancel := s.bound(s.life)
	defer cancel()
	l, err := s.layOutAnchor(ctx)
	if err != nil {
		return nil, err
	}
	var inside *guest.Anchor
	c, err := s.start(ctx, l, nil, func(c *conn) (err error) {
		inside, err = guest.ConnectAnchor(ctx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.busy.Go(func() {
		select {
		case <-inside.Done():
			s.end(c.explain(fmt.Errorf("%w: the container that held the workspace's network has ended; run the command again", engine.ErrLost)))
		case <-s.life.Done():
		}
		inside.Close()
	})
	s.anchor = &anchor{c.Instance, inside}
	return s.anchor, nil
}

func (s *space) layOutAnchor(ctx context.Context) (*layout, error) {
	empty, err := tree{}.write(s.ownDir, openTree)
	if err != nil {
		return nil, err
	}
	spec, err := engine.Sandbox{Rootfs: empty, MemoryBytes: anchorMemoryBytes, Pids: anchorPids, Umask: 0o022}.Spec(ctx)
	if err != nil {
		return nil, err
	}
	rights := []string{"CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE"}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: rights, Permitted: rights, Effective: rights, Inheritable: rights, Ambient: rights}
	// Commands may use any port. With 2, timestamps have no random offset, so an
	// intercepted connection that lands on another's TIME_WAIT does not stall.
	spec.Linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.tcp_timestamps": "2"}
	// Runtimes write those through the container's /proc, before they make its paths read-only.
	spec.Mounts[0].Options = slices.DeleteFunc(spec.Mounts[0].Options, func(option string) bool { return option == "ro" })
	spec.Linux.ReadonlyPaths = []string{"/proc"}
	return s.layOut(spec, guest.AnchorArgs, false)
}

// network starts the anchor when it is first used.
type network struct{ space *space }

func onAnchor[T any](ctx context.Context, s *space, use func(engine.Network) (T, error)) (result T, err error) {
	a, err := s.awaitAnchor(ctx)
	if err = cmp.Or(err, context.Cause(s.life)); err != nil {
		return result, err
	}
	return use(a.network)
}

func (n network) Listen(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
	return onAnchor(ctx, n.space, func(a engine.Network) (net.Listener, error) { return a.Listen(ctx, address) })
}

func (n network) ListenPacket(ctx context.Context, address netip.AddrPort) (net.PacketConn, error) {
	return onAnchor(ctx, n.space, func(a engine.Network) (net.PacketConn, error) { return a.ListenPacket(ctx, address) })
}

func (n network) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return onAnchor(ctx, n.space, func(a engine.Network) (net.Conn, error) { return a.Dial(ctx, address) })
}

func (n network) Intercept(ctx context.Context) (net.Listener, error) {
	return onAnchor(ctx, n.space, func(a engine.Network) (net.Listener, error) { return a.Intercept(ctx) })
}

func (n network) Route(ctx context.Context, reach, except []netip.Prefix) error {
	_, err := onAnchor(ctx, n.space, func(a engine.Network) (any, error) { return nil, a.Route(ctx, reach, except) })
	return err
}
