package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
)

// fataler is what *testing.T and *rapid.T share.
type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, class, text)
	}
}

func nobody(string) bool { return false }

var then = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

// tarOf takes members as "folder/", "file=content", "symlink->target", "hardlink=>target" and "pipe|", or as headers.
func tarOf(members ...any) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, member := range members {
		header, isHeader := member.(tar.Header)
		var content string
		if !isHeader {
			text := member.(string)
			header = tar.Header{Name: text, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: then}
			if name, target, ok := strings.Cut(text, "->"); ok {
				header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
			} else if name, target, ok := strings.Cut(text, "=>"); ok {
				header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
			} else if name, ok := strings.CutSuffix(text, "|"); ok && !strings.Contains(text, "=") {
				header.Typeflag, header.Name = tar.TypeFifo, name
			} else if strings.Contains(text, "=") || !strings.HasSuffix(text, "/") {
				header.Name, content, _ = strings.Cut(text, "=")
				header.Typeflag, header.Mode, header.Size = tar.TypeReg, 0o644, int64(len(content))
			}
		}
		must(0, w.WriteHeader(&header))
		must(w.Write([]byte(content)))
	}
	must(0, w.Close())
	return packed.Bytes()
}

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	w := must(gzip.NewWriterLevel(&packed, gzip.HuffmanOnly))
	must(w.Write(plain))
	must(0, w.Close())
	return packed.Bytes()
}

func zstded(plain []byte) []byte {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))).EncodeAll(plain, nil)
}

// listing describes a root in tarOf's terms, in order.
func listing(root string) string {
	var lines []string
	must(0, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(path, root+"/"); {
		case err != nil || path == root:
		case entry.IsDir():
			lines = append(lines, name+"/")
		case entry.Type() == fs.ModeSymlink:
			lines = append(lines, name+"->"+must(os.Readlink(path)))
		case entry.Type().IsRegular():
			lines = append(lines, name+"="+string(must(os.ReadFile(path))))
		default:
			lines = append(lines, name+"?")
		}
		return err
	}))
	return strings.Join(lines, " ")
}

func wantRoot(t fataler, image Image, want string) {
	t.Helper()
	if got := listing(image.Rootfs); got != want {
		t.Fatalf("the root has\n%.2000s\nand not\n%.2000s", got, want)
	}
}

func wantSlots(t *testing.T, s *Store, images, layers int) {
	t.Helper()
	got := fmt.Sprint(len(must(s.slots(imagesDir))), len(must(s.slots(layersDir))), len(must(s.slots(importsDir))))
	if want := fmt.Sprint(images, layers, 0); got != want {
		t.Errorf("the store has %s images, layers and imports, and not %s", got, want)
	}
}

// blobs holds content by its digest.
type blobs map[string][]byte

func (b blobs) add(kind types.MediaType, content any) v1.Descriptor {
	text, isRaw := content.([]byte)
	if !isRaw {
		text = must(json.Marshal(content))
	}
	b[digestOf(text)] = text
	return v1.Descriptor{MediaType: kind, Digest: must(v1.NewHash(digestOf(text))), Size: int64(len(text))}
}

func configOf(layers ...[]byte) v1.ConfigFile {
	c := v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: then}, Config: v1.Config{Env: []string{"A=b", "broken"}}}
	for _, layer := range layers {
		c.RootFS.DiffIDs = append(c.RootFS.DiffIDs, must(v1.NewHash(digestOf(layer))))
	}
	return c
}

func (b blobs) manifestOf(c v1.ConfigFile, layers ...[]byte) v1.Manifest {
	m := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: b.add(types.OCIConfigJSON, c)}
	for _, layer := range layers {
		m.Layers = append(m.Layers, b.add(types.OCILayer, gzipped(layer)))
	}
	return m
}

func (b blobs) image(layers ...[]byte) v1.Descriptor {
	return b.add(types.OCIManifestSchema1, b.manifestOf(configOf(layers...), layers...))
}

func indexOf(manifests ...v1.Descriptor) v1.IndexManifest {
	return v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests}
}

// files are those of an archive, by path.
type files map[string][]byte

func (b blobs) layout(manifests ...v1.Descriptor) files {
	f := files{"oci-layout": []byte(`{"imageLayoutVersion":"1.0.0"}`), "index.json": must(json.Marshal(indexOf(manifests...)))}
	for digest, content := range b {
		f[blobPath(digest)] = content
	}
	return f
}

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

func (f files) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range f {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

// tar has the files, and then more of tarOf's members.
func (f files) tar(more ...any) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for name := range f {
		must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))}))
		must(w.Write(f[name]))
	}
	must(0, w.Flush())
	return append(packed.Bytes(), tarOf(more...)...)
}

func fileOf(t *testing.T, content []byte) string {
	return filepath.Join(files{"file": content}.folder(t), "file")
}

// addLayers makes an image of these, with no archive around them.
func addLayers(t *testing.T, s *Store, name string, layers ...[]byte) (Image, error) {
	b := blobs{}
	r, err := b.source().recipe(t.Context(), b[b.image(layers...).Digest.String()])
	if err != nil {
		return Image{}, err
	}
	return s.add(t.Context(), name, r, nil)
}

func (b blobs) source() source {
	return func(_ context.Context, d v1.Descriptor) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(b[d.Digest.String()])), nil
	}
}
