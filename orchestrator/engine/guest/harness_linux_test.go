package guest

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

// asRuntime has the test binary do the least that a container runtime does, and become a guest.
const asRuntime = "as-runtime"

func init() {
	if len(os.Args) == 3 && os.Args[1] == asRuntime {
		panic(becomeGuest(os.Args[2]))
	}
}

func becomeGuest(role string) error {
	args, env := AnchorArgs()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0) // left open, for the init to keep from its program
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	if err = errors.Join(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)); role == link.InitRole {
		args, env = InitArgs()
		err = errors.Join(err, unix.Mount("shm", engine.ScratchPath, "tmpfs", 0, ""), unix.Mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=0666"),
			unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGUSR1 - 1)}}, nil))
		for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
			capability++
		}
	}
	if err != nil {
		return err
	}
	return unix.Exec("/proc/self/exe", args, env)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A process is a guest in namespaces, with the host's files.
type process struct {
	io.Reader
	io.WriteCloser
	cmd *exec.Cmd
}

func (p *process) Close() error {
	_ = p.cmd.Process.Kill() // it may have gone
	return p.cmd.Wait()
}

func startGuest(t testing.TB, role string, wrapper ...string) *process {
	testenv.Containers(t)
	self, err := os.Executable()
	must(t, err)
	p := &process{cmd: exec.Command(testenv.Program(t, wrapper[0], "util-linux"), append(wrapper[1:], self, asRuntime, role)...)}
	p.cmd.Stderr, p.cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	p.WriteCloser, err = p.cmd.StdinPipe()
	must(t, err)
	p.Reader, err = p.cmd.StdoutPipe()
	must(t, errors.Join(err, p.cmd.Start()))
	return p
}

// A space is an anchor, in whose network inits can be started.
type space struct {
	*Anchor
	process *process
}

func newSpace(t testing.TB) space {
	p := startGuest(t, link.AnchorRole, "unshare", "--map-root-user", "--net")
	anchor, err := ConnectAnchor(t.Context(), p)
	must(t, err)
	t.Cleanup(func() { anchor.Close() })
	return space{anchor, p}
}

func newSetup(t testing.TB, sandbox engine.Sandbox) Setup {
	spec, err := sandbox.Spec(t.Context())
	must(t, err)
	return Setup{Spec: spec}
}

func (s space) newInit(t testing.TB, sandbox engine.Sandbox) (*Init, *process) {
	p := startGuest(t, link.InitRole, "nsenter", "--preserve-credentials", "--user", "--net", "--target", strconv.Itoa(s.process.cmd.Process.Pid),
		"unshare", "--pid", "--kill-child", "--mount-proc")
	setup := newSetup(t, sandbox)
	setup.Anchor = s.Anchor
	i, err := ConnectInit(t.Context(), p, setup)
	must(t, err)
	t.Cleanup(func() { i.Close() })
	return i, p
}

func shell(script string) engine.Process {
	return engine.Process{Args: []string{"bash", "-c", script}, Env: []string{"PATH=/missing:/usr/bin:/bin"}, Cwd: "/"}
}

func (s space) start(t testing.TB, p engine.Process) *Init {
	i, _ := s.newInit(t, engine.Sandbox{Umask: 0o027})
	must(t, i.Start(p))
	return i
}

// expect runs p, which must print want.
func (s space) expect(t *testing.T, p engine.Process, want string) engine.Exit {
	t.Helper()
	var output strings.Builder
	p.Stdout = &output
	exit, err := s.start(t, p).Wait()
	if got := strings.TrimSpace(output.String()); err != nil || got != want {
		t.Errorf("%q gave %+v, %v and %q, want %q", p.Args, exit, err, got, want)
	}
	return exit
}
