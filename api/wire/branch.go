package wire

import "time"

// Block says why a branch workspace takes no turn and merges nothing.
type Block struct {
	Turn   string `json:"turn" doc:"The turn that left a secret on the branch, or may have."`
	Reason string `json:"reason" doc:"What was found, and the next step."`
	// Scrubbed is empty if only undo or discard can clear it.
	Scrubbed string `json:"scrubbed,omitempty" doc:"The tip of the same history with the value removed, which scrub adopts."`
}

// Work is what a branch workspace holds.
type Work struct {
	Target   string `json:"target" doc:"The person's branch that it merges into."`
	Commit   string `json:"commit,omitempty" doc:"Its tip, as it last came out."`
	Unmerged bool   `json:"unmerged" doc:"It has work, or may have, that was neither merged nor kept."`
	Block    *Block `json:"block,omitempty"`
}

// Severity says what clears a finding.
type Severity string

// The severities.
const (
	// SeverityBlocked is for what no yes overrides.
	SeverityBlocked Severity = "blocked"
	// SeverityAccept is for a likely secret, which must be accepted by its own id.
	SeverityAccept Severity = "accept"
	// SeverityAsk is for a change that needs the person's yes.
	SeverityAsk Severity = "ask"
)

// Finding is one thing that keeps work from merging. It never holds a secret.
type Finding struct {
	ID string `json:"id" doc:"The same for as long as what it is about stays the same."`
	Reason
	Severity Severity `json:"severity" enum:"blocked,accept,ask"`
	Path     string   `json:"path,omitempty"`
	Commit   string   `json:"commit,omitempty" doc:"The first that has it."`
	Diff     string   `json:"diff,omitempty"`
	Accepted bool     `json:"accepted,omitempty"`
}

// CheckRun is one of the project's own checks, run on the merged result.
type CheckRun struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	Output   string `json:"output,omitempty" doc:"Its end, if it failed."`
}

// NewMerge asks for a workspace's work to be checked, or checked and merged.
type NewMerge struct {
	Commit           string   `json:"commit,omitempty" maxLength:"64" doc:"The tip that was reviewed. If the branch has moved since, the reply is 409."`
	Accept           []string `json:"accept,omitempty" maxItems:"10000" doc:"The ids of findings to say yes to."`
	Squash           bool     `json:"squash,omitempty"`
	Message          string   `json:"message,omitempty" maxLength:"100000" doc:"For the one commit of a squash."`
	Keep             bool     `json:"keep,omitempty" doc:"Leave only the branch koloni/NAME in the project."`
	IncludeMyChanges bool     `json:"include_my_changes,omitempty" doc:"Commit the uncommitted work that the workspace started with too."`
	HostEnv          []string `json:"host_env,omitempty" doc:"As in a run, for the project's checks. By default, the controller's."`
}

// Gate is what the merge gate found.
type Gate struct {
	Workspace string     `json:"workspace"`
	Passed    bool       `json:"passed"`
	Commit    string     `json:"commit" doc:"The workspace's tip."`
	Target    string     `json:"target" doc:"The branch that it is for."`
	Result    string     `json:"result,omitempty" doc:"The commit that was checked, to which a merge moves."`
	Commits   int        `json:"commits" doc:"How many would come along."`
	Changed   []string   `json:"changed" nullable:"false"`
	Findings  []Finding  `json:"findings" nullable:"false"`
	Checks    []CheckRun `json:"checks,omitempty"`
	Merged    bool       `json:"merged,omitempty" doc:"The target has moved to the result, or with keep the branch koloni/NAME has."`
}

// Checkpoint is a workspace's files at one time.
type Checkpoint struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Turn      string    `json:"turn,omitempty"`
	Cause     string    `json:"cause" enum:"turn-start,turn-end,harmful,undo,undo-end"`
	Command   string    `json:"command,omitempty" doc:"The id of the harmful command that it came before."`
	TakenAt   time.Time `json:"taken_at"`
}

// Diff is a branch workspace's unmerged work.
type Diff struct {
	Commit     string `json:"commit" doc:"The tip that it shows, to give to a merge."`
	Patch      string `json:"patch"`
	Truncated  bool   `json:"truncated,omitempty"`
	LeftBehind string `json:"left_behind,omitempty" doc:"What is in the workspace, cannot come out, and so is not shown."`
	RunsChecks bool   `json:"runs_checks,omitempty" doc:"The gate would run this work, in the project's setup and checks, with the setup's grants."`
}

// NewCollection asks for garbage to be deleted.
type NewCollection struct {
	DryRun bool `json:"dry_run,omitempty" doc:"Only say what would be."`
}

// Collection is what was deleted, and the branch workspaces that were not.
type Collection struct {
	Removed []Collected `json:"removed" nullable:"false"`
	Kept    []Collected `json:"kept" nullable:"false"`
}

// Collected is one workspace, or a folder that a crash has left.
type Collected struct {
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Project string `json:"project,omitempty"`
	Why     string `json:"why"`
}
