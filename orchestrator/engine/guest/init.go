package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

// maxEventBytes has room for a report, as JSON has it.
const maxEventBytes = 2 * engine.MaxReportBytes

// An Init is the host's end of a container's process 1. Its methods are an
// engine.Container's. It never sets an Exit's Limit, which only the daemon knows.
type Init struct {
	link   *link.Link
	conns  link.InitConns
	anchor *Anchor

	killed     context.Context // ends when Kill is called
	markKilled context.CancelFunc
	killing    sync.Once

	used, started atomic.Bool
	hasTerminal   bool
	streams       *streams

	searching sync.Mutex // held by Made
	findings  chan link.Finding

	ended   chan struct{} // closed once last or lastErr is set
	last    link.Event
	lastErr error
	result  func() (engine.Exit, error)
}

// ConnectInit returns once the init is ready, with all slow work done. If it fails, the caller closes conn.
func ConnectInit(ctx context.Context, conn io.ReadWriteCloser, s Setup) (*Init, error) {
	setup, err := s.message()
	if err != nil {
		return nil, err
	}
	i := &Init{link: link.Host(conn), anchor: s.Anchor, findings: make(chan link.Finding, 1), ended: make(chan struct{})}
	var answer link.Event
	err = greet(ctx, i.link, func() (err error) {
		if i.conns, err = link.NewInitConns(i.link.Open); err == nil {
			err = i.conns.Control.Send(setup)
		}
		if err == nil {
			i.conns.Control.Sign(setup.Key)
			err = i.conns.Control.Receive(&answer, maxEventBytes)
		}
		if err != nil {
			return lost(link.InitRole, err)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case answer.Failure != nil:
		return nil, fmt.Errorf("set the container up: %w", answer.Failure)
	case !answer.Ready:
		return nil, lost(link.InitRole, errors.New("it did not say that it is ready"))
	}
	i.killed, i.markKilled = context.WithCancel(context.Background())
	i.result = sync.OnceValues(i.await)
	return i, nil
}

// Done is closed once the init has gone, so that an idle one can be passed over.
func (i *Init) Done() <-chan struct{} { return i.link.Done() }

// Start may be called once. It does not wait for the init to answer.
func (i *Init) Start(p engine.Process) error {
	if i.used.Swap(true) {
		return errors.New("a container runs only one process")
	}
	job, err := newJob(p)
	if err != nil {
		return err
	}
	if err := i.send(job); err != nil {
		return err
	}
	i.hasTerminal, i.streams = p.Terminal != nil, startStreams(p, i.conns, job.LazyStdin)
	i.started.Store(true)
	go i.follow(p)
	return nil
}

func newJob(p engine.Process) (link.Job, error) {
	args, argsOK := link.Pack(p.Args)
	shortcut, shortcutOK := link.Pack(p.Shortcut)
	env, envOK := link.Pack(p.Env)
	switch {
	case len(p.Args) == 0:
		return link.Job{}, &engine.StartError{Errno: syscall.ENOENT}
	case !argsOK || !shortcutOK || !envOK || strings.Contains(p.Cwd, "\x00"):
		return link.Job{}, &engine.StartError{Errno: syscall.EINVAL}
	case len(args)+len(shortcut)+len(env)+len(p.Cwd) > link.MaxJobBytes:
		return link.Job{}, &engine.StartError{Errno: syscall.E2BIG}
	}
	return link.Job{
		Args: args, Shortcut: shortcut, Env: env, Cwd: []byte(p.Cwd), Terminal: p.Terminal,
		HasStdin: p.Stdin != nil, HasStderr: p.Stderr != nil,
		LazyStdin: p.Stdin != nil && p.OnStdinTaken != nil && (p.Terminal == nil || !p.Terminal.Stdin),
	}, nil
}

func (i *Init) send(message any) error {
	if err := promptly(i.link, func() error { return i.conns.Control.Send(message) }); err != nil {
		return lost(link.InitRole, err)
	}
	return nil
}

// follow reads the init's events, up to the last.
func (i *Init) follow(p engine.Process) {
	defer close(i.ended)
	for {
		var event link.Event
		switch i.lastErr = i.conns.Control.Receive(&event, maxEventBytes); {
		case i.lastErr != nil:
			return
		case event.StdinTaken:
			i.streams.stdinTaken(p.OnStdinTaken)
		case event.Suspended:
			if p.OnSuspend != nil {
				p.OnSuspend()
			}
		case event.Found != nil:
			select {
			case i.findings <- *event.Found:
			default: // nobody asked
			}
		default:
			i.last = event
			return
		}
	}
}

// Wait returns once no process is left and all output is delivered. After an error
// that wraps engine.ErrLost, only Close makes sure of the first.
func (i *Init) Wait() (engine.Exit, error) {
	if !i.started.Load() {
		return engine.Exit{}, errors.New("the container was not started")
	}
	return i.result()
}

func (i *Init) await() (engine.Exit, error) {
	<-i.ended
	defer i.streams.stopInput()
	killed := engine.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
	said := i.last.Exit
	if said == nil {
		i.streams.cutOff(i.killed, i.link.Done())
		switch {
		case i.last.NotStarted != nil:
			return engine.Exit{}, &engine.StartError{InCwd: i.last.NotStarted.InCwd, Errno: hostos.ErrnoFromLinux(i.last.NotStarted.Errno)}
		case i.last.Failure != nil:
			return engine.Exit{}, i.last.Failure
		case i.killed.Err() != nil:
			i.link.Close()
			return killed, nil
		}
		select {
		case <-i.link.Done():
		default: // it is there, and talks nonsense
			i.link.Close()
		}
		return killed, fmt.Errorf("%w: its init ended before the command did; run the command again", engine.ErrLost)
	}
	exit := engine.Exit{Leftovers: int64(said.Leftovers), StdinRead: min(max(said.StdinRead, 0), i.streams.stdinSent.Load())}
	if len(said.Report) <= engine.MaxReportBytes {
		exit.Report = said.Report
	}
	if exit.Code, exit.Signal = program.Ending(said.Status); !i.streams.finish(i.killed) || exit.Code < 0 {
		exit.Code, exit.Signal = killed.Code, killed.Signal
	}
	exit.Signal = hostos.SignalFromLinux(exit.Signal)
	return exit, nil
}

// Signal passes a signal to the program. Those that a terminal sends go to its whole process group.
func (i *Init) Signal(sig syscall.Signal) error {
	if !i.started.Load() || sig < 1 || sig > 64 {
		return fmt.Errorf("cannot send signal %d", sig)
	}
	return i.send(link.Order{Signal: hostos.LinuxSignal(sig)})
}

// Resize changes the size of the program's terminal.
func (i *Init) Resize(rows, cols uint16) error {
	if !i.started.Load() || !i.hasTerminal {
		return errors.New("the command has no terminal")
	}
	return i.send(link.Order{Resize: &link.Size{Rows: rows, Cols: cols}})
}

// Made reports whether one of the container's processes holds the other end of a
// connection that the Setup's Anchor accepted. In doubt it says no.
func (i *Init) Made(accepted net.Conn) bool {
	ours, ok := accepted.(*conn)
	if !ok || ours.anchor != i.anchor || !i.started.Load() {
		return false
	}
	// A command decides how many connections come at once, and how long a search takes.
	i.searching.Lock()
	defer i.searching.Unlock()
	select {
	case <-i.ended:
		return false
	case <-i.findings: // one that came too late
	default:
	}
	inode := ours.peerInode()
	if inode == 0 || i.send(link.Order{Find: inode}) != nil {
		return false
	}
	select {
	case finding := <-i.findings:
		return finding.Inode == inode && finding.Held
	case <-i.ended:
	case <-time.After(patience):
	}
	return false
}

// killPatience is how long an init has to kill its container's processes.
const killPatience = 200 * time.Millisecond

// Kill ends every process, and does not wait for that. The init is asked first, which is
// quicker than the daemon and keeps the last output. Whatever it does, the connection is then closed.
func (i *Init) Kill() {
	i.killing.Do(func() {
		i.markKilled()
		go func() {
			if i.started.Load() {
				go i.send(link.Order{KillAll: true}) //nolint:errcheck // closing does it too
				select {
				case <-i.ended:
				case <-time.After(killPatience):
				}
			}
			i.link.Close()
		}()
	})
}

// Close returns once the connection is closed.
func (i *Init) Close() error {
	i.markKilled()
	return i.link.Close()
}
