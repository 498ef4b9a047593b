package checkpoints

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Changed returns the files, outside git's own, that the workspace has changed since a time, sorted.
// What the person changed between its turns is left out.
func (s *Store) Changed(since time.Time) ([]string, error) {
	steps := map[string]step{}
	for list := s.saved.List; len(list) > 1; list = list[1:] {
		between := span{list[0], list[1]}
		if !between.isOwn() || between.to.TakenAt.Before(since) {
			continue
		}
		err := s.compare("", between.from.root(), between.to.root(), func(path string, from, to entry) {
			if earlier, seen := steps[path]; seen {
				from = earlier.from
			}
			steps[path] = step{from, to}
		})
		if err != nil {
			return nil, err
		}
	}
	isFile := func(e entry) bool { return e.exists() && e.kind() != folderType }
	maps.DeleteFunc(steps, func(path string, whole step) bool {
		return strings.HasPrefix(path, ".git/") || whole.from.equal(whole.to) || !isFile(whole.from) && !isFile(whole.to)
	})
	return slices.Sorted(maps.Keys(steps)), nil
}
