package gitrepo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// MaxIndexBytes is the size of the largest index that is read.
const MaxIndexBytes = 512 << 20

// An index says what git tracks. Without it, a command could open tracked
// steering files by adding a line to .gitignore.
type index struct {
	// files holds the index, and those that it was split into.
	files [][]byte
	// unreadable is a doubt, which a command can arrange by taking a lease.
	unreadable bool
}

func readIndex(gitDir string) (ix index) {
	failed := func(err error) bool { return err != nil && !errors.Is(err, fs.ErrNotExist) }
	// A listing may miss the index itself, which git keeps replacing.
	names := []string{"index"}
	entries, err := os.ReadDir(gitDir)
	ix.unreadable = failed(err)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "sharedindex.") {
			names = append(names, entry.Name())
		}
	}
	for _, name := range names {
		content, err := nofollow.Read(resolved(gitDir+"/"+name), MaxIndexBytes)
		if ix.unreadable = ix.unreadable || failed(err); err == nil {
			ix.files = append(ix.files, content)
		}
	}
	return ix
}

// mayTrack reports whether git tracks a path below dir, or dir itself as a
// submodule. A doubt is a yes.
func (ix index) mayTrack(dir string) bool {
	const sha1Size, sha256Size = 20, 32
	for _, file := range ix.files {
		found, ok := search(file, sha1Size, dir)
		if !ok {
			found, ok = search(file, sha256Size, dir)
		}
		if found || !ok {
			return true
		}
	}
	return ix.unreadable
}

func search(file []byte, hashSize int, dir string) (found, ok bool) {
	ok = walkIndex(file, hashSize, func(path []byte, _ int) bool {
		found = len(path) >= len(dir) && string(path[:len(dir)]) == dir && (len(path) == len(dir) || path[len(dir)] == '/')
		return !found
	})
	return found, ok
}

// walkIndex goes through an index's paths without decoding the rest, which would
// take far longer. It returns false if that is no index with hashes of that size.
func walkIndex(file []byte, hashSize int, visit func(path []byte, flagsAt int) (more bool)) bool {
	const headerSize, statSize, compressedVersion, extendedFlag, lengthMask = 12, 40, 4, 0x4000, 0xfff
	if len(file) < headerSize {
		return false
	}
	order, rest := binary.BigEndian, file[headerSize:]
	compressed := order.Uint32(file[4:]) >= compressedVersion
	var path []byte
	for range order.Uint32(file[8:]) {
		at := statSize + hashSize + 2
		if len(rest) < at+2 {
			return false
		}
		flags := order.Uint16(rest[at-2:])
		if flags&extendedFlag != 0 {
			at += 2
		}
		// A compressed path says how much to drop from the end of the one before.
		drop := len(path)
		if compressed {
			drop, at = offsetAt(rest, at)
		}
		end := at + bytes.IndexByte(rest[at:], 0)
		if end < at || drop > len(path) {
			return false
		}
		path = append(path[:len(path)-drop], rest[at:end]...)
		if end++; !compressed {
			end = (end + 7) &^ 7
		}
		if end > len(rest) || int(flags&lengthMask) != min(len(path), lengthMask) {
			return false
		}
		if !visit(path, len(file)-len(rest)+statSize+hashSize) {
			return true
		}
		rest = rest[end:]
	}
	return true
}

// offsetAt reads git's variable-length number, and returns where it ends.
func offsetAt(data []byte, at int) (n, end int) {
	for limit := min(len(data), at+8); at < limit; n++ {
		b := data[at]
		if n, at = n<<7|int(b&0x7f), at+1; b&0x80 == 0 {
			break
		}
	}
	return n, at
}
