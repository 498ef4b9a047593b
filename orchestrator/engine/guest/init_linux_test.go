package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

func TestTheProgramStartsClean(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.expect(t, shell(`ls /proc/$$/fd; umask; ulimit -Hc; cat /proc/$$/oom_score_adj; unshare --user true 2>&1 | grep -c permitted`), "0\n1\n2\n0027\n0\n1000\n1")
	p := shell("")
	p.Args = []string{"grep", "-cE", `^Sig(Blk|Ign):\s0+$`, "/proc/self/status"}
	s.expect(t, p, "2")
}

func TestTheInitIsOutOfReach(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.expect(t, shell(`for file in mem environ fd/0 fd/1; do cat /proc/1/$file; done 2>&1 | grep -c denied`), "4")
	exit := s.expect(t, shell(`for sig in {1..64}; do kill -$sig 1; done; sleep 300 & printf report >`+engine.ReportPath+`
		threads=(/proc/1/task/*); echo $((${#threads[@]} <= `+strconv.Itoa(Threads)+`)); exit 7`), "1")
	if exit.Code != 7 || exit.Leftovers != 1 || string(exit.Report) != "report" {
		t.Errorf("got %+v", exit)
	}
}

func TestLazyInputWaitsForTheProgram(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	for script, want := range map[string]int{"cat >/dev/null": len(data), "head -c 10 >/dev/null": 10} {
		input, taken := &countedReader{Reader: bytes.NewReader(data)}, false
		p := shell(script)
		p.Stdin, p.OnStdinTaken = input, func() { taken = input.reads.Load() == 1 }
		if exit := s.expect(t, p, ""); exit.StdinRead != int64(want) || taken != (want == len(data)) || !taken && input.reads.Load() != 1 {
			t.Errorf("%s took %d bytes in %d reads, and taken is %v", script, exit.StdinRead, input.reads.Load(), taken)
		}
	}
}

func TestTerminalsAndSuspension(t *testing.T) {
	t.Parallel()
	i, _ := newSpace(t).newInit(t, engine.Sandbox{})
	var output strings.Builder
	p := shell("stty size; kill -TSTP $$; stty size </dev/tty")
	p.Stdout, p.Terminal = &output, &wire.Terminal{Stdin: true, Stdout: true, Stderr: true, Rows: 24, Cols: 80}
	p.OnSuspend = func() { _ = errors.Join(i.Resize(50, 132), i.Signal(syscall.SIGCONT)) } // the output tells
	must(t, i.Start(p))
	if _, err := i.Wait(); err != nil || output.String() != "24 80\r\n50 132\r\n" {
		t.Errorf("got %v and %q", err, &output)
	}
}

func TestEndings(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	for name, c := range map[string]struct {
		act    func(*Init, *process, io.Closer)
		signal syscall.Signal
		err    error
	}{
		"a failed Write": {func(_ *Init, _ *process, output io.Closer) { output.Close() }, syscall.SIGPIPE, nil},
		"a stuck Write":  {func(i *Init, _ *process, _ io.Closer) { i.Kill() }, syscall.SIGKILL, nil},
		"no more input": {func(i *Init, p *process, output io.Closer) {
			p.WriteCloser.Close()
			<-i.Done()
			output.Close()
		}, syscall.SIGKILL, engine.ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i, guest := s.newInit(t, engine.Sandbox{})
			output, to := io.Pipe()
			defer output.Close()
			p := shell("exec yes")
			p.Stdout = to
			must(t, i.Start(p))
			_, err := output.Read(make([]byte, 1))
			must(t, err)
			c.act(i, guest, output)
			if exit, err := i.Wait(); exit.Signal != c.signal || !errors.Is(err, c.err) {
				t.Errorf("got %+v and %v", exit, err)
			}
		})
	}
}

// TestAHostileInit has the other end say that it is ready, and then misbehave.
func TestAHostileInit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		act  func(link.InitConns, net.Conn, *Init)
		lost bool
	}{
		"is silent": {func(_ link.InitConns, _ net.Conn, i *Init) { i.Kill() }, false},
		"keeps its output": {func(c link.InitConns, _ net.Conn, i *Init) {
			_ = c.Control.Send(link.Event{Exit: &link.Exit{}})
			i.Kill()
		}, false},
		"says too much": {func(c link.InitConns, _ net.Conn, _ *Init) { _, _ = c.Control.Write([]byte{0x10, 0, 0, 0}) }, true},
		"is impersonated": {func(c link.InitConns, _ net.Conn, _ *Init) {
			c.Control.Sign([]byte("a guess"))
			_ = errors.Join(c.Stdout.Close(), c.Stderr.Close(), c.Control.Send(link.Event{Exit: &link.Exit{}}))
		}, true},
		"pings":          {func(_ link.InitConns, raw net.Conn, _ *Init) { _, _ = raw.Write([]byte{1: 2, 11: 0}) }, true},
		"opens a stream": {func(_ link.InitConns, raw net.Conn, _ *Init) { _, _ = raw.Write([]byte{1: 1, 3: 1, 7: 2, 11: 0}) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours, theirs := net.Pipe()
			ready := make(chan link.InitConns, 1)
			go func() {
				conns, _ := link.NewInitConns(link.Guest(theirs).Accept) // ConnectInit tells
				var setup link.Setup
				_ = conns.Control.Receive(&setup, 1<<20)
				conns.Control.Sign(setup.Key)
				_ = conns.Control.Send(link.Event{Ready: true})
				ready <- conns
			}()
			i, err := ConnectInit(t.Context(), ours, newSetup(t, engine.Sandbox{}))
			must(t, err)
			defer i.Close()
			must(t, i.Start(shell("true")))
			c.act(<-ready, theirs, i)
			if _, err := i.Wait(); errors.Is(err, engine.ErrLost) != c.lost {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestConnectingEndsWithItsContext(t *testing.T) {
	ours, theirs := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = theirs.Read(make([]byte, 1))
		cancel()
	}()
	if _, err := ConnectInit(ctx, ours, newSetup(t, engine.Sandbox{})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkTrue gives the median time from Start to the result.
func BenchmarkTrue(b *testing.B) {
	s, p := newSpace(b), shell("")
	p.Args, p.Stdout, p.Stderr = []string{"true"}, os.Stdout, os.Stderr
	var times []time.Duration
	for b.Loop() {
		i, _ := s.newInit(b, engine.Sandbox{})
		start := time.Now()
		must(b, i.Start(p))
		_, err := i.Wait()
		times = append(times, time.Since(start))
		must(b, err)
		i.Close()
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "µs/command")
}

func BenchmarkOutput(b *testing.B) {
	s := newSpace(b)
	b.SetBytes(256 << 20)
	for b.Loop() {
		_, err := s.start(b, shell("dd if=/dev/zero bs=64K count=4096 status=none")).Wait()
		must(b, err)
	}
}

type countedReader struct {
	io.Reader
	reads atomic.Int64
}

func (r *countedReader) Read(p []byte) (int, error) {
	r.reads.Add(1)
	return r.Reader.Read(p)
}

func TestSoakOnlyAGuestThatNobodyGreetsGivesUp(t *testing.T) {
	if os.Getenv("KOLONI_TEST_SOAK") == "" {
		t.Skip("make soak runs this")
	}
	s := newSpace(t)
	greeted, _ := s.newInit(t, engine.Sandbox{})
	forgotten := startGuest(t, link.InitRole, "unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
	began := time.Now()
	defer time.AfterFunc(link.FirstWordWait+patience, func() { _ = forgotten.cmd.Process.Kill() }).Stop()
	if err := forgotten.cmd.Wait(); err != nil || time.Since(began) < link.FirstWordWait-time.Second {
		t.Fatalf("it ended after %v with %v", time.Since(began), err)
	}
	must(t, greeted.Start(shell("exit 7")))
	if exit, err := greeted.Wait(); err != nil || exit.Code != 7 {
		t.Errorf("the one that was greeted gave %+v and %v", exit, err)
	}
	s.expect(t, shell("echo anchored"), "anchored")
}
