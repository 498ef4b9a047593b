package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const odd = "a\x00b\xff\xfe'"

func expect[T any](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func expectClass(t *testing.T, err error, class fault.Class) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("got %v, want an error of class %s", err, class)
	}
}

func TestWorkspacesAndTurns(t *testing.T) {
	s := open(t, t.TempDir())
	w := Workspace{
		Workspace: wire.Workspace{ID: "ws_1", Name: "007", Project: "/p\xff", Level: wire.LevelFullAuto, InPlace: true, Engine: "native", Image: "host", Personal: true, CreatedAt: noon},
		Grants:    wire.Grants{Read: []string{"/a\xff", "b\nc"}, Write: []string{".git"}, Cache: []string{"go"}, TimeoutS: 1.5, MemoryBytes: 1 << 40, Pids: 9},
		EnvNames:  []string{"A", "B"},
	}
	must(t, s.SaveWorkspace(w))
	must(t, s.SaveWorkspace(Workspace{Workspace: wire.Workspace{ID: "ws_1", Name: "another"}}))
	expect(t, w)(s.Workspace("ws_1"))

	turn := wire.Turn{ID: "turn_1", Workspace: "ws_1", Unattended: true, StartedAt: noon, Deadline: noon.Add(time.Hour)}
	must(t, s.StartTurn(turn, []byte{1}))
	expectClass(t, s.StartTurn(turn, nil), fault.Conflict)
	expect(t, turn)(s.Turn("turn_1"))
	busy := w.Workspace
	busy.Turn = "turn_1"
	expect(t, wire.Page[wire.Workspace]{Items: []wire.Workspace{busy}})(s.Workspaces("", 0))

	turn.EndedAt = noon.Add(time.Minute)
	must(t, s.EndTurn("turn_1", turn.EndedAt))
	must(t, s.EndTurn("turn_1", noon.Add(time.Hour)))
	expect(t, turn)(s.Turn("turn_1"))
	expect(t, w)(s.Workspace("ws_1"))
	expectClass(t, s.EndTurn("turn_2", noon), fault.NotFound)

	c := finished(command(1))
	c.Workspace = "ws_1"
	must(t, s.EndCommand(c))
	must(t, s.DeleteWorkspace("ws_1"))
	expectClass(t, s.DeleteWorkspace("ws_1"), fault.NotFound)
	_, err := s.Workspace("ws_1")
	expectClass(t, err, fault.NotFound)
	expect(t, c)(s.Command(c.ID))
}

func TestFilesArePrivateAndHoldNoSecret(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	must(t, os.Mkdir(dir, 0o700))
	s := open(t, dir)
	must(t, s.SaveWorkspace(Workspace{Grants: wire.Grants{Env: map[string]string{"KEY": "made-up-secret"}}}))
	must(t, s.StartTurn(wire.Turn{ID: "turn_1", Token: "made-up-secret"}, []byte("hash")))
	for _, name := range []string{"record.db", "record.db-wal", "record.db-shm"} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		content, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm() != 0o600 || bytes.Contains(content, []byte("made-up-secret")) {
			t.Errorf("%s has mode %v, or holds the secret", name, info.Mode())
		}
	}
}

func TestCommandsKeepEveryByte(t *testing.T) {
	s := open(t, t.TempDir())
	c := command(1)
	c.Command, c.Background = odd, true
	must(t, s.StartCommand(c))
	expect(t, c)(s.Command(c.ID))

	c = finished(c)
	c.Stdout, c.Stderr, c.StderrBytes, c.Truncated = strings.Repeat(odd, 50000), odd, 1<<40, true
	c.Reason, c.Limit, c.Held = "why", "memory", []string{".envrc", "a\xff/.mcp.json"}
	must(t, s.EndCommand(c))
	expect(t, c)(s.Command(c.ID))

	c.ID = "cmd_end_came_first"
	must(t, s.EndCommand(c))
	must(t, s.StartCommand(c))
	expect(t, c)(s.Command(c.ID))

	_, err := s.Command("cmd_none")
	expectClass(t, err, fault.NotFound)
}

func TestCommandPages(t *testing.T) {
	s := open(t, t.TempDir())
	for i := range 8 {
		c := finished(command(i))
		c.Command, c.Project, c.Workspace, c.Turn = fmt.Sprint(i), fmt.Sprint("/p", i%2), fmt.Sprint("ws_", i%4), fmt.Sprint("turn_", i/4)
		must(t, s.EndCommand(c))
	}
	for want, filter := range map[string]CommandFilter{
		"765 432 10": {Limit: 3},
		"75 31":      {Project: "/p1", Limit: 2},
		"62":         {Workspace: "ws_2"},
		"20":         {Project: "/p0", Turn: "turn_0"},
		"":           {Project: "/p0", Workspace: "ws_1"},
	} {
		var pages []string
		for more := true; more; more = filter.Cursor != "" {
			page, err := s.Commands(filter)
			must(t, err)
			if page.Items == nil || slices.ContainsFunc(page.Items, func(c wire.Command) bool { return c.Stdout != "" }) {
				t.Errorf("the page is null, or has output: %+v", page)
			}
			pages, filter.Cursor = append(pages, ""), page.Next
			for _, c := range page.Items {
				pages[len(pages)-1] += c.Command
			}
		}
		if got := strings.Join(pages, " "); got != want {
			t.Errorf("%+v: got %q, want %q", filter, got, want)
		}
	}

	page, err := s.Commands(CommandFilter{Limit: 1})
	must(t, err)
	for _, cursor := range []string{"garbage", "' OR 1", page.Next} {
		_, err := s.Workspaces(cursor, 0)
		expectClass(t, err, fault.Invalid)
	}
}

func TestAPageOfLongCommandsEndsEarly(t *testing.T) {
	s := open(t, t.TempDir())
	for i := range 10 {
		c := command(i)
		c.Command = strings.Repeat("x", wire.MaxCommandBytes)
		must(t, s.StartCommand(c))
	}
	if page, err := s.Commands(CommandFilter{}); err != nil || len(page.Items) == 10 || page.Next == "" {
		t.Errorf("got %d items, %v", len(page.Items), err)
	}
}
