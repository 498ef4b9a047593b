package scrub

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
)

// maxEditedBytes bounds the disk that a rewrite takes, since a small pack can hold very large files.
const maxEditedBytes = 2 << 30

// A rewrite makes the history of an Incoming again, without the secrets, for git fast-import.
type rewrite struct {
	*Search
	in *haul.Incoming
	// ask and answers are the two ends of git cat-file --batch.
	ask     io.Writer
	answers *bufio.Reader
	// diffs has what each commit changes in its first parent, in their order.
	diffs *bufio.Reader
	// redone are the commits that change, and marks their names in the stream.
	redone []string
	marks  map[string]string
	// names holds the new name of each path that had a secret, and taken the reverse.
	names map[string]string
	taken map[string]bool
	// lfs lists the hashes of the LFS objects that were made, in the Incoming's folder.
	lfs    []string
	edited int64
}

// run adds the new commits to the Incoming's objects, and returns each by the one that it stands for.
func (w *rewrite) run(ctx context.Context) (moved map[string]string, err error) {
	repo := w.in.Repo
	listed, err := repo.Output(ctx, "", append([]string{"rev-list", "--reverse", "--topo-order", "--parents", w.in.Tip, "--not"}, w.in.Known...)...)
	if err != nil {
		return nil, err
	}
	reader := repo.Command(ctx, "cat-file", "--batch")
	ask, askErr := reader.StdinPipe()
	answers, err := reader.StdoutPipe()
	if err = cmp.Or(askErr, err, reader.Start()); err != nil {
		return nil, err
	}
	defer func() { ask.Close(); answers.Close(); _ = reader.Wait() }() // all that counts was read
	w.ask, w.answers = ask, bufio.NewReader(answers)
	w.marks, w.names, w.taken = map[string]string{}, map[string]string{}, map[string]bool{}

	diffs := w.listDiffs(ctx, listed)
	defer diffs.Close()
	w.diffs = bufio.NewReader(diffs)

	stream, err := os.CreateTemp(w.in.Dir(), "import")
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	out := bufio.NewWriter(stream)
	for line := range strings.Lines(listed) {
		ids := strings.Fields(line)
		if err := w.commit(ids[0], ids[1:], out); err != nil {
			return nil, err
		}
	}
	fmt.Fprintln(out, "reset refs/scrub") // so that no ref is made
	var ids strings.Builder
	if err = out.Flush(); err == nil {
		err = repo.Stream(ctx, io.NewSectionReader(stream, 0, 1<<62), &ids, "fast-import", "--quiet")
	}
	twins := strings.Fields(ids.String())
	if err != nil || len(twins) != len(w.redone) {
		return nil, cmp.Or(err, errGarbled)
	}
	moved = map[string]string{}
	for i, commit := range w.redone {
		moved[commit] = twins[i]
	}
	return moved, nil
}

// listDiffs starts one git for all the commits, each of which is listed with its parents.
func (w *rewrite) listDiffs(ctx context.Context, listed string) io.ReadCloser {
	var pairs strings.Builder
	for line := range strings.Lines(listed) {
		ids := strings.Fields(line)
		fmt.Fprintln(&pairs, strings.Join(ids[:min(len(ids), 2)], " "))
	}
	diffs, printed := io.Pipe()
	go func() {
		printed.CloseWithError(w.in.Repo.Stream(ctx, strings.NewReader(pairs.String()), printed, "diff-tree", "--stdin", "--always", "-r", "-z", "--root", "--no-renames"))
	}()
	return diffs
}

// nextDiff returns a description and a path for each change of a commit's.
func (w *rewrite) nextDiff(id string) (changes [][2]string, err error) {
	if name, err := w.diffs.ReadString(0); name != id+"\x00" {
		return nil, cmp.Or(err, errGarbled)
	}
	for {
		if next, err := w.diffs.Peek(1); errors.Is(err, io.EOF) || err == nil && next[0] != ':' {
			return changes, nil
		} else if err != nil {
			return nil, err
		}
		about, aboutErr := w.diffs.ReadString(0)
		path, err := w.diffs.ReadString(0)
		if err = cmp.Or(aboutErr, err); err != nil {
			return nil, err
		}
		changes = append(changes, [2]string{about[:len(about)-1], path[:len(path)-1]})
	}
}

func (w *rewrite) read(id string) (object, error) {
	if _, err := fmt.Fprintln(w.ask, id); err != nil {
		return object{}, err
	}
	header, err := w.answers.ReadString('\n')
	if err != nil {
		return object{}, err
	}
	return w.readObject(header, w.answers)
}

// commit writes nothing for one that can stay as it is. One that cannot loses its signature.
// The parents are git's word: a header can have more lines that look like a parent's, with any text.
func (w *rewrite) commit(id string, parents []string, out *bufio.Writer) error {
	o, err := w.read(id)
	if err != nil || o.content == nil {
		return cmp.Or(err, errors.New("a commit's message is over 64 MiB"))
	}
	header, message, _ := bytes.Cut(o.content, []byte("\n\n"))
	var people, links []byte
	changes, link := o.holds, "from"
	for _, parent := range parents {
		changes = changes || w.marks[parent] != ""
		links, link = fmt.Appendf(links, "%s %s\n", link, cmp.Or(w.marks[parent], parent)), "merge"
	}
	for _, word := range []string{"author", "committer", "encoding"} {
		if _, rest, has := bytes.Cut(header, []byte("\n"+word+" ")); has {
			rest, _, _ = bytes.Cut(rest, []byte("\n"))
			people = fmt.Appendf(people, "%s %s\n", word, w.without(rest))
		}
	}
	diff, err := w.nextDiff(id)
	if err != nil {
		return err
	}
	var deletes, writes []byte
	for _, fields := range diff {
		about := strings.Fields(fields[0]) // the two modes, the two ids, the status
		mode, blob, path := about[1], about[3], w.rename(fields[1])
		if about[4] != "D" && mode != "160000" {
			if blob, err = w.blob(blob, out); err != nil {
				return err
			}
		}
		changes = changes || about[4] != "D" && path != fields[1] || blob != about[3]
		if deletes = fmt.Appendf(deletes, "D %s\nD %s\n", quote(fields[1]), quote(path)); about[4] != "D" && blob != "" {
			writes = fmt.Appendf(writes, "M %s %s %s\n", mode, blob, quote(path))
		}
	}
	if changes {
		mark, text := w.mark(id), w.without(message)
		fmt.Fprintf(out, "reset refs/scrub\ncommit refs/scrub\nmark %s\n%sdata %d\n%s\n%s%s%s\nget-mark %[1]s\n", mark, people, len(text), text, links, deletes, writes)
		w.redone = append(w.redone, id)
	}
	return nil
}

func (w *rewrite) mark(id string) string {
	w.marks[id] = fmt.Sprint(":", len(w.marks)+1)
	return w.marks[id]
}

func (w *rewrite) rename(path string) string {
	if name := string(w.without([]byte(path))); name != path && w.names[path] == "" {
		for n, first := 2, name; w.taken[name]; n++ {
			name = fmt.Sprint(first, "-", n)
		}
		w.names[path], w.taken[name] = name, true
	}
	return cmp.Or(w.names[path], path)
}

// blob returns what stands for it: itself, a mark, or "" if the file must go.
func (w *rewrite) blob(id string, out *bufio.Writer) (string, error) {
	if mark := w.marks[id]; mark != "" {
		return mark, nil
	}
	o, err := w.read(id)
	if err != nil {
		return "", err
	}
	pointer, inLFS := blobs.ParsePointer(o.content)
	inLFS = inLFS && !o.holds
	if inLFS {
		if o.content, o.holds, err = w.readLFS(pointer.Hash); err != nil {
			return "", err
		}
	}
	if !o.holds {
		return id, nil
	}
	text := w.without(o.content)
	if o.content == nil || w.holds(text) { // too large to edit, or packed
		return "", nil
	}
	if w.edited += int64(len(text)); w.edited > maxEditedBytes {
		return "", errors.New("over 2 GiB of files hold the value, which is the limit")
	}
	if inLFS {
		pointer, err := blobs.PointerTo(bytes.NewReader(text))
		file := haul.LFSFile(w.in.LFS(), pointer.Hash)
		if err := cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, text, 0o600)); err != nil {
			return "", err
		}
		w.lfs, text = append(w.lfs, pointer.Hash), pointer.Text()
	}
	fmt.Fprintf(out, "blob\nmark %s\ndata %d\n%s\n", w.mark(id), len(text), text)
	return w.marks[id], nil
}

// readLFS finds nothing in an object that is not new.
func (w *rewrite) readLFS(hash string) (content []byte, holds bool, err error) {
	file, err := os.Open(haul.LFSFile(w.in.LFS(), hash))
	if errors.Is(err, os.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false, err
	}
	return w.readContent(file, info.Size())
}

// quote writes a path as git fast-import reads it.
func quote(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}

// handOver gives the clone the new objects.
func (w *rewrite) handOver(ctx context.Context, tree *os.Root, moved map[string]string) error {
	for _, hash := range w.lfs {
		file := haul.LFSFile(".git/lfs/objects", hash)
		text, err := os.ReadFile(haul.LFSFile(w.in.LFS(), hash))
		if err = cmp.Or(err, tree.MkdirAll(filepath.Dir(file), 0o755), replace(tree, file, text)); err != nil {
			return err
		}
	}
	pack, err := os.CreateTemp(w.in.Dir(), "pack")
	if err != nil {
		return err
	}
	defer pack.Close()
	// The clone has all that the old tip leads to.
	revisions := strings.Join(append(slices.Collect(maps.Values(moved)), "^"+w.in.Tip), "\n") + "\n"
	if err := w.in.Repo.Stream(ctx, strings.NewReader(revisions), pack, "pack-objects", "-q", "--revs", "--stdout"); err != nil {
		return err
	}
	return w.script(ctx, "g index-pack --stdin", io.NewSectionReader(pack, 0, 1<<62))
}
