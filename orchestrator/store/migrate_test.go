package store

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"modernc.org/sqlite"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// oldRows are, for each format, rows of the tables that it brought, as its koloni wrote them.
var oldRows = []string{
	1: `INSERT INTO workspaces VALUES ('ws_1', 'fix', '/p', 'koloni/fix', 'auto-edit', 0, 'native', 'host', 0, 1000, '/a' || char(0) || '/b', '', 'go', '', 30.0, 0, 0);
		INSERT INTO turns VALUES ('turn_1', 'ws_1', x'0102', 0, 1000, 3000, 2000, NULL);
		INSERT INTO commands VALUES ('cmd_1', 'ws_1', 'turn_1', '/p', 0, 1000, NULL, 'done', 3, 1.5, 3, 0, 0, '', '', '', '/p', 'command', '', 'card_1', '', 'make', 'ok' || char(10), '');
		INSERT INTO cards VALUES ('card_1', '/p', 'ws_1', 'turn_1', 'command', 'allowed', '{"id":"card_1","kind":"command","answered_by":"person"}', 'make', '', '');
		INSERT INTO rules VALUES ('/p', 'rule_1', '', 'allow', 'project', 'npm test', '', 'person', 1000);
		INSERT INTO keys VALUES ('key_1', x'0304', '{"id":"key_1","name":"bot","role":"approver"}');
		INSERT INTO written VALUES ('/data');`,
	2: `INSERT INTO grants VALUES ('grant_1', '/p', '', 'fetch', 'example.com', 'always', 'person', 1000);
		INSERT INTO notes VALUES ('ws_1', '[{"name":"TOKEN"}]');`,
	3: `INSERT INTO pairings VALUES ('pair_1', x'0506', 1000);`,
	4: `INSERT INTO deliveries VALUES (1, 'hook', 'digest');`,
}

// scripts returns the first n migrations, or all for -1, and then the given ones.
func scripts(n int, more ...string) fstest.MapFS {
	chosen := fstest.MapFS{}
	names, _ := fs.Glob(migrations, "migrations/*.sql")
	for i, name := range names {
		if script, _ := migrations.ReadFile(name); i < n || n < 0 {
			chosen[name] = &fstest.MapFile{Data: script}
		}
	}
	for i, script := range more {
		chosen[fmt.Sprintf("migrations/999%d.sql", i)] = &fstest.MapFile{Data: []byte(script)}
	}
	return chosen
}

// oldRecord returns a folder with a record of that format, whose rows are still in its log.
func oldRecord(t *testing.T, format int) string {
	t.Helper()
	dir := t.TempDir()
	s, err := openWith(dir, scripts(format))
	must(t, err)
	_, err = s.writer.Exec(strings.Join(oldRows[:min(format+1, len(oldRows))], "\n"))
	must(t, errors.Join(err, s.Close()))
	return dir
}

func requireOldRows(t *testing.T, s *Store, format int) {
	t.Helper()
	w, err1 := s.Workspace("ws_1")
	turn, err2 := s.Turn("turn_1")
	c, err3 := s.Command("cmd_1")
	card, err4 := s.Card("card_1")
	rules, err5 := s.Rules("/p")
	keys, err6 := s.Keys()
	written, err7 := s.Written()
	grants, err8 := s.Grants("/p")
	pairings, err9 := s.Pairings()
	delivered, err10 := s.WasDelivered("hook", "digest")
	must(t, errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9, err10))
	got := []any{
		w.Branch, w.Level, w.Grants.Read, turn.EndedAt.UnixNano(), *c.ExitCode, c.Stdout, c.Card, card.State, card.AnsweredBy, rules[0].Pattern, keys[0].Name, keys[0].Hash,
		strings.Contains(fmt.Sprint(written), "/data"), len(grants) == 1, len(w.Secrets) == 1, len(pairings) == 1, delivered,
	}
	want := []any{
		"koloni/fix", wire.LevelAutoEdit, []string{"/a", "/b"}, int64(2000), 3, "ok\n", "card_1", wire.CardAllowed, "person", "npm test", "bot", []byte{3, 4},
		true, format >= 2, format >= 2, format >= 3, format >= 4,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("from format %d came\n%v, and not\n%v", format, got, want)
	}
}

func schemaOf(t *testing.T, s *Store) (schema string) {
	t.Helper()
	must(t, s.reader.QueryRow(`SELECT (SELECT * FROM pragma_integrity_check) || (SELECT * FROM pragma_user_version) || group_concat(sql ORDER BY name) FROM sqlite_schema`).Scan(&schema))
	return schema
}

func TestEachOlderFormatMigratesWithItsRows(t *testing.T) {
	t.Parallel()
	fresh := schemaOf(t, open(t, t.TempDir()))
	for format := 1; format < len(scripts(-1)); format++ {
		s := open(t, oldRecord(t, format))
		if requireOldRows(t, s, format); schemaOf(t, s) != fresh {
			t.Errorf("format %d became:\n%s", format, schemaOf(t, s))
		}
		must(t, s.StartCommand(command(1)))
	}
}

func TestProcessesRaceToMigrate(t *testing.T) {
	t.Parallel()
	dir, racers := oldRecord(t, 1), make([]*exec.Cmd, 6)
	for i := range racers {
		racers[i] = child("run", dir)
		must(t, racers[i].Start())
	}
	for _, racer := range racers {
		if err := racer.Wait(); err != nil {
			t.Error(err)
		}
	}
	s := open(t, dir)
	requireOldRows(t, s, 1)
	if page, err := s.Commands(CommandFilter{}); err != nil || len(page.Items) != len(racers)+1 {
		t.Errorf("got %d commands, %v", len(page.Items), err)
	}
}

// spill is a step that destroys rows, and writes so much that it reaches the disk before a commit.
const spill = `PRAGMA cache_size = 1; DELETE FROM commands; CREATE TABLE filler AS SELECT zeroblob(1 << 20)`

func dieInAMigration(dir string) error {
	sqlite.MustRegisterScalarFunction("die", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Hour)
		return nil, nil
	})
	_, err := openWith(dir, scripts(-1, spill, "SELECT die()"))
	return err
}

func TestAMigrationThatFailsOrIsKilledLeavesTheOldRecord(t *testing.T) {
	t.Parallel()
	dir := oldRecord(t, 1)
	if _, err := openWith(dir, scripts(-1, spill, "nonsense")); err == nil || !strings.Contains(err.Error(), "9991.sql") {
		t.Fatalf("a broken step gave %v", err)
	}
	if err := child("die", dir).Run(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("the child ended with %v", err)
	}
	older, err := openWith(dir, scripts(1))
	must(t, err)
	must(t, older.Close())
	requireOldRows(t, open(t, dir), 1)
}

func TestARecordThatWasKilledBeforeItHadALogOpens(t *testing.T) {
	t.Parallel()
	live, left := t.TempDir(), t.TempDir()
	db, err := sql.Open("sqlite", live+"/record.db")
	must(t, err)
	defer db.Close()
	_, err = db.Exec("PRAGMA application_id = 1; PRAGMA cache_size = 1; BEGIN; CREATE TABLE filler AS SELECT zeroblob(1 << 20)")
	must(t, err)
	must(t, os.CopyFS(left, os.DirFS(live)))
	must(t, open(t, left).StartCommand(command(1)))
}

func snapshot(t *testing.T, dir string) []byte {
	record, err1 := os.ReadFile(dir + "/record.db")
	log, err2 := os.ReadFile(dir + "/record.db-wal")
	must(t, errors.Join(err1, err2))
	return append(record, log...)
}

func TestANewerRecordIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newer, err := openWith(dir, scripts(-1, "CREATE TABLE future (id)"))
	must(t, err)
	must(t, newer.Close())
	before := snapshot(t, dir)
	if _, err = Open(dir); !errors.Is(err, ErrNewer) || !errors.Is(err, fault.Conflict) || !bytes.Equal(before, snapshot(t, dir)) {
		t.Errorf("it gave %v, or changed the record", err)
	}
}
