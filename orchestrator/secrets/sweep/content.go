package sweep

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

const (
	chunkBytes    = 256 << 10
	unpackedBytes = 64 << 20
	// UnpackedRatio is how many times its own size an ordinary file unpacks to, at most.
	UnpackedRatio = 20
)

var (
	chunks      = sync.Pool{New: func() any { return new([chunkBytes]byte) }}
	errUnpacked = errors.New("it unpacks to far more than its size")
	errHollow   = errors.New("it is far larger than the room that it takes")
)

// inContent closes fd. It reads no further than the size in info, so that a file which grows cannot keep it.
func (s *sweep) inContent(fd int, info *unix.Stat_t, held *found) error {
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	// There, holes are read too.
	if hostos.IsMac() && info.Size > MostUnpacked(info.Blocks*512) {
		return errHollow
	}
	var stored int64
	// No value lies across a hole, since a variable cannot hold a NUL.
	for end := int64(0); end < info.Size; {
		start, next, err := nofollow.NextData(fd, end)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		end = next
		size := max(min(end, info.Size)-start, 0)
		if err := s.inStream(io.NewSectionReader(file, start, size), held); err != nil {
			return bare(err)
		}
		stored += size
	}
	var head [2]byte
	_, _ = file.ReadAt(head[:], 0)
	unpacked := Unpack(head[:], io.NewSectionReader(file, 0, info.Size))
	if unpacked == nil {
		return nil
	}
	bounded := &io.LimitedReader{R: unpacked, N: MostUnpacked(stored)}
	// What is damaged, or only starts like a packed file, has been checked as far as it goes.
	if _ = s.inStream(bounded, held); bounded.N == 0 {
		return errUnpacked
	}
	return nil
}

// MostUnpacked is how far a file of this size is unpacked. One that has more counts as unchecked.
func MostUnpacked(size int64) int64 { return unpackedBytes + UnpackedRatio*size }

// Unpack returns what packed holds, or nil unless it starts as gzip or zlib data does. Head has at least its first two bytes.
func Unpack(head []byte, packed io.Reader) io.Reader {
	switch {
	case len(head) < 2:
	case head[0] == 0x1f && head[1] == 0x8b:
		if reader, err := gzip.NewReader(packed); err == nil {
			return reader
		}
	case head[0]&0x8f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0: // RFC 1950, 2.2
		if reader, err := zlib.NewReader(packed); err == nil {
			return reader
		}
	}
	return nil
}

func (s *sweep) inStream(stream io.Reader, held *found) error {
	chunk, _ := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for text := chunk[:0]; len(*held) < len(s.secrets); {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		text = slices.Grow(text, max(len(text), chunkBytes/2))
		n, err := io.ReadFull(stream, text[len(text):cap(text)])
		text = text[:len(text)+n]
		if s.note(held, text, 0); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return err
		}
		text = text[:copy(text, text[len(text)-s.set.Undecided(text):])]
	}
	return nil
}
