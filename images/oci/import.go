package oci

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Import adds the image at path under a name. That is a tar of a root filesystem, a file from
// docker save, or an OCI layout as a folder or a tar. A tar may be compressed, and may be a pipe.
func (s *Store) Import(ctx context.Context, path, name string) (Image, error) {
	tag, err := NewName(name)
	if err != nil {
		return Image{}, err
	}
	image, err := s.importPath(ctx, path, tag)
	return image, s.failed("import", path, err)
}

// ImportFrom is Import for a tar that is being read.
func (s *Store) ImportFrom(ctx context.Context, file io.Reader, name string) (Image, error) {
	tag, err := NewName(name)
	if err != nil {
		return Image{}, err
	}
	image, err := s.importTar(ctx, file, tag)
	return image, s.failed("import", name, err)
}

// NewName returns a name as the store spells it, if an image can be given that one.
func NewName(name string) (string, error) {
	tag, err := canonical(name)
	if err == nil && (strings.Contains(name, "@") || strings.HasPrefix(name, digestPrefix) || name == "host") {
		return "", fault.Invalid.Errorf("%q cannot be given to an image, since a digest comes from the content and host means this machine's programs; choose a NAME or NAME:TAG", name)
	}
	return tag, err
}

func (s *Store) importPath(ctx context.Context, path, name string) (Image, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, fault.NotFound.Errorf("there is no such file; check the path")
	} else if err != nil {
		return Image{}, fault.Invalid.Errorf("%w; give a file that you can read", err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // a pipe may keep a read waiting
	if info, err := file.Stat(); err == nil && info.IsDir() {
		r, isImage, err := folderArchive(file).recipe(ctx, name)
		if err != nil {
			return Image{}, err
		} else if !isImage {
			return Image{}, fault.Invalid.Errorf("it is a folder, but not an OCI layout; for a root filesystem, give a tar of it")
		}
		return s.add(ctx, name, r, nil)
	}
	return s.importTar(ctx, file, name)
}

func (s *Store) importTar(ctx context.Context, file io.Reader, name string) (Image, error) {
	// Whatever the tar is, it is read once, as a layer. Its members then tell.
	staged := s.slot(importsDir, rand.Text())
	release, err := staged.hold(ctx)
	if err != nil {
		return Image{}, err
	}
	defer staged.leave(release)
	entries, diffID, err := unpack(ctx, file, staged.data(), &budget{limits: s.limits})
	if err != nil {
		return Image{}, err
	} else if len(entries) == 0 {
		return Image{}, fault.Invalid.Errorf("it is empty; check the command that made it")
	}
	r, isImage, err := stagedArchive(staged.data(), entries).recipe(ctx, name)
	if err != nil {
		return Image{}, err
	} else if isImage {
		return s.add(ctx, name, r, nil)
	}

	layer := s.slot(layersDir, diffID)
	if release, err = layer.hold(ctx); err != nil {
		return Image{}, err
	}
	defer layer.leave(release)
	err = layer.fill(ctx, func(dir string) ([]byte, error) {
		if err := os.Rename(staged.data(), dir); err != nil {
			return nil, err
		}
		return encodeEntries(entries)
	})
	if err != nil {
		return Image{}, err
	}
	r = recipe{digest: digestOf([]byte("rootfs " + diffID)), layers: make([]layerSource, 1)}
	r.config.RootFS.DiffIDs = []string{diffID}
	return s.add(ctx, name, r, nil)
}

// recipe reports false if the archive is neither from docker save nor an OCI layout.
func (a archive) recipe(ctx context.Context, name string) (r recipe, isImage bool, err error) {
	// Docker's newer form is a layout too, whose index may list platforms that were not saved.
	// A root filesystem can have some other manifest.json.
	var saved []savedImage
	if text, err := readDocument(a("manifest.json")); err == nil && json.Unmarshal(text, &saved) == nil && len(saved) > 0 && saved[0].Config != "" {
		r, err = a.savedRecipe(saved, name)
		return r, true, err
	}
	if _, err := readDocument(a("oci-layout")); errors.Is(err, fault.NotFound) {
		return r, false, nil
	}
	r, err = a.layoutRecipe(ctx, name)
	return r, true, err
}

// A savedImage is an item of docker save's manifest.json.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (a archive) savedRecipe(saved []savedImage, name string) (r recipe, err error) {
	image, err := choose(saved, name, func(i savedImage) []string { return i.RepoTags })
	if err != nil {
		return r, err
	}
	text, err := readDocument(a(image.Config))
	if err != nil {
		return r, err
	}
	// The configuration's file is named for its digest, and holds those of the layers.
	r.digest = digestOf(text)
	if !strings.Contains(image.Config, strings.TrimPrefix(r.digest, digestPrefix)) {
		return r, mismatch(image.Config)
	}
	for _, path := range image.Layers {
		r.layers = append(r.layers, layerSource{open: func(context.Context) (io.ReadCloser, error) { return a(path) }})
	}
	r.config, err = parseConfig(text, len(r.layers))
	return r, err
}

func (a archive) layoutRecipe(ctx context.Context, name string) (r recipe, err error) {
	text, err := readDocument(a("index.json"))
	if err != nil {
		return r, err
	}
	var index manifest
	if err := json.Unmarshal(text, &index); err != nil {
		return r, malformed("its index.json cannot be read (%w)", err)
	}
	// Those of one name are one image, for several platforms.
	var images [][]v1.Descriptor
	places := map[string]int{}
	for _, d := range index.Manifests {
		label := labelOf(d)
		if _, seen := places[label]; !seen {
			places[label], images = len(images), append(images, nil)
		}
		images[places[label]] = append(images[places[label]], d)
	}
	platforms, err := choose(images, name, func(image []v1.Descriptor) []string { return []string{labelOf(image[0])} })
	if err != nil {
		return r, err
	}
	top, err := forThisMachine(platforms)
	if err != nil {
		return r, err
	}
	blobs := source(func(_ context.Context, d v1.Descriptor) (io.ReadCloser, error) {
		return a("blobs/sha256/" + d.Digest.Hex)
	})
	if text, err = readDocument(blobs.open(ctx, top)); err != nil {
		return r, err
	}
	return blobs.recipe(ctx, text)
}

// labelOf returns a whole name, a bare tag or "".
func labelOf(d v1.Descriptor) string {
	if whole := d.Annotations["io.containerd.image.name"]; whole != "" {
		return whole
	}
	return d.Annotations["org.opencontainers.image.ref.name"]
}

// choose returns the only image, or else the one with that name or its tag.
func choose[T any](images []T, name string, labels func(T) []string) (chosen T, err error) {
	if len(images) == 0 {
		return chosen, malformed("it lists no image")
	}
	var all []string
	for _, image := range images {
		if len(images) == 1 || slices.ContainsFunc(labels(image), func(label string) bool {
			whole, _ := canonical(label) // "" matches nothing
			return whole == name || strings.HasSuffix(name, ":"+label)
		}) {
			return image, nil
		}
		all = append(all, labels(image)...)
	}
	return chosen, fault.Invalid.Errorf("it holds %d images, and none is named %s; import it under the name or tag of one: %.300s", len(images), name, strings.Join(all, ", "))
}
