package git

import (
	"bufio"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// ObjectFormat returns the name of the hash that made an id.
func ObjectFormat(id string) string {
	const sha256Digits = 64
	if len(id) == sha256Digits {
		return "sha256"
	}
	return "sha1"
}

// WriteBundle writes a bundle with commits by the names of their refs, for a repository that has the commit
// onto, or with "" for any. git bundle would need those refs, and refuses to write one with no commits.
func (r Repo) WriteBundle(ctx context.Context, to io.Writer, refs map[string]string, onto string) error {
	head, list, revisions := "# v2 git bundle\n", "", ""
	if onto != "" {
		list, revisions = "-"+onto+" \n", "^"+onto+"\n"
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if format := ObjectFormat(refs[name]); format != "sha1" {
			head = "# v3 git bundle\n@object-format=" + format + "\n"
		}
		list, revisions = list+refs[name]+" "+name+"\n", revisions+refs[name]+"\n"
	}
	if _, err := io.WriteString(to, head+list+"\n"); err != nil {
		return err
	}
	return r.Stream(ctx, strings.NewReader(revisions), to, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q")
}

// OpenBundle returns the id that a bundle gives for a ref, and its pack. It checks neither.
func OpenBundle(bundle io.Reader, ref string) (id string, pack io.Reader, _ error) {
	const mostLines = 100
	r := bufio.NewReader(bundle)
	for range mostLines {
		line, err := r.ReadSlice('\n')
		if err != nil || len(line) == 1 && id == "" {
			break
		} else if len(line) == 1 {
			return id, r, nil
		} else if before, is := strings.CutSuffix(string(line), " "+ref+"\n"); is {
			id = before
		}
	}
	return "", nil, fault.Conflict.Errorf("what came is no bundle with %s; run the task again", ref)
}
