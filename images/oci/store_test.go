package oci

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestNames(t *testing.T) {
	t.Parallel()
	digest := digestOf(nil)
	for ref, want := range map[string]string{
		"alpine": "alpine:latest", "library/alpine:3": "alpine:3", name.DefaultRegistry + "/library/alpine": "alpine:latest",
		"team/app:1": "team/app:1", "localhost:5000/app": "localhost:5000/app:latest", "alpine:3@" + digest: "alpine@" + digest,
		name.DefaultRegistry + "/a.example/app:1": name.DefaultRegistry + "/a.example/app:1",
		"": "", "Alpine": "", "two words": "", "app@sha256:12": "", "r.example/a/../../b": "", "r.example//b": "", "r.example/" + strings.Repeat("a", 600): "",
	} {
		if got, err := canonical(ref); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q (%v), and not %q", ref, got, err, want)
		}
	}
	for _, reserved := range []string{"host", "app@" + digest, digestPrefix + Short(digest)} {
		_, err := Open(t.TempDir()).Import(t.Context(), "unread", reserved)
		wantError(t, err, fault.Invalid, "cannot be given")
	}
}

func TestFind(t *testing.T) {
	t.Parallel()
	s := Open(t.TempDir() + "/new")
	_, err := s.Find("app")
	wantError(t, err, fault.NotFound, "koloni images pull")
	old := must(addLayers(t, s, "app:latest", tarOf("v=1")))
	recent := must(addLayers(t, s, "app:latest", tarOf("v=2")))
	for ref, want := range map[string]string{
		"app": "v=2", "library/app:latest": "v=2", "app@" + old.Digest: "v=1", "app:latest@" + old.Digest: "v=1", old.Digest: "v=1", Short(old.Digest): "v=1",
	} {
		wantRoot(t, must(s.Find(ref)), want)
	}
	for _, ref := range []string{"app:1", "app@" + digestOf(nil), Short(old.Digest)[:11]} {
		_, err := s.Find(ref)
		wantError(t, err, fault.NotFound, "no image")
	}
	if list := must(s.List()); len(list) != 2 || len(list[0].Names) != 0 || list[1].Digest != recent.Digest {
		t.Errorf("got %+v", list)
	}
}

func TestImagesShareLayersUntilTheLastIsRemoved(t *testing.T) {
	t.Parallel()
	s := Open(t.TempDir())
	a, b := must(addLayers(t, s, "a:1", layersOf("base=1 + a=1")...)), must(addLayers(t, s, "b:1", layersOf("base=1 + b=1")...))
	if !os.SameFile(must(os.Stat(a.Rootfs+"/base")), must(os.Stat(b.Rootfs+"/base"))) {
		t.Error("the common layer is there twice")
	}
	must(addLayers(t, s, "a:2", layersOf("base=1 + a=1")...))
	pinned := func(digest string) bool { return PinnedTo("a@"+a.Digest, digest) }
	check(t, s.Remove("a:2", pinned))
	wantError(t, s.Remove("a:1", pinned), fault.Conflict, "pinned")
	_, release, err := s.Hold("a:1")
	check(t, err)
	wantError(t, s.Remove("a:1", nobody), fault.Conflict, "in use")
	wantRoot(t, must(s.Find("a:1")), "a=1 base=1")
	wantSlots(t, s, 2, 3)

	release()
	check(t, s.Remove("a:1", nobody))
	wantError(t, s.Remove("a:1", nobody), fault.NotFound, "no image")
	wantRoot(t, b, "b=1 base=1")
	wantSlots(t, s, 1, 2)
	must(addLayers(t, s, "b:2", layersOf("base=1 + b=1")...))
	check(t, s.Remove(b.Digest, pinned))
	if wantSlots(t, s, 0, 0); len(must(s.names())) > 0 {
		t.Errorf("names are left: %v", must(s.names()))
	}
}

func TestCollect(t *testing.T) {
	t.Parallel()
	s := Open(t.TempDir())
	var versions []Image
	for i := range 4 {
		versions = append(versions, must(addLayers(t, s, "app:1", tarOf(fmt.Sprint("v=", i)))))
	}
	pinned := func(digest string) bool { return digest == versions[1].Digest }
	_, release, err := s.Hold(versions[2].Digest)
	check(t, err)
	defer release()
	for _, kind := range []string{imagesDir, layersDir, importsDir} {
		check(t, os.MkdirAll(s.slot(kind, digestOf(nil)).data()+"/half", 0o700))
	}
	for _, dryRun := range []bool{true, false} {
		if found := must(s.Collect(t.Context(), pinned, dryRun)); len(found.Images) != 1 || found.Images[0].Digest != versions[0].Digest || found.Leftovers != 4 {
			t.Errorf("got %+v", found)
		}
	}
	wantSlots(t, s, 3, 3)
}

func TestWhatWasCutShortIsMadeAgain(t *testing.T) {
	t.Parallel()
	s, layer := Open(t.TempDir()), tarOf("a=1")
	image := must(addLayers(t, s, "app:1", layer))
	check(t, os.Truncate(s.slot(imagesDir, image.Digest).record(), 0))
	check(t, os.Remove(s.slot(layersDir, digestOf(layer)).record()))
	check(t, os.WriteFile(image.Rootfs+"/a", []byte("half"), 0o600))
	_, _, err := s.Hold("app:1")
	if wantError(t, err, fault.NotFound, "no image"); len(must(s.List())) > 0 {
		t.Error("it is listed")
	}
	wantRoot(t, must(addLayers(t, s, "app:1", layer)), "a=1")
}

// Locks belong to open files, so goroutines meet as processes would.
func TestAddingHoldingAndRemovingAtOnce(t *testing.T) {
	t.Parallel()
	s := Open(t.TempDir())
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() {
			name, want := fmt.Sprint("app:", i), fmt.Sprint("base=1 own=", i/2)
			for range 10 {
				_, err := addLayers(t, s, name, layersOf(strings.Replace(want, " ", " + ", 1))...)
				if err != nil {
					t.Error(err)
					return
				}
				image, release, err := s.Hold(name)
				if err != nil {
					t.Error(err)
					return
				}
				_, err = s.Collect(t.Context(), nobody, false)
				if got := listing(image.Rootfs); err != nil || got != want {
					t.Errorf("got %q, %v", got, err)
				}
				release()
				if err := s.Remove(name, nobody); err != nil && fault.ClassOf(err) != fault.Conflict {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}
