package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const (
	patience = 60 * time.Second
	// beKoloni makes this test binary act as the command line.
	beKoloni = "KOLONI_TEST_BE_KOLONI"
)

func TestMain(m *testing.M) {
	if os.Getenv(beKoloni) == "" {
		os.Exit(m.Run())
	}
	main()
}

// A fixture is a throwaway home and project, and after up a controller.
type fixture struct {
	t       *testing.T
	project string
	person  *client.Client
	agent   *client.Client
	down    func()
}

func newFixture(t *testing.T) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, dir := range []string{"home", "project"} {
		must(t, os.Mkdir(filepath.Join(root, dir), 0o755))
	}
	t.Setenv("HOME", root+"/home")
	t.Setenv("KOLONI_HOME", root+"/koloni")
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	return &fixture{t: t, project: root + "/project"}
}

// up starts a controller in this process, with an agent at the level ask.
func (f *fixture) up() *fixture {
	testenv.Containers(f.t)
	dirs, err := config.FindDirs()
	must(f.t, err)
	controller, err := api.Start(api.Options{Dirs: dirs, Version: currentVersion(), Log: slog.New(slog.NewTextHandler(f.t.Output(), nil))})
	must(f.t, err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- controller.Serve(ctx) }()
	f.down = sync.OnceFunc(func() {
		stop()
		must(f.t, <-served)
	})
	f.t.Cleanup(f.down)
	return f.startTurn()
}

func (f *fixture) startTurn() *fixture {
	var err error
	f.person, err = client.Find()
	must(f.t, err)
	workspace, err := f.person.CreateWorkspace(f.t.Context(), wire.NewWorkspace{Project: f.project, InPlace: true})
	must(f.t, err)
	turn, err := f.person.StartTurn(f.t.Context(), workspace.ID, wire.NewTurn{})
	must(f.t, err)
	f.agent = f.person.WithToken(turn.Token)
	return f
}

func bothWays(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("alone", func(t *testing.T) { test(t, newFixture(t)) })
	t.Run("controller", func(t *testing.T) { test(t, newFixture(t).up()) })
}

// raise sends a line that takes a card, and returns the card's id.
func (f *fixture) raise(line string) string {
	f.t.Helper()
	command, err := f.agent.Execute(f.t.Context(), wire.NewCommand{Command: line, Wait: new(false)})
	if must(f.t, err); command.Card == "" {
		f.t.Fatalf("%q raised no card: %+v", line, command)
	}
	return command.Card
}

func (f *fixture) decide(id string, answer wire.Answer) {
	f.t.Helper()
	_, err := f.person.Decide(f.t.Context(), id, wire.CardDecision{Answer: answer})
	must(f.t, err)
}

func (f *fixture) wantCard(id string, state wire.CardState) wire.Card {
	f.t.Helper()
	card, err := f.person.Card(f.t.Context(), id)
	if must(f.t, err); card.State != state {
		f.t.Fatalf("the card for %q is %s, and not %s", card.Command, card.State, state)
	}
	return card
}

func (f *fixture) write(name, content string) {
	path := filepath.Join(f.project, name)
	must(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(f.t, os.WriteFile(path, []byte(content), 0o644))
}

func (f *fixture) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	must(f.t, err)
	cmd := exec.CommandContext(f.t.Context(), self, args...)
	cmd.Dir, cmd.Env = f.project, append(os.Environ(), beKoloni+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// koloni runs to its end, which must be the given exit status.
func (f *fixture) koloni(status int, args ...string) (stdout, stderr string) {
	f.t.Helper()
	return f.finish(status, f.command(args...))
}

func (f *fixture) finish(status int, cmd *exec.Cmd) (stdout, stderr string) {
	f.t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		f.t.Fatalf("koloni %q gave %v, and not the status %d:\n%.2000s%s", cmd.Args[1:], err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

// A session is a koloni that is still running.
type session struct {
	t   *testing.T
	cmd *exec.Cmd
	pty *os.File // nil unless it has a terminal

	mu     sync.Mutex
	screen bytes.Buffer
	seen   int // how much of the screen expect has passed
}

func (f *fixture) start(cmd *exec.Cmd) *session {
	s := &session{t: f.t, cmd: cmd}
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = s, s
	}
	must(f.t, cmd.Start())
	f.t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it.
	return s
}

// terminal starts koloni on a real pty of 24 rows and 80 columns.
func (f *fixture) terminal(args ...string) *session {
	ours, theirs, err := pty.Open()
	must(f.t, err)
	f.t.Cleanup(func() { ours.Close(); theirs.Close() })
	must(f.t, pty.Setsize(ours, &pty.Winsize{Rows: 24, Cols: 80}))
	cmd := f.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, theirs
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s := f.start(cmd)
	s.pty = ours
	go func() { _, _ = io.Copy(s, ours) }() // It ends when the pty is closed.
	return s
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen.Write(p)
}

func (s *session) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen.String()
}

func (s *session) press(keys string) {
	s.t.Helper()
	_, err := s.pty.WriteString(keys)
	must(s.t, err)
}

// expect waits for each text in turn.
func (s *session) expect(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(patience); !strings.Contains(s.String()[s.seen:], text); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				s.t.Fatalf("%q did not follow byte %d of:\n%s", text, s.seen, s)
			}
		}
		s.seen += strings.Index(s.String()[s.seen:], text) + len(text)
	}
}

// exits also checks that the terminal is as it was found.
func (s *session) exits(status int) {
	s.t.Helper()
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("it gave %v, and not the status %d:\n%s", err, status, s)
	}
	if s.pty != nil {
		const cooked = unix.ICANON | unix.ECHO
		if mode, err := unix.IoctlGetTermios(int(s.pty.Fd()), unix.TCGETS); err != nil || mode.Lflag&cooked != cooked {
			s.t.Errorf("the terminal was left as %+v, %v", mode, err)
		}
	}
}

// wantInOrder checks that text has each part, after the one before.
func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing from its place in:\n%s", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
