package store

import (
	"bufio"
	"bytes"
	"database/sql"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestProcessesRaceToMakeTheRecord(t *testing.T) {
	dir := t.TempDir()
	racers := make([]*exec.Cmd, 12)
	for i := range racers {
		racers[i] = child("run", dir)
		must(t, racers[i].Start())
	}
	for _, racer := range racers {
		if err := racer.Wait(); err != nil {
			t.Error(err)
		}
	}
	if page, err := open(t, dir).Commands(CommandFilter{}); err != nil || len(page.Items) != len(racers) {
		t.Errorf("got %d commands, %v", len(page.Items), err)
	}
}

func TestRecoverEndsOnlyWhatTheDeadLeft(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, s.StartCommand(wire.Command{ID: "cmd_mine"}))
	self, err := s.owner()
	must(t, err)
	pid, _, _ := strings.Cut(self, " ")
	must(t, s.writeCommand(insertCommand+"NOTHING", wire.Command{ID: "cmd_pid_reused", Status: wire.StatusRunning}, pid+" 1 another-boot"))

	other := child("hang", dir)
	_, err = other.StdinPipe()
	must(t, err)
	out, err := other.StdoutPipe()
	must(t, err)
	must(t, other.Start())
	t.Cleanup(func() { _, _ = other.Process.Kill(), other.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)

	check := func(childEnded bool) {
		t.Helper()
		must(t, s.Recover())
		for id, ended := range map[string]bool{"cmd_mine": false, "cmd_pid_reused": true, "cmd_child": childEnded} {
			c, err := s.Command(id)
			must(t, err)
			if ended != (c.Status == wire.StatusDone) || ended && (*c.ExitCode != wire.ExitFailed || c.Reason == "") {
				t.Errorf("want ended=%v, got %+v", ended, c)
			}
		}
		if turn, err := s.Turn("turn_child"); err != nil || turn.EndedAt.IsZero() == childEnded {
			t.Errorf("want ended=%v, got %+v, %v", childEnded, turn, err)
		}
	}
	check(false)
	must(t, other.Process.Kill())
	// It is left a zombie, as a killed controller is until its shell looks.
	must(t, unix.Waitid(unix.P_PID, other.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
	check(true)
}

func TestADamagedRecordNamesTheCure(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/record.db", bytes.Repeat([]byte("not SQLite"), 500), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "move record.db* aside") {
		t.Errorf("got %v", err)
	}
}

func TestUseAfterClose(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Close())
	if _, err := s.Command("x"); err == nil || s.StartCommand(command(1)) == nil {
		t.Error("a closed store still works")
	}
}

func TestShortRunsShareACheckpoint(t *testing.T) {
	const runs = 100
	dir := t.TempDir()
	checkpoints, last := 0, []byte{}
	for range runs {
		must(t, recordOneRun(dir))
		content, err := os.ReadFile(dir + "/record.db")
		must(t, err)
		if !bytes.Equal(content, last) {
			checkpoints, last = checkpoints+1, content
		}
	}
	if checkpoints < 2 || checkpoints > runs/10 {
		t.Errorf("%d runs made %d checkpoints", runs, checkpoints)
	}

	db, err := sql.Open("sqlite", dir+"/record.db")
	must(t, err)
	defer db.Close()
	var verdict string
	var count int
	must(t, db.QueryRow("SELECT *, (SELECT count(*) FROM commands) FROM pragma_integrity_check").Scan(&verdict, &count))
	if verdict != "ok" || count != runs {
		t.Errorf("the check says %q, with %d commands", verdict, count)
	}
}

func TestAnIdleStoreShortensItsLog(t *testing.T) {
	s := open(t, t.TempDir())
	for i := range shortLogPages {
		must(t, s.StartCommand(command(i)))
	}
	for deadline := time.Now().Add(30 * time.Second); s.logPages() > shortLogPages; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the log still has %d pages", s.logPages())
		}
	}
}
