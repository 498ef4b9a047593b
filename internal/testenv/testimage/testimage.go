// Package testimage makes images out of this machine's programs, for tests and the benchmark.
package testimage

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Files gives the content of each path. One that starts with "-> " is a link, and a path that ends with / is a folder.
type Files map[string]string

// Link returns the content of a link.
func Link(target string) string { return "-> " + target }

// AddProgram puts a program of this machine's in /bin, and its libraries where they are here.
func (f Files) AddProgram(name string) error {
	program, err := exec.LookPath(name)
	if err != nil {
		return err
	}
	sources := map[string]string{"bin/" + name: program}
	libraries, _ := exec.Command("ldd", program).Output() // it fails for a static one
	for word := range strings.FieldsSeq(string(libraries)) {
		if path.IsAbs(word) {
			sources[word[1:]] = word
		}
	}
	for inside, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		f[inside] = string(content)
	}
	return nil
}

// Busybox returns busybox, with a link in /bin for each of its programs.
func Busybox() (Files, error) {
	f := Files{}
	names, err := exec.Command("busybox", "--list").Output()
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsSeq(string(names)) {
		f["bin/"+name] = Link("busybox")
	}
	return f, f.AddProgram("busybox")
}

// Save writes the image to a file, as docker save does. Its config also names a user, a folder, an entry point and a volume.
func (f Files) Save(file, tag string, env ...string) error {
	layer, err := f.tar()
	if err != nil {
		return err
	}
	// Strings alone cannot fail.
	config, _ := json.Marshal(map[string]any{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": map[string]any{"Env": env, "User": "4242", "WorkingDir": "/bin", "Entrypoint": []string{"false"}, "Volumes": map[string]any{"/volume": struct{}{}}},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	manifest, _ := json.Marshal([]map[string]any{{"Config": configName, "RepoTags": []string{tag}, "Layers": []string{"layer.tar"}}})
	saved, err := Files{configName: string(config), "layer.tar": string(layer), "manifest.json": string(manifest)}.tar()
	if err != nil {
		return err
	}
	return os.WriteFile(file, saved, 0o644)
}

// SaveRoot writes a tar of the files alone.
func (f Files) SaveRoot(file string) error {
	root, err := f.tar()
	if err != nil {
		return err
	}
	return os.WriteFile(file, root, 0o644)
}

func (f Files) tar() ([]byte, error) {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		header, content := &tar.Header{Name: name, Mode: 0o755, Size: int64(len(f[name]))}, f[name]
		if target, isLink := strings.CutPrefix(content, Link("")); isLink {
			header.Typeflag, header.Linkname, header.Size, content = tar.TypeSymlink, target, 0, ""
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(content)); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
