package haul_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul/haultest"
)

// Whatever a container prints, what is taken is a whole commit with true LFS objects, and what is dropped leaves no file.
func FuzzOut(f *testing.F) {
	b := haultest.New(f)
	head := "head " + haultest.Run(f, b, "echo 2 >a; git commit -qam 2; git rev-parse HEAD") + "\n"
	haultest.Run(f, b, "echo HEAD | git pack-objects --revs --stdout >work.pack")
	pack, err := os.ReadFile(filepath.Join(b.Tree(), "work.pack"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("left conflict \"\\303\\251\"\nhead \n")
	f.Add(head + fmt.Sprintf("lfs %x 5\nlarge", sha256.Sum256([]byte("large"))) + "pack\n" + string(pack))
	files := func() (all []string) {
		_ = filepath.WalkDir(b.Dir, func(path string, _ fs.DirEntry, err error) error { all = append(all, path); return err })
		return all
	}
	before := files()
	f.Fuzz(func(t *testing.T, printed string) {
		in, err := haul.Out(t.Context(), b, func(_ context.Context, _ string, _ []string, _ io.Reader, stdout io.Writer) error {
			_, _ = io.WriteString(stdout, printed) // the reader may stop first
			return nil
		}, "")
		if err == nil {
			if _, err := in.Repo.Line(t.Context(), "rev-list", "--objects", in.Tip+"^{commit}"); err != nil {
				t.Errorf("%s is not whole: %v", in.Tip, err)
			}
			objects, _ := filepath.Glob(filepath.Join(in.LFS(), "*/*/*"))
			for _, path := range objects {
				if content, err := os.ReadFile(path); err != nil || fmt.Sprintf("%x", sha256.Sum256(content)) != filepath.Base(path) {
					t.Errorf("%s holds %q: %v", path, content, err)
				}
			}
			if left := strings.Join(in.Left, ""); strings.ContainsAny(left, "\x1b\r\n") {
				t.Errorf("a name is not quoted: %q", left)
			}
			in.Drop()
		}
		if after := files(); !slices.Equal(after, before) {
			t.Errorf("there are %d files, where there were %d", len(after), len(before))
		}
	})
}
