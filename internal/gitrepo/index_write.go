package gitrepo

import (
	"encoding/binary"
	"hash"

	"golang.org/x/sys/unix"
)

// An Entry is one path in an index.
type Entry struct {
	Path string
	Mode uint32
	// ID is the object's, as bytes.
	ID string
	// Stat is the zero value unless the file is known to hold that object.
	Stat         Stat
	SkipWorktree bool
}

// Stat is that by which git tells, without reading it, that a file is unchanged.
type Stat struct {
	timesAndPlace [6]uint32
	ownerAndSize  [3]uint32
}

// StatOf cuts each number to 32 bits, as git does.
func StatOf(s *unix.Stat_t) Stat {
	return Stat{
		[6]uint32{uint32(s.Ctim.Sec), uint32(s.Ctim.Nsec), uint32(s.Mtim.Sec), uint32(s.Mtim.Nsec), uint32(s.Dev), uint32(s.Ino)},
		[3]uint32{s.Uid, s.Gid, uint32(s.Size)},
	}
}

// Index encodes entries that are sorted by path, as gitformat-index(5) says. sum is the repository's hash.
func Index(entries []*Entry, sum hash.Hash) []byte {
	const version, extendedFlag, skipWorktreeFlag, lengthMask, usualSize = 3, 0x4000, 0x4000, 0xfff, 120
	order := binary.BigEndian
	out := append(make([]byte, 0, usualSize*(len(entries)+1)), "DIRC"...)
	out = order.AppendUint32(order.AppendUint32(out, version), uint32(len(entries)))
	for _, e := range entries {
		start := len(out)
		for _, n := range e.Stat.timesAndPlace {
			out = order.AppendUint32(out, n)
		}
		out = order.AppendUint32(out, e.Mode)
		for _, n := range e.Stat.ownerAndSize {
			out = order.AppendUint32(out, n)
		}
		out = append(out, e.ID...)
		if flags := uint16(min(len(e.Path), lengthMask)); e.SkipWorktree {
			out = order.AppendUint16(order.AppendUint16(out, flags|extendedFlag), skipWorktreeFlag)
		} else {
			out = order.AppendUint16(out, flags)
		}
		out = append(out, e.Path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
	}
	sum.Write(out)
	return sum.Sum(out)
}
