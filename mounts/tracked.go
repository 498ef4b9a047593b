package mounts

import (
	"path/filepath"
	"slices"
	"strings"
)

// TrackedSteering lists the steering files and folders that a checkout in the
// repository at top may have to change. It leaves out links, and koloni's own.
func (g *Guard) TrackedSteering(top string) (places []Place) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.settle(true)
	defer g.ignores.Forget()
	for _, e := range g.trees[g.projectKey()].entries {
		isPlain := e.kind == steering && !e.inherited && !e.repository && !e.alias && (e.IsDir() || e.IsRegular())
		if isPlain && isBelow(e.path, top) && !strings.EqualFold(filepath.Base(e.path), ".koloni") && g.ignores.MayTrack(top, e.path) {
			places = append(places, Place{Path: e.path, Kind: Steering, Exists: true, IsDir: e.IsDir()})
		}
	}
	slices.SortFunc(places, func(a, b Place) int { return comparePaths(a.Path, b.Path) })
	return places
}
