package store

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestARecordOfTheSecondFormatStaysWhole(t *testing.T) {
	dir := t.TempDir()
	first, err := migrations.ReadFile("migrations/0001_record.sql")
	must(t, err)
	second, err := migrations.ReadFile("migrations/0002_grants.sql")
	must(t, err)
	if sum := fmt.Sprintf("%x", sha256.Sum256(second)); sum != "ae5a660609ac086482c463a5bff0746ed98e80f7bfd32919001eeb1c0f10631a" {
		t.Errorf("a released migration has changed: %s", sum)
	}
	older, err := sql.Open("sqlite", dir+"/record.db?_busy_timeout=10000")
	must(t, err)
	defer older.Close()
	_, err = older.Exec("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL;" + string(first) + string(second) + firstFormatRows + `
		INSERT INTO grants VALUES ('grant_1','/p','','fetch','example.com','always','person',5);
		INSERT INTO notes VALUES ('turn_1','[{"path":"copy"}]');
		PRAGMA user_version = 2`)
	must(t, err)
	tables := func() (rows []any) {
		for _, table := range []string{"workspaces", "turns", "commands", "cards", "rules", "keys", "written", "grants", "notes"} {
			all, err := older.Query("SELECT * FROM " + table)
			must(t, err)
			columns, err := all.Columns()
			must(t, err)
			for all.Next() {
				row := make([]any, len(columns))
				for i := range row {
					row[i] = new(any)
				}
				must(t, all.Scan(row...))
				rows = append(rows, row)
			}
			must(t, all.Err())
		}
		return rows
	}
	before := tables()

	s, at := open(t, dir), func(n int64) time.Time { return time.Unix(0, n).UTC() }
	expect(t, before)(tables(), nil)
	expect(t, wire.Page[wire.Turn]{Items: []wire.Turn{{
		ID: "turn_1", Workspace: "ws_1", Unattended: true, StartedAt: at(5), Deadline: at(7), EndedAt: at(6), Copies: []wire.SecretCopy{{Path: "copy"}},
	}}})(s.Turns("ws_1", "", 0))
	pairing := Pairing{ID: "pair_1", PublicKey: []byte{1}, UsedAt: at(8)}
	must(t, s.AddPairing(pairing))
	expect(t, []Pairing{pairing})(s.Pairings())

	// A controller of that release may still be running.
	_, err = older.Exec(`INSERT INTO turns VALUES ('turn_2','ws_1',x'01',1,5,7,6,NULL)`)
	must(t, err)
}
