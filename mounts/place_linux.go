package mounts

import "errors"

// Place says what an absolute path is.
func (g *Guard) Place(access Access, path string) (Place, error) {
	return Place{}, errors.ErrUnsupported
}
