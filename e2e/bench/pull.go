package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/stream"

	"github.com/koloni-dev/koloni/internal/testenv/daemons"
)

const pullRounds = 5

// pullImage compares koloni images pull with docker pull, each into an empty store.
func (b *bench) pullImage() string {
	if os.Getuid() != 0 {
		return "needs root, for dockerd"
	}
	registry := must(daemons.Registry())
	defer registry.Stop()
	dockerd := must(daemons.Docker())
	defer dockerd.Stop()
	ref := registry.Address + "/bench/large:1"
	pushLargeImage(ref)

	k := b.install()
	k.env = append(k.env, "DOCKER_HOST="+dockerd.Address, "DOCKER_CONFIG="+b.newFolder())
	quietly := func(name string, args ...string) subject {
		return func() {
			cmd := exec.Command(name, args...)
			cmd.Env = k.env
			if printed, err := cmd.CombinedOutput(); err != nil {
				panic(fmt.Sprintf("%s: %v: %s", name, err, printed))
			}
		}
	}
	var times [2][]float64
	for range pullRounds {
		for i, tool := range [][2]string{{k.binary, "images"}, {"docker", "image"}} {
			syscall.Sync() // so that neither pays for the other's writes
			times[i] = append(times[i], timed(quietly(tool[0], tool[1], "pull", ref)))
			quietly(tool[0], tool[1], "rm", ref)()
		}
	}
	return ratio(median(times[0]), median(times[1]))
}

// pushLargeImage pushes 500 MB of Go's own programs and source, in layers of uneven size.
func pushLargeImage(ref string) {
	goRoot := must(filepath.EvalSymlinks(strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))))
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}))
	for i, megabytes := range []int{80, 50, 200, 150, 20} {
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		for round := 0; layer.Len() < megabytes*1e6; round++ {
			check(filepath.Walk(goRoot, func(path string, info fs.FileInfo, err error) error {
				if err != nil || layer.Len() >= megabytes*1e6 || !info.Mode().IsRegular() {
					return err
				}
				header := must(tar.FileInfoHeader(info, ""))
				header.Name = fmt.Sprintf("opt/%d-%d%s", i, round, strings.TrimPrefix(path, goRoot))
				check(archive.WriteHeader(header))
				_, err = archive.Write(must(os.ReadFile(path)))
				return err
			}))
		}
		check(archive.Close())
		image = must(mutate.AppendLayers(image, stream.NewLayer(io.NopCloser(&layer))))
	}
	check(remote.Write(must(name.ParseReference(ref)), image))
}
