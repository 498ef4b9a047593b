package daemon

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/overlay"
)

// A view is one overlay. A runtime may mount it anew for any container, and
// those that are made meanwhile share that mount. So they share a witness too.
type view struct {
	Layers
	source  string
	layer   *overlay.Layer
	release func()

	mu      sync.Mutex
	users   int
	witness *witness
}

func (s *space) findView(match func(*view) bool) *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.views {
		if match(v) {
			return v
		}
	}
	return nil
}

func (s *space) viewOf(dir string) *view {
	return s.findView(func(v *view) bool { return v.Lower == dir })
}

// viewAround returns the view that a mount's source lies in, or nil.
func (s *space) viewAround(source string) *view {
	return s.findView(func(v *view) bool { return pathkind.Within(source, v.source) })
}

func (s *space) CopyOnWrite(ctx context.Context, dir string) (string, error) {
	if hostos.IsMac() {
		return "", fault.Unavailable.Errorf("macOS has no copy-on-write views, and so no trial runs")
	}
	if err := s.enter(); err != nil {
		return "", err
	}
	defer s.busy.Done()
	ctx, cancel := s.bound(ctx)
	defer cancel()
	s.viewing.Lock()
	defer s.viewing.Unlock()
	if v := s.viewOf(dir); v != nil {
		if refresher, can := s.runtime.(Refresher); can {
			return v.source, s.blame(refresher.Refresh(ctx, v.source))
		}
		return v.source, nil
	}
	layer, err := overlay.Claim(s.dir, dir)
	if err != nil {
		return "", fmt.Errorf("make room for changes to %q: %w", dir, err)
	}
	v := &view{layer: layer, release: func() {}}
	if err := s.mount(ctx, v, dir); err != nil {
		v.close()
		return "", s.blame(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views = append(s.views, v)
	return v.source, nil
}

func (s *space) mount(ctx context.Context, v *view, dir string) error {
	layerDir, err := filepath.EvalSymlinks(v.layer.Dir)
	if err != nil {
		return err
	}
	v.Layers = Layers{Lower: dir, Upper: layerDir + "/upper", Work: layerDir + "/work", Owner: s.owner}
	if err := v.beginUse(); err != nil {
		return fmt.Errorf("show %q copy-on-write: %w", dir, err)
	}
	source, release, err := s.runtime.Overlay(ctx, v.Layers)
	if err == nil {
		v.source, v.release = source, release
	}
	if changed := v.endUse(); changed != nil {
		return changed
	}
	return err
}

// beginUse comes before anything that may mount the view.
func (v *view) beginUse() (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.users == 0 {
		if v.witness, err = newWitness(); err != nil {
			return err
		}
		if err := v.witness.expectFolder(v.Lower); err != nil {
			v.witness.close()
			return err
		}
	}
	v.users++
	return nil
}

// endUse fails if the view may show some other folder.
func (v *view) endUse() (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.witness.expectFolder(v.Lower) != nil || v.witness.sawChange() {
		err = changedError(v.Lower)
	}
	if v.users--; v.users == 0 {
		v.witness.close()
	}
	return err
}

func (v *view) close() {
	v.release()
	v.layer.Mounted.Close()
	v.layer.Release()
}

// Additions implements engine.Layered.
func (s *space) Additions(dir string) string {
	if v := s.viewOf(dir); v != nil {
		return v.Upper
	}
	return ""
}

// Changes implements engine.Layered.
func (s *space) Changes(ctx context.Context, dir string, report func(engine.Change)) error {
	return overlay.Changes(ctx, s.Additions(dir), dir, report)
}
