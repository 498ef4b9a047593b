package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
)

// However a guest's bytes arrive, yamux gets no whole header that opens a stream or pings, and all else passes.
func FuzzVetter(f *testing.F) {
	const data, ping = "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x0c", "\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00"
	f.Add([]byte(data+ping+ping), uint8(4))
	f.Add([]byte("\x00\x01\x00\x02\x00\x00\x00\x01\x00\x00\x00\x0c\x00\x00\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00"), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		var pieces []io.Reader
		for piece := range slices.Chunk(stream, 1+int(size)) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		passed, err := io.ReadAll(&vetter{from: io.MultiReader(pieces...)})
		for at := 0; at+headerBytes <= len(stream); at += headerBytes {
			header := stream[at:]
			if header[typeAt] > typeWindow || header[flagsAt+1]&flagSYN != 0 {
				if len(passed) >= at+headerBytes || !errors.Is(err, errForbiddenFrame) {
					t.Errorf("the header at %d passed: %v", at, err)
				}
				return
			}
			if header[typeAt] == typeData {
				at += int(binary.BigEndian.Uint32(header[lengthAt:]))
			}
		}
		if err != nil || !bytes.Equal(passed, stream) {
			t.Errorf("only %x passed: %v", passed, err)
		}
	})
}
