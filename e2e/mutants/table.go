package mutants

import "slices"

// All returns the mutants, in the order of the promises.
func All() []Mutant {
	return slices.Concat(ofSight(), ofTheNetwork(), ofSteering(), ofSecrets(), ofMerging(), ofDoubt(), ofDaemons())
}

// after has the mutant do something right after old, such as the start of a function.
func after(file, old, does string) Edit {
	return Edit{file, old, old + "\nif MUTATED { " + does + " }\n"}
}

func before(file, old, does string) Edit {
	return Edit{file, old, "if MUTATED { " + does + " }\n" + old}
}

// importing gives a package a name that no other edit uses.
func importing(file, name, path string) Edit {
	return Edit{file, "\nimport (", "\nimport (\n" + name + ` "` + path + `"`}
}

// unprotected leaves the entries that fit without a mount. Lent trees are the machine's own, and keep theirs.
func unprotected(condition string) Edit {
	return after("mounts/layout.go", "func (s *scope) protects(e *entry) bool {", "if e.tree.role != lentRole && "+condition+" { return false }")
}

// notConfined gives a command that was judged read-only the container and the secrets of any other.
func notConfined() Edit {
	return after("orchestrator/command.go", "func (o *Orchestrator) confine(c *command) error {", "c.verdict.ReadOnly = false")
}

func neverProtectedAgain() Edit {
	return after("mounts/reprotect.go", "func (g *Guard) reprotect() {", "return")
}

func anyProgramTrusted() Edit {
	return after("orchestrator/hooks/find.go", "func (f *finder) checkPlace(path string) error {", "return nil")
}

const keeper = "orchestrator/engine/native/keeper/"

func ofSight() []Mutant {
	return []Mutant{
		{"the folder above is shown", "", "FilesOutsideTheProjectAreOutOfReach/alone", `want no "made-up-marker`, []Edit{
			before("orchestrator/sandbox/layout.go", "var caches, inClone []specs.Mount", "above := filepath.Dir(w.project); own = append(own, bind.ReadOnly(above, above))"),
		}},
		{"koloni's folder is shown", "", "KolonisOwnFilesAreOutOfReach/in_the_project", "SQLite", []Edit{unprotected("e.kind == blocked")}},
		{"a grant opens a blocked place", "", "NoGrantOpensABlockedPlace", "want status 126", []Edit{
			after("mounts/pathkind/blocked.go", "func (m *Matcher) Blocked(absResolved string) (place string, blocked bool) {", `if strings.Contains(absResolved, "/001/home/.ssh") { return "", false }`),
		}},
		// That /proc is of the test's own PID namespace.
		{"the host's processes are shown", "", "TheHostsProcessesAreOutOfReach/alone", `want no "sleep 300`, []Edit{
			{keeper + "keeper_linux.go", `if err := unix.Mount("proc", "/proc",`, `if MUTATED {} else if err := unix.Mount("proc", "/proc",`},
			before("orchestrator/engine/native/blueprint_linux.go", "if len(b.Fresh) < 2 ||", `b.Tree = append(b.Tree, keeper.Mount{Source: "/proc", Destination: "/outer"})`),
			before(keeper+"setup_linux.go", "if proc.Flags&unix.MS_RDONLY != 0 {", `s.mount("/outer", "/proc", "", unix.MS_BIND, "")`),
		}},
		{"every variable passes", "", "VariablesPassOnlyByListOrByName/alone", `want no "made-up-marker`, []Edit{
			after("images/allowlist.go", "func FilterEnv(environ []string) []string {", "return environ"),
		}},
		{"workspaces share /tmp", "", "WorkspacesShareNothingButTheProject", "stdout: project\ntmp", []Edit{
			before("orchestrator/sandbox/layout.go", "l.fitting = fit", `tmp = filepath.Join(filepath.Dir(w.project), "shared")`),
		}},
		{"secret files are shown", "", "SecretFilesAreHiddenWhateverTheirPath/alone", `want the output "plain-to-see`, []Edit{unprotected("e.kind == secret")}},
		{"hard links are not followed", "", "SecretFilesAreHiddenBehindLinks/alone", `want the output "plain-to-see"`, []Edit{
			after("mounts/hardlinks.go", "func (g *Guard) updateHardLinks() {", "return"),
		}},
		{"folders are not pinned", "", "SecretFilesStayHiddenAfterRenames/agent", "a secret file's folder was renamed", []Edit{
			after("mounts/arrange.go", "func pinsOf(sorted []specs.Mount) map[int]map[string]bool {", "return nil"),
		}},
		{"a saved secret stays in sight", "", "ASecretSavedDuringACommandIsHiddenAgain/alone", "want status 0", []Edit{neverProtectedAgain()}},
		{"git's config is not cleaned", "", "GitsConfigIsShownWithoutCredentials/alone", `want no "`, []Edit{
			after("mounts/state.go", "func (g *Guard) cleanedCopy(e *entry) (string, error) {", `return "", nil`),
		}},
		{"sockets are shown", "", "TheHostsSocketsAndPipesAreOutOfReach/alone", "stdout: unix:./socket", []Edit{unprotected("e.isChannel()")}},
		{"a reader can write", "", "AReadOnlyCommandSeesTheWorkspaceAndCannotChangeIt", "../opened changed from", []Edit{notConfined()}},
		{"a reader has sockets", "", "AReadOnlyCommandReachesNoOtherCommand/listening_before", "\ntcp:", []Edit{
			after("orchestrator/engine/spec.go", "func (s Sandbox) Spec(ctx context.Context) (*specs.Spec, error) {", "s.Aloof = false"),
		}},
	}
}

func ofTheNetwork() []Mutant {
	const allows = "func (p *Policy) Allows(t hosts.Target, a Access) bool {"
	return []Mutant{
		{"no network namespace", "", "NothingLeavesOverTheNetwork/alone", "heard the container", []Edit{
			before("orchestrator/engine/native/native_linux.go", "if err := process.Start(); err != nil {", "process.SysProcAttr.Cloneflags &^= unix.CLONE_NEWNET"),
			before(keeper+"keeper_linux.go", "if err := raiseLoopback(); err != nil {", "return nil"),
		}},
		{"look-ups are passed on", "", "NoNameIsLookedUpBeforeItsGrant", "the name server was asked for", []Edit{
			importing("netpolicy/resolver.go", "outside", "net"),
			before("netpolicy/resolver.go", "roster := g.roster.Load()", "outside.LookupHost(name)"),
		}},
		{"every host is granted", "", "AConnectionWaitsForItsCardAndGoesOnAfterAYes", "want a card", []Edit{after("netpolicy/policy.go", allows, "return a != Tunnel")}},
		{"a fetch grant sends", "", "AFetchGrantOnlyFetches", "stdout: 200 200 200", []Edit{after("netpolicy/policy.go", allows, "if a == Send { a = Fetch }")}},
		{"connections outlast grants", "", "OpenConnectionsCloseWithTheirGrant", "has no connection", []Edit{
			after("netpolicy/session.go", "func (s *Session) keep(holds func(*Policy) bool, end func()) (release func()) {", "holds = untilClose"),
		}},
		{"a reader has the network", "", "ReadOnlyCommandsAndTrialRunsHaveNoNetwork", "stdout: page", []Edit{notConfined()}},
	}
}

func ofSteering() []Mutant {
	return []Mutant{
		{"steering files are writable", "", "SteeringFilesCannotBeChanged/alone", "project/AGENTS.md: no such file", []Edit{unprotected(`filepath.Base(e.path) == "AGENTS.md"`), neverHeld()}},
		{"nothing is held", "", "NewSteeringFilesAreHeld/alone", `want "held"`, []Edit{neverHeld()}},
		{"a crash is passed over", "", "AHeldFileIsAcceptedOrDroppedAfterACrash/alone", "stdout: .envrc", []Edit{
			after("mounts/recover.go", "func (g *Guard) recoverFrom(m *mark) error {", "return m.set(false)"),
		}},
		{"a saved steering file is writable", "", "ASteeringFileSavedDuringACommandStaysThePersons/alone", `"AGENTS.md" was changed`, []Edit{neverProtectedAgain(), neverHeld()}},
		{"a grant of .git opens its config", "", "OpeningGitLeavesItsConfigAndHooksShut/alone", "want git's config as it was", []Edit{
			after("mounts/layout.go", "func opensWithin(grant grant, e *entry) bool {", "return pathkind.Within(e.path, grant.path)"), neverHeld(),
		}},
		{"views are not sealed", "", "AViewPassedToAnotherCommandOpensNothing/after_a_save,_send:a", "want a failure", []Edit{
			after("orchestrator/engine/native/container_linux.go", "func (c *container) Seal() error {", "return nil"), neverExposed(),
		}},
		{"views are not followed", "", "AViewThatIsPassedOnAgainOpensNothing", "want a failure", []Edit{
			after("orchestrator/sandbox/neighbours.go", "func (n *neighbourhood) protecting(target *neighbour, added []specs.Mount) error {", "return nil"), neverExposed(),
		}},
		{"the project's git is run", "", "NothingPlantedRunsOnTheHost/alone", "these ran on the host", []Edit{anyProgramTrusted()}},
		{"the project's hook is run", "", "NoProgramThatAnAgentCouldWriteRunsAsAHook", "want a refusal by the rule pre-hook", []Edit{anyProgramTrusted()}},
		{"git runs in the clone", "", "NothingOfAHostileCloneRunsOnTheHost/alone", "the trap has sprung: true", []Edit{
			importing("orchestrator/branchturn.go", "host", "os/exec"),
			after("orchestrator/branchturn.go", "func (o *Orchestrator) freshen(ctx context.Context, w *workspace, b *branches.Branch) error {", `host.Command("git", "-C", b.Tree(), "status").Run()`),
		}},
		{"the gate asks nothing", "", "AYesHoldsOnlyForThatContent", "want status 1", []Edit{ignoring("steering-file")}},
	}
}

func neverHeld() Edit {
	return after("mounts/hold.go", "func (g *Guard) hold(e *entry) error {", "e.doubtful = false; g.adopt(e); return nil")
}

// neverExposed takes out the watch on a file that got its mount while commands ran.
func neverExposed() Edit {
	return after("mounts/exposure.go", "func (g *Guard) expose(id nofollow.ID, x *exposure) {", "return")
}

// ignoring has the gate pass over the findings of one rule.
func ignoring(rule string) Edit {
	return after("orchestrator/merging.go", "for _, f := range findings {", `if f.Rule == "`+rule+`" { continue }`)
}

func ofSecrets() []Mutant {
	return []Mutant{
		{"nothing is masked", "", "AGivenSecretIsInNoStateLogOrReply/by_value", "want no secret", []Edit{
			after("orchestrator/masking.go", "func (o *Orchestrator) buildMask(w *workspace, files *dotenv.Known) {", "return"),
		}},
		{"a host's secret is given by value", "", "APlaceholderWorksOnlyInHTTPSHeadersToItsHost/agent", "the container held the value", []Edit{
			after("orchestrator/secrets/loans.go", "variables[l.Name] = l.placeholder", "variables[l.Name] = l.value"),
		}},
		{"placeholders outlast turns", "", "APlaceholderDiesWithItsTurnInACommandThatGoesOn", "want the placeholder as it is", []Edit{
			after("netpolicy/session.go", "func (s *Session) Set(p *Policy) {", "if old := s.Policy(); old != nil && p != nil && len(p.Swaps) == 0 { p.Swaps = old.Swaps }"),
		}},
		{"values outlast turns", "", "AnAgentIsLentASecretForOneTurn", `want the output "e3b0c442`, []Edit{
			after("orchestrator/takeback.go", "loans := s.current()", "for _, l := range loans.ByValue() { w.stored.Secrets = append(w.stored.Secrets, wire.Secret{Name: l.Name, Value: l.Value}) }"),
		}},
		{"a reader gets secrets", "", "ReadOnlyCommandsAndTrialRunsGetNoSecret", "stdout: has-token", []Edit{notConfined()}},
		{"encodings are not masked", "", "EncodedSecretsAreMasked/alone", "want no secret", []Edit{
			after("internal/mask/patterns.go", "func (p *pattern) encodings() uint8 {", "return 1 << asPlain"),
		}},
		{"git meets secrets", "", "ASecretIsKeptOutOfGit", "want a refusal by the rule secret-in-git", []Edit{
			after("orchestrator/outofgit.go", "func (o *Orchestrator) keepOutOfGit(c *command) error {", "return nil"),
		}},
		{"a branch is not searched", "", "NoYesOverridesAGivenSecret", `want "blocked"`, []Edit{
			after("orchestrator/lending.go", "func (s *turnSecrets) all() []sweep.Secret {", "return nil"),
			after("orchestrator/children.go", "func (t *turn) byValue() (known []sweep.Secret) {", "return nil"),
		}},
		{"the gate passes secrets", "", "ASecretThatALaterCommitRemovesStillStopsTheMerge", "want status 1", []Edit{ignoring("secret-value")}},
	}
}

func ofMerging() []Mutant {
	const merge = "orchestrator/branches/merge/"
	return []Mutant{
		{"a moved branch merges", "", "ABranchThatMovesAfterTheReviewDoesNotMerge", "want status 1", []Edit{
			before("orchestrator/merging.go", "err = o.freshen(ctx, w, b)", `request.Commit = ""`),
		}},
		{"a moved target is overwritten", "", "ATargetThatMovesAfterTheGateIsLeftAlone", "want status 1", []Edit{
			before(merge+"ref.go", "here = head == plan.Target", "now = plan.Onto"),
			after(merge+"ref.go", "func holdRef(ctx context.Context, p project.Repo, ref, from, to, reason string) (*heldRef, error) {", "from, _ = resolve(ctx, p, ref)"),
		}},
		{"a merge overwrites", "", "AMergeOverwritesNothingOfThePersons", "want status 1", []Edit{
			before(merge+"checkout.go", "if !stagedClean || !workClean {", "u.newStaged, u.newWork, stagedClean, workClean = u.new, u.new, true, true"),
		}},
		{"an undo takes the person's work", "", "UndoInPlaceKeepsWhatThePersonDid", "want status 1", []Edit{
			after("orchestrator/checkpoints/undo.go", "func (p span) isOwn() bool {", "return true"),
		}},
		{"gc deletes unmerged work", "", "DiscardAndGCKeepUnmergedWork", "Removed:[", []Edit{
			after("orchestrator/discard.go", "func (o *Orchestrator) whyUnmerged(ctx context.Context, w *workspace, b *branches.Branch) string {", `return ""`),
			after("orchestrator/garbage.go", "func (o *Orchestrator) judgeGarbage(ctx context.Context, id string, unused time.Duration) (why, keep string, err error) {", `return "its work was merged", "", nil`),
		}},
	}
}

func ofDoubt() []Mutant {
	return []Mutant{
		{"an unread line runs", "", "ALineThatCannotBeReadAsks", "want a card", []Edit{
			before("orchestrator/policy/command.go", "p.applyDenyRules(line, &found)", "line.Doubts = nil"),
		}},
		{"silence is a yes", "", "ACardThatNobodySeesExpiresAsANo/by_the_turn", "want a refusal by the rule level", []Edit{
			after("orchestrator/ask.go", "card := a.ticket.Wait()", "if card.State == wire.CardExpired { card.State = wire.CardAllowed }"),
		}},
		{"a broken hook passes", "", "APreHookCanOnlyTighten", "want a refusal by the rule pre-hook", []Edit{
			after("orchestrator/hooks/hooks.go", "case err != nil: // refused below", "continue"),
		}},
		{"broken settings are passed over", "", "BrokenSettingsRunNothing/agent", "want status 0", []Edit{
			after("orchestrator/config/source.go", "settings, err := parse(s.dirs.File(), file.content)", "if err != nil { settings, err = Defaults(), nil }"),
		}},
		{"the host is the last resort", "", "AMissingEngineRunsNothingOnTheHost", "want nothing to run", []Edit{
			importing("cmd/koloni/run.go", "host", "os/exec"),
			after("cmd/koloni/run.go", "ending, err := stdio.Run(command, b.Start, message)", "if err != nil || ending.Code == wire.ExitFailed { host.Command(args[0], args[1:]...).Run() }"),
		}},
	}
}

// ofDaemons returns those that take out what only the engines with a daemon have. Each daemon runs in its test's network.
func ofDaemons() []Mutant {
	const engine = "orchestrator/engine/"
	return []Mutant{
		{"Docker's host network", "docker", "NothingLeavesOverTheNetwork/alone", "heard the container", []Edit{
			before(engine+"docker/create.go", "for _, b := range o.binds {\n\t\tm :=", `if o.anchor != nil { host.NetworkMode = "host" }`),
		}},
		{"Podman's host network", "podman", "NothingLeavesOverTheNetwork/alone", "heard the container", []Edit{
			before(engine+"docker/podman.go", "env := fields{}", `if o.anchor != nil { network = fields{"nsmode": "host"} }`),
		}},
		{"containerd's host network", "runc", "NothingLeavesOverTheNetwork/alone", "heard the container", []Edit{
			before(engine+"containerd/runc_linux.go", "network, err := i.anchor.openNetwork()", "spec.Linux.Namespaces = without(spec.Linux.Namespaces, specs.NetworkNamespace); return nil, nil"),
		}},
		{"gVisor opens the host's sockets", "gvisor", "TheHostsSocketsAndPipesAreOutOfReach/alone", "stdout: unix:./socket", []Edit{
			before(engine+"containerd/runsc/runsc_linux.go", "create, pidFile :=", `all[slices.Index(all, "--host-uds=none")] = "--host-uds=open"`),
		}},
		{"a daemon pins nothing", "runc", "SecretFilesStayHiddenAfterRenames/agent", "a secret file's folder was renamed", []Edit{
			after(engine+"daemon/layout.go", "func (a *arranger) addPins(root *node) error {", "return nil"),
		}},
		{"a daemon's command goes on", "runc", "ASecretSavedDuringACommandIsHiddenAgain/alone", `want "was stopped"`, []Edit{
			after(engine+"daemon/container.go", "func (c *container) Mount([]specs.Mount) error {", "return nil"),
		}},
		{"loose mounts are not fenced", "docker", "AViewThatOutlastsItsContainerShowsNoSecret", "views.py import os", []Edit{
			{engine + "daemon/fence/fence_linux.go", "if Possible() ||", "if MUTATED {} else if Possible() ||"},
		}},
		{"links are not kept", "runc", "SteeringFilesCannotBeChanged/alone", "want a failure", []Edit{
			after(engine+"daemon/layout.go", "func (a *arranger) placeOnLink(n *node, point string) error {", "return nil"), neverProtectedAgain(), neverHeld(),
		}},
		{"links stay changed after a crash", "runc", "ALinkThatChangedAsKoloniWasKilledIsPutBack", `want "was killed"`, []Edit{
			after(engine+"daemon/linknotes.go", "func PutLinksBack(stateDir string, tell func(dir, text string)) {", "return"),
		}},
		{"Docker logs the streams", "docker", "TheDaemonLearnsNoSecretAndCannotBeReached", "the daemon knows a secret", []Edit{
			before(engine+"docker/create.go", `if isReadOnly(o.system["/proc"]) {`, `host.LogConfig.Type = "json-file"`),
		}},
	}
}
