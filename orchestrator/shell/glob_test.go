package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestGlobFindsWhatBashWouldAndStaysInside(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.Mkdir(dir+"/sub", 0o755), os.Symlink(outside, dir+"/out"), syscall.Mkfifo(dir+"/pipe", 0o600),
		os.WriteFile(dir+"/.env", nil, 0o600), os.WriteFile(dir+"/a.env", nil, 0o600),
		os.WriteFile(dir+"/sub/.env", nil, 0o600), os.WriteFile(filepath.Join(outside, ".env"), nil, 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string]string{"*env": "a.env", ".e*": ".env", "*/.env": "sub/.env", "*/.e?v": "sub/.env", "[!a]*b": "sub", "../*": ""} {
		if got := Glob(dir, pattern); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}
