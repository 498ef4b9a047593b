package oci

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	chunkBytes = 128 << 10
	// maxWindow is the most memory that a zstd stream may ask for, as in zstd's own program.
	maxWindow = 128 << 20
)

// decompress tells gzip, zstd and plain data apart by their first bytes, and reads ahead in
// a goroutine, so that inflating overlaps with hashing and writing. After stop,
// the goroutine ends with the read that it is in.
func decompress(packed io.Reader) (plain io.Reader, stop func(), err error) {
	buffered := bufio.NewReaderSize(packed, chunkBytes)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	plain, closeDecoder := io.Reader(buffered), func() {}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")):
		if plain, err = gzip.NewReader(buffered); err != nil {
			return nil, nil, err
		}
	// A zstd stream may start with a frame to skip.
	case len(magic) == 4 && (string(magic) == "\x28\xb5\x2f\xfd" || magic[0]&0xf0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18"):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, nil, err
		}
		plain, closeDecoder = decoder, decoder.Close
	}
	out, in := io.Pipe()
	go func(from io.Reader) {
		defer closeDecoder()
		chunks := bufio.NewWriterSize(in, chunkBytes)
		_, err := chunks.ReadFrom(struct{ io.Reader }{from})
		in.CloseWithError(errors.Join(err, chunks.Flush()))
	}(plain)
	// With a buffer on each side of the pipe, neither waits for the other's work.
	return struct{ io.Reader }{bufio.NewReaderSize(out, 2*chunkBytes)}, func() { out.Close() }, nil
}
