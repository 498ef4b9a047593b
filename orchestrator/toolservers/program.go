package toolservers

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastWithHandshake is tried first, since some older programs hang or die at the request with which later versions begin.
const lastWithHandshake = "2025-11-25"

// A Launch starts a program that is killed when ctx ends. wait returns how it ended, and never nil.
type Launch func(ctx context.Context, stdin io.Reader, stdout io.Writer) (wait func() error, err error)

// Start connects to a program, until ctx ends. log gets the lines of its output that are no messages.
func Start(ctx context.Context, launch Launch, log io.Writer) (*Conn, error) {
	c, err := start(ctx, launch, log, lastWithHandshake)
	if isAnswer(err) {
		return start(ctx, launch, log, "")
	}
	return c, err
}

func start(ctx context.Context, launch Launch, log io.Writer, version string) (*Conn, error) {
	c := newConn(ctx)
	stdin, requests := io.Pipe()
	replies, stdout := io.Pipe()
	context.AfterFunc(c.life, func() {
		stdin.Close()
		stdout.Close()
		requests.Close()
	})
	wait, err := launch(c.life, stdin, &sorter{conn: c, messages: stdout, log: log})
	if err != nil {
		c.end(err)
		return nil, err
	}
	go func() {
		defer close(c.cleared)
		c.end(wait())
	}()
	if err := c.greet(&pipes{conn: c, transport: mcp.IOTransport{Reader: replies, Writer: requests}}, version); err != nil {
		c.end(err) // unless the program's end came first
		c.Close()
		if isAnswer(err) { // The SDK then closes the program's input, so its end says nothing.
			return nil, err
		}
		return nil, c.Err()
	}
	go func() { c.end(fmt.Errorf("its messages cannot be read: %w", c.session.Wait())) }()
	return c, nil
}

// pipes are a program's streams, with a limit on what waits to be written.
type pipes struct {
	mcp.Connection
	transport mcp.IOTransport
	conn      *Conn
}

func (p *pipes) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	p.Connection, err = p.transport.Connect(ctx)
	return p, err
}

func (p *pipes) Write(ctx context.Context, message jsonrpc.Message) error {
	sent, err := p.conn.queue()
	if err != nil {
		return err
	}
	defer sent()
	return p.Connection.Write(ctx, message)
}

// A sorter keeps banners and logs, which many programs print among their messages, from ending the connection.
type sorter struct {
	conn          *Conn
	messages, log io.Writer
	// to takes the rest of the line. It is nil at the start of one.
	to io.Writer
}

func (s *sorter) Write(p []byte) (int, error) {
	if err := s.conn.count(len(p)); err != nil {
		return 0, err
	}
	for line := range bytes.Lines(p) {
		if s.to == nil && line[0] == '{' {
			s.to = s.messages
		} else if s.to == nil {
			s.to = s.log
		}
		if _, err := s.to.Write(line); err != nil {
			return 0, err
		}
		if line[len(line)-1] == '\n' {
			s.to = nil
		}
	}
	return len(p), nil
}
