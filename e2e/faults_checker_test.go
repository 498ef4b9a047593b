package e2e

// What must hold after any fault.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// An ordeal is one user's work through many faults.
type ordeal struct {
	*user
	c         *controller
	started   time.Time
	startTook time.Duration
	random    *rand.Rand
	mishap    mishap
	round     int
	// tag is a limit that Linux does not enforce, and that all which descends from the controller inherits.
	tag uint64
	// cgroups are patterns for those of the controller's keepers.
	cgroups []string

	inPlace, asking, branch wire.Workspace
	// secret is that of this round.
	secret string
	// ownWork is what the person has not committed.
	ownWork string
	// owed checks what koloni has acknowledged, which must hold from then on. The first paid of them have been checked.
	owed []func()
	paid int
	// next are this round's own checks.
	next []func()
}

// showOwnWork prints the person's edited, staged, untracked and ignored files.
const showOwnWork = "tail -1 lines; git diff --cached; cat untracked ignored; git status --porcelain lines staged untracked"

func newOrdeal(u *user) *ordeal {
	o := &ordeal{user: u, tag: 1<<32 + uint64(rand.Uint32())}
	must(u.t, os.Mkdir(u.root+"/tmp", 0o700))
	u.env = append(u.env, "TMPDIR="+u.root+"/tmp")
	u.sh(`git init -q -b main; seq 20 >lines; echo 0 >round; printf 'ignored\n/in-place/\n' >.gitignore; git add .; git commit -qm Lines
		mkdir in-place; sed -i s/^20$/person/ lines; echo mine | tee staged untracked ignored; git add staged`).ok()
	o.ownWork = u.sh(showOwnWork).ok().stdout
	o.restart()
	o.inPlace, o.asking = o.c.newWorkspace(wire.LevelFullAuto), o.c.newWorkspace(wire.LevelAsk)
	var err error
	o.branch, err = o.create("w")
	must(u.t, err)
	return o
}

func (o *ordeal) restart() {
	o.started = time.Now()
	o.c = o.up()
	o.startTook = time.Since(o.started)
	must(o.t, unix.Prlimit(o.c.cmd.Process.Pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: o.tag, Max: o.tag}, nil))
}

func (o *ordeal) kill() {
	o.c.signal(syscall.SIGKILL)
	o.noteCgroups()
	o.c.wait()
}

// processes lists the live ones that descend from any of its controllers.
func (o *ordeal) processes() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/limits")
	for _, file := range files {
		dir := filepath.Dir(file)
		if limits, _ := os.ReadFile(file); strings.Contains(string(limits), fmt.Sprint(" ", o.tag, " ")) && statusField(dir+"/status", "State") != "Z" {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}

func commandLineOf(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Join(strings.FieldsFunc(string(line), func(r rune) bool { return r == 0 }), " ")
}

func (o *ordeal) keepers() []int {
	return slices.DeleteFunc(childrenOf(o.c.cmd.Process.Pid), func(pid int) bool { return commandLineOf(pid) != keeper.ProcessName })
}

// cgroupsOfKeeper returns patterns. There are none where koloni may make no cgroups.
func cgroupsOfKeeper(pid int) []string {
	variables, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	_, patterns, _ := strings.Cut(string(variables), keeper.CgroupsVariable+"=")
	return strings.Fields(strings.Split(patterns, "\x00")[0])
}

func (o *ordeal) noteCgroups() {
	for _, pid := range o.processes() {
		o.cgroups = append(o.cgroups, cgroupsOfKeeper(pid)...)
	}
}

// requireNone waits until list is empty.
func (o *ordeal) requireNone(what string, list func() []string) {
	o.t.Helper()
	var left []string
	if !within(patience, func() bool { left = list(); return len(left) == 0 }) {
		o.t.Fatalf("%s: %q", what, left)
	}
}

func (o *ordeal) requireNothingRuns() {
	o.requireNone("processes are left", func() (lines []string) {
		for _, pid := range o.processes() {
			lines = append(lines, commandLineOf(pid))
		}
		time.Sleep(time.Duration(min(len(lines), 1)) * 100 * time.Millisecond) // A look costs more than most.
		return lines
	})
	o.requireNoCgroups(o.cgroups)
	o.cgroups = nil
}

func (o *ordeal) requireNoCgroups(patterns []string) {
	o.requireNone("cgroups are left", func() (left []string) {
		for _, pattern := range patterns {
			found, _ := filepath.Glob(pattern)
			left = append(left, found...)
		}
		return left
	})
}

func (o *ordeal) folderOf(w wire.Workspace) string { return o.koloniHome + "/state/workspaces/" + w.ID }

// leakName is the one file that commands write a secret to in the project.
const leakName = "in-place/leak"

// mayHoldSecrets lists the file in place, and the clones of blocked workspaces. It needs no controller.
func (o *ordeal) mayHoldSecrets() []string {
	var all wire.Page[wire.Workspace]
	o.koloni("workspaces", "--json").ok().decode(&all)
	places := []string{o.path(leakName)}
	for _, w := range all.Items {
		if w.Work != nil && w.Work.Block != nil {
			places = append(places, o.folderOf(w)+"/tree/", o.folderOf(w)+"/incoming/")
		}
	}
	return places
}

func (o *ordeal) requireSecretsOnlyIn(places []string) {
	o.t.Helper()
	if o.secret != "" {
		o.requireNone("a secret is on disk", func() []string {
			return slices.DeleteFunc(tracesIn(o.t, []string{o.root}, o.secret), func(path string) bool {
				return slices.ContainsFunc(places, func(place string) bool { return strings.HasPrefix(path, place) })
			})
		})
	}
}

// owe notes a check of what koloni has just acknowledged.
func (o *ordeal) owe(check func()) { o.owed = append(o.owed, check) }

// afterwards notes a check for this round alone.
func (o *ordeal) afterwards(check func()) { o.next = append(o.next, check) }

// finish checks that no later fault has lost anything, and that the controller's end leaves nothing.
func (o *ordeal) finish() {
	for _, check := range o.owed {
		check()
	}
	o.stop()
}

func (o *ordeal) stop() {
	o.c.signal(syscall.SIGTERM)
	o.c.wait().ok()
	o.requireNothingRuns()
}

// check comes once the fault is mended, and leaves all ready for the next round.
func (o *ordeal) check() {
	t, ctx := o.t, o.t.Context()
	// Nobody has asked about the project yet.
	o.requireNone("a new steering file is in the project", func() []string { found, _ := filepath.Glob(o.path(".envrc")); return found })
	o.requireRecordAtRest()
	o.requireSecretsOnlyIn(o.mayHoldSecrets())
	for ; o.paid < len(o.owed); o.paid++ {
		o.owed[o.paid]()
	}
	for _, check := range o.next {
		check()
	}
	o.next = nil

	branch, err := o.c.person.Workspace(ctx, o.branch.ID)
	must(t, err)
	if block := branch.Work.Block; block != nil && o.secret == "" {
		t.Fatalf("a workspace that had no secret is blocked: %s", block.Reason)
	} else if block != nil && block.Scrubbed != "" {
		must(t, errorOf(o.c.person.Scrub(ctx, branch.ID)))
	} else if block != nil {
		must(t, errorOf(o.c.person.Undo(ctx, branch.ID, wire.NewUndo{})))
	}
	if o.secret != "" {
		must(t, os.RemoveAll(o.path(leakName)))
		o.requireGone(o.secret)
		o.secret = ""
	}
	o.sh(showOwnWork).ok().prints(o.ownWork)
	o.sh(`git fsck --no-dangling --no-progress && find .git $KOLONI_HOME/state/workspaces/*/quarantine.git -name '*.lock' -o -name 'koloni-merge*'`).ok().prints("").quiet()
}

// requireRecordAtRest ends the turns that have outlived the fault, and waits until the record has nothing under way.
func (o *ordeal) requireRecordAtRest() {
	ctx, person := o.t.Context(), o.c.person
	o.requireNone("the record has these as under way", func() (live []string) {
		workspaces, err := person.Workspaces(ctx, "", 0)
		must(o.t, err)
		for _, w := range workspaces.Items {
			if w.Turn != "" {
				live = append(live, fmt.Sprint(w.Turn, " ", errorOf(person.EndTurn(ctx, w.Turn))))
			}
		}
		cards, err := person.Cards(ctx, wire.CardQuery{State: wire.CardPending})
		must(o.t, err)
		for _, card := range cards.Items {
			live = append(live, card.ID)
		}
		commands, err := person.Commands(ctx, wire.CommandQuery{})
		must(o.t, err)
		for _, command := range commands.Items {
			if command.Status == wire.StatusRunning {
				live = append(live, command.ID)
			}
		}
		return live
	})
}
