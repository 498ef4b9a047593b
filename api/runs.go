package api

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/frame"
	"github.com/koloni-dev/koloni/orchestrator"
)

const runsPath = "/v1/runs"

const switchingProtocols = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + frame.Protocol + "\r\n\r\n"

type runRequest struct {
	Upgrade string `header:"Upgrade" doc:"Must be koloni-run/1."`
	Stdin   string `query:"stdin" enum:"eager,lazy" doc:"How input is asked for. Without it the program has none."`
	Body    wire.NewRun
}

func (s *server) addRunRoute() {
	op := s.operation(person, "POST "+runsPath, "run", "Run the person's own command, with its streams")
	op.DefaultStatus = http.StatusSwitchingProtocols
	op.Description = "The connection becomes a duplex stream of frames, of which the last holds the result. Dropping it kills the command."
	huma.Register(s.api, op, func(ctx context.Context, in *runRequest) (*huma.StreamResponse, error) {
		if !strings.EqualFold(in.Upgrade, frame.Protocol) {
			return nil, s.problem(ctx, fault.Invalid.Errorf("this route is a duplex stream. Send the header Upgrade: %s, or use koloni run", frame.Protocol))
		}
		return &huma.StreamResponse{Body: func(c huma.Context) {
			s.serveRun(ctx, humaecho.UnwrapV4(c).Response(), in)
		}}, nil
	})
}

// serveRun takes over the connection and runs the command on it.
func (s *server) serveRun(ctx context.Context, w http.Hijacker, request *runRequest) {
	s.upgraded.RLock()
	defer s.upgraded.RUnlock()
	conn, buffered, err := w.Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	// A caller that has stopped reading must not keep the controller up.
	defer context.AfterFunc(s.stopping, func() { _ = conn.SetDeadline(time.Now().Add(lastReplyTimeout)) })()
	if request.Body.Terminal != nil {
		frame.KeepQueuesShort(conn)
	}
	if _, err := io.WriteString(conn, switchingProtocols); err != nil {
		return
	}

	ctx, kill := context.WithCancel(ctx)
	remote := newRemoteCaller(frame.NewConn(buffered.Reader, conn), request.Stdin)
	go func() {
		defer kill()
		remote.listen()
	}()
	// A send fails only with the connection, which listen notices.
	if result, err := s.runFor(ctx, remote, request.Body); err != nil {
		_ = remote.frames.SendJSON(frame.Failed, s.problem(ctx, err))
	} else {
		_ = remote.frames.SendJSON(frame.Result, result)
	}
	// The caller hangs up first. Closing with its input unread would reset
	// the connection, and could lose the last frames.
	<-ctx.Done()
}

func (s *server) runFor(ctx context.Context, remote *remoteCaller, command wire.NewRun) (wire.RunResult, error) {
	run, err := s.orchestrator.Run(ctx, command, remote.streams())
	remote.run = run
	close(remote.settled)
	if err != nil {
		return wire.RunResult{}, err
	}
	remote.sayStarted()
	return run.Wait()
}

// remoteCaller stands for the other end of a run's connection.
type remoteCaller struct {
	frames         *frame.Conn
	stdinMode      string
	stdin          *remoteInput
	stdout, stderr remoteOutput
	// sayStarted comes before any output, which may flow before Run returns.
	// Behind output that nobody reads, the caller would never hear it.
	sayStarted func()

	settled chan struct{}     // closed once run is set
	run     *orchestrator.Run // nil if it did not start
}

func newRemoteCaller(frames *frame.Conn, stdinMode string) *remoteCaller {
	r := &remoteCaller{
		frames:    frames,
		stdinMode: stdinMode,
		stdin:     newRemoteInput(frames, stdinMode == frame.StdinLazy),
		settled:   make(chan struct{}),
	}
	r.sayStarted = sync.OnceFunc(func() { r.tell(frame.Started, nil) })
	r.stdout = remoteOutput{frames: frames, kind: frame.Stdout, beforeWrite: r.sayStarted}
	r.stderr = remoteOutput{frames: frames, kind: frame.Stderr, beforeWrite: r.sayStarted}
	return r
}

// started waits to see whether the command starts.
func (r *remoteCaller) started() bool {
	<-r.settled
	return r.run != nil
}

func (r *remoteCaller) streams() orchestrator.Streams {
	streams := orchestrator.Streams{
		Stdout:    &r.stdout,
		Stderr:    &r.stderr,
		OnSuspend: func() { r.tell(frame.Suspended, nil) },
		OnNotice:  func(text string) { r.tell(frame.Notice, []byte(text)) },
	}
	if r.stdinMode != "" {
		streams.Stdin = r.stdin
	}
	if r.stdinMode == frame.StdinLazy {
		streams.OnStdinTaken = func() { r.tell(frame.StdinTaken, nil) }
	}
	return streams
}

func (r *remoteCaller) tell(kind frame.Kind, payload []byte) {
	_ = r.frames.Send(kind, payload) // listen notices a lost connection.
}

// listen acts on the caller's frames until it hangs up or breaks the protocol.
// It never waits for the program, so a signal always gets through.
func (r *remoteCaller) listen() {
	defer r.stdin.end()
	for {
		f, err := r.frames.Receive()
		if err != nil {
			return
		}
		// Signal and Resize fail for a program that has ended, as the result will say.
		switch {
		case f.Kind == frame.Stdin:
			if !r.stdin.offer(f.Payload) {
				return
			}
		case f.Kind == frame.StdinEnd:
			r.stdin.end()
		case f.Kind == frame.OutputClosed && f.Number() == uint32(frame.Stdout):
			r.stdout.closed.Store(true)
		case f.Kind == frame.OutputClosed && f.Number() == uint32(frame.Stderr):
			r.stderr.closed.Store(true)
		case f.Kind == frame.Signal && r.started():
			_ = r.run.Signal(syscall.Signal(f.Number()))
		case f.Kind == frame.Resize && r.started():
			_ = r.run.Resize(uint16(f.Number()>>16), uint16(f.Number()))
		default:
			return
		}
	}
}
