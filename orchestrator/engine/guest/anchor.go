package guest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

// An Anchor is the host's end of the guest that holds a Space's network.
type Anchor struct{ link *link.Link }

var _ engine.Network = (*Anchor)(nil)

// ConnectAnchor returns once the anchor answers. If it fails, the caller closes conn.
func ConnectAnchor(ctx context.Context, conn io.ReadWriteCloser) (*Anchor, error) {
	a := &Anchor{link.Host(conn)}
	if err := greet(ctx, a.link, func() error { _, err := a.ask(ctx, link.Request{Action: link.Greet}); return err }); err != nil {
		return nil, err
	}
	return a, nil
}

// Done is closed once the anchor has gone.
func (a *Anchor) Done() <-chan struct{} { return a.link.Done() }

// Close closes the connection, and so all that the Anchor has returned.
func (a *Anchor) Close() error { return a.link.Close() }

// open makes a request, and returns its connection for what follows the reply.
func (a *Anchor) open(ctx context.Context, request link.Request) (c *link.Conn, reply link.Reply, err error) {
	if err := ctx.Err(); err != nil {
		return nil, reply, err
	}
	err = promptly(a.link, func() (err error) {
		if c, err = a.link.Open(); err != nil {
			return net.ErrClosed
		}
		return c.Send(request)
	})
	if err != nil {
		return nil, reply, lost(link.AnchorRole, err)
	}
	stop := context.AfterFunc(ctx, func() { c.Close() })
	receive := func() error { return c.Receive(&reply, link.MaxAnchorMessageBytes) }
	if request.Action == link.Accept || request.Action == link.Dial {
		err = receive() // these wait for a command
	} else {
		err = promptly(a.link, receive)
	}
	switch {
	case !stop():
		err = ctx.Err()
	case err != nil:
		err = lost(link.AnchorRole, err)
	case reply.Failure != nil:
		err = reply.Failure
	default:
		return c, reply, nil
	}
	c.Close()
	return nil, reply, err
}

// ask is open for a request that ends with its reply.
func (a *Anchor) ask(ctx context.Context, request link.Request) (link.Reply, error) {
	c, reply, err := a.open(ctx, request)
	if err == nil {
		c.Close()
	}
	return reply, err
}

// Route implements engine.Network.
func (a *Anchor) Route(ctx context.Context, reach, except []netip.Prefix) error {
	// JSON would carry a prefix that is not valid only if it is the zero one.
	blank := func(prefixes []netip.Prefix) (sent []netip.Prefix) {
		for _, prefix := range prefixes {
			if !prefix.IsValid() {
				prefix = netip.Prefix{}
			}
			sent = append(sent, prefix)
		}
		return sent
	}
	if count := len(reach) + len(except); count > link.MaxRoutes {
		return fmt.Errorf("%d routes are past the limit of %d: grant fewer addresses", count, link.MaxRoutes)
	}
	_, err := a.ask(ctx, link.Request{Action: link.Route, Reach: blank(reach), Except: blank(except)})
	return err
}

// Listen implements engine.Network.
func (a *Anchor) Listen(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
	return a.listen(ctx, link.Request{Action: link.Listen, Address: address})
}

// Intercept implements engine.Network.
func (a *Anchor) Intercept(ctx context.Context) (net.Listener, error) {
	return a.listen(ctx, link.Request{Action: link.Intercept})
}

func (a *Anchor) listen(ctx context.Context, request link.Request) (net.Listener, error) {
	c, reply, err := a.open(ctx, request)
	if err != nil {
		return nil, err
	}
	l := &listener{anchor: a, lease: c, id: reply.ID, address: reply.Local}
	l.open, l.markClosed = context.WithCancel(context.Background())
	return l, nil
}

// ListenPacket implements engine.Network.
func (a *Anchor) ListenPacket(ctx context.Context, address netip.AddrPort) (net.PacketConn, error) {
	c, reply, err := a.open(ctx, link.Request{Action: link.ListenPacket, Address: address})
	if err != nil {
		return nil, err
	}
	return &packetConn{anchor: a, lease: c, address: reply.Local}, nil
}

// Dial implements engine.Network.
func (a *Anchor) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return a.connect(ctx, link.Request{Action: link.Dial, Address: address})
}

func (a *Anchor) connect(ctx context.Context, request link.Request) (net.Conn, error) {
	c, reply, err := a.open(ctx, request)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, anchor: a, id: reply.ID, local: reply.Local, remote: reply.Remote}, nil
}

// release ends a lease, and returns once the anchor has closed its socket, so that the address is free.
func (a *Anchor) release(lease *link.Conn) error {
	_ = promptly(a.link, func() error { // Close tells
		err := lease.CloseWrite()
		<-lease.Unheard().Done()
		return err
	})
	return lease.Close()
}
