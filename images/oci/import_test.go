package oci

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestARootFilesystemInAnyCompression(t *testing.T) {
	t.Parallel()
	s, plain := Open(t.TempDir()), tarOf("bin/sh=shell", `manifest.json={"name":"an app"}`, "index.json=[]")
	skippable := append([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), zstded(plain)...)
	for i, content := range [][]byte{plain, gzipped(plain), zstded(plain), skippable} {
		image := must(s.Import(t.Context(), fileOf(t, content), fmt.Sprint("root:", i)))
		if wantRoot(t, image, `bin/ bin/sh=shell index.json=[] manifest.json={"name":"an app"}`); len(image.Names) != i+1 || image.Size != 24 {
			t.Errorf("got %+v", image)
		}
	}
	wantSlots(t, s, 1, 1)
}

// savedOld is as Docker wrote it before version 25.
func savedOld(tag string, layers ...[]byte) (files, savedImage) {
	text := must(json.Marshal(configOf(layers...)))
	item := savedImage{Config: digestOf(text)[len(digestPrefix):] + ".json", RepoTags: []string{tag}}
	f := files{item.Config: text}
	for _, layer := range layers {
		item.Layers = append(item.Layers, Short(digestOf(layer))+"/layer.tar")
		f[Short(digestOf(layer))+"/layer.tar"] = layer
	}
	return f.listing(item), item
}

func (f files) listing(items ...savedImage) files {
	f["manifest.json"] = must(json.Marshal(items))
	return f
}

func TestEachFormOfAnImage(t *testing.T) {
	t.Parallel()
	layers, b := layersOf("a=1 gone=1 + .wh.gone b=2"), blobs{}
	top := b.image(layers...)
	here := top
	here.Platform = &v1.Platform{OS: "linux", Architecture: configOf().Architecture}
	// The other platform's blobs are not there.
	elsewhere := blobs{}.image(tarOf("other=1"))
	elsewhere.Platform = &v1.Platform{OS: "linux", Architecture: "mips"}

	old, item := savedOld("app:1", layers...)
	linked, _ := savedOld("app:1", layers...)
	linked["twin/layer.tar"] = layers[0]
	delete(linked, item.Layers[0])

	config := b.add(types.OCIConfigJSON, configOf(layers...))
	paths := []string{blobPath(b.add("", layers[0]).Digest.String()), blobPath(b.add("", zstded(layers[1])).Digest.String())}
	recent := b.layout(elsewhere).listing(savedImage{Config: blobPath(config.Digest.String()), Layers: paths})

	var written bytes.Buffer
	check(t, tarball.Write(must(name.NewTag("app:1")), must(layout.Path(b.layout(top).folder(t)).Image(top.Digest)), &written))

	for form, path := range map[string]string{
		"a layout's folder":          b.layout(top).folder(t),
		"a layout's tar":             fileOf(t, b.layout(top).tar()),
		"a layout of platforms":      fileOf(t, zstded(b.layout(elsewhere, here).tar())),
		"a layout of an index":       b.layout(b.add(types.OCIImageIndex, indexOf(elsewhere, here))).folder(t),
		"docker save, old":           fileOf(t, old.tar()),
		"docker save, with a link":   fileOf(t, linked.tar(item.Layers[0]+"->../twin/layer.tar")),
		"docker save, new, in gzip":  fileOf(t, gzipped(recent.tar())),
		"go-containerregistry's tar": fileOf(t, written.Bytes()),
	} {
		t.Run(form, func(t *testing.T) {
			s := Open(t.TempDir())
			image := must(s.Import(t.Context(), path, "mine"))
			if wantRoot(t, image, "a=1 b=2"); !slices.Equal(image.Env, []string{"A=b"}) || !image.Created.Equal(then) || image.Names[0] != "mine:latest" {
				t.Errorf("got %+v", image)
			}
			wantSlots(t, s, 1, 2)
		})
	}
}

func TestTheNameChoosesAmongSeveralImages(t *testing.T) {
	t.Parallel()
	both, one := savedOld("app:1", tarOf("v=1"))
	second, two := savedOld("app:2", tarOf("v=2"))
	maps.Copy(both, second)
	b := blobs{}
	tagged := []v1.Descriptor{b.image(tarOf("v=1")), b.image(tarOf("v=2"))}
	for i := range tagged {
		tagged[i].Annotations = map[string]string{"org.opencontainers.image.ref.name": fmt.Sprint(i + 1)}
	}
	for _, path := range []string{fileOf(t, both.listing(one, two).tar()), b.layout(tagged...).folder(t)} {
		s := Open(t.TempDir())
		wantRoot(t, must(s.Import(t.Context(), path, "app:2")), "v=2")
		_, err := s.Import(t.Context(), path, "app:3")
		wantError(t, err, fault.Invalid, "holds 2 images")
	}
}

func TestBadImportsLeaveNothing(t *testing.T) {
	t.Parallel()
	layer := tarOf("a=" + strings.Repeat("1", 2000))
	blob := blobPath(digestOf(gzipped(layer)))
	// Each gives a layout of one layer, with one thing changed.
	changed := func(change func(files)) files {
		b := blobs{}
		f := b.layout(b.image(layer))
		change(f)
		return f
	}
	described := func(change func(*v1.ConfigFile, *v1.Manifest)) string {
		b, c := blobs{}, configOf(layer)
		m := b.manifestOf(c, layer)
		change(&c, &m)
		m.Config = b.add(types.OCIConfigJSON, c)
		return b.layout(b.add(types.OCIManifestSchema1, m)).folder(t)
	}
	replaced := func(name string, with func(path, moved string) error) string {
		path, moved := filepath.Join(changed(func(files) {}).folder(t), name), filepath.Join(t.TempDir(), "moved")
		check(t, os.Rename(path, moved))
		check(t, with(path, moved))
		return strings.TrimSuffix(path, name)
	}
	link := func(path, moved string) error { return os.Symlink(moved, path) }
	outside := fileOf(t, layer)
	saved := func(change func(files, *savedImage)) files {
		f, item := savedOld("app:1", layer)
		change(f, &item)
		return f.listing(item)
	}
	climbing := saved(func(_ files, i *savedImage) { i.Layers[0] = strings.Repeat("../", 20) + outside })
	nested := blobs{}
	top := nested.image(layer)
	for range maxIndexes + 1 {
		top = nested.add(types.OCIImageIndex, indexOf(top))
	}

	for name, c := range map[string]struct {
		path  string
		class error
		text  string
	}{
		"no file":        {"/no/such/file", fault.NotFound, "no such file"},
		"an empty file":  {fileOf(t, nil), fault.Invalid, "is empty"},
		"text":           {fileOf(t, bytes.Repeat([]byte("text\n"), 200)), fault.Invalid, "not a whole tar"},
		"a cut tar":      {fileOf(t, layer[:1000]), fault.Invalid, "not a whole tar"},
		"a cut gzip":     {fileOf(t, gzipped(layer)[:len(gzipped(layer))-4]), fault.Invalid, "not a whole tar"},
		"a huge window":  {fileOf(t, []byte("\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00")), fault.Invalid, "not a whole tar"},
		"a plain folder": {t.TempDir(), fault.Invalid, "not an OCI layout"},
		"no blob":        {changed(func(f files) { delete(f, blob) }).folder(t), fault.NotFound, "lacks"},
		"a changed blob": {changed(func(f files) { f[blob][4]++ }).folder(t), fault.Invalid, "does not match"}, // gzip's time, which the diff id does not cover
		"a wrong size":   {described(func(_ *v1.ConfigFile, m *v1.Manifest) { m.Layers[0].Size++ }), fault.Invalid, "does not match"},
		"a wrong diff id": {
			described(func(c *v1.ConfigFile, _ *v1.Manifest) { *c = configOf(tarOf("other=1")) }), fault.Invalid, "does not match",
		},
		"too few diff ids": {described(func(c *v1.ConfigFile, _ *v1.Manifest) { *c = configOf() }), fault.Invalid, "for each layer"},
		"a diff id that is a path": {
			described(func(c *v1.ConfigFile, _ *v1.Manifest) { c.RootFS.DiffIDs[0].Hex = "../../x" }), fault.Invalid, "for each layer",
		},
		"a digest that is a path": {
			described(func(_ *v1.ConfigFile, m *v1.Manifest) { m.Layers[0].Digest.Hex = "../../oci-layout" }), fault.Invalid, "manifest cannot be read",
		},
		"another processor": {described(func(c *v1.ConfigFile, _ *v1.Manifest) { c.Architecture = "mips" }), fault.Invalid, "is for linux/mips"},
		"another system":    {described(func(c *v1.ConfigFile, _ *v1.Manifest) { c.OS = "windows" }), fault.Invalid, "is for windows/"},
		"an artifact":       {described(func(c *v1.ConfigFile, _ *v1.Manifest) { *c = v1.ConfigFile{} }), fault.Invalid, "not a container image"},
		"a huge index":      {changed(func(f files) { f["index.json"] = make([]byte, maxDocument+1) }).folder(t), fault.TooLarge, "8 MiB"},
		"nested indexes":    {nested.layout(top).folder(t), fault.TooLarge, "indexes within"},
		"a linked blob":     {replaced(blob, link), fault.Invalid, "not a regular file"},
		"linked blobs":      {replaced("blobs", link), fault.Invalid, "not a regular file"},
		"a pipe as a blob":  {replaced(blob, func(path, _ string) error { return syscall.Mkfifo(path, 0o600) }), fault.Invalid, "not a regular file"},
		"a linked blob in a tar": {
			fileOf(t, changed(func(f files) { f["blobs/sha256/x"] = f[blob] }).tar(blob+"->x")), fault.Invalid, "not a regular file",
		},
		"a saved layer outside":            {fileOf(t, climbing.tar()), fault.NotFound, "lacks"},
		"a saved layer outside its folder": {climbing.folder(t), fault.Invalid, "not a regular file"},
		"a saved link outside": {
			fileOf(t, saved(func(_ files, i *savedImage) { i.Layers[0] = "l/layer.tar" }).tar("l/layer.tar->"+outside)), fault.Invalid, "not a regular file",
		},
		"a changed configuration": {
			fileOf(t, saved(func(f files, i *savedImage) { f[i.Config] = append(f[i.Config], ' ') }).tar()), fault.Invalid, "does not match",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := Open(t.TempDir())
			_, err := s.Import(t.Context(), c.path, "x")
			wantError(t, err, c.class, c.text)
			wantSlots(t, s, 0, 0)
		})
	}
}
