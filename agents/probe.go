package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

const probeTime = 2 * time.Minute

// probe finds out whether this version of the client can be held to koloni's tools. Each release may bring
// a new tool or drop a flag, so it goes by no list of versions: it looks at what a stand-in for the model is offered.
func (l *Launch) probe(ctx context.Context, token string) error {
	ctx, done := context.WithTimeout(ctx, probeTime)
	defer done()
	model := &standIn{done: done}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: model, ReadHeaderTimeout: probeTime}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // Close ends it.

	root, address := filepath.Join(l.Dir, "probe"), "http://"+listener.Addr().String()
	defer os.RemoveAll(root)
	home, provider := filepath.Join(root, "home"), l.Client.Providers[0]
	// As a proxy too it refuses all, so that the trial calls nobody.
	person := Person{Home: home, Env: Env{
		"HOME=" + home, "PATH=" + l.Person.Env.Get("PATH"), "LANG=C.UTF-8", "HTTPS_PROXY=" + address, "https_proxy=" + address, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1",
		provider.Keys[0] + "=made-up", provider.BaseVariable + "=" + address,
	}}
	setup, err := l.setUp(root, person, token)
	if err = cmp.Or(err, emptyFolder(home)); err != nil {
		return err
	}
	setup.Headless, setup.Args, setup.Context = true, l.Client.ProbeArgs, "This is a trial."
	var marked atomic.Bool
	stopHearing, err := hearMarks(ctx, root, func(m mark) error {
		marked.CompareAndSwap(false, m.Edge == Start)
		return nil
	})
	if err != nil {
		return err
	}
	defer stopHearing()
	plan, err := l.Client.Plan(setup)
	if err != nil {
		return err
	}
	said := runUnseen(ctx, setup, plan)
	if cause := context.Cause(ctx); !model.finished() && errors.Is(cause, context.Canceled) {
		return cause
	}
	if why := l.judge(model.tools(), marked.Load(), said); why != "" {
		return fault.Unavailable.Errorf("%s %s cannot be limited to koloni's tools, so it was not started: %s\nInstall a version that can with: npm install -g %s@%s",
			l.Client.Name, l.Version, why, l.Client.Package, l.Client.Tested)
	}
	return nil
}

// runUnseen returns the end of what the client printed. It leaves none of its processes.
func runUnseen(ctx context.Context, setup Setup, plan Plan) string {
	said := output.NewBuffer(0, 1<<10)
	cmd := exec.CommandContext(ctx, setup.Program, plan.Args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = setup.Dir, plan.Env.With("PWD="+setup.Dir), said, said
	cmd.Stdin = strings.NewReader("Hello.")
	cmd.SysProcAttr, cmd.WaitDelay = hostos.SignalOrphan(&syscall.SysProcAttr{Setsid: true}, syscall.SIGKILL), time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	runtime.LockOSThread() // That signal goes by the thread.
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	if cmd.Process != nil {
		_ = cmd.Cancel() // for what it left behind, if anything
	}
	return cmp.Or(strings.TrimSpace(string(said.Last(1<<10))), fmt.Sprint(err))
}

// judge returns why the client cannot be used, or "".
func (l *Launch) judge(offered []string, marked bool, said string) string {
	switch own := slices.DeleteFunc(slices.Clone(offered), l.Client.Harmless); {
	case len(own) > 0:
		return "it still offers the model " + strings.Join(own, ", ")
	case !slices.ContainsFunc(offered, isRun):
		return "in a trial it did not offer them to the model. It said: " + said
	case !marked:
		return "it does not run the hook that marks where a turn starts"
	}
	return ""
}

// isRun reports whether a tool is koloni's run, however a client spells that.
func isRun(tool string) bool {
	return strings.Contains(tool, ServerName) && strings.HasSuffix(tool, "run")
}

// A standIn takes the model's place, and answers every request with an error.
type standIn struct {
	// done is called at the request that offers koloni's tools.
	done func()

	mu      sync.Mutex
	offered []string
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request any
	_ = json.NewDecoder(r.Body).Decode(&request) // What is not JSON offers nothing.
	s.mu.Lock()
	s.offered = append(s.offered, offeredTools(request)...)
	s.mu.Unlock()
	if s.finished() {
		s.done()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprint(w, `{"error": {"type": "invalid_request_error", "message": "this is no model"}}`)
}

func (s *standIn) tools() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.offered)))
}

func (s *standIn) finished() bool { return slices.ContainsFunc(s.tools(), isRun) }
