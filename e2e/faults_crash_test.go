package e2e

// What a kill leaves at the moments that matter most, which the seeded faults hit only now and then.

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// plantUnnoticed has a command run a line, and then write .envrc while the controller is stopped. That stays so.
func (c *controller) plantUnnoticed(a *agent, line string) *request {
	planting := a.send(unseen(line + pause + "echo planted >.envrc"))
	eventually(c.t, "the command pauses", func() bool { return c.user.exists("paused") })
	c.signal(syscall.SIGSTOP)
	c.user.sh("mkdir resume").ok()
	eventually(c.t, "it has planted the file", func() bool { return c.user.exists(".envrc") })
	return planting
}

func TestAKillLeavesNoSecretNoLockAndNoSteeringFile(t *testing.T) {
	t.Parallel()
	o := newOrdeal(newUser(t))
	inPlace, onBranch := o.turnIn(o.inPlace, true), o.turnIn(o.branch, false)
	onBranch.runUnseen("touch .git/index.lock .git/HEAD.lock Cargo.lock").ok()
	o.c.plantUnnoticed(inPlace, leakIn(o.inPlace))
	o.kill()

	o.requireSecretsOnlyIn([]string{o.path(leakName)})
	o.restart()
	o.c.await("koloni held")
	o.requireHeld(".envrc")
	o.turnIn(o.branch, false).requireWorks("git add Cargo.lock && git commit -qm Lock")
}

func TestAKillLeavesNoHalfOfAWorkspace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.inside("mkdir /tmp/many; cd /tmp/many; seq 5000 | xargs touch", "-w", "w").ok()
	folders := func() []string { found, _ := filepath.Glob(u.koloniHome + "/state/workspaces/*"); return found }
	first := folders()[0] + "/checkpoints"
	discard := u.start(u.command(binary, "discard", "--yes", "w"))
	eventually(t, "the deletion has begun", func() bool { _, err := os.Lstat(first); return err != nil })
	_ = discard.cmd.Process.Kill() // On a quick disk it may be done.
	discard.wait()

	var listed wire.Page[wire.Workspace]
	if u.koloni("workspaces", "--json").ok().decode(&listed); len(listed.Items) > 0 {
		t.Fatalf("it is still listed: %+v", listed.Items)
	}
	u.up()
	eventually(t, "the next start has deleted the rest", func() bool { return len(folders()) == 0 })
}

func TestATurnStartsAfterItsIdleKeeperWasKilled(t *testing.T) {
	nativeOnly(t, "no other has keepers")
	t.Parallel()
	c := newUser(t).up()
	w := c.newWorkspace(wire.LevelFullAuto)
	// Only the second turn can ask for a host, and so needs routes.
	c.newTurn(w, wire.NewTurn{Unattended: true}).requireWorks("echo kept >~/note")
	keeper := (&ordeal{c: c}).keepers()[0]
	must(t, syscall.Kill(keeper, syscall.SIGKILL))
	eventually(t, "it has gone", func() bool { return syscall.Kill(keeper, 0) != nil })
	c.newTurn(w, wire.NewTurn{}).run("cat ~/note").ok().prints("kept\n")
}
