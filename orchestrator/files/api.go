package files

import (
	"errors"

	"github.com/koloni-dev/koloni/api/wire"
)

func (w Workspace) Read(wire.ReadFile) (*Job[wire.FileContent], error) {
	return nil, errors.ErrUnsupported
}
func (w Workspace) Write(wire.WriteFile) (*Job[wire.FileChange], error) {
	return nil, errors.ErrUnsupported
}
func (w Workspace) Edit(wire.EditFile) (*Job[wire.FileChange], error) {
	return nil, errors.ErrUnsupported
}
func (w Workspace) Glob(wire.GlobFiles) (*Job[wire.FilePaths], error) {
	return nil, errors.ErrUnsupported
}
func (w Workspace) Search(wire.SearchFiles) (*Job[wire.FileMatches], error) {
	return nil, errors.ErrUnsupported
}
func (w Workspace) List(wire.ListFiles) (*Job[wire.FileEntries], error) {
	return nil, errors.ErrUnsupported
}
