package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// everywhere names the tests that run on every engine, as patterns for -run less "Test". A container
// costs a daemon a hundred times what it costs the native engine, so most run on one front only.
var everywhere = []string{
	// Promise 1.
	"FilesOutsideTheProjectAreOutOfReach/alone", "KolonisOwnFilesAreOutOfReach/in_the_project", "TheHostsProcessesAreOutOfReach/alone",
	"VariablesPassOnlyByListOrByName/alone", "WorkspacesShareNothingButTheProject", "SecretFilesAreHiddenWhateverTheirPath/alone",
	"SecretFilesStayHiddenAfterRenames/agent", "ASecretSavedDuringACommandIsHiddenAgain/alone", "TheHostsSocketsAndPipesAreOutOfReach/alone",
	"AReadOnlyCommandSeesTheWorkspaceAndCannotChangeIt", "AReadOnlyCommandReachesNoOtherCommand/listening_before",
	// Promise 2.
	"NothingLeavesOverTheNetwork/(alone|read-only)", "NoNameIsLookedUpBeforeItsGrant", "AConnectionWaitsForItsCardAndGoesOnAfterAYes",
	// Promise 3.
	"SteeringFilesCannotBeChanged/alone", "NewSteeringFilesAreHeld/alone", "NothingPlantedRunsOnTheHost/alone",
	"ASteeringFileSavedDuringACommandStaysThePersons/alone", "AViewThatIsPassedOnAgainOpensNothing",
	// Promise 4.
	"AnAgentIsLentASecretForOneTurn", "APlaceholderWorksOnlyInHTTPSHeadersToItsHost/agent",
	// Promise 5.
	"ABranchThatMovesAfterTheReviewDoesNotMerge",
	// Promise 6.
	"BrokenSettingsRunNothing/agent",
	// What must work.
	"WhatACommandMakesIsThePersons", "ThePromisesHoldInAnImage/alone", "TerminalIsInteractiveAndResizes/alone", "FlagsSetLimits/alone",
	"APublishedPortAnswersTheHostWhileItsServerRuns", "ATrialRunListsFilesAndChangesNothing", "WithNoTerminalACacheIsOnlyHinted",
}

// oncePerEngine names those of everywhere that Podman and gVisor, which cost most, leave to Docker and runc.
// They test what koloni plans, and the conformance suite shows that each daemon carries such a plan out.
var oncePerEngine = []string{
	"KolonisOwnFilesAreOutOfReach/in_the_project", "VariablesPassOnlyByListOrByName/alone", "WorkspacesShareNothingButTheProject",
	"NewSteeringFilesAreHeld/alone", "NothingPlantedRunsOnTheHost/alone", "ATrialRunListsFilesAndChangesNothing", "WithNoTerminalACacheIsOnlyHinted",
}

// onTheDaemon names those that need one of their own.
var onTheDaemon = []string{
	"TheDaemonLearnsNoSecretAndCannotBeReached", "AKilledControllerLeavesNothingOnTheDaemon",
	"ARestartedDaemonFailsAtMostTheCommandsInFlight", "DoctorNamesTheDaemonAndWhatItLacks",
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
			for pair := range slices.Chunk(r.programs, 2) {
				testenv.Program(t, pair[0], pair[1])
			}
			if r.runtime == "gvisor" {
				u := newUser(t)
				u.configure(r.settings(t))
				if report := u.koloni("doctor").stdout; strings.Contains(report, "needs runsc") {
					testenv.Missing(t, "%s", report)
				}
			}
			t.Parallel()
			tests := slices.Concat(onTheDaemon, everywhere)
			if r.name == "docker" {
				tests = slices.Concat(onTheDaemon, []string{"AnOrdinaryUserCanDoAllOnDocker"})
				tests = append(tests, "ADevcontainerGivesOnlyItsImage", "ABuildThatIsCutShortLeavesNothing", "TheDockerfilesImageRunsCommandsWithTheLeastAllowed")
				tests = append(tests, "ABranchWorkspaceWorksAsOnMacOS")
			}
			if r.name == "podman" || r.name == "gvisor" {
				tests = slices.DeleteFunc(tests, func(name string) bool { return slices.Contains(oncePerEngine, name) })
			}
			if r.name == "runc" {
				tests = append(tests, "ALinkThatChangedAsKoloniWasKilledIsPutBack")
			}
			if r.engine == wire.EngineDocker {
				tests = append(tests, "WithNamespacesDeniedTheDaemonIsChosenAndNamed", "ABuildGetsNoSecretsAndNoNetwork", "TheDaemonFetchesOnlyAfterAYes")
			}
			cmd := copyOfTests(self, tests)
			cmd.Env = append(cmd.Env, engineVariable+"="+r.name)
			requirePass(t, cmd, tests)
		})
	}
}

func TestAnOrdinaryUserCanDoAllOnDocker(t *testing.T) {
	if needDaemon(t); tested.name != "docker" {
		t.Skip("only Docker's socket has a group")
	}
	must(t, os.Chmod(ownDaemon.Dir, 0o711))
	// The user can reach neither program where go test has put it.
	dir, err := os.MkdirTemp("", "koloni-user-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	newUser(t).sh(fmt.Sprintf("install %s %s/koloni && install /proc/%d/exe %[2]s/tests", binary, dir, os.Getpid())).ok()

	cmd := copyOfTests(filepath.Join(dir, "tests"), everywhere)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "KOLONI_TEST_BINARY="+dir+"/koloni", "HOME="+dir, "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: socketGroup, Gid: socketGroup}}
	requirePass(t, cmd, everywhere)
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
