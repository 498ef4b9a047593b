package e2e

import (
	"database/sql"
	"os"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestNoCommandTouchesTheStateOfANewerKoloni(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.inside("echo work >file", "-w", "w").ok()
	// What a clean-up would take for litter.
	state := u.koloniHome + "/state"
	u.write(state+"/workspaces/ws_future/file", "work")
	u.write(".koloni/config.toml", "level = \"full-auto\"\n")
	// The reader outlasts the writer, so the new format is only in the log.
	reader, err := sql.Open("sqlite", "file:"+state+"/record.db?mode=ro")
	must(t, err)
	writer, err := sql.Open("sqlite", state+"/record.db")
	must(t, err)
	_, err = reader.Exec("PRAGMA user_version")
	must(t, err)
	_, err = writer.Exec("PRAGMA user_version = 999")
	must(t, err)
	must(t, writer.Close())
	must(t, reader.Close())
	u.write(state+"/controller.lock", "")

	// SQLite rebuilds the index of its log, which holds no data.
	const files = `cd "$KOLONI_HOME" && find . -type d | sort && find . -type f ! -name record.db-shm -exec sha256sum {} + | sort -k2`
	before := u.sh(files).ok().shows("record.db-wal").stdout
	for line := range strings.SplitSeq(`up --port 0|run -- touch ran|run -w w -- touch ran|ci -- touch ran|gc|log|doctor|workspaces|diff w|merge w|discard w|undo w|held|rules|grants|`+
		`keys create --role viewer|explain ls|images list|trust --yes|agent claude`, "|") {
		u.koloni(strings.Fields(line)...).exits(wire.ExitFailed).says("is from a newer koloni", "Install that koloni again")
		if after := u.sh(files).ok().stdout; after != before || u.exists("ran") {
			t.Fatalf("koloni %s changed the state from\n%s\nto\n%s", line, before, after)
		}
	}
}

func TestAControllerOfAnotherVersionIsPointedOut(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.up()
	u.inside("true").ok().quiet()
	// In place, since the controller keeps the file locked.
	announcement := u.koloniHome + "/state/controller.json"
	must(t, os.WriteFile(announcement, []byte(strings.Replace(u.read(announcement), `"version"`, `"unknown"`, 1)), 0o600))
	u.inside("echo ran").ok().prints("ran\n").says("the controller that does its work is older", "koloni down && koloni up")
	u.koloni("status").ok().says("systemctl --user restart koloni")
	u.koloni("down").ok().quiet()
}
