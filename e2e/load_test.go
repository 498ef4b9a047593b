package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

var loadCommands = flag.Int("load.commands", 0, "how many commands TestSoakLoad runs, if not the usual number")

// A chore is a command that carries a tag of its own, and what must come of it.
type chore struct {
	wire.NewCommand
	status         wire.CommandStatus
	code           int
	stdout, stderr string
}

// choreOf mixes the kinds of command. home is what its workspace's /tmp/whose holds.
func choreOf(n int, home string) chore {
	tag := fmt.Sprintf("tag-%d-", n)
	c := chore{status: wire.StatusDone, stdout: tag + "\n"}
	switch kind := n % 23; {
	case kind < 8:
		c.Command, c.stdout = "echo "+tag+"; cat /tmp/whose", c.stdout+home
	case kind < 13:
		c.Command = fmt.Sprintf("echo %s > %[1]s.txt && cat %[1]s.txt && mv %[1]s.txt /tmp/", tag)
		if n%2 == 0 {
			c.Command = fmt.Sprintf("echo %s > /tmp/%[1]s && cat /tmp/%[1]s", tag)
		}
	case kind < 16:
		c.Command, c.Stdin = "cat", strings.Repeat(c.stdout, 1+n%1000)
		c.stdout = c.Stdin
	case kind < 19:
		c.code, c.stdout, c.stderr = 1+n%100, "", c.stdout
		c.Command = fmt.Sprintf("echo %s >&2; exit %d", tag, c.code)
	case kind < 22:
		c.Command, c.Background = "echo "+tag, true
	default:
		c.Command, c.TimeoutS = "sleep 300", 0.05
		c.status, c.code, c.stdout = wire.StatusTimedOut, wire.ExitTimedOut, ""
	}
	return c
}

func (c chore) do(a *agent) error {
	ctx := a.t.Context()
	got, err := a.Execute(ctx, c.NewCommand)
	for err == nil && got.Status == wire.StatusRunning {
		time.Sleep(20 * time.Millisecond)
		got, err = a.Command(ctx, got.ID)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", c.Command, err)
	}
	if got.Workspace != a.workspace.ID || got.Status != c.status || *got.ExitCode != c.code || got.Stdout != c.stdout || got.Stderr != c.stderr {
		return fmt.Errorf("%v, which is %s: %s", outcomeOf(a.t, got), got.Status, got.Reason)
	}
	return nil
}

// loadAgents starts turns in place and on branches, by turns.
func (c *controller) loadAgents(count int) (agents []*agent) {
	for i := range count {
		workspace, err := c.person.CreateWorkspace(c.t.Context(), wire.NewWorkspace{Project: c.user.project, InPlace: i%2 == 0, Level: wire.LevelFullAuto})
		must(c.t, err)
		a := c.newTurn(workspace, wire.NewTurn{Unattended: true, DeadlineS: 24 * 3600})
		a.run("printf %s " + workspace.ID + " > /tmp/whose").ok()
		agents = append(agents, a)
	}
	return agents
}

// doChores returns how long each took, in order of that.
func doChores(t *testing.T, agents []*agent, count, atOnce int) []time.Duration {
	var next, failures atomic.Int64
	var working sync.WaitGroup
	times := make([]time.Duration, count)
	for range atOnce {
		working.Go(func() {
			for n := int(next.Add(1)) - 1; n < count && failures.Load() < 10; n = int(next.Add(1)) - 1 {
				a, began := agents[n%len(agents)], time.Now()
				if err := choreOf(n, a.workspace.ID).do(a); err != nil {
					failures.Add(1)
					t.Error(err)
				}
				times[n] = time.Since(began)
			}
		})
	}
	if working.Wait(); t.Failed() {
		t.FailNow()
	}
	slices.Sort(times)
	return times
}

func (c *controller) dismiss(agents []*agent) {
	for _, a := range agents {
		must(c.t, c.person.DiscardWorkspace(c.t.Context(), a.workspace.ID))
	}
}

func TestSoakLoad(t *testing.T) {
	commands, workspaces, atOnce := 230, 4, 20
	if os.Getenv("KOLONI_TEST_SOAK") == "1" {
		commands, workspaces, atOnce = 100_000, 50, 200
	}
	commands = cmp.Or(*loadCommands, commands)
	c := newUser(t).up()
	census := newCensus(c)

	// What is opened on first use, and then kept, is no leak.
	first := c.loadAgents(2)
	doChores(t, first, 23, 4)
	c.dismiss(first)
	idle := census.await(t, "at first", func(h holdings) bool { return h.processes == 1 })

	agents := c.loadAgents(workspaces)
	doChores(t, agents, 2*workspaces, workspaces)
	// Each workspace has a keeper, and for both kinds of command a zygote and four warm containers.
	ready := census.await(t, "with turns", func(h holdings) bool { return h.processes >= 1+11*workspaces && h.mounts > 0 })
	began, spent := time.Now(), processorTime(c.cmd.Process.Pid)
	times := doChores(t, agents, commands, atOnce)
	t.Logf("%d commands in %d workspaces, %d at a time: %.0f a second; median %v, 99%% %v, slowest %v; %v each of the controller's processor time",
		commands, workspaces, atOnce, float64(commands)/time.Since(began).Seconds(),
		times[commands/2], times[commands*99/100], times[commands-1], (processorTime(c.cmd.Process.Pid)-spent)/time.Duration(commands))
	if status, err := c.person.Status(t.Context()); err != nil || status.Load != (wire.Load{}) {
		t.Errorf("afterwards the load is %+v, %v", status.Load, err)
	}
	// A workspace keeps up to 16 cgroups for its next commands, each with a few descriptors.
	used := census.await(t, fmt.Sprintf("with the turns still live, from %v", ready), func(h holdings) bool {
		return h.processes <= ready.processes && h.mounts <= ready.mounts && h.cgroups <= ready.cgroups+16*workspaces &&
			h.descriptors <= ready.descriptors+8*(h.cgroups-ready.cgroups)+workspaces && h.keepersKiB <= ready.keepersKiB+workspaces<<10
	})
	c.dismiss(agents)
	// The allowance is for the latest events, and for the record's cache of pages.
	after := census.await(t, fmt.Sprintf("at last, from %v", idle), func(h holdings) bool {
		return h.processes == idle.processes && h.mounts == idle.mounts && h.descriptors <= idle.descriptors && h.cgroups == 0 && h.controllerKiB <= idle.controllerKiB+32<<10
	})
	t.Logf("idle: %v\nwith turns: %v\nafter the load: %v\nidle again: %v", idle, ready, used, after)
}

// processorTime is a process's own, without its children's.
func processorTime(pid int) time.Duration {
	fields := statFields(pid)
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}
