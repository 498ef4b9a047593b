package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestACommandThatLosesItsKeeperIsToldSo(t *testing.T) {
	c := newUser(t).up()
	a, sleep := c.newAgent(), longSleep()
	command := a.execute(wire.NewCommand{Command: sleep, Background: true})
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	must(t, syscall.Kill(childAbove(t, c.cmd.Process.Pid, sleep), syscall.SIGKILL))
	end := a.awaitEnd(command)
	outcomeOf(t, end).exits(wire.ExitFailed).require(end.Reason != "", "a reason")
}

// idleInits returns the inits beneath pid that have no program.
func idleInits(pid int) (inits []int) {
	name, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "comm"))
	children := childrenOf(pid)
	if string(name) == "koloni-init\n" && len(children) == 0 {
		return []int{pid}
	}
	for _, child := range children {
		inits = append(inits, idleInits(child)...)
	}
	return inits
}

func childrenOf(pid int) (children []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if statusField(file, "PPid") == strconv.Itoa(pid) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			children = append(children, child)
		}
	}
	return children
}

func TestLosingPreparedContainersHarmsNoCommand(t *testing.T) {
	c := newUser(t).up()
	a, sleep := c.newAgent(), longSleep()
	a.execute(wire.NewCommand{Command: sleep, Background: true})
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	var prepared []int
	eventually(t, "other containers are prepared", func() bool {
		prepared = idleInits(c.cmd.Process.Pid)
		return len(prepared) > 0
	})
	for _, init := range prepared {
		must(t, syscall.Kill(init, syscall.SIGKILL))
		eventually(t, "it has gone", func() bool { return syscall.Kill(init, 0) != nil })
	}
	a.run("echo fine").ok().prints("fine\n").require(processRuns(sleep), "the server to live on")
}

func TestARunWhoseReaderIsStuckStillTimesOut(t *testing.T) {
	u := newUser(t)
	c := u.up()
	unread, stuck, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer stuck.Close()
	cmd := u.command(binary, "run", "--timeout", "200ms", "--", "yes")
	cmd.Stdout = stuck
	u.start(cmd)
	eventually(t, "the record has it as timed out", func() bool {
		page, err := c.person.Commands(t.Context(), wire.CommandQuery{})
		return err == nil && len(page.Items) == 1 && page.Items[0].Status == wire.StatusTimedOut
	})
}
