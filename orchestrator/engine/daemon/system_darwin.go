package daemon

import (
	"errors"
)

func newWitness() (*witness, error)      { return nil, nil }
func (*witness) watch(int, string) error { return nil }
func (*witness) sawChange() bool         { return false }

// A link is one of the host's that a command must not change. Only a project in place has those.
type link struct{ path, target string }

var errNoLinks = errors.New("macOS has no protected links")

func (link) restore(int, string) error { return errNoLinks }

func keepLinks(links []link, _ string, _ func()) (restore func() error, err error) {
	if len(links) > 0 {
		return nil, errNoLinks
	}
	return func() error { return nil }, nil
}
