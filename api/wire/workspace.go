package wire

import (
	"slices"
	"time"
)

// Level is how much an agent may do without asking.
type Level string

// The levels, from the most careful.
const (
	LevelAsk      Level = "ask"
	LevelAutoEdit Level = "auto-edit"
	LevelFullAuto Level = "full-auto"
)

// Levels lists them, from the most careful.
var Levels = []Level{LevelAsk, LevelAutoEdit, LevelFullAuto}

// AtMost returns the more careful of two levels. An empty ceiling is none.
func (l Level) AtMost(ceiling Level) Level {
	if ceiling != "" && slices.Index(Levels, ceiling) < slices.Index(Levels, l) {
		return ceiling
	}
	return l
}

// The bounds of what can be granted, by a request, a flag or a setting.
const (
	LeastMemoryBytes = 4 << 20 // below it, not even a shell starts
	MostPids         = 4 << 20
	LongestTime      = 365 * 24 * time.Hour
)

// CacheNames are the package caches that can be lent.
var CacheNames = []string{"go", "npm", "pip", "cargo"}

// Grants is what commands get beyond the project. The settings, a workspace,
// a turn and the flags of koloni run all take the same. Lists add up, and the
// narrowest scope that names a limit sets it.
type Grants struct {
	Env         map[string]string `json:"env,omitempty" doc:"Variables to set. Their values are not stored."`
	Read        []string          `json:"read,omitempty" doc:"Paths to show read-only: absolute, or relative to the project."`
	Write       []string          `json:"write,omitempty" doc:"Protected or outside paths to open for writing."`
	Cache       []string          `json:"cache,omitempty" enum:"go,npm,pip,cargo" doc:"Package caches of the host to lend, copy-on-write."`
	Net         []string          `json:"net,omitempty" doc:"Hosts to fetch from, each as HOST[:PORT], *.DOMAIN[:PORT] or a preset such as @npm."`
	Send        []string          `json:"send,omitempty" doc:"Hosts to fetch from and send to."`
	Tunnel      []string          `json:"tunnel,omitempty" doc:"Hosts whose connections are passed through unopened."`
	Service     []string          `json:"service,omitempty" doc:"Services of the person's, each as NAME:PORT=ADDRESS:PORT."`
	Publish     []int             `json:"publish,omitempty" doc:"Ports inside to show on the host's loopback."`
	Secrets     []Secret          `json:"secrets,omitempty"`
	TimeoutS    float64           `json:"timeout_s,omitempty" minimum:"0" maximum:"31536000" doc:"The longest that one command may run."`
	MemoryBytes int64             `json:"memory_bytes,omitempty" minimum:"0"`
	Pids        int64             `json:"pids,omitempty" minimum:"0" doc:"The most processes and threads in one command."`
}

// NewWorkspace asks for a workspace.
type NewWorkspace struct {
	Project string            `json:"project" minLength:"1" maxLength:"4096" doc:"The absolute path of the project's folder."`
	Name    string            `json:"name,omitempty" maxLength:"100"`
	Level   Level             `json:"level,omitempty" enum:"ask,auto-edit,full-auto" doc:"By default, the one in the settings."`
	InPlace bool              `json:"in_place,omitempty" doc:"Work in the folder itself."`
	Engine  string            `json:"engine,omitempty" doc:"auto, native, docker or containerd. By default, the one in the settings."`
	Image   string            `json:"image,omitempty" maxLength:"1000" doc:"host, or an OCI image, which is pinned to its digest. By default, the one in the settings. Only the person's request pulls one."`
	Daemons map[string]string `json:"daemons,omitempty" doc:"By engine, its daemon's address, in place of the controller's. Only the person's count."`
	Grants
}

// Workspace is where one agent works.
type Workspace struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Project   string    `json:"project"`
	Branch    string    `json:"branch" doc:"Empty for a workspace in place."`
	Level     Level     `json:"level"`
	InPlace   bool      `json:"in_place"`
	Engine    string    `json:"engine"`
	Image     string    `json:"image"`
	Personal  bool      `json:"personal,omitempty" doc:"It belongs to koloni run, and takes no agent's turn."`
	Turn      string    `json:"turn,omitempty" doc:"The id of its live turn."`
	Parent    string    `json:"parent,omitempty" doc:"For a sub-agent's workspace, the id of the one that it merges into."`
	Work      *Work     `json:"work,omitempty" doc:"Absent for a workspace in place."`
	CreatedAt time.Time `json:"created_at"`
}

// NewTurn asks for a turn.
type NewTurn struct {
	Unattended   bool    `json:"unattended,omitempty" doc:"Nobody watches this turn, so whatever would be a card is refused at once."`
	CardTimeoutS float64 `json:"card_timeout_s,omitempty" minimum:"0" maximum:"31536000" doc:"How long its cards wait for an answer."`
	DeadlineS    float64 `json:"deadline_s,omitempty" minimum:"0" maximum:"31536000" doc:"The turn ends by itself after this long."`
	Grants
}

// Turn is one stretch of an agent's work.
type Turn struct {
	ID         string       `json:"id"`
	Workspace  string       `json:"workspace"`
	Token      string       `json:"token,omitempty" doc:"Given once, when the turn starts."`
	Unattended bool         `json:"unattended"`
	StartedAt  time.Time    `json:"started_at"`
	Deadline   time.Time    `json:"deadline"`
	EndedAt    time.Time    `json:"ended_at,omitzero"`
	Refused    []Command    `json:"refused,omitempty" doc:"When it has ended: its last 100 actions that were refused."`
	Copies     []SecretCopy `json:"copies,omitempty" doc:"When it has ended: the first 100 files that held a secret given by value."`
}

// HeldFile is a new steering or secret file that was moved out of a project
// and waits for the person's yes.
type HeldFile struct {
	ID       string    `json:"id"`
	Path     string    `json:"path" doc:"Where it was made, relative to the project."`
	Reason   string    `json:"reason"`
	StoredAt string    `json:"stored_at" doc:"Where the person can read it now."`
	HeldAt   time.Time `json:"held_at"`
}

// HeldDecision puts a held file back, or deletes it.
type HeldDecision struct {
	Project string `json:"project" minLength:"1"`
	Path    string `json:"path" minLength:"1" doc:"The held file's path or id."`
	Answer  string `json:"answer" enum:"accept,drop"`
}
