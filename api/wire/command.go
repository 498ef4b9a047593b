package wire

import "time"

// NewCommand asks for a shell line to run in a new container.
type NewCommand struct {
	Command    string   `json:"command" minLength:"1" doc:"A line for bash, or for sh in an image with no bash, of at most 1 MiB."`
	Cwd        string   `json:"cwd,omitempty" maxLength:"4096" doc:"Where this command starts: absolute, or relative to the project. By default, where the last one ended."`
	Stdin      string   `json:"stdin,omitempty"`
	TimeoutS   float64  `json:"timeout_s,omitempty" minimum:"0" maximum:"31536000"`
	Background bool     `json:"background,omitempty" doc:"Reply once it has started, and let the command outlive the turn."`
	Read       []string `json:"read,omitempty" maxItems:"100" doc:"Secret files, or paths outside the project, to open for this command. It takes a card."`
	Write      []string `json:"write,omitempty" maxItems:"100" doc:"Steering or secret paths in the project to open for this command. It takes a card."`
	Wait       *bool    `json:"wait,omitempty" doc:"False replies at once, even while it waits for a card or a place. The command still ends with the turn."`
}

// CommandStatus is how far a command has come.
type CommandStatus string

// The statuses of a command.
const (
	StatusRunning  CommandStatus = "running"
	StatusDone     CommandStatus = "done"
	StatusRefused  CommandStatus = "refused"
	StatusTimedOut CommandStatus = "timed_out"
)

// Exit codes that koloni gives in place of a program's own.
const (
	ExitTimedOut = 124
	ExitFailed   = 125
	ExitRefused  = 126
	ExitNotFound = 127
)

// The limits that can strike a command.
const (
	LimitTime   = "time"
	LimitMemory = "memory"
	LimitPids   = "pids"
	LimitDisk   = "disk"
)

// Command is one program run, and what came of it. The record keeps file
// actions in the same form.
type Command struct {
	ID          string        `json:"id"`
	Workspace   string        `json:"workspace"`
	Turn        string        `json:"turn"`
	Project     string        `json:"project"`
	Action      ActionKind    `json:"action" enum:"command,read,write,edit,glob,search,list,fetch,network,secret,tool"`
	Command     string        `json:"command" doc:"The line, or a file action's path."`
	Cwd         string        `json:"cwd"`
	Background  bool          `json:"background,omitempty"`
	Queued      bool          `json:"queued,omitempty" doc:"It waits for a place. Its status is running meanwhile."`
	Status      CommandStatus `json:"status" enum:"running,done,refused,timed_out"`
	ExitCode    *int          `json:"exit_code" doc:"Null while it runs. 128 plus the number, if a signal ended it."`
	Stdout      string        `json:"stdout"`
	Stderr      string        `json:"stderr"`
	StdoutBytes int64         `json:"stdout_bytes" doc:"All that it wrote. Past the cap, stdout holds the head and the tail."`
	StderrBytes int64         `json:"stderr_bytes"`
	Truncated   bool          `json:"truncated,omitempty"`
	Reason      string        `json:"reason,omitempty" doc:"Why it was refused or stopped, or why it may have failed, and the next step."`
	Limit       string        `json:"limit,omitempty" enum:"time,memory,pids,disk" doc:"The limit that struck."`
	Held        []string      `json:"held,omitempty" doc:"Steering files that were moved out of the project while it ran."`
	Permission
	StartedAt  time.Time `json:"started_at"`
	DurationMS float64   `json:"duration_ms"`
}

// NewRun is the person's own command, as koloni run sends it. It is a turn of
// its own, in the project's personal workspace or on a branch.
type NewRun struct {
	Project string `json:"project"`
	// Workspace names a branch workspace to work in, which is made on first use.
	Workspace string `json:"workspace,omitempty" maxLength:"100"`
	// Args and Cwd are bytes because JSON would damage text that is not UTF-8.
	Args [][]byte `json:"args" minItems:"1"`
	Cwd  []byte   `json:"cwd"`
	// HostEnv holds the caller's variables that the allow-list lets through,
	// PATH among them. The toolchains are found from these.
	HostEnv  []string          `json:"host_env,omitempty"`
	Umask    uint32            `json:"umask"`
	Engine   string            `json:"engine,omitempty"`
	Image    string            `json:"image,omitempty"`
	Daemons  map[string]string `json:"daemons,omitempty" doc:"By engine, its daemon's address, in place of the controller's. Only the person's count."`
	Terminal *Terminal         `json:"terminal,omitempty"`
	// MergeOutput sends standard error down standard output's pipe, which
	// keeps their order when both lead to the same place.
	MergeOutput bool `json:"merge_output,omitempty"`
	Grants
}

// Terminal says which of a command's streams are a terminal, and its size.
type Terminal struct {
	Stdin  bool   `json:"stdin"`
	Stdout bool   `json:"stdout"`
	Stderr bool   `json:"stderr"`
	Rows   uint16 `json:"rows"`
	Cols   uint16 `json:"cols"`
}

// RunResult is how the person's command ended.
type RunResult struct {
	Command Command `json:"command" doc:"Without output, which was streamed."`
	// Signal is the signal that ended the program, so that the caller can end
	// in the same way.
	Signal int `json:"signal,omitempty"`
	// StdinRead counts the bytes of input that the command took.
	StdinRead int64 `json:"stdin_read"`
}
