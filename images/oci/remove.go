package oci

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// Remove takes a name from an image. If that was its last name, or ref is a digest, it deletes the
// image and the layers that no other has. That is a fault.Conflict while the image is held, or if inUse says so.
func (s *Store) Remove(ref string, inUse func(digest string) bool) error {
	return s.locked(context.Background(), func(names map[string]string) error {
		image, name, err := s.find(ref, names)
		if err != nil {
			return err
		}
		if name != "" && len(image.Names) > 1 {
			delete(names, name)
			return nil
		}
		if inUse(image.Digest) {
			return fault.Conflict.Errorf("a workspace is pinned to the image %s; discard that workspace first", ref)
		}
		// The files go before the names, which on a full disk could not be written.
		if err := s.slot(imagesDir, image.Digest).remove(false); errors.Is(err, filelock.ErrHeld) {
			return fault.Conflict.Errorf("the image %s is in use by a command or a pull; try again when that has ended", ref)
		} else if err != nil {
			return err
		}
		_, err = s.sweep(names, func(Image) bool { return true }, false)
		return err
	})
}

// Garbage is what Collect found.
type Garbage struct {
	Images    []Image // with no name, and not in use
	Leftovers int     // layers that no image has, and what was cut short
}

// Collect deletes the garbage, or with dryRun only lists it.
func (s *Store) Collect(ctx context.Context, inUse func(digest string) bool, dryRun bool) (found Garbage, err error) {
	if _, err := os.Lstat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	err = s.locked(ctx, func(names map[string]string) (err error) {
		found, err = s.sweep(names, func(image Image) bool { return len(image.Names) > 0 || inUse(image.Digest) }, dryRun)
		return err
	})
	return found, err
}

// sweep deletes all that is neither held nor part of an image to keep. It needs the store's lock:
// a pull holds its layers until it has had that lock, so none of them is missed.
func (s *Store) sweep(names map[string]string, keep func(Image) bool, dryRun bool) (found Garbage, err error) {
	needed := map[string]bool{}
	for _, kind := range []string{imagesDir, layersDir, importsDir} {
		ids, listErr := s.slots(kind)
		if listErr != nil {
			return found, listErr
		}
		for _, id := range ids {
			var image Image
			var layers []string
			if kind == imagesDir {
				// With no record to read, it is a leftover.
				if image, layers, err = s.image(digestPrefix+id, names); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return found, err
				}
			}
			if err = filelock.ErrHeld; !needed[id] && (image.Digest == "" || !keep(image)) {
				err = s.slot(kind, id).remove(dryRun)
			}
			switch {
			case errors.Is(err, filelock.ErrHeld):
				for _, layer := range layers {
					needed[layer] = true
				}
			case err != nil:
				return found, err
			case image.Digest != "":
				found.Images = append(found.Images, image)
			default:
				found.Leftovers++
			}
		}
	}
	if !dryRun {
		maps.DeleteFunc(names, func(_, digest string) bool { return !s.slot(imagesDir, digest).whole() })
		drafts, _ := fs.Glob(os.DirFS(s.dir), "."+namesFile+"*")
		for _, draft := range drafts {
			_ = os.Remove(filepath.Join(s.dir, draft)) // it is small
		}
	}
	return found, nil
}
