package nofollow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Name is one entry of a folder.
type Name struct {
	Text  string // valid only while its listing is
	Inode uint64
	Type  uint32 // an S_IF constant, or 0 if unknown
}

// ReadListing reads an open folder into buffer, which it grows as needed.
func ReadListing(fd int, buffer *[]byte) ([]byte, error) {
	const room = 4 << 10
	for used := 0; ; {
		if len(*buffer)-used < room {
			*buffer = slices.Grow(*buffer, len(*buffer))[:2*len(*buffer)]
		}
		n, err := unix.ReadDirent(fd, (*buffer)[used:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return (*buffer)[:used], err
		}
		used += n
	}
}

// Names decodes the kernel's records without copying the names.
func Names(listing []byte) iter.Seq[Name] {
	var record unix.Dirent // which begins with the inode
	const lengthAt, typeAt, nameAt, typeToMode = unsafe.Offsetof(record.Reclen), unsafe.Offsetof(record.Type), unsafe.Offsetof(record.Name), 12
	return func(yield func(Name) bool) {
		for rest := listing; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			name := unsafe.String(&rest[nameAt], bytes.IndexByte(rest[nameAt:], 0))
			if name != "." && name != ".." && !yield(Name{name, binary.NativeEndian.Uint64(rest), uint32(rest[typeAt]) << typeToMode}) {
				return
			}
		}
	}
}
