package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// parallelLayers is how many layers one image reads at once.
const parallelLayers = 4

// Progress counts the bytes of the layers that the store did not have.
type Progress struct{ Done, Total int64 }

// add makes an image, unless the store has it, and gives it a name.
func (s *Store) add(ctx context.Context, name string, r recipe, report func(Progress)) (image Image, err error) {
	at := s.slot(imagesDir, r.digest)
	var layers []slot
	for _, id := range r.config.RootFS.DiffIDs {
		layers = append(layers, s.slot(layersDir, id))
	}
	for _, held := range append(layers, at) {
		release, err := held.hold(ctx)
		if err != nil {
			return Image{}, err
		}
		defer held.leave(release)
	}
	if !at.whole() {
		if err := s.fillLayers(ctx, r, layers, report); err != nil {
			return Image{}, err
		}
	}
	if err := at.fill(ctx, func(root string) ([]byte, error) { return s.assemble(ctx, r.config, layers, root) }); err != nil {
		return Image{}, err
	}
	err = s.locked(ctx, func(names map[string]string) (err error) {
		names[name] = r.digest
		image, _, err = s.image(r.digest, names)
		return err
	})
	return image, err
}

// leave releases a slot, and takes it away if it came to nothing. A whole layer stays for the next try.
func (s slot) leave(release func()) {
	release()
	if unlock, err := s.lock(filelock.Exclusive); err == nil {
		if !s.whole() {
			_ = os.RemoveAll(string(s)) // or else a sweep does
		}
		unlock()
	}
}

func (s *Store) fillLayers(ctx context.Context, r recipe, layers []slot, report func(Progress)) error {
	var missing []int
	meter := &progressMeter{report: report}
	for i, layer := range layers {
		if !layer.whole() && slices.Index(layers, layer) == i {
			missing, meter.Total = append(missing, i), meter.Total+r.layers[i].size
		}
	}
	// The largest first, so that none is left to run alone.
	slices.SortStableFunc(missing, func(a, b int) int { return cmp.Compare(r.layers[b].size, r.layers[a].size) })
	b := &budget{limits: s.limits}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	for _, i := range missing {
		group.Go(func() error {
			return layers[i].fill(ctx, func(dir string) ([]byte, error) {
				content, err := r.layers[i].open(ctx)
				if err != nil {
					return nil, err
				}
				defer content.Close()
				entries, diffID, err := unpack(ctx, io.TeeReader(content, meter), dir, b)
				if err != nil {
					return nil, err
				} else if want := r.config.RootFS.DiffIDs[i]; diffID != want {
					return nil, mismatch(want)
				}
				return encodeEntries(entries)
			})
		})
	}
	defer meter.end()
	return group.Wait()
}

type progressMeter struct {
	sync.Mutex
	Progress
	report func(Progress)
}

func (m *progressMeter) Write(p []byte) (int, error) {
	m.Lock()
	defer m.Unlock()
	if m.Done += int64(len(p)); m.report != nil {
		m.report(m.Progress)
	}
	return len(p), nil
}

// end silences a read that outlives its layer's failure.
func (m *progressMeter) end() {
	m.Lock()
	defer m.Unlock()
	m.report = nil
}

// encodeEntries avoids JSON, which would damage a path that is not UTF-8.
func encodeEntries(entries []entry) ([]byte, error) {
	var record bytes.Buffer
	err := gob.NewEncoder(&record).Encode(entries)
	return record.Bytes(), err
}

func (s slot) entries() (entries []entry, err error) {
	record, err := os.ReadFile(s.record())
	if err != nil {
		return nil, err
	}
	if err := gob.NewDecoder(bytes.NewReader(record)).Decode(&entries); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): delete it, and try again", s.record(), err)
	}
	return entries, nil
}

// assemble writes the root of an image whose layers are whole, and returns its record.
func (s *Store) assemble(ctx context.Context, c config, layers []slot, root string) ([]byte, error) {
	record := imageRecord{Env: c.Config.Env, Created: c.Created}
	// Layers that were here already count as well.
	listed, merged := &budget{limits: s.limits}, newTree(&budget{limits: s.limits})
	var folders []string
	for i, layer := range layers {
		entries, err := layer.entries()
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if err := listed.spend(e); err != nil {
				return nil, err
			}
		}
		if err := merged.apply(i, entries); err != nil {
			return nil, err
		}
		folders, record.Layers = append(folders, layer.data()), append(record.Layers, strings.TrimPrefix(c.RootFS.DiffIDs[i], digestPrefix))
	}
	var err error
	if record.Size, err = writeRoot(ctx, merged, folders, root); err != nil {
		return nil, err
	}
	return json.Marshal(record)
}

// failed says what could not be done.
func (s *Store) failed(verb, what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		err = fault.Unavailable.Errorf("the disk of %s is full; make room, as with `koloni gc` or `koloni images rm`, and try again", s.dir)
	}
	return fmt.Errorf("cannot %s %s: %w", verb, what, err)
}
