package native

import (
	"net"

	"github.com/koloni-dev/koloni/orchestrator/engine/netns"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

func (c *container) Made(accepted net.Conn) bool {
	ours, ok := accepted.(*netns.Conn)
	if !ok || !c.started.Load() || c.emptied.Load() {
		return false
	}
	// A command decides how many connections come at once, and how long a search
	// takes. Each would hold descriptors, a thread and a place in the keeper's queue.
	c.searching.Lock()
	defer c.searching.Unlock()
	inode := ours.PeerInode()
	if inode == 0 {
		return false
	}
	root, err := c.openRoot()
	if err != nil {
		return false
	}
	defer root.Close()
	return program.HoldsSocket(root, inode)
}
