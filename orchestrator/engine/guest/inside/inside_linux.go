// Package inside is koloni's binary as process 1 of a daemon's container.
//
// It takes the process over in an init function, before many of the packages
// that the rest of koloni needs have started. Keep its imports few.
package inside

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != link.Path {
		return
	}
	var err error
	switch os.Args[1] {
	case link.InitRole:
		err = runInit()
	case link.AnchorRole:
		err = runAnchor()
	default:
		return
	}
	fmt.Fprintf(os.Stderr, "koloni's %s: %v\n", os.Args[1], err)
	unix.Exit(1)
}

// stdio is the guest's end of the link.
type stdio struct {
	in, out *os.File
	// unheard ends a guest whose input never will: a Docker that is killed as it starts a container forgets it.
	unheard *time.Timer
}

func connect() *link.Link {
	return link.Guest(stdio{rawfd.Pollable(0), rawfd.Pollable(1), time.AfterFunc(link.FirstWordWait, func() { unix.Exit(0) })})
}

// Read exits at the end of input, whatever else is under way. The kernel then kills the rest of the container.
func (s stdio) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	if err != nil {
		unix.Exit(0)
	}
	s.unheard.Stop()
	return n, nil
}

func (s stdio) Write(p []byte) (int, error) { return s.out.Write(p) }
func (s stdio) Close() error                { return errors.Join(s.in.Close(), s.out.Close()) }
