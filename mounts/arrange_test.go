package mounts

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
)

func TestArrange(t *testing.T) {
	for _, c := range []struct{ name, in, want string }{
		{"parents first", "ro:/p/.git rw:/p-2 rw:/p ro:/usr", "rw:/p ro:/p/.git rw:/p-2 ro:/usr"},
		{"stable", "rw:/p ro:/p tmp:/p", "rw:/p ro:/p tmp:/p"},
		{"pins, deepest first", "rw:/p ro:/p/a/b/.env ro:/p/a/.env", "rw:/p pin:/p/a/b pin:/p/a rw:/p ro:/p/a/.env ro:/p/a/b/.env"},
		{"a project in the home", "rw:/h/src/p ro:/h/src/p/a/x rw:/h", "rw:/h pin:/h/src rw:/h rw:/h/src/p pin:/h/src/p/a rw:/h/src/p ro:/h/src/p/a/x"},
		{"no pins where nothing can be renamed", "ro:/p ro:/p/a/x tmp:/dev ro:/dev/a/b", "tmp:/dev ro:/dev/a/b ro:/p ro:/p/a/x"},
		{"only the last of equals", "rw:/p rw:/p ro:/p/a/x", "rw:/p rw:/p pin:/p/a rw:/p ro:/p/a/x"},
	} {
		var in []specs.Mount
		for word := range strings.FieldsSeq(c.in) {
			kind, path, _ := strings.Cut(word, ":")
			in = append(in, map[string]specs.Mount{"rw": bind.Writable(path, path), "ro": bind.ReadOnly(path, path), "tmp": {Type: "tmpfs", Destination: path}}[kind])
		}
		var got []string
		for _, m := range Arrange(in, "/void") {
			kind := "ro"
			switch {
			case m.Source == "/void":
				kind = "pin"
			case m.Type == "tmpfs":
				kind = "tmp"
			case isWritableBind(m):
				kind = "rw"
			}
			got = append(got, kind+":"+m.Destination)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, strings.Join(got, " "), c.want)
		}
	}
}
