package inside

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

// maxMessageBytes has room for a Job, as JSON has it.
const maxMessageBytes = 2 * link.MaxJobBytes

// A supervisor runs a container's one program.
type supervisor struct {
	link.InitConns
	setup    link.Setup
	oomScore oomScore
	pid      int
	terminal *os.File // its master side
	// controlling is the other side, or -1 unless it controls the session.
	controlling int
}

// runInit returns only if the host cannot be told what went wrong.
func runInit() error {
	if os.Getpid() != 1 {
		return errors.New("it must be process 1 of a PID namespace of its own, as it kills all others there")
	}
	runtime.LockOSThread() // this thread is confined, and starts the program
	s := &supervisor{oomScore: openOOMScore()}
	if err := harden(); err != nil {
		return err
	}
	var err error
	if s.InitConns, err = link.NewInitConns(connect().Accept); err != nil {
		return err
	}
	last, err := s.serve()
	if err != nil {
		last = link.Event{Failure: link.FailureOf(err)}
	}
	if err := errors.Join(s.Stdout.CloseWrite(), s.Stderr.CloseWrite(), s.Control.Send(last)); err != nil {
		return err
	}
	select {} // until the end of input
}

func (s *supervisor) serve() (last link.Event, err error) {
	if err := s.Control.Receive(&s.setup, maxMessageBytes); err != nil {
		return last, err
	}
	s.Control.Sign(s.setup.Key)
	if err := confine(s.setup); err != nil {
		return last, err
	}
	rehearse()
	s.tell(link.Event{Ready: true})
	var job link.Job
	if err := s.Control.Receive(&job, maxMessageBytes); err != nil {
		return last, err
	}
	return s.run(job)
}

// rehearse has package json study the types while nobody waits.
func rehearse() {
	for _, message := range []any{&link.Job{Terminal: &wire.Terminal{}}, &link.Event{Exit: &link.Exit{}}} {
		text, _ := json.Marshal(message)
		_ = json.Unmarshal(text, message)
	}
}

func (s *supervisor) tell(event link.Event) {
	_ = s.Control.Send(event) // the host has gone, and input is about to end
}

func (s *supervisor) run(job link.Job) (last link.Event, err error) {
	ends := s.ends(job)
	wiring := ends.Wiring(job.Terminal)
	files, err := openFiles(wiring, job.Terminal)
	if err != nil {
		return last, err
	}
	s.terminal, s.controlling = files.terminal, -1
	if wiring.Controlling {
		s.controlling = int(files.theirs[0])
	}
	if err := unix.Chdir(string(job.Cwd)); err != nil {
		return link.Event{NotStarted: &link.NotStarted{InCwd: true, Errno: errnoOf(err)}}, nil
	}
	s.oomScore.raise()
	s.pid, err = spawn(job, files.theirs, wiring.Controlling)
	s.oomScore.restore()
	if err != nil {
		return link.Event{NotStarted: &link.NotStarted{Errno: errnoOf(err)}}, nil
	}
	if err := ignoreSignals(); err != nil {
		return last, err
	}
	files.closeTheirPipes()
	for stream, output := range []*link.Conn{s.Stdout, s.Stderr} {
		// Without waiting for a Write to fail, so that the program's next one does.
		context.AfterFunc(output.Unheard(), func() { files.ours[1+stream].Close() })
	}
	streams := ends.Carry(wiring, func(stream int) *os.File { return files.ours[stream] }, s.terminal)
	go s.obey()

	exit := link.Exit{Status: s.awaitProgram()}
	exit.Leftovers = killLeftovers()
	exit.Report = readReport(s.setup.Report, s.setup.MaxReportBytes)
	exit.StdinRead, _ = streams.Finish(context.Background()) // the host has the patience
	return link.Event{Exit: &exit}, nil
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}

func (s *supervisor) ends(job link.Job) program.Ends {
	ends := program.Ends{Stdout: s.Stdout}
	if job.HasStderr {
		ends.Stderr = s.Stderr
	}
	if job.LazyStdin {
		ends.Stdin, ends.OnStdinTaken = &lazyInput{conn: s.Stdin}, func() { s.tell(link.Event{StdinTaken: true}) }
	} else if job.HasStdin {
		ends.Stdin = s.Stdin
	}
	return ends
}

// A lazyInput gives in its first Read just what the host's first Read gave.
type lazyInput struct {
	conn  *link.Conn
	begun bool
}

func (in *lazyInput) Read(p []byte) (int, error) {
	if in.begun {
		return in.conn.Read(p)
	}
	in.begun = true
	var first []byte
	if err := in.conn.Receive(&first, maxMessageBytes); err != nil {
		return 0, err
	}
	if len(first) > len(p) {
		return 0, io.ErrShortBuffer
	}
	return copy(p, first), nil
}

// obey carries out orders. One that fails has come after the program's end.
func (s *supervisor) obey() {
	searches := make(chan uint32, 1)
	go s.search(searches)
	for {
		var order link.Order
		switch err := s.Control.Receive(&order, maxMessageBytes); {
		case err != nil:
			return
		case order.KillAll:
			_ = unix.Kill(-1, unix.SIGKILL)
		case order.Resize != nil:
			s.resize(*order.Resize)
		case order.Find != 0:
			select {
			case searches <- order.Find:
			default: // the host has given up on two already
			}
		case program.IsForGroup(order.Signal):
			_ = unix.Kill(-s.pid, order.Signal)
		default:
			_ = unix.Kill(s.pid, order.Signal)
		}
	}
}

func (s *supervisor) resize(size link.Size) {
	if program.Resize(s.terminal, size.Rows, size.Cols) != nil || unix.Access("/proc/sentry-meminfo", unix.F_OK) != nil {
		return
	}
	// gVisor, whose file that is, tells nobody of the change.
	if group, err := unix.IoctlGetUint32(s.controlling, unix.TIOCGPGRP); err == nil && group > 1 {
		_ = unix.Kill(-int(group), unix.SIGWINCH)
	}
}

// search has its own goroutine, so that no signal waits for it.
func (s *supervisor) search(inodes <-chan uint32) {
	for inode := range inodes {
		finding := link.Finding{Inode: inode}
		if root, err := os.OpenRoot("/"); err == nil {
			finding.Held = program.HoldsSocket(root, inode)
			root.Close()
		}
		s.tell(link.Event{Found: &finding})
	}
}

// awaitProgram reaps orphans until the program has ended.
func (s *supervisor) awaitProgram() syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return syscall.WaitStatus(unix.SIGKILL)
		case pid != s.pid:
		case status.Stopped():
			s.tell(link.Event{Suspended: true})
		default:
			return status
		}
	}
}

// killLeftovers returns once the init is alone. Every other process descends
// from it, so it is alone when it has no child.
func killLeftovers() (count uint32) {
	if _, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
		return 0
	}
	_ = unix.Kill(-1, unix.SIGKILL) // fails only if there is none
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); err == nil {
			count++
		} else if !errors.Is(err, unix.EINTR) {
			return count
		}
	}
}

// readReport is wary, since the command chose what is there: a link could lead to the init's own memory.
func readReport(path string, maxBytes int) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	report, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if err != nil || len(report) > maxBytes {
		return nil
	}
	return report
}
