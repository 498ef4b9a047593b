// Package haul brings an agent's work out of its clone, into the quarantine. A
// script in a container prints it, and nothing that it prints is trusted.
package haul

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

//go:embed out.bash
var script string

// The script's own statuses.
const (
	statusBroken = 3
	statusNoGit  = 127
)

// Incoming is work that has come out, and is not yet kept. A Branch has one at a time.
type Incoming struct {
	Tip string
	// Known are the commits whose objects were there before.
	Known []string
	// Repo is the quarantine, with the new objects in a folder of their own.
	Repo git.Repo
	// Left says what is in the clone and cannot come out, each with the next step. It quotes the agent's names.
	Left []string

	branch *branches.Branch
}

// Out commits what the agent has left, unless commitMessage is empty, and brings out its HEAD.
func Out(ctx context.Context, b *branches.Branch, inside branches.Inside, commitMessage string) (*Incoming, error) {
	known := slices.DeleteFunc(append([]string{b.Tip, b.Merged, b.Base, b.Start}, b.Taken...), func(commit string) bool { return commit == "" })
	slices.Sort(known)
	in := &Incoming{Tip: b.Tip, Known: slices.Compact(known), Repo: b.Quarantine(), branch: b}
	if err := Clean(b); err != nil {
		return nil, err
	}
	args := append([]string{commitMessage, branches.LentPath, cmp.Or(b.Base, b.Start), b.Tip}, in.Known...)
	err := Read(ctx, inside, script, args, func(printed io.Reader) error { return in.receive(ctx, printed) })
	if err != nil {
		in.Drop()
		return nil, explain(err, b.Name)
	}
	return in, nil
}

// Read runs a script while read takes what it prints. If one of them fails, the other is stopped.
func Read(ctx context.Context, inside branches.Inside, script string, args []string, read func(io.Reader) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	printed, stdout := io.Pipe()
	ended := make(chan error)
	go func() {
		err := inside(ctx, script, args, nil, stdout)
		if err != nil {
			stop(err)
		}
		stdout.CloseWithError(err)
		ended <- err
	}()
	err := read(printed)
	if err != nil {
		stop(err)
	}
	printed.Close()
	if cmp.Or(<-ended, err) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func explain(err error, name string) error {
	failed, isScript := errors.AsType[*branches.ScriptError](err)
	switch {
	case fault.ClassOf(err) == "" && fault.IsDiskFull(err):
		return fault.ExplainFullDisk(err)
	case isScript && failed.Status == statusBroken:
		return fault.Conflict.Errorf("the .git of the workspace %s is gone or broken, so no work can come out, though its files are untouched; mend it there, or go back with koloni undo %[1]s", name)
	case isScript && failed.Status == statusNoGit:
		return fault.Unavailable.Errorf("the workspace %s lacks a program that brings its work out; it needs git, grep and coreutils. %s", name, failed.Stderr)
	case isScript:
		return fault.Conflict.Errorf("%w; mend that with koloni run -w %s, or go back with koloni undo %[2]s", err, name)
	}
	return err
}

func folder(b *branches.Branch) string { return filepath.Join(b.Dir, "incoming") }

// Dir is the folder that Drop deletes. It exists if Tip is new.
func (in *Incoming) Dir() string { return folder(in.branch) }

// LFS is the folder of the new LFS objects, laid out as lfs/objects is. It may not exist.
func (in *Incoming) LFS() string { return filepath.Join(in.Dir(), "lfs", "objects") }

// Accept moves the objects into the quarantine, and saves the Branch with its new Tip.
func (in *Incoming) Accept(context.Context) error {
	from, to := folder(in.branch), in.branch.Quarantine().Dir
	var files []string
	for _, pattern := range []string{"lfs/objects/*/*/*", "objects/pack/*.pack", "objects/pack/*.idx"} { // git sees a pack once it has an index
		found, _ := fs.Glob(os.DirFS(from), pattern)
		files = append(files, found...)
	}
	for _, file := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(to, file)), 0o700); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(from, file), filepath.Join(to, file)); err != nil {
			return err
		}
	}
	in.Drop()
	in.Repo, in.branch.Tip = in.branch.Quarantine(), in.Tip
	return in.branch.Save()
}

// Drop deletes what was not accepted.
func (in *Incoming) Drop() {
	_ = Clean(in.branch) // the next Out tries again
}

// Clean deletes what has come out of b and was not accepted, also before a crash.
func Clean(b *branches.Branch) error {
	// When git fast-import fails on such work, it leaves a report that quotes its paths.
	quarantine := b.Quarantine().Dir
	reports, _ := fs.Glob(os.DirFS(quarantine), "fast_import_crash_*")
	err := os.RemoveAll(folder(b))
	for _, name := range reports {
		err = cmp.Or(err, os.Remove(filepath.Join(quarantine, name)))
	}
	return err
}
