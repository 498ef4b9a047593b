package mounts

import (
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A PlaceKind is what a path is. A greater one is guarded more closely.
type PlaceKind uint8

// The kinds.
const (
	Ordinary PlaceKind = iota
	// Instructions are AGENTS.md and its like, where nothing else makes them steering.
	Instructions
	Steering
	Secret
	// Blocked is what nothing opens: a blocked place, a socket or pipe of the
	// host, or a folder that could not be checked.
	Blocked
)

// KindOf returns what a path's name alone makes it.
func KindOf(match pathkind.Match) PlaceKind {
	switch {
	case match.Kind == pathkind.Ordinary:
		return Ordinary
	case match.Kind == pathkind.Secret:
		return Secret
	case match.Instructions:
		return Instructions
	}
	return Steering
}

// A Place is a path, as the mounts judge it.
type Place struct {
	// Path is absolute, with its links resolved.
	Path string
	Kind PlaceKind
	// Rule is what matched.
	Rule string
	// Outside says that it is not in the project.
	Outside bool
	// Mounted says that it lies in the project, its git folder, or a Read or
	// Write path, and MountedWritable that commands can write there.
	Mounted, MountedWritable bool
	Exists, IsDir            bool
	// ID is the file that was judged.
	ID nofollow.ID
	// Readable and Writable say what a command with the Access can already do.
	Readable, Writable bool
	// NeverWritten is why its name must not be written, or "".
	NeverWritten string
	// LeadsOut is a link on the way that leaves the folder in which a command
	// could have made it, or "".
	LeadsOut string
	// Reveals says that a secret file would cease to be one by what is written.
	Reveals bool
	// StandIn is what commands see instead, or "": a git config without its
	// credentials, or the stand-in of a .env file. Readable is then true of that alone.
	StandIn string

	// The rest is set only by a Clone.

	// Host is where the file really is, unless that is Path. It is "" for a missing one that is Layered.
	Host string
	// Layered says that it lies in a copy-on-write folder, which only commands can write.
	Layered bool
	// LeftOut says that the person has a secret file here, and the clone has none
	// of its own. Shadows says that it has one, which commands see instead.
	LeftOut, Shadows bool
}
