// Package link carries any number of connections over a guest's standard
// streams, and defines what the two ends say on them.
package link

import (
	"io"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// FirstWordWait is how long a guest waits to hear from its host at all. It is longer than any engine gives a start.
const FirstWordWait = 90 * time.Second

// A Link is one end. The host opens connections, and the guest accepts them.
type Link struct {
	session *yamux.Session
	carrier *carrier
	opening sync.Mutex // a Conn's two streams are known by coming one after the other
}

// Host returns the end that does not trust the other. Closing conn must cut short its Read and Write.
func Host(conn io.ReadWriteCloser) *Link {
	return newLink(newCarrier(&vetter{from: conn}, conn), yamux.Client)
}

// Guest returns the end inside a container.
func Guest(conn io.ReadWriteCloser) *Link { return newLink(newCarrier(conn, conn), yamux.Server) }

func newLink(c *carrier, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *Link {
	config := yamux.DefaultConfig()
	// A stream may stay half closed for good, and each caller has its own patience.
	config.EnableKeepAlive, config.StreamOpenTimeout, config.StreamCloseTimeout = false, 0, 0
	config.ConnectionWriteTimeout, config.LogOutput = math.MaxInt64, io.Discard
	session, _ := start(c, config) // fails only on a bad configuration
	return &Link{session: session, carrier: c}
}

// Open does not wait for the guest to accept.
func (l *Link) Open() (*Conn, error) {
	l.opening.Lock()
	defer l.opening.Unlock()
	out, in, err := pair(l.session.OpenStream)
	if err != nil {
		return nil, err
	}
	return newConn(in, out), nil
}

// Accept returns connections in the order of opening. It is for one goroutine.
func (l *Link) Accept() (*Conn, error) {
	in, out, err := pair(l.session.AcceptStream)
	if err != nil {
		return nil, err
	}
	return newConn(in, out), nil
}

func pair(next func() (*yamux.Stream, error)) (first, second *yamux.Stream, err error) {
	if first, err = next(); err == nil {
		second, err = next()
	}
	return first, second, err
}

// Done is closed once the link has ended, for whatever reason.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close returns once the underlying connection is closed.
func (l *Link) Close() error {
	err := l.carrier.closeConn()
	l.session.Close()
	return err
}
