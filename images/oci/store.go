// Package oci keeps images from registries and from files, unpacked and ready to mount.
// It needs no root and no daemon, and any number of processes may share a store.
//
//	names.json        each name's digest
//	images/DIGEST/    a slot whose data is the root filesystem, made of hard links into the layers
//	layers/DIFF_ID/   a slot whose data is a layer's regular files, by number
//	imports/RANDOM/   a slot for a file that is being read
//
// No path from an archive is given to the kernel. A layer's paths are only listed, the lists
// are merged in memory, and the result is written one name at a time into new folders.
package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// A Store is a folder of images.
type Store struct {
	dir    string
	limits limits
}

// Open returns the store in dir. It touches nothing.
func Open(dir string) *Store {
	return &Store{dir: dir, limits: limits{bytes: MaxBytes, entries: MaxEntries, text: MaxPathText}}
}

// In returns the store that koloni keeps in its cache folder.
func In(cacheDir string) *Store { return Open(filepath.Join(cacheDir, "images", "oci")) }

// An Image is one that is in the store.
type Image struct {
	Names  []string // such as alpine:3; none once its tag has moved on
	Digest string   // sha256:…
	// Rootfs is the person's, and never changes. Mount it only read-only, since it shares its files
	// with other images. Its symbolic links may point anywhere: on the host, do not follow them.
	Rootfs  string
	Env     []string
	Size    int64     // of its files, unpacked
	Created time.Time // zero if it does not say
}

// imageRecord is the record of an image's slot.
type imageRecord struct {
	Env     []string  `json:"env"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
	Layers  []string  `json:"layers"` // their slots' names
}

const (
	imagesDir  = "images"
	layersDir  = "layers"
	importsDir = "imports"
	namesFile  = "names.json"
)

func (s *Store) slot(kind, id string) slot {
	return slot(filepath.Join(s.dir, kind, strings.TrimPrefix(id, digestPrefix)))
}

// slots lists the names of one kind's slots, whole or not.
func (s *Store) slots(kind string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, kind))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name()
	}
	return ids, err
}

// Find returns an image by its name, its digest or the first 12 or more digits of that.
// Where ref has both a name and a digest, the digest decides. It uses no network.
func (s *Store) Find(ref string) (Image, error) {
	names, err := s.names()
	if err != nil {
		return Image{}, err
	}
	image, _, err := s.find(ref, names)
	return image, err
}

// Hold is Find, and keeps the image from being removed until release is called or this process ends.
func (s *Store) Hold(ref string) (image Image, release func(), err error) {
	if image, err = s.Find(ref); err != nil {
		return Image{}, nil, err
	}
	at := s.slot(imagesDir, image.Digest)
	if release, err = at.hold(context.Background()); err == nil && !at.whole() {
		release()
		return Image{}, nil, notHere(ref)
	}
	return image, release, err
}

// find also returns the name by which it found the image, if it was by one.
func (s *Store) find(ref string, names map[string]string) (image Image, name string, err error) {
	digest, _ := digestIn(ref)
	if digest == "" {
		if name, err = canonical(ref); err != nil {
			return Image{}, "", err
		}
		if digest = names[name]; digest == "" {
			name, digest = "", s.byPrefix(ref)
		}
	}
	if digest == "" {
		return Image{}, "", notHere(ref)
	}
	if image, _, err = s.image(digest, names); errors.Is(err, fs.ErrNotExist) {
		err = notHere(ref)
	}
	return image, name, err
}

// byPrefix returns the one digest that starts so, or "".
func (s *Store) byPrefix(ref string) string {
	prefix := strings.TrimPrefix(ref, digestPrefix)
	if len(prefix) < shortDigits {
		return ""
	}
	ids, _ := s.slots(imagesDir) // then there is none
	if ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, prefix) }); len(ids) != 1 {
		return ""
	}
	return digestPrefix + ids[0]
}

func notHere(ref string) error {
	return fault.NotFound.Errorf("there is no image %.300q on this machine; `koloni images list` shows those that are, and `koloni images pull` gets one", ref)
}

func (s *Store) image(digest string, names map[string]string) (image Image, layers []string, err error) {
	at := s.slot(imagesDir, digest)
	var record imageRecord
	if err := readJSON(at.record(), &record); err != nil {
		return Image{}, nil, err
	}
	image = Image{Digest: digest, Rootfs: at.data(), Env: record.Env, Size: record.Size, Created: record.Created}
	for name, named := range names {
		if named == digest {
			image.Names = append(image.Names, name)
		}
	}
	slices.Sort(image.Names)
	return image, record.Layers, nil
}

// List returns the images, by name.
func (s *Store) List() ([]Image, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	ids, err := s.slots(imagesDir)
	if err != nil {
		return nil, err
	}
	var images []Image
	for _, id := range ids {
		if image, _, err := s.image(digestPrefix+id, names); err == nil {
			images = append(images, image)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortStableFunc(images, func(a, b Image) int { return slices.Compare(a.Names, b.Names) })
	return images, nil
}

func (s *Store) names() (map[string]string, error) {
	names := map[string]string{}
	if err := readJSON(filepath.Join(s.dir, namesFile), &names); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return names, nil
}

func (s *Store) saveNames(names map[string]string) error {
	text, err := json.Marshal(names)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(s.dir, namesFile), text, 0o600, renameio.WithTempDir(s.dir))
}

// locked calls change while no other process names or removes anything, and saves what it does to names.
func (s *Store) locked(ctx context.Context, change func(names map[string]string) error) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	unlock, err := filelock.Lock(ctx, s.dir)
	if err != nil {
		return err
	}
	defer unlock()
	names, err := s.names()
	if err != nil {
		return err
	}
	before := maps.Clone(names)
	if err = change(names); !maps.Equal(before, names) {
		err = errors.Join(err, s.saveNames(names))
	}
	return err
}

func readJSON(path string, v any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	} else if len(text) == 0 {
		return fs.ErrNotExist
	}
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("%s is damaged (%w): delete it, and pull or import again", path, err)
	}
	return nil
}
