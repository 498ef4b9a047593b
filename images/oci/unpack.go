package oci

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

type kind uint8

const (
	kindFolder kind = iota
	kindFile
	kindSymlink
	kindHardLink
	kindSkipped  // a device or a pipe, which only hides what was there
	kindWhiteout // deletes Path from the layers below
	kindOpaque   // empties Path in the layers below
)

// An entry is one member of a layer's archive. A regular file's content is in the
// layer's folder, under the entry's number.
type entry struct {
	Kind   kind
	Path   string // clean and relative; "." is the root
	Target string // of a link
	Mode   uint32
	Time   int64 // in nanoseconds since 1970
	Size   int64
}

// unpack reads a tar, which may be compressed, into a new folder. It returns the tar's digest.
func unpack(ctx context.Context, packed io.Reader, dir string, b *budget) (entries []entry, diffID string, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, "", err
	}
	plain, stop, err := decompress(packed)
	if err != nil {
		return nil, "", damaged(err)
	}
	defer stop()
	digest := sha256.New()
	stream := &metered{ctx: ctx, from: io.TeeReader(plain, digest), budget: b}
	archive, buffer := tar.NewReader(stream), make([]byte, chunkBytes)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, "", damaged(err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		e, err := entryOf(header)
		if err == nil {
			err = b.spend(e)
		}
		if err == nil && e.Kind == kindFile {
			stream.paid = true
			err = writeFile(filepath.Join(dir, strconv.Itoa(len(entries))), e, &metered{ctx: ctx, from: archive, paid: true}, buffer)
			stream.paid = false
		}
		if err != nil {
			return nil, "", damaged(err)
		}
		entries = append(entries, e)
	}
	// The padding counts towards the digest.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return nil, "", damaged(err)
	}
	return entries, digestPrefix + hex.EncodeToString(digest.Sum(nil)), nil
}

// damaged blames the archive for an error, unless it is known to have another cause.
func damaged(err error) error {
	if _, isLocal := errors.AsType[*fs.PathError](err); isLocal || fault.ClassOf(err) != "" ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fault.Invalid.Errorf("it is not a whole tar archive, plain or compressed with gzip or zstd (%w); get or make it again", err)
}

// metered charges a budget for what is read, but for a file's content, which is paid
// for by its header: that refuses a bomb before it is written, and counts a sparse file's holes.
type metered struct {
	ctx    context.Context
	from   io.Reader
	budget *budget
	paid   bool
}

func (m *metered) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.from.Read(p)
	if !m.paid {
		if err := m.budget.spendBytes(int64(n)); err != nil {
			return 0, err
		}
	}
	return n, err
}

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

func entryOf(header *tar.Header) (e entry, err error) {
	if e.Path, err = cleanPath(header.Name); err != nil {
		return e, err
	}
	// Every file becomes the person's, who must be able to do with it what root could in the image.
	e.Mode = uint32(header.Mode&0o777) | 0o400
	if e.Mode&0o111 != 0 {
		e.Mode |= 0o100
	}
	// UnixNano has no answer for a time that is centuries away.
	if e.Time = header.ModTime.UnixNano(); e.Time < 0 || !time.Unix(0, e.Time).Equal(header.ModTime) {
		e.Time = 0
	}
	dir, base := path.Split(e.Path)
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); base == opaqueName {
		return entry{Kind: kindOpaque, Path: path.Clean(dir)}, nil
	} else if ok && (hidden == "" || hidden == "." || hidden == "..") {
		return e, unsafeEntry(header.Name, "is a whiteout that names no file")
	} else if ok || strings.Contains("/"+dir, "/"+whiteoutPrefix) { // the latter are AUFS's own files
		return entry{Kind: kindWhiteout, Path: dir + hidden}, nil
	}
	switch header.Typeflag {
	case tar.TypeDir:
		e.Kind, e.Mode = kindFolder, uint32(header.Mode&0o1777)|0o700
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		e.Kind, e.Size = kindFile, header.Size
	case tar.TypeSymlink:
		if e.Kind, e.Target = kindSymlink, strings.Clone(header.Linkname); e.Target == "" || len(e.Target) > maxPathBytes {
			err = unsafeEntry(header.Name, "is a link whose target is empty or too long")
		}
	case tar.TypeLink:
		e.Kind = kindHardLink
		e.Target, err = cleanPath(header.Linkname)
	default:
		e.Kind = kindSkipped
	}
	if e.Path == "." && e.Kind != kindFolder {
		err = unsafeEntry(header.Name, "would replace the root")
	}
	return e, err
}

func cleanPath(name string) (string, error) {
	// A copy, since name may be a part of a far longer header.
	clean := strings.Clone(path.Clean(strings.TrimLeft(name, "/")))
	if strings.HasPrefix(clean+"/", "../") {
		return "", unsafeEntry(name, "leads out of the image")
	}
	if len(clean) > maxPathBytes || strings.Count(clean, "/") > MaxDepth {
		return "", tooLarge("has a path of more than %d bytes or %d folders", maxPathBytes, MaxDepth)
	}
	return clean, nil
}

func unsafeEntry(name, why string) error {
	return fault.Invalid.Errorf("its path %.200q %s, so koloni will not unpack it; use another image", name, why)
}

// writeFile leaves a hole where a whole buffer's worth is zeros.
func writeFile(name string, e entry, content io.Reader, buffer []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for at := int64(0); at < e.Size && err == nil; at += int64(len(buffer)) {
		chunk := buffer[:min(int64(len(buffer)), e.Size-at)]
		isLast := at+int64(len(chunk)) == e.Size
		if _, err = io.ReadFull(content, chunk); err == nil && (isLast || chunk[0] != 0 || !bytes.Equal(chunk[1:], chunk[:len(chunk)-1])) {
			_, err = file.WriteAt(chunk, at)
		}
	}
	if err == nil {
		err = file.Chmod(fs.FileMode(e.Mode))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Chtimes(name, time.Time{}, time.Unix(0, e.Time))
}
