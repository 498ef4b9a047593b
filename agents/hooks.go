package agents

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// HookCommand is the name of koloni's command that calls MarkTurn, with an Edge and a folder as its arguments.
const HookCommand = "mark-turn"

// An Edge is one end of a turn.
type Edge string

// The edges.
const (
	Start Edge = "start"
	End   Edge = "end"
)

const socketName = "turns.sock"

// A mark is what a hook tells the launch. The hook holds no key, so a client can do no more than this.
type mark struct {
	Edge  Edge
	Input []byte
}

// atSocket calls use with a path to the socket in dir, whose own may be longer than a socket's can be.
func atSocket[T any](dir string, use func(network, path string) (T, error)) (none T, err error) {
	short, done, err := hostos.ShortPath(dir)
	if err != nil {
		return none, err
	}
	defer done()
	return use("unix", short+"/"+socketName)
}

// MarkTurn is the hook. It returns once the launch that owns dir has started or ended the turn.
func MarkTurn(edge Edge, dir string, hookInput io.Reader) error {
	input, err := io.ReadAll(hookInput)
	if err != nil {
		return err
	}
	var failure string
	conn, err := atSocket(dir, net.Dial)
	if err == nil {
		defer conn.Close()
		err = errors.Join(json.NewEncoder(conn).Encode(mark{edge, input}), json.NewDecoder(conn).Decode(&failure))
	}
	if err != nil {
		return fmt.Errorf("the koloni agent that started this client does not answer (%w). Quit, and start it again", err)
	} else if failure != "" {
		return errors.New(failure)
	}
	return nil
}

// hearMarks serves the hooks that name dir, one at a time, until stop is called.
func hearMarks(ctx context.Context, dir string, hear func(mark) error) (stop func(), err error) {
	path := filepath.Join(dir, socketName)
	_ = os.Remove(path) // A killed launch leaves it. If it stays, Listen says so.
	listener, err := atSocket(dir, net.Listen)
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false) // Its name is good no longer.
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			unlisten := context.AfterFunc(ctx, func() { conn.Close() })
			answer(conn, hear)
			unlisten()
		}
	})
	return func() {
		listener.Close()
		cancel()
		serving.Wait()
		_ = os.Remove(path)
	}, nil
}

func answer(conn net.Conn, hear func(mark) error) {
	defer conn.Close()
	var heard mark
	var failure string
	if json.NewDecoder(conn).Decode(&heard) != nil {
		return
	} else if err := hear(heard); err != nil {
		failure = err.Error()
	}
	// A client that has given up on its start hook was interrupted, and marks no end.
	if json.NewEncoder(conn).Encode(failure) != nil && heard.Edge == Start {
		_ = hear(mark{Edge: End}) // The next start tries again.
	}
}

// conversationID returns the client's name for its conversation, or "".
func (m mark) conversationID() string {
	var input struct {
		ID string `json:"session_id"`
	}
	_ = json.Unmarshal(m.Input, &input) // Without it the turn still counts.
	return input.ID
}
