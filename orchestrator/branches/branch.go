// Package branches keeps what koloni knows of a branch workspace: its folders,
// and the state that outlasts a restart. The packages below it do the work.
//
//	tree/            the agent's clone, whose .git the host never runs git in
//	lent/            the person's objects and the base commit's, read-only inside
//	quarantine.git/  koloni's own repository, which takes the agent's work as packs
//	branch.json      the State
package branches

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// LentPath is where commands see the lent folder.
const LentPath = "/var/lib/koloni/git"

const (
	stateName    = "branch.json"
	stateVersion = 1
)

// State is what is stored. A commit is its full id, or "" for none.
type State struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Project string `json:"project"`
	// Target is the person's ref that the work is for, such as refs/heads/main, or HEAD if that was detached.
	Target string `json:"target"`
	// Pinned says that the work stays on Start, wherever Target moves, and that the Branch does not outlast its process.
	Pinned bool `json:"pinned,omitempty"`
	// Start is the person's commit that the work rests on, and Base the one on
	// top of it that holds their uncommitted work, and never merges.
	Start string `json:"start,omitempty"`
	Base  string `json:"base,omitempty"`
	// Tip is the agent's HEAD as it last came out, and at first Base or Start.
	// Merged is the Tip as it was last merged or kept.
	Tip    string `json:"tip,omitempty"`
	Merged string `json:"merged,omitempty"`
	// Result is the project's commit that Merged became.
	Result string `json:"result,omitempty"`
	// Landed holds each Tip that was merged into the target, oldest first, and LandedBase the Base if that went along.
	Landed     []string `json:"landed,omitempty"`
	LandedBase string   `json:"landed_base,omitempty"`
	// Kept is the commit that koloni last left as the project's branch koloni/NAME, and KeptTip the Tip that it was made from.
	Kept    string `json:"kept,omitempty"`
	KeptTip string `json:"kept_tip,omitempty"`
	// Taken holds the target's commits that an update offered to the clone, each followed by its bridge
	// if it has one, oldest first. Like Start and Base, they are not the agent's work.
	Taken []string `json:"taken,omitempty"`
	// Parent is the id of the workspace that a child merges into.
	Parent string `json:"parent,omitempty"`
	// Pushed holds the commits that koloni pushed for a pull request, and so may replace.
	Pushed []string `json:"pushed,omitempty"`
	// Stale says that commands may have run since Tip came out.
	Stale bool `json:"stale,omitempty"`
	// Dependencies are the project's ignored folders that commands see copy-on-write, relative to it.
	Dependencies []string `json:"dependencies,omitempty"`
	// Included are the ignored files that were copied, and Hidden the tracked ones that were left out.
	Included []string `json:"included,omitempty"`
	Hidden   []string `json:"hidden,omitempty"`
	// SetUp says that the settings' setup has run.
	SetUp bool `json:"set_up,omitempty"`
	// Accepted holds the ids of the findings that the person said yes to.
	Accepted []string `json:"accepted,omitempty"`
	// Exposed lists the turns that hold a secret by value, with spaces between, each until its scan has ended.
	Exposed string      `json:"exposed,omitempty"`
	Block   *wire.Block `json:"block,omitempty"`
}

// A Branch is one workspace's folders. Only one who holds its lock may change it.
type Branch struct {
	Dir string
	Git git.Program
	State
}

// Load reads the Branch in dir.
func Load(dir string, program git.Program) (*Branch, error) {
	b := &Branch{Dir: dir, Git: program}
	text, err := os.ReadFile(filepath.Join(dir, stateName))
	if err == nil {
		err = json.Unmarshal(text, &b.State)
	}
	if err == nil && b.Version != stateVersion {
		err = fmt.Errorf("it is of version %d, which takes a newer koloni", b.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("read the branch workspace in %s: %w", dir, err)
	}
	return b, nil
}

// Save stores the State, whole or not at all.
func (b *Branch) Save() error {
	b.Version = stateVersion
	text, err := json.Marshal(b.State)
	if err != nil {
		return err
	}
	if b.Pinned { // which a crash makes garbage, so that it need not wait for the disk
		return os.WriteFile(filepath.Join(b.Dir, stateName), text, 0o600)
	}
	return renameio.WriteFile(filepath.Join(b.Dir, stateName), text, 0o600, renameio.WithTempDir(b.Dir))
}

// Ref is the name of the agent's branch, and of the one that a kept branch gets in the project.
func (s State) Ref() string { return "refs/heads/koloni/" + s.Name }

// Tree is the host's folder that commands see at the project's path.
func (b *Branch) Tree() string { return filepath.Join(b.Dir, "tree") }

// Lent is the host's folder that commands see at LentPath. Its objects folder is
// an alternate of the agent's repository and of the quarantine.
func (b *Branch) Lent() string { return filepath.Join(b.Dir, "lent") }

// Quarantine is koloni's own repository.
func (b *Branch) Quarantine() git.Repo { return b.Git.At(filepath.Join(b.Dir, "quarantine.git")) }

// Inside runs a bash script of koloni's in a new container of the workspace, in
// the project's folder, with no network and no secret. The agent's git settings
// can steer it, so all that it prints is hostile. The error for a status other
// than 0 is a *ScriptError. Either stream may be nil.
type Inside func(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error

// A ScriptError is a script that failed.
type ScriptError struct {
	Status int
	// Stderr is its end, masked.
	Stderr string
}

func (e *ScriptError) Error() string {
	return fmt.Sprintf("git in the workspace ended with the status %d: %s", e.Status, e.Stderr)
}
