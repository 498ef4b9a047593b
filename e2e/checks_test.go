package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

const standingSecret = "[[secrets]]\nname = 'STANDING'\ncommand = ['echo', 'made-up-standing-value']\n"

func TestSetupRunsOnceWithItsOwnGrants(t *testing.T) {
	testenv.Program(t, "curl", "curl")
	bothWays(t, func(t *testing.T, u *user) {
		server := mockHTTP(t, anyPort, replyWith("fetched"))
		u.configure(standingSecret + `[workspace]
			setup = ['echo "$MODE$STANDING" >>"made [1]"', 'mkdir got && curl -sS http://packages.test:8080/ >got/it']
			env = ['MODE=setup']
			service = ['` + server.as("packages.test:8080") + `']`)
		u.inside("true").ok()
		server.requireUntouched()

		const look = `cat "made [1]" got/it; echo "$MODE"; git status --porcelain`
		first := u.start(u.command(binary, "run", "-w", "w", "--", "bash", "-c", look))
		u.inside(look, "-w", "w").ok().prints("setup\nfetched\n")
		first.wait().ok().prints("setup\nfetched\n")
		u.inside("echo work >work; curl -sS http://packages.test:8080/", "-w", "w").fails()
		if n := len(server.heard()); n != 1 {
			t.Errorf("the server heard %d requests", n)
		}
		u.koloni("merge", "w").ok()
		u.sh("git ls-files").prints("README\nwork\n")
	})
}

func TestAChildDoesNotRunTheSetup(t *testing.T) {
	u := newUser(t)
	u.configure("[workspace]\nsetup = 'echo $MODE >~/setup'\nenv = ['MODE=granted']")
	a := u.up().agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.runUnseen("cat ~/setup").ok().prints("granted\n")
	a.child(wire.NewChild{}).runUnseen("test ! -e ~/setup").ok()
}

func TestTheGateKnowsThePersonsUntrackedFiles(t *testing.T) {
	u := newUser(t)
	u.write(".gitignore", ".env\nout\n")
	u.write(".env", "API_TOKEN=made-up-9Zk4-value\n")
	u.sh("git add . && git commit -qm Ignore && ln -s /usr out").ok()
	u.inside("echo out >.gitignore; ln -s out/bin link", "-w", "w").ok()
	if g := u.checked("w"); len(g.Findings) != 2 || !strings.Contains(g.Findings[0].Why, "no longer ignore the secret file .env") || g.Findings[1].Rule != "outside-link" {
		t.Errorf("got %+v", g)
	}
}

func TestAFailedSetupIsTriedAgain(t *testing.T) {
	u := newUser(t)
	u.configure("[workspace]\nsetup = ['touch half; echo no such package >&2; exit 3', 'touch later']")
	u.inside("echo ran", "-w", "w").exits(wire.ExitFailed).says("setup", "status 3", "no such package").prints("")
	u.configure("limits.timeout = '1s'\n[workspace]\nsetup = 'sleep 1000'")
	u.inside("echo ran", "-w", "w").exits(wire.ExitFailed).says("time limit")
	u.configure("[workspace]\nsetup = 'touch whole'")
	u.inside("ls; git status --porcelain", "-w", "w").ok().prints("README\nhalf\nwhole\n")
}

func (u *user) checked(name string) (g wire.Gate) {
	u.t.Helper()
	u.koloni("check", name, "--json").decode(&g)
	return g
}

func TestChecksRunOnTheMergedResultAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.configure(standingSecret + "[workspace]\nsetup = 'echo ready >~/setup'\nenv = ['MODE=setup']")
		u.write(".koloni/config.toml", `merge.checks = [
			'cat work later ~/setup && test -z "$MODE$STANDING"',
			'! ls ~/planted && ! ls /tmp/planted && ! ls node_modules/planted && ! ls ignored && ls node_modules/dep',
		]`)
		u.write(".gitignore", "node_modules\nignored\n")
		u.write("node_modules/dep", "")
		u.sh("git add . && git commit -qm Checks").ok()
		u.inside("touch work ~/planted /tmp/planted node_modules/planted ignored", "-w", "w").ok()

		if g := u.checked("w"); g.Passed || len(g.Checks) != 1 || !strings.Contains(g.Checks[0].Output, "later: No such file") {
			t.Fatalf("got %+v", g)
		}
		u.koloni("merge", "w").fails()
		u.sh("test ! -e work && touch later && git add later && git commit -qm Later").ok()
		if g := u.checked("w"); !g.Passed || len(g.Checks) != 2 {
			t.Fatalf("got %+v", g)
		}
		var listed wire.Page[wire.Workspace]
		u.koloni("workspaces", "--json").ok().decode(&listed)
		if left, err := os.ReadDir(u.koloniHome + "/state/workspaces"); err != nil || len(left) != 1 || len(listed.Items) != 1 {
			t.Errorf("got %v, %v and %+v", left, err, listed)
		}
	})
}

func TestChecksAreTheProjectsAndTheirOutputIsMasked(t *testing.T) {
	u := newUser(t)
	u.write(".env", "API_TOKEN=made-up-9Zk4-value\n")
	u.write(".koloni/config.toml", `merge.checks = "printf 'saw made-up-%s' 9Zk4-value; exit 7"`)
	u.sh("git add .koloni && git commit -qm Checks").ok()
	u.inside("echo 'merge.checks = []' >.koloni/config.toml", "-w", "w").ok()
	var g wire.Gate
	u.koloni("check", "w", "--json", "--accept", u.checked("w").Findings[0].ID).fails().decode(&g)
	if len(g.Checks) != 1 || g.Checks[0].ExitCode != 7 || g.Checks[0].Output != "saw ***" {
		t.Errorf("got %+v", g)
	}
}

// The page runs the gate by itself only where that runs none of the agent's work.
func TestADiffTellsWhetherTheGateRunsTheWork(t *testing.T) {
	u := newUser(t)
	c := u.up()
	u.inside("touch work", "-w", "w").ok()
	all, err := c.person.Workspaces(t.Context(), "", 1)
	must(t, err)
	for _, want := range []bool{false, true} {
		if want {
			u.configure(`merge.checks = "true"`)
		}
		if diff, err := c.person.Diff(t.Context(), all.Items[0].ID, false); err != nil || diff.RunsChecks != want {
			t.Fatalf("want %v, got %+v and %v", want, diff, err)
		}
	}
}
