package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/e2e/mutants"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// hasteVariable holds the seconds that a line waits for a protection, which under a mutant never comes.
const hasteVariable = "KOLONI_TEST_HASTE"

func TestTheWallAndItsMutantsFitTheCode(t *testing.T) {
	t.Parallel()
	must(t, errorOf(mutants.Apply("..")))
	all, names := mutants.All(), map[string]bool{}
	for _, m := range all {
		if names[m.Name] || m.Failure == "" || !slices.ContainsFunc(wall, func(r row) bool { return r.test == m.Test }) {
			t.Errorf("the mutant %q needs a name of its own, a failure, and a test of the wall's", m.Name)
		}
		names[m.Name] = true
	}
	list := exec.Command("/proc/self/exe", "-test.list", ".")
	list.Env = append(os.Environ(), "KOLONI_TEST_BINARY="+binary)
	listed, err := list.Output()
	must(t, err)
	for _, r := range slices.Concat(wall, features) {
		if top, _, _ := strings.Cut(r.test, "/"); !slices.Contains(strings.Fields(string(listed)), "Test"+top) {
			t.Errorf("there is no Test%s", top)
		}
		if r.promise != 0 && !slices.ContainsFunc(all, func(m mutants.Mutant) bool { return m.Test == r.test }) {
			t.Errorf("no mutant shows that %s can fail", r.test)
		}
	}
	for _, daemon := range rigs {
		for promise := 1; promise <= 6; promise++ {
			if !slices.ContainsFunc(wall, func(r row) bool { return r.promise == promise && r.runsOn(daemon.name, false) }) {
				t.Errorf("the short form tries nothing of promise %d on %s", promise, daemon.name)
			}
		}
	}
}

func TestEachMutantFailsItsTest(t *testing.T) {
	if nativeOnly(t, "it starts the others"); os.Getenv("KOLONI_TEST_SOAK") == "" {
		t.Skip("make wall runs this")
	}
	testenv.Containers(t)
	testenv.Program(t, "ip", "iproute2")
	root, err := filepath.Abs("..")
	must(t, err)
	built, err := mutants.Build(root, t.TempDir())
	must(t, err)
	tests, unchosen := reachableCopy(t, readSelf(t)), reachableCopy(t, built)
	for _, m := range mutants.All() {
		t.Run(m.Name, func(t *testing.T) {
			t.Parallel()
			if at := slices.IndexFunc(rigs, func(r rig) bool { return r.name == m.Engine }); at >= 0 && os.Getuid() != 0 {
				t.Skip("the daemons need root")
			} else if at >= 0 {
				rigs[at].require(t)
			}
			// Else the failure could come from the place where it runs.
			requirePass(t, apart(m, tests, unchosen), []string{m.Test})

			mutated, err := built.As(m.Name)
			must(t, err)
			cmd := apart(m, tests, reachableCopy(t, mutated))
			cmd.Env = append(cmd.Env, hasteVariable+"=5")
			printed, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(squeezed(string(printed)), squeezed(m.Failure)) {
				t.Fatalf("%s did not fail with %q:\n%s", m.Test, m.Failure, printed)
			}
			t.Logf("%s", printed)
		})
	}
}

// squeezed takes out the indents that package testing adds.
func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

// apart prepares m's test to run where it finds no process and no server but its own, in a network with only loopback.
// It runs as an ordinary user, unless it needs a daemon's root. Whatever it starts ends with it.
func apart(m mutants.Mutant, tests, koloni string) *exec.Cmd {
	pattern := m.Test
	if m.Engine == "docker" && !slices.ContainsFunc(wall, func(r row) bool { return r.test == m.Test && r.ownsDaemon }) {
		pattern = onDockerAsUser
	}
	inner := copyOfTests(tests, []string{pattern})
	unshare, back := []string{"--net", "--pid", "--mount-proc", "--kill-child"}, ""
	if m.Engine == "" {
		uid, gid := os.Getuid(), os.Getgid()
		if uid == 0 {
			uid, gid = socketGroup, socketGroup
		}
		unshare, back = append(unshare, "--map-root-user"), fmt.Sprintf("unshare --map-user=%d --map-group=%d", uid, gid)
	}
	// A koloni with no network of its own serves port 53 here. The shell stays, since process 1 must collect orphans.
	script := "ip link set lo up; echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start; " + back + ` "$@"; exit`
	cmd := exec.Command("unshare", slices.Concat(unshare, []string{"sh", "-ec", script, "sh"}, inner.Args)...)
	cmd.Env = slices.Concat(inner.Env, []string{"KOLONI_TEST_BINARY=" + koloni, engineVariable + "=" + m.Engine, onlyVariable + "=" + m.Test})
	if m.Engine == "" && os.Getuid() == 0 {
		asOrdinaryUser(cmd)
	}
	return cmd
}
