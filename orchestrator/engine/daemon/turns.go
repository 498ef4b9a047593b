package daemon

import (
	"sync"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	noFence       = "this kernel lacks Landlock (Linux 6.2 or later, with it turned on), so only one command that is not read-only runs at a time"
	noSocketFence = "this kernel's Landlock cannot shut sockets, so a command that is not read-only runs alone if a socket or a folder is hidden from it"
)

// turns is held by each running command that has sockets. Two could pass each other a way
// round their mounts, so one whose mounts package fence cannot stand in for holds it alone.
var turns sync.RWMutex

// takeTurn returns what ends the turn. lack says why some commands run alone.
func takeTurn(alone bool, lack string) (end func(), err error) {
	switch {
	case alone && turns.TryLock():
		return turns.Unlock, nil
	case !alone && turns.TryRLock():
		return turns.RUnlock, nil
	}
	return nil, fault.Unavailable.Errorf("%s on this engine; wait for the other command or stop it, or use the native engine", lack)
}
