package checkpoints

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
)

var errConflict = errors.New("it was also changed outside the workspace's turns, and the two changes conflict")

// merge returns base with the changes of both ours and theirs.
func (s *Store) merge(ctx context.Context, base, ours, theirs entry) (merged entry, err error) {
	if !base.exists() && ours.isOpen() && theirs.isOpen() {
		return ours, nil
	}
	if base.kind() != ours.kind() || base.kind() != theirs.kind() {
		// A folder that is to go, goes only if it is empty.
		if base.isOpen() && ours.isOpen() && !theirs.exists() {
			return theirs, nil
		}
		return ours, errConflict
	}
	switch {
	case theirs.sum == base.sum || theirs.sum == ours.sum:
		merged = ours
	case ours.sum == base.sum:
		merged = theirs
	case ours.kind() != unix.S_IFREG:
		return ours, errConflict
	default:
		content, err := s.mergeLines(ctx, ours, base, theirs)
		if err != nil {
			return ours, err
		}
		merged = entry{name: ours.name, sum: sumOf(content), steers: base.steers && ours.steers && theirs.steers}
		if merged.extent, err = s.put(content); err != nil {
			return ours, err
		}
	}
	// Each bit is ours, unless only theirs has changed.
	merged.mode = base.mode ^ ((base.mode ^ ours.mode) | (base.mode ^ theirs.mode))
	return merged, nil
}

// mergeLines takes ours, base and theirs. Git sees only copies that have no name.
func (s *Store) mergeLines(ctx context.Context, versions ...entry) ([]byte, error) {
	if s.folder.Git.Path == "" {
		return nil, fmt.Errorf("%w, or may: merging by lines needs git", errConflict)
	}
	cmd := s.folder.Git.Command(ctx, "merge-file", "--stdout", "--quiet", hostos.Descriptors+"3", hostos.Descriptors+"4", hostos.Descriptors+"5")
	for _, version := range versions {
		content, err := s.read(ctx, version)
		if err != nil {
			return nil, err
		}
		file, err := hostos.NamelessFile()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if _, err := file.WriteAt(content, 0); err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	merged, err := cmd.Output()
	if err != nil && cmd.ProcessState != nil && cmd.ProcessState.Exited() {
		return nil, errConflict // or the file is binary
	}
	return merged, err
}
