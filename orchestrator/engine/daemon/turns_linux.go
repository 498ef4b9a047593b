package daemon

import (
	"sync"

	"github.com/koloni-dev/koloni/internal/fault"
)

const noFence = "this kernel lacks Landlock (Linux 5.19 or later, with it turned on), so only one command that is not read-only runs at a time"

// unfenced is held by the one running command that has sockets, where package fence
// is of no use. Two could pass each other a way round their mounts.
var unfenced sync.Mutex

// takeTurn returns what ends the turn.
func takeTurn() (end func(), err error) {
	if !unfenced.TryLock() {
		return nil, fault.Unavailable.Errorf("%s on this engine; wait for the other command or stop it, or use the native engine", noFence)
	}
	return unfenced.Unlock, nil
}
