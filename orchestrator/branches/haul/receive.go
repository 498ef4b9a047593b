package haul

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Limits on what comes out at one time.
const (
	maxPackBytes   = 2 << 30
	maxObjects     = 2_000_000
	maxLFSBytes    = 16 << 30
	maxLines       = 100_000
	maxLineBytes   = 32 << 10
	mostLeftListed = 10
)

var errGarbled = fault.Conflict.Errorf("git in the workspace printed something other than its work; look at its .git/config, or go back with koloni undo")

func tooLarge(limit string) error {
	return fault.TooLarge.Errorf("the new work has over %s, which is the limit; take the large files out of its commits, and ignore them", limit)
}

// receive reads what out.bash prints.
func (in *Incoming) receive(ctx context.Context, printed io.Reader) error {
	r := bufio.NewReaderSize(printed, maxLineBytes)
	head, hasHead, lfsRoom := "", false, int64(maxLFSBytes)
	for range maxLines {
		line, err := r.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 && hasHead && head == in.Tip {
			return nil
		} else if err != nil {
			return errGarbled
		}
		switch word, rest, _ := strings.Cut(string(line[:len(line)-1]), " "); {
		case word == "left":
			err = in.noteLeft(rest)
		case word == "head" && !hasHead && (rest == "" || isHex(rest, 40) || isHex(rest, 64)):
			head, hasHead = cmp.Or(rest, in.Tip), true
		case word == "lfs" && head != in.Tip && hasHead:
			err = in.receiveLFS(r, rest, &lfsRoom)
		case word == "pack" && head != in.Tip && hasHead:
			in.Tip = head
			return in.receivePack(ctx, r)
		default:
			err = errGarbled
		}
		if err != nil {
			return err
		}
	}
	return tooLarge("100,000 LFS objects")
}

func isHex(text string, length int) bool {
	return len(text) == length && strings.Trim(text, "0123456789abcdef") == ""
}

func (in *Incoming) noteLeft(line string) error {
	kind, name, _ := strings.Cut(line, " ")
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		name = unquoted
	}
	var format string
	switch kind {
	case "operation":
		format = "a git %q is half done, so nothing was committed; finish or abort it"
	case "conflict":
		format = "%q has a conflict, so nothing was committed; resolve it, and git add the file"
	case "repository":
		format = "%q is a repository of its own; delete its .git to bring its files along, or ignore it"
	case "name":
		format = "%q has a name that git refuses, since some systems take it for .git; rename or delete it"
	case "submodule-changes":
		format = "the submodule %q has changes; save them as a patch outside it, and reset it"
	case "submodule-commit":
		format = "the submodule %q is at a commit that only this workspace has; push that, or save it as a patch and reset the submodule"
	default:
		return errGarbled
	}
	if len(in.Left) < mostLeftListed {
		in.Left = append(in.Left, fmt.Sprintf(format, name))
	}
	return nil
}

// LFSFile is where a folder such as lfs/objects keeps the object with this hash.
func LFSFile(objects, hash string) string { return filepath.Join(objects, hash[:2], hash[2:4], hash) }

func (in *Incoming) receiveLFS(r io.Reader, header string, room *int64) error {
	hash, digits, _ := strings.Cut(header, " ")
	size, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || size < 0 || !isHex(hash, 64) {
		return errGarbled
	}
	if *room -= size; *room < 0 {
		return tooLarge("16 GiB of LFS objects")
	}
	path := LFSFile(in.LFS(), hash)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(file, sum), io.LimitReader(r, size)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != hash {
		return fault.Conflict.Errorf("the LFS object %s does not match its hash; run git lfs fsck in the workspace, and add the file again", hash)
	}
	return file.Sync()
}

func (in *Incoming) receivePack(ctx context.Context, r *bufio.Reader) error {
	header, err := r.Peek(12) // gitformat-pack(5)
	if err != nil || string(header[:4]) != "PACK" {
		return errGarbled
	} else if binary.BigEndian.Uint32(header[8:]) > maxObjects {
		return tooLarge("2,000,000 objects")
	}
	objects := filepath.Join(folder(in.branch), "objects")
	err = cmp.Or(
		os.MkdirAll(filepath.Join(objects, "pack"), 0o700), os.MkdirAll(filepath.Join(objects, "info"), 0o700),
		os.WriteFile(filepath.Join(objects, "info", "alternates"), []byte(filepath.Join(in.Repo.Dir, "objects")+"\n"), 0o600),
	)
	if err != nil {
		return err
	}
	in.Repo = in.Repo.With("GIT_OBJECT_DIRECTORY=" + objects)
	// A small delta can ask for any amount of memory, in each thread.
	checking := in.Repo.With("GIT_ALLOC_LIMIT=1g")
	pack := &io.LimitedReader{R: r, N: maxPackBytes}
	if err = checking.Stream(ctx, pack, nil, "index-pack", "--stdin", "--strict", "--threads=1"); pack.N == 0 {
		return tooLarge("2 GiB of packed objects")
	}
	if err == nil {
		err = in.checkWhole(ctx)
	}
	if err != nil && !fault.IsDiskFull(err) {
		return fault.Conflict.Errorf("the work is not sound: %w; rewrite the commit at fault in the workspace, or go back with koloni undo", err)
	}
	return err
}

// PrintObjects prints all of the pack that came out, as git cat-file --batch does.
func (in *Incoming) PrintObjects(ctx context.Context, to io.Writer) error {
	indexes, _ := fs.Glob(os.DirFS(in.Dir()), "objects/pack/*.idx")
	var ids strings.Builder
	for _, name := range indexes {
		index, err := os.ReadFile(filepath.Join(in.Dir(), name))
		if err != nil {
			return err
		}
		listed, err := in.Repo.Output(ctx, string(index), "show-index")
		if err != nil {
			return err
		}
		for line := range strings.Lines(listed) {
			fmt.Fprintln(&ids, strings.Fields(line)[1]) // after the offset
		}
	}
	return in.Repo.Stream(ctx, strings.NewReader(ids.String()), to, "cat-file", "--batch", "--buffer")
}

// checkWhole makes sure that Tip is a commit, and that all it leads to is there.
func (in *Incoming) checkWhole(ctx context.Context) error {
	if kind, err := in.Repo.Line(ctx, "cat-file", "-t", in.Tip); err != nil || kind != "commit" {
		return cmp.Or(err, errors.New("its HEAD is no commit"))
	}
	return in.Repo.Stream(ctx, nil, nil, append([]string{"rev-list", "--objects", "--quiet", in.Tip, "--not"}, in.Known...)...)
}
