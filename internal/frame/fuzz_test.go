package frame

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"testing"
	"testing/iotest"
)

// Each byte is received under the kind of its frame, however the stream arrives, and a cut frame is an error.
func FuzzReceive(f *testing.F) {
	f.Add([]byte("O\x00\x00\x00\x14twenty bytes of textR\x00\x00\x00\x02{}z\x00\x00\x00\x00E\x00\x00\x00\x01x"))
	f.Add([]byte("i\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		c := NewConn(bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(stream)), 16), nil)
		for rest := stream; len(rest) >= headerBytes; {
			kind, size := Kind(rest[0]), int(binary.BigEndian.Uint32(rest[1:]))
			var payload []byte
			for first := true; first || len(payload) < size; first = false {
				frame, err := c.Receive()
				if err != nil && size > len(rest)-headerBytes {
					return
				} else if err != nil || frame.Kind != kind {
					t.Fatalf("got %+v, %v, want %d bytes of %c", frame, err, size, kind)
				}
				payload = append(payload, frame.Payload...)
			}
			if rest = rest[headerBytes:]; !bytes.HasPrefix(rest, payload) || len(payload) != size {
				t.Fatalf("got %q, want %d bytes of %q", payload, size, rest)
			}
			rest = rest[size:]
		}
		if frame, err := c.Receive(); err == nil {
			t.Errorf("got %+v after the end", frame)
		}
	})
}
