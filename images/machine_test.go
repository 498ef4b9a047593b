package images

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A machine is a throwaway home and project on the real system. In its paths
// and variables, ~ stands for the home and @ for the project.
type machine struct {
	t                    testing.TB
	home, project, cache string
}

func newMachine(t testing.TB) *machine {
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	m := &machine{t, base + "/ada [1]", base + "/ada [1]/src/app", base + "/cache"}
	must(t, os.MkdirAll(m.project, 0o755))
	return m
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func (m *machine) expand(s string) string {
	return strings.NewReplacer("~", m.home, "@", m.project).Replace(s)
}

// create makes a file, or a link for "NAME -> TARGET".
func (m *machine) create(entries ...string) {
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		if !isLink {
			m.write(name, "made-up\n")
			continue
		}
		must(m.t, os.MkdirAll(filepath.Dir(m.expand(name)), 0o755))
		must(m.t, os.Symlink(m.expand(target), m.expand(name)))
	}
}

func (m *machine) write(name, content string) {
	must(m.t, os.MkdirAll(filepath.Dir(m.expand(name)), 0o755))
	must(m.t, os.WriteFile(m.expand(name), []byte(content), 0o755))
}

func (m *machine) env(variables ...string) (env []string) {
	for _, variable := range variables {
		env = append(env, m.expand(variable))
	}
	return env
}

func (m *machine) options(variables ...string) HostOptions {
	return HostOptions{
		Env: FilterEnv(m.env(variables...)), Home: m.home, Project: m.project, CacheDir: m.cache,
		Blocked: func(path string) bool { return pathkind.Within(path, m.home+"/.ssh") },
	}
}

func (m *machine) image(variables ...string) *Image {
	m.t.Helper()
	image, err := Host(m.options(variables...))
	must(m.t, err)
	return image
}

// sees reports whether the last mount over path shows the host's own file.
func sees(image *Image, path string) bool {
	for _, mount := range slices.Backward(image.Mounts) {
		if pathkind.Within(path, mount.Destination) {
			return mount.Source == mount.Destination
		}
	}
	return false
}

func etcFile(t *testing.T, image *Image, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(image.Rootfs, "etc", name))
	must(t, err)
	return string(content)
}
