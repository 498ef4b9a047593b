package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

const childVariable = "STORE_TEST_CHILD"

// TestMain lets the test binary act as another koloni process.
func TestMain(m *testing.M) {
	var err error
	switch os.Getenv(childVariable) {
	case "":
		os.Exit(m.Run())
	case "run":
		began := time.Now()
		err = recordOneRun(os.Args[1])
		fmt.Println(time.Since(began).Nanoseconds())
	case "die":
		err = dieInAMigration(os.Args[1])
	case "hang":
		err = startAndHang(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startAndHang(dir string) error {
	s, err := Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(s.StartTurn(wire.Turn{ID: "turn_child"}, nil), s.StartCommand(wire.Command{ID: "cmd_child", Action: wire.ActionCommand})); err != nil {
		return err
	}
	fmt.Println("started")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func child(role, dir string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", dir)
	cmd.Env = append(os.Environ(), childVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

var noon = time.Date(2027, 1, 2, 12, 0, 0, 123456789, time.UTC)

func command(n int) wire.Command {
	return wire.Command{
		Action: wire.ActionCommand,
		ID:     fmt.Sprintf("cmd_%020d", n), Workspace: "ws_01hq3k5v8x2m4n6p", Turn: "turn_01hq3k5v8x2m4n6p",
		Project: "/home/ada/src/engine", Cwd: "/home/ada/src/engine", Command: "go test ./...",
		Status: wire.StatusRunning, StartedAt: noon,
	}
}

func finished(c wire.Command) wire.Command {
	c.Status, c.ExitCode, c.DurationMS = wire.StatusDone, new(0), 1.5
	c.Stdout, c.StdoutBytes = "ok\n", 3
	return c
}
