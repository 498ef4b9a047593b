package wire

// Task is one turn that nobody watches, on a new branch. It has a program or an agent.
type Task struct {
	Name      string   `json:"name,omitempty" maxLength:"100" doc:"Work that passes is left on the branch koloni/NAME. By default, a new name."`
	Program   []string `json:"program,omitempty" doc:"The program to run, and its arguments."`
	Agent     string   `json:"agent,omitempty" doc:"The coding agent's client to run: claude, codex, gemini or opencode."`
	AgentArgs []string `json:"agent_args,omitempty" doc:"Arguments for that client, such as its model."`
	Prompt    string   `json:"prompt,omitempty" maxLength:"1048576" doc:"What the agent is to do."`
	// Model is no part of Grants, which are the commands'.
	Model Grants `json:"model,omitzero" doc:"What the agent's client gets, and its commands do not: its key, its model's host and its variables."`

	Base   string   `json:"base,omitempty" maxLength:"1000" doc:"The commit whose settings and instruction files are trusted. Without one there are none."`
	Checks []string `json:"checks,omitempty" doc:"Shell lines that must succeed on the result for it to be verified."`

	Engine      string  `json:"engine,omitempty"`
	Image       string  `json:"image,omitempty" maxLength:"1000"`
	DeadlineS   float64 `json:"deadline_s,omitempty" minimum:"0" maximum:"31536000" doc:"The longest that the turn may take."`
	MaxCommands int     `json:"max_commands,omitempty" minimum:"0" doc:"The most commands that it may run."`
	Grants
}

// Outcome is how a task ended.
type Outcome string

// The outcomes.
const (
	// OutcomePassed is for work that came through the gate and its checks.
	OutcomePassed Outcome = "passed"
	// OutcomeFailed is for a program or check that failed, a limit that struck, and a turn that could not be run.
	OutcomeFailed Outcome = "failed"
	// OutcomeBlocked is for work that the gate stopped, and a turn that tried to send out a secret or the canary.
	OutcomeBlocked Outcome = "blocked"
)

// TaskReport is what came of a task. It holds no secret, but any of its text may be an agent's.
type TaskReport struct {
	Name     string     `json:"name"`
	Outcome  Outcome    `json:"outcome" enum:"passed,failed,blocked"`
	Reason   string     `json:"reason,omitempty" doc:"Why it did not pass, and the next step."`
	Branch   string     `json:"branch" doc:"The branch that was left in the repository. Empty unless it passed."`
	Start    string     `json:"start,omitempty" doc:"The commit that the turn started from."`
	Commit   string     `json:"commit,omitempty" doc:"The commit that was checked."`
	Changed  []string   `json:"changed" nullable:"false"`
	Verified bool       `json:"verified" doc:"There were checks, and all succeeded."`
	Checks   []CheckRun `json:"checks,omitempty"`
	Findings []Finding  `json:"findings" nullable:"false"`
	Refused  []Refusal  `json:"refused" nullable:"false"`

	ExitCode    int     `json:"exit_code" doc:"The program's, or the client's."`
	Commands    int     `json:"commands" doc:"How many ran."`
	DurationS   float64 `json:"duration_s"`
	PullRequest string  `json:"pull_request,omitempty" doc:"Its address, if one was opened."`
}

// Refusal is something that would have asked, or that nothing allows.
type Refusal struct {
	Kind   string `json:"kind" doc:"The kind of card that it would have been, such as command or network."`
	Action string `json:"action" doc:"The command, path, host or secret's name."`
	Reason
	Times int    `json:"times"`
	Allow string `json:"allow,omitempty" doc:"The lines of .koloni/config.toml that would allow it, if any would."`
}
