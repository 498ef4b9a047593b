// Package files reads, writes and searches a workspace's files on the host. It
// shows what a command would see, and no more.
//
// An action has two steps. The first resolves the path and says what it is,
// and the second, once permitted, opens exactly that path and follows no link.
package files

import (
	"context"
	"errors"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
)

// A Workspace is where file actions are done. Its methods change nothing, and
// tell nothing of a file that takes a card to read.
type Workspace struct {
	// Project is resolved. Tmp is the host's folder that commands see as /tmp.
	Project, Tmp string
	Guard        *mounts.Guard
	Access       mounts.Access
	// OutputBytes bounds the text in one result.
	OutputBytes int64
}

// A Job is an action that waits for permission.
type Job[T any] struct {
	// Place is what the action needs permission for. It is not Outside if the
	// Access grants it, or if it is in the workspace's /tmp.
	Place mounts.Place
	// Path is Place.Path, relative if it is in the project.
	Path string
	// Diff is nil unless the action writes.
	Diff func() string
	Do   func(context.Context) (T, error)
}

// ErrChanged means that a path or a file is no longer what was judged and shown.
var ErrChanged = errors.New("changed in the meantime")

// A Refusal is an action that no card can allow.
type Refusal struct{ wire.Reason }

func (r *Refusal) Error() string { return r.String() }
