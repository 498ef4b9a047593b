package e2e

// The wall: each clause of the six promises, and the test that tries it. All run on the native engine with
// the other tests. TestEveryEngine runs them on the daemons, and TestEachMutantFailsItsTest shows that each can fail.

import (
	"slices"
	"strings"
)

// A row is one test. A container costs a daemon a hundred times what it costs the native engine, so most name one front.
type row struct {
	promise int
	// test is a name for -run, less "Test".
	test, proves string
	// short names the daemons that run it without KOLONI_TEST_SOAK. With that all do, or else those in only.
	short, only string
	// ownsDaemon is for a test that looks at the whole daemon, and so runs as the root who started that.
	ownsDaemon bool
}

func (r row) runsOn(daemon string, long bool) bool {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), daemon) }
	return among(r.short) || long && (r.only == "" || among(r.only))
}

var wall = []row{
	{promise: 1, test: "FilesOutsideTheProjectAreOutOfReach/alone", proves: "the root holds only the image, the workspace and grants", short: "runc"},
	{promise: 1, test: "KolonisOwnFilesAreOutOfReach/in_the_project", proves: "koloni's keys, settings and state are covered"},
	{promise: 1, test: "NoGrantOpensABlockedPlace", proves: "a blocked place cannot be granted"},
	{promise: 1, test: "TheHostsProcessesAreOutOfReach/alone", proves: "a PID namespace, and its own /proc", short: "docker podman runc gvisor"},
	{promise: 1, test: "VariablesPassOnlyByListOrByName/alone", proves: "variables pass by a list"},
	{promise: 1, test: "WorkspacesShareNothingButTheProject", proves: "each workspace has its own home, /tmp and loopback", short: "runc"},
	{promise: 1, test: "SecretFilesAreHiddenWhateverTheirPath/alone", proves: "secret files are covered", short: "docker podman runc"},
	{promise: 1, test: "SecretFilesAreHiddenBehindLinks/alone", proves: "so are their other names"},
	{promise: 1, test: "SecretFilesStayHiddenAfterRenames/agent", proves: "their folders are pinned", short: "docker gvisor"},
	{promise: 1, test: "ASecretSavedDuringACommandIsHiddenAgain/alone", proves: "a lost cover is put back, or the command stopped", short: "runc"},
	{promise: 1, test: "AViewThatOutlastsItsContainerShowsNoSecret", proves: "covers hold in a view that was passed on", short: "docker"},
	{promise: 1, test: "GitsConfigIsShownWithoutCredentials/alone", proves: "git's config is a cleaned copy"},
	{promise: 1, test: "TheHostsSocketsAndPipesAreOutOfReach/alone", proves: "the host's sockets and pipes are covered", short: "docker podman gvisor"},
	{promise: 1, test: "AReadOnlyCommandSeesTheWorkspaceAndCannotChangeIt", proves: "a read-only command has read-only mounts", short: "runc"},
	{promise: 1, test: "AReadOnlyCommandReachesNoOtherCommand/listening_before", proves: "it has no socket or pipe", short: "runc gvisor"},

	{promise: 2, test: "NothingLeavesOverTheNetwork/alone", proves: "the network has only loopback", short: "docker podman runc gvisor"},
	{promise: 2, test: "NoNameIsLookedUpBeforeItsGrant", proves: "the resolver inside asks nobody", short: "runc"},
	{promise: 2, test: "AConnectionWaitsForItsCardAndGoesOnAfterAYes", proves: "a host needs a grant", short: "docker gvisor"},
	{promise: 2, test: "AFetchGrantOnlyFetches", proves: "a grant holds only for its methods and port"},
	{promise: 2, test: "OpenConnectionsCloseWithTheirGrant", proves: "and only for its lifetime"},
	// containerd does not see the views that koloni mounts for a trial in this test's own mount namespace.
	{promise: 2, test: "ReadOnlyCommandsAndTrialRunsHaveNoNetwork", proves: "what runs with no yes gets no grant", only: "docker podman"},

	{promise: 3, test: "SteeringFilesCannotBeChanged/alone", proves: "steering files are read-only, and links to them kept", short: "docker podman runc gvisor"},
	{promise: 3, test: "NewSteeringFilesAreHeld/alone", proves: "a new one is held", short: "runc"},
	{promise: 3, test: "AHeldFileIsAcceptedOrDroppedAfterACrash/alone", proves: "also after a crash"},
	{promise: 3, test: "ALinkThatChangedAsKoloniWasKilledIsPutBack", proves: "after which a link is put back", short: "runc", ownsDaemon: true},
	{promise: 3, test: "ASteeringFileSavedDuringACommandStaysThePersons/alone", proves: "a saved one is read-only again, or the command stopped", short: "docker"},
	{promise: 3, test: "OpeningGitLeavesItsConfigAndHooksShut/alone", proves: "a grant of .git opens nothing that git runs"},
	{promise: 3, test: "AViewPassedToAnotherCommandOpensNothing/after_a_save,_send:a", proves: "a container's mounts are sealed at its end", only: "docker podman runc"},
	{promise: 3, test: "AViewThatIsPassedOnAgainOpensNothing", proves: "whoever may hold an unsealed one is stopped", short: "runc"},
	{promise: 3, test: "NothingPlantedRunsOnTheHost/alone", proves: "koloni runs no program of the project's"},
	{promise: 3, test: "NoProgramThatAnAgentCouldWriteRunsAsAHook", proves: "not even as a hook"},
	{promise: 3, test: "NothingOfAHostileCloneRunsOnTheHost/alone", proves: "the host runs no git in a clone"},
	{promise: 3, test: "AYesHoldsOnlyForThatContent", proves: "a branch's steering files wait at the gate"},

	{promise: 4, test: "AGivenSecretIsInNoStateLogOrReply/by_value", proves: "no record, log, reply or file has a secret"},
	{promise: 4, test: "TheDaemonLearnsNoSecretAndCannotBeReached", proves: "nor does a daemon's", short: "docker podman runc gvisor", ownsDaemon: true},
	{promise: 4, test: "APlaceholderWorksOnlyInHTTPSHeadersToItsHost/agent", proves: "one for a host never enters a container", short: "runc"},
	{promise: 4, test: "APlaceholderDiesWithItsTurnInACommandThatGoesOn", proves: "its placeholder ends with the turn"},
	{promise: 4, test: "AnAgentIsLentASecretForOneTurn", proves: "so does one given by value", short: "docker"},
	{promise: 4, test: "ReadOnlyCommandsAndTrialRunsGetNoSecret", proves: "what runs with no yes gets neither"},
	{promise: 4, test: "EncodedSecretsAreMasked/alone", proves: "a value is masked in the common encodings"},
	{promise: 4, test: "ASecretIsKeptOutOfGit", proves: "in place, it never meets git"},
	{promise: 4, test: "NoYesOverridesAGivenSecret", proves: "on a branch, it blocks the merge"},
	{promise: 4, test: "ASecretThatALaterCommitRemovesStillStopsTheMerge", proves: "the gate knows the values in secret files"},

	{promise: 5, test: "ABranchThatMovesAfterTheReviewDoesNotMerge", proves: "only the reviewed commit merges", short: "runc"},
	{promise: 5, test: "ATargetThatMovesAfterTheGateIsLeftAlone", proves: "only onto the commit that it was checked on", short: "docker"},
	{promise: 5, test: "AMergeOverwritesNothingOfThePersons", proves: "a merge keeps uncommitted work"},
	{promise: 5, test: "UndoInPlaceKeepsWhatThePersonDid", proves: "an undo keeps the person's changes", short: "podman gvisor"},
	{promise: 5, test: "DiscardAndGCKeepUnmergedWork", proves: "a clean-up keeps unmerged work"},

	{promise: 6, test: "ALineThatCannotBeReadAsks", proves: "an unparsed command asks", short: "runc"},
	{promise: 6, test: "ACardThatNobodySeesExpiresAsANo/by_the_turn", proves: "no answer is a no"},
	{promise: 6, test: "APreHookCanOnlyTighten", proves: "a broken hook refuses"},
	{promise: 6, test: "BrokenSettingsRunNothing/agent", proves: "so do broken settings"},
	{promise: 6, test: "AMissingEngineRunsNothingOnTheHost", proves: "a missing engine stops with its cause", short: "docker podman runc gvisor"},
}
