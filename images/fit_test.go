package images

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestOnlyTheWayToAMissingMountPointCostsMounts(t *testing.T) {
	dir := t.TempDir()
	for n := range maxImageMounts + 1 {
		must(t, os.MkdirAll(fmt.Sprintf("%s/image/store/%d/in", dir, n), 0o755))
	}
	image, err := OCI(dir+"/image", nil, HostOptions{Home: "/home/me", Project: "/home/me/app", CacheDir: dir})
	must(t, err)
	fit := func(destination string) ([]specs.Mount, error) {
		_, first, err := image.Fit([]specs.Mount{bind.ReadOnly(dir, destination), bind.ReadOnly(dir, filepath.Join(destination, "nested"))})
		return first, err
	}
	if first, err := fit("/store/7"); err != nil || len(first) != 2 {
		t.Errorf("for a folder that it has, got %d mounts and %v; want those of /etc and /store", len(first), err)
	}
	if _, err := fit("/store/new"); !errors.Is(err, fault.TooLarge) {
		t.Errorf("for a folder that it lacks, got %v", err)
	}
}

func TestAnImagePreloadsNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(dir+"/image/etc", 0o755))
	for _, name := range []string{"ld.so.preload", "ld.so.conf"} {
		must(t, os.WriteFile(dir+"/image/etc/"+name, []byte("/lib/mine.so\n"), 0o644))
	}
	image, err := OCI(dir+"/image", nil, HostOptions{Home: "/home/me", Project: "/home/me/app", CacheDir: dir})
	must(t, err)
	if image.Has("/etc/ld.so.preload") || !image.Has("/etc/ld.so.conf") {
		t.Error("of the image's /etc, ld.so.preload alone must be left out")
	}
}

func TestNoPieceIsWrittenThroughALinkThatHasTakenItsName(t *testing.T) {
	outside := t.TempDir()
	for _, pieces := range [][]piece{
		{{path: "/name", target: outside}, {path: "/name", isFolder: true}, {path: "/name/file"}},
		{{path: "/name", target: outside + "/file"}, {path: "/name"}},
	} {
		if err := writePieces(t.TempDir(), pieces); err == nil || !isEmpty(outside) {
			t.Errorf("%v was written outside the root: %v", pieces, err)
		}
	}
}
