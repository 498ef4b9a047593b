package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

// features are what must work on a daemon, beside the wall.
var features = []row{
	{test: "WhatACommandMakesIsThePersons", short: "docker podman runc gvisor"},
	{test: "ThePromisesHoldInAnImage/alone", short: "docker podman runc gvisor"},
	{test: "NothingLeavesOverTheNetwork/read-only"},
	{test: "TerminalIsInteractiveAndResizes/alone", short: "runc"},
	{test: "FlagsSetLimits/alone", short: "runc"},
	{test: "APublishedPortAnswersTheHostWhileItsServerRuns", short: "runc"},
	{test: "ATrialRunListsFilesAndChangesNothing", short: "docker"},
	{test: "WithNoTerminalACacheIsOnlyHinted", short: "runc"},
	{test: "ATimeOutOrAnInterruptLeavesNothingOnTheDaemon", short: "runc", ownsDaemon: true},
	{test: "AKilledControllerLeavesNothingOnTheDaemon", short: "docker runc", ownsDaemon: true},
	{test: "SoakKilledDaemons", only: "docker runc", ownsDaemon: true},
	{test: "ARestartedDaemonFailsAtMostTheCommandsInFlight", short: "docker podman runc", ownsDaemon: true},
	{test: "DoctorNamesTheDaemonAndWhatItLacks", short: "docker podman runc gvisor", ownsDaemon: true},
	{test: "WithNamespacesDeniedTheDaemonIsChosenAndNamed", only: "docker podman", short: "docker", ownsDaemon: true},
	{test: "ABuildGetsNoSecretsAndNoNetwork", only: "docker podman", short: "docker", ownsDaemon: true},
	{test: "TheDaemonFetchesOnlyAfterAYes", only: "docker podman", short: "docker", ownsDaemon: true},
	{test: "ADevcontainerGivesOnlyItsImage", only: "docker", short: "docker", ownsDaemon: true},
	{test: "ABuildThatIsCutShortLeavesNothing", only: "docker", short: "docker", ownsDaemon: true},
	{test: "TheDockerfilesImageRunsCommandsWithTheLeastAllowed", only: "docker", short: "docker", ownsDaemon: true},
	{test: "ABranchWorkspaceWorksAsOnMacOS", only: "docker", short: "docker", ownsDaemon: true},
}

// shareOf returns the tests that a daemon runs: those that need it for themselves, and the others.
func shareOf(r rig) (owning, others []string) {
	for _, row := range slices.Concat(wall, features) {
		switch {
		case !row.runsOn(r.name, os.Getenv("KOLONI_TEST_SOAK") != ""):
		case row.ownsDaemon:
			owning = append(owning, row.test)
		default:
			others = append(others, row.test)
		}
	}
	return owning, others
}

func TestEveryEngine(t *testing.T) {
	nativeOnly(t, "it starts the others")
	if os.Getuid() != 0 {
		t.Skip("the daemons need root")
	}
	testenv.Containers(t)
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	for _, r := range rigs {
		t.Run(r.name, func(t *testing.T) {
			r.require(t)
			t.Parallel()
			tests, others := shareOf(r)
			if r.name == "docker" {
				others = []string{onDockerAsUser}
			}
			tests = append(tests, others...)
			cmd := copyOfTests(self, tests)
			cmd.Env = append(cmd.Env, engineVariable+"="+r.name)
			requirePass(t, cmd, tests)
		})
	}
}

// onDockerAsUser runs the test that onlyVariable names, or else Docker's share.
const onDockerAsUser, onlyVariable = "AnOrdinaryUserCanDoAllOnDocker", "KOLONI_TEST_ONLY"

func TestAnOrdinaryUserCanDoAllOnDocker(t *testing.T) {
	if needDaemon(t); tested.name != "docker" {
		t.Skip("only Docker's socket has a group")
	}
	must(t, os.Chmod(ownDaemon.Dir, 0o711))
	_, tests := shareOf(tested)
	if only := os.Getenv(onlyVariable); only != "" {
		tests = []string{only}
	}
	koloni, err := os.ReadFile(binary)
	must(t, err)
	cmd := copyOfTests(reachableCopy(t, readSelf(t)), tests)
	cmd.Env = append(cmd.Env, "KOLONI_TEST_BINARY="+reachableCopy(t, koloni))
	asOrdinaryUser(cmd)
	requirePass(t, cmd, tests)
}

func TestWhatACommandMakesIsThePersons(t *testing.T) {
	u := newUser(t)
	u.write(".gitignore", "node_modules\n")
	u.write("app/.env", marker)
	u.write("node_modules/dep/index.js", "dep\n")
	u.commitAll("Ignore")
	own := fmt.Sprintf("%d:%d\n", os.Getuid(), os.Getgid())
	u.sh(`umask 027; koloni run -- sh -c 'echo $(id -u):$(id -g); mkdir made; touch made/file ~/file /tmp/file'; stat -c %a made/file`).ok().prints(own + "640\n")
	u.work("echo patched >> node_modules/dep/index.js; cp node_modules/dep/index.js built")
	u.koloni("merge", "w").ok()
	u.sh(`cat built node_modules/dep/index.js; find . $KOLONI_HOME ! -readable -prune -o -printf '%U:%G\n' | sort -u`).prints("dep\npatched\ndep\n" + own)
}
