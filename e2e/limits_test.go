package e2e

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// Each of these is harmless even if no limit strikes. The first two stay at the
// limit for a while, since without cgroups koloni has to see them there.
const (
	holdMemory   = "tail -n 1 < <(head -c 200M /dev/zero; sleep 20) > /dev/null"
	forkMany     = "sh -c 'for i in $(seq 60); do sleep 30 & done' || ! sleep 1"
	takeSomeDisk = "for i in $(seq 64); do head -c 32M /dev/zero >> /tmp/big; done"
)

func TestALimitThatStrikesIsNamed(t *testing.T) {
	for limit, c := range map[string]struct{ setting, line string }{
		wire.LimitMemory: {`memory = "32m"`, holdMemory},
		wire.LimitPids:   {`pids = 20`, forkMany},
		wire.LimitTime:   {`timeout = "1s"`, "sleep 30"},
		wire.LimitDisk:   {`disk_reserve = "1000t"`, takeSomeDisk},
	} {
		t.Run(limit, func(t *testing.T) {
			u := newUser(t)
			a := u.up().newAgent().plantLs()
			u.configure("[limits]\n" + c.setting + "\n")
			struck := []outcome{a.runUnseen(c.line)}
			if limit != wire.LimitDisk { // A read-only command cannot write to one.
				struck = append(struck, a.runAsLs(c.line))
			}
			for _, o := range struck {
				o.fails().says(limit).require(o.action.Limit == limit, "the limit %s, not %q,", limit, o.action.Limit)
			}
			// A stall can bring even this one to the time limit, and another program's writing to the disk's.
			var after outcome
			eventually(t, "a command can clean up", func() bool {
				after = a.runUnseen("rm -f /tmp/big")
				return after.action.Limit != wire.LimitTime && after.action.Limit != wire.LimitDisk
			})
			after.ok().quiet()
		})
	}
}

func TestFlagsSetLimits(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		if tested.runtime == "gvisor" { // whose own room is beyond the limits
			u.inside(strings.Replace(holdMemory, "200M", "600M", 1), "--memory", "32m").fails().says("32MiB", "--memory")
			return
		}
		u.inside(holdMemory, "--memory", "32m").fails().says("32MiB", "--memory")
		u.inside(forkMany, "--pids", "20").fails().says("20", "--pids")
		u.inside(forkMany).ok()
	})
}

func TestAnAgentCannotRaiseItsTimeLimit(t *testing.T) {
	c := newUser(t).up()
	a := c.newAgent()
	_, err := a.EndTurn(t.Context(), a.turn.ID)
	must(t, err)
	a = c.newTurn(a.workspace, wire.NewTurn{Grants: wire.Grants{TimeoutS: 0.2}})
	outcomeOf(t, a.execute(wire.NewCommand{Command: "sleep 20", TimeoutS: 100})).exits(wire.ExitTimedOut)
}

func TestACommandIsStoppedBeforeASmallDiskIsFull(t *testing.T) {
	testenv.Program(t, "mount", "mount")
	u := newUser(t)
	u.configure("[limits]\ndisk_reserve = \"96m\"\n")
	// Past 64M, where it is due to be stopped, the writer gives koloni a minute to look.
	u.unshared(`mkdir ../small; mount -t tmpfs -o size=128m tmpfs ../small; cd ../small
		koloni run -- bash -c 'while head -c 1M /dev/zero >> big; do ((++n <= 64)) || sleep 1; done' || echo stopped
		koloni run -- rm big`).ok().prints("stopped\n").says("nearly full", "limits.disk_reserve").lacks("No space left")
}

func TestLongOutputKeepsItsHeadAndTail(t *testing.T) {
	u := newUser(t)
	u.configure("[limits]\noutput = \"4k\"\n")
	result := u.up().newAgent().execute(wire.NewCommand{Command: "seq 1000000; echo short >&2"})
	o := outcomeOf(t, result).ok().says("short")
	o.require(strings.HasPrefix(o.stdout, "1\n2\n") && strings.HasSuffix(o.stdout, "\n999999\n1000000\n"), "the head and the tail")
	o.require(len(o.stdout) < 5000 && result.Truncated && result.StdoutBytes == 6888896, "4k of 6888896 bytes, not %d of %d,", len(o.stdout), result.StdoutBytes)
	u.sh("koloni run -- seq 1000000 | wc -c").prints("6888896\n")
}

func TestThePidsLimitIsNamedWhenTheCommandGivesUpAtOnce(t *testing.T) {
	u := newUser(t)
	u.configure("[limits]\npids = 20\n")
	a := u.up().newAgent()
	for range 10 {
		a.run("sh -c 'for i in $(seq 60); do sleep 30 & done'").fails().says("pids")
	}
}
