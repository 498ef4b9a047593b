package merge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
)

// lfsObject returns the file with the content that a blob points at, or "".
func (plan *Plan) lfsObject(blob []byte) string {
	if pointer, is := blobs.ParsePointer(blob); is {
		return pointer.Find(plan.branch)
	}
	return ""
}

// transfer copies to the project what Result needs, and the staged blobs of its index.
func (plan *Plan) transfer(c *scratch, staged []string) {
	known := []string{plan.Onto}
	if plan.gone { // the project may have let go of Onto
		known = slices.DeleteFunc(strings.Fields(c.run(plan.project.Repo, "", "for-each-ref", "--format=%(objectname)", "refs/heads")), func(id string) bool { return !c.has(id) })
	}
	wanted := revisions(plan.Result, known)
	small := c.run(c.repo, wanted, "rev-list", "--objects", "--no-object-names", fmt.Sprint("--filter=blob:limit=", blobs.MaxPointerBytes), "--stdin")
	count := 0
	for id := range strings.FieldsSeq(small) {
		count++
		text, _, _ := c.find(id)
		if from := plan.lfsObject(text); from != "" {
			c.ok(copyMissing(from, haul.LFSFile(c.lfsStore(plan.project), filepath.Base(from))))
		}
	}
	for _, id := range staged {
		wanted += id + "\n"
	}
	pack, err := os.Create(c.repo.Dir + "/out.pack")
	if !c.ok(err) {
		return
	}
	defer pack.Close()
	c.ok(c.repo.Stream(c.ctx, strings.NewReader(wanted), pack, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q"))
	receive := func(args ...string) error {
		if _, err := pack.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return plan.project.Stream(c.ctx, pack, nil, args...)
	}
	// As git fetch does, so that small merges do not each leave a pack. Unpacking
	// fails if a git gc removes an empty folder just then, and keeping the pack does not.
	const unpackLimit = 100
	if count >= unpackLimit || receive("unpack-objects", "-q") != nil {
		c.ok(receive("index-pack", "--stdin"))
	}
}

func copyMissing(from, to string) error {
	if _, err := os.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, source)
	if err == nil {
		err = draft.CloseAtomicallyReplace()
	}
	return cmp.Or(err, draft.Cleanup())
}
