package mounts

import "errors"

// Place says what an absolute path is.
func (g *Guard) Place(access Access, path string) (Place, error) {
	return Place{}, errors.ErrUnsupported
}

// A question is a path to judge that is not as the file system has it.
type question struct {
	path string
	// missing is a file that only its name speaks for.
	missing bool
	// written is a file that is about to hold content.
	written bool
	content []byte
}
