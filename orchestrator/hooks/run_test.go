package hooks

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/orchestrator/config"
)

// withChild is a hook's start. Its child holds the named pipe $1 open for as long as it lives.
const withChild = `exec 9> "$1"; sleep 600 & echo >&9; `

func (f *fixture) namedPipe() string {
	must(f, syscall.Mkfifo(f.own+"/pipe", 0o600))
	return f.own + "/pipe"
}

// watch calls started once a hook has its child, and then waits until nothing holds it.
func (f *fixture) watch(pipe string, started func()) {
	f.Helper()
	file, err := os.Open(pipe)
	must(f, err)
	defer file.Close()
	if _, err := io.ReadFull(file, make([]byte, 1)); err != nil {
		f.Fatal(err)
	}
	started()
	must(f, file.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(file); err != nil {
		f.Fatalf("the hook's child lives on: %v", err)
	}
}

func TestEndOfContextKillsTheGroup(t *testing.T) {
	f := newFixture(t)
	pipe := f.namedPipe()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	refused := make(chan bool)
	go func() {
		refusal, _ := f.Pre(ctx, []config.Program{shell(withChild+"wait", pipe)}, aCommand)
		refused <- refusal != nil
	}()
	f.watch(pipe, cancel)
	if !<-refused {
		t.Error("a hook that was stopped passed")
	}
}

func TestTimeLimitRefuses(t *testing.T) {
	program := shell(`trap '' TERM; echo '{}'; sleep 600 & wait`)
	program.Timeout = 50 * time.Millisecond
	newFixture(t).wantRefusal(program, "time limit of 50ms")
}

func TestGroupDiesWithKoloni(t *testing.T) {
	if pipe := os.Getenv("HOOK_TEST_PIPE"); pipe != "" {
		runner := Runner{Dir: "/", AgentsWrite: func(string) bool { return false }}
		refusal, _ := runner.Pre(t.Context(), []config.Program{shell(withChild+"wait", pipe)}, aCommand)
		t.Fatalf("the hook ended: %v", refusal)
	}
	f := newFixture(t)
	pipe := f.namedPipe()
	koloni := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	koloni.Env = append(os.Environ(), "HOOK_TEST_PIPE="+pipe)
	must(t, koloni.Start())
	f.watch(pipe, func() { must(t, koloni.Process.Kill()) })
	_ = koloni.Wait() // it was killed
}

func TestChildThatKeepsThePipesIsNotWaitedFor(t *testing.T) {
	f := newFixture(t)
	pipe := f.namedPipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.wantRefusal(shell(withChild+`echo '{"decision":"deny","reason":"heard"}'`, pipe), "heard")
	}()
	f.watch(pipe, func() { <-done })
}

func TestHookNeedNotReadItsInput(t *testing.T) {
	f := newFixture(t)
	for _, script := range []string{"true", "exec 9<&0; sleep 600 >/dev/null &"} {
		if _, err := f.Runner.Run(t.Context(), shell(script), strings.Repeat("x", 1<<20)); err != nil {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestOutputIsNotLostToTheDeadline(t *testing.T) {
	pipe, writer, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	defer writer.Close()
	_, err = writer.WriteString("a refusal")
	must(t, err)
	must(t, pipe.SetReadDeadline(time.Unix(1, 0)))
	if got := string(readOutput(pipe)); got != "a refusal" {
		t.Errorf("got %q", got)
	}
}
