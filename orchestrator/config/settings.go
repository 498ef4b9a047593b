package config

import (
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
)

// LeastPids is the lowest limit on processes, which counts koloni's own one.
const LeastPids = 2

// MostWarm is the highest Warm.
const MostWarm = 16

// Settings are the person's choices, and a project's on top of them, with
// defaults filled in. They are shared, so callers must not change them.
type Settings struct {
	Engine, Image string
	Docker        struct{ Host string }
	Containerd    struct{ Address, Runtime string }
	Port          int
	Warm          int // containers that a controller keeps ready, of each kind
	Cache         []string
	// Read and Write are absolute, or relative to the project.
	Read, Write []string
	// Env holds NAME, which passes the caller's value, or NAME=VALUE.
	Env []string
	// Net, Send and Tunnel hold what hosts.ParsePattern takes, and Net presets too.
	Net, Send, Tunnel []string
	// Service holds what hosts.ParseService takes.
	Service []string
	Publish []int
	Network Network
	Secrets []Secret
	Limits  Limits
	Load    Load
	Record  Record
	Paths   Paths
	// Level is that of a workspace that names none.
	Level wire.Level
	// MostLevel is a project's ceiling for all its workspaces, or "".
	MostLevel wire.Level
	// DeletesAllowed lets file deletions in a branch workspace run at full-auto.
	DeletesAllowed bool
	Rules          []Rule
	Hooks          Hooks
	Approvers      Approvers
	Workspace      Workspace
	Merge          Merge
	// Servers are other people's MCP servers, by name.
	Servers map[string]Server
	// Triggers are only ever the person's own.
	Triggers []Trigger
	// Untrusted holds what the project's file would loosen, and does not for
	// want of trust. Each is key = value, and safe to show.
	Untrusted []string
}

// Network says how koloni itself reaches hosts.
type Network struct {
	CAFiles []string // absolute
	// Proxy may hold a password, so it must not be shown.
	Proxy string
}

// A Secret is a standing one: where its value comes from, and never the value.
type Secret struct {
	Name string
	// Host is what hosts.ParsePattern takes, or "" for a secret given by value.
	Host string
	// Exactly one of Variable and Command is set.
	Variable string
	Command  *Program
	// Ask lends it only on a yes or a flag, and not to every turn.
	Ask bool
}

// Workspace says what a new branch workspace needs.
type Workspace struct {
	// Include holds ignored paths that come along, clean and relative to the project.
	Include []string
	// Setup holds shell lines to run first, with Grants and Env.
	Setup  []string
	Grants wire.Grants
	// Env is like the Settings' own.
	Env []string
}

// Merge holds the project's own checks, as shell lines.
type Merge struct{ Checks []string }

// Limits bound each command and turn.
type Limits struct {
	Timeout, Turn    time.Duration
	Card             time.Duration // how long a card waits for an answer
	MemoryBytes      int64         // 0 is half the machine's
	Pids             int64
	OutputBytes      int64 // kept of each stream
	DiskReserveBytes int64
}

// Record bounds the history that is kept.
type Record struct {
	Age   time.Duration
	Bytes int64
}

// Load bounds the actions of all workspaces together.
type Load struct {
	Running, Queued int
	Wait            time.Duration // for a place
	Cards           int           // that one workspace may have waiting
}

// Memory returns the bytes that one command may use.
func (l Limits) Memory() int64 { return orHalfTheMachine(l.MemoryBytes) }

func orHalfTheMachine(memoryBytes int64) int64 {
	if memoryBytes != 0 {
		return memoryBytes
	}
	return hostos.MemoryBytes() / 2
}

// Paths add to, or exempt from, the built-in kinds of path.
type Paths struct {
	Secret, Steering, Exempt []string // doublestar patterns
	Blocked                  []string // absolute
}

// A Rule lets the commands that it matches run without a card, or refuses them.
type Rule struct {
	Effect  wire.RuleEffect
	Pattern rule.Pattern
	File    string
}

// Hooks run on the host before and after each action.
type Hooks struct{ Pre, Post []Program }

// A Program is one that koloni runs on the host.
type Program struct {
	Command []string
	// Timeout is 0 for an approver that may take as long as its card waits.
	Timeout time.Duration
	// Actions are those that it runs for. None means all.
	Actions []wire.ActionKind
}

// Approvers answer cards, beside the person. Each is nil if it is off.
type Approvers struct {
	Hook       *Program
	Phone      *Phone
	Classifier *Classifier
}

// Phone is a topic on an ntfy server. Server has no slash at its end.
type Phone struct{ Server, Topic, TokenEnv string }

// Classifier is a model behind an OpenAI-compatible API.
type Classifier struct {
	// URL is a base such as https://host/v1, with no slash at its end.
	URL, Model, KeyEnv string
	Timeout            time.Duration
}

// Defaults returns the settings that apply without a file.
func Defaults() *Settings {
	return &Settings{
		Engine: wire.EngineAuto,
		Warm:   4,
		Image:  wire.HostImage,
		Port:   7433,
		Level:  wire.LevelAsk,
		Load:   Load{Running: 512, Queued: 2048, Wait: 10 * time.Minute, Cards: 64},
		Record: Record{Age: 90 * day, Bytes: 2 << 30},
		Limits: Limits{
			Timeout:          10 * time.Minute,
			Turn:             2 * time.Hour,
			Card:             10 * time.Minute,
			Pids:             4096,
			OutputBytes:      256 << 10,
			DiskReserveBytes: 512 << 20,
		},
	}
}
