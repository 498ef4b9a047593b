package e2e

// Faults at seeded moments. faults_phases_test.go has what they interrupt, and faults_checker_test.go what must hold afterwards.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// These repeat a run, set how many faults must land inside a phase, and keep to the phases with a text in their names.
const seedVariable, faultsVariable, phaseVariable = "KOLONI_TEST_SEED", "KOLONI_TEST_FAULTS", "KOLONI_TEST_PHASE"

// A mishap is one kind of fault.
type mishap struct {
	// strike brings it about, and mend does what its user would do next.
	strike, mend func()
	// signs are texts that every error must have, from the strike to the mending.
	signs []string
}

func TestSoakFaults(t *testing.T) {
	t.Parallel()
	soakFaults(t, len(faultPhases()), 200, func(t *testing.T) *ordeal {
		o := newOrdeal(newUser(t))
		o.mishap = mishap{strike: o.kill, mend: func() {
			o.requireNothingRuns()
			o.requireSecretsOnlyIn(o.mayHoldSecrets())
			if o.random.IntN(4) == 0 { // The start that clears up can be killed too.
				start := o.start(o.command(binary, "up", "--port", "0", "--no-browser"))
				time.Sleep(o.momentIn(o.startTook))
				start.signal(syscall.SIGKILL)
				start.wait()
			}
			o.restart()
		}}
		return o
	})
}

func TestSoakKilledKeepers(t *testing.T) {
	nativeOnly(t, "no other has keepers")
	t.Parallel()
	soakFaults(t, 1, 50, func(t *testing.T) *ordeal {
		o := newOrdeal(newUser(t))
		o.mishap = mishap{signs: []string{"again"}, mend: func() {}, strike: func() {
			for _, pid := range o.keepers() {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just ended.
			}
		}}
		return o
	})
}

func TestSoakKilledDaemons(t *testing.T) {
	needDaemon(t)
	soakFaults(t, 1, 20, func(t *testing.T) *ordeal {
		o := newOrdeal(newUser(t))
		o.mishap = mishap{signs: []string{tested.engine}, strike: ownDaemon.Kill, mend: func() { must(t, ownDaemon.Restart()) }}
		return o
	})
}

func TestSoakFullDisks(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	disks := []string{"both"}
	if os.Getenv("KOLONI_TEST_SOAK") != "" {
		disks = append(disks, "the state", "the project")
	}
	for _, holds := range disks {
		t.Run(holds, func(t *testing.T) {
			soakFaults(t, 2, 50, func(t *testing.T) *ordeal {
				u, disk := userOnSmallDisk(t, holds)
				o := newOrdeal(u)
				o.mishap = mishap{signs: []string{"free some space"}, strike: func() { disk.fill(o.random.IntN(2) == 0) }, mend: disk.free}
				return o
			})
		})
	}
}

func TestAFullDiskCanBeClearedThroughKoloni(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	u, disk := userOnSmallDisk(t, "both")
	u.sh("git init -q -b main; git commit -q --allow-empty -m Start").ok()
	for _, name := range []string{"kept", "one", "two"} {
		u.inside("head -c 1M /dev/urandom >big", "-w", name).ok()
	}
	disk.fill(true)
	u.koloni("workspaces").ok().shows("kept")
	u.koloni("up", "--port", "0", "--no-browser").fails().says("free some space")
	u.koloni("discard", "--yes", "one").ok()
	c := u.up()

	a, sleep := c.agentAt(wire.LevelAsk), longSleep()
	running := a.send(unseen(sleep))
	running.raisesCard()
	running.decide(wire.AnswerAllow)
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	waiting := a.send("touch made")
	waiting.raisesCard()
	disk.fill(true)
	for rule := 0; errorOf(c.person.AddRule(t.Context(), wire.NewRule{Project: u.project, Effect: wire.RuleDeny, Pattern: fmt.Sprint("tool", rule)})) == nil; {
		rule++ // The record's last page has room for a while.
	}
	requireStatus(t, errorOf(c.person.Decide(t.Context(), waiting.card.ID, wire.CardDecision{Answer: wire.AnswerAllow})), http.StatusServiceUnavailable, "free some space")
	waiting.wait().fails().require(!u.exists("made"), "no run")
	a.finishTurn()
	u.koloni("discard", "--yes", "two").ok()
	(&ordeal{user: u, c: c}).requireRecordAtRest()
	disk.free()
	u.koloni("merge", "kept").ok()
}

func TestASteeringFileIsHeldOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	u, disk := userOnSmallDisk(t, "the state")
	c := u.up()
	planting := c.plantUnnoticed(c.newAgent(), "")
	disk.fill(true)
	c.signal(syscall.SIGCONT)
	planting.wait().fails().says("could not be moved", "free some space")
	disk.free()
	eventually(t, "the file is held", func() bool { return !u.exists(".envrc") })
}

// soakFaults goes on until so many faults have landed inside a phase. Those that come just after one are checked too.
func soakFaults(t *testing.T, short, long int, prepare func(*testing.T) *ordeal) {
	const faultsPerUser = 25
	seed, wanted := 1, short
	if os.Getenv("KOLONI_TEST_SOAK") != "" {
		seed, wanted = rand.Int(), long
	}
	seed, wanted = numberIn(t, seedVariable, seed), numberIn(t, faultsVariable, wanted)
	t.Logf("%s=%d", seedVariable, seed)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var phases []*timedPhase
	for _, i := range random.Perm(len(faultPhases())) {
		if p := faultPhases()[i]; strings.Contains(p.name, os.Getenv(phaseVariable)) {
			phases = append(phases, &timedPhase{phase: p})
		}
	}
	defer func() {
		for _, p := range phases[:min(wanted, len(phases))] {
			t.Logf("%3d inside, %3d just after: %s", p.inside, p.after, p.name)
		}
	}()
	testenv.Containers(t) // A skip further down would count as no fault, for ever.
	for landed, passed := 0, true; landed < wanted && passed; {
		from := landed
		passed = t.Run(fmt.Sprint("from ", from), func(t *testing.T) {
			o := prepare(t)
			o.random = random
			for landed < min(wanted, from+faultsPerUser) {
				if o.interrupt(phases[landed%len(phases)]) {
					landed++
				}
			}
			o.finish()
		}) && landed > from
	}
}

func numberIn(t *testing.T, variable string, otherwise int) int {
	if os.Getenv(variable) == "" {
		return otherwise
	}
	number, err := strconv.Atoi(os.Getenv(variable))
	must(t, err)
	return number
}

// A timedPhase counts where the faults fell.
type timedPhase struct {
	phase
	// length is how long it took when it last ran whole.
	length        time.Duration
	inside, after int
}

// interrupt runs a phase with a fault, checks what follows, and reports whether the fault landed inside it.
func (o *ordeal) interrupt(p *timedPhase) (inside bool) {
	if o.round++; time.Since(o.started) > 3*patience { // The harness ends a process that lasts much longer.
		o.stop()
		o.restart()
	}
	act := p.prepare(o)
	o.noteCgroups()
	// The first time, the fault follows the last reply at once.
	moment := 5 * patience
	if p.length > 0 {
		moment = o.momentIn(p.length)
	}
	o.t.Logf("round %d: %s, at %v of %v", o.round, p.name, min(moment, p.length), p.length)
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- act() }()
	var err error
	select {
	case err = <-ended:
		must(o.t, err)
		p.length, p.after = time.Since(began), p.after+1
		o.mishap.strike()
	case <-time.After(moment):
		o.mishap.strike()
		err, inside, p.inside = receive(o.t, "the end of the phase", ended), true, p.inside+1
		p.length += p.length / 4 // or one quick run would keep all later faults from the end
	}
	if err != nil {
		o.t.Log(err)
		if !errors.Is(err, errOwnFailure) {
			requireTexts(o.t, "the error", strings.ToLower(err.Error()), o.mishap.signs...)
		}
	}
	o.mishap.mend()
	o.check()
	return inside
}

func (o *ordeal) momentIn(length time.Duration) time.Duration {
	return time.Duration(o.random.Float64() * float64(length))
}

// inOwnMounts reports whether this process may mount. If not, it has run the test in a copy that may.
func inOwnMounts(t *testing.T) bool {
	const variable = "KOLONI_TEST_OWN_MOUNTS"
	if os.Getenv(variable) != "" {
		return true
	}
	nativeOnly(t, "a daemon does not see what the test's own namespaces hold")
	self, err := os.Executable()
	must(t, err)
	patterns := []string{strings.TrimPrefix(t.Name(), "Test")}
	cmd := copyOfTests(self, patterns)
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, variable+"=1"), newUser(t).inOwnNamespaces("").SysProcAttr
	requirePass(t, cmd, patterns)
	return false
}

// A smallDisk is a tmpfs. It fills by shrinking, which takes no time.
type smallDisk struct {
	t    *testing.T
	path string
}

const roomyDisk = "size=256m,nr_inodes=100k"

// userOnSmallDisk has there the state, the project or both. The project may then be an empty folder.
func userOnSmallDisk(t *testing.T, holds string) (*user, smallDisk) {
	u := newUser(t)
	path := u.root + "/disk"
	must(t, os.Mkdir(path, 0o700))
	must(t, unix.Mount("tmpfs", path, "tmpfs", 0, roomyDisk))
	t.Cleanup(func() { must(t, unix.Unmount(path, unix.MNT_DETACH)) })
	if holds != "the project" {
		u.koloniHome = path + "/koloni"
		u.env = append(u.env, "KOLONI_HOME="+u.koloniHome)
	}
	if holds != "the state" {
		u.project = path + "/project"
		must(t, os.Mkdir(u.project, 0o755))
	}
	return u, smallDisk{t, path}
}

// fill leaves no room for data. Most disks then have none for a new folder either, but a tmpfs does unless names is set.
func (d smallDisk) fill(names bool) {
	for {
		var stat unix.Statfs_t
		must(d.t, unix.Statfs(d.path, &stat))
		options := fmt.Sprint("nr_blocks=", stat.Blocks-stat.Bfree)
		if names {
			options += fmt.Sprint(",nr_inodes=", stat.Files-stat.Ffree)
		}
		if err := unix.Mount("", d.path, "", unix.MS_REMOUNT, options); !errors.Is(err, unix.EINVAL) { // which says that more is in use by now
			must(d.t, err)
			return
		}
	}
}

func (d smallDisk) free() { must(d.t, unix.Mount("", d.path, "", unix.MS_REMOUNT, roomyDisk)) }
