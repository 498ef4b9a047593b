package oci

import (
	"sync/atomic"

	"github.com/docker/go-units"

	"github.com/koloni-dev/koloni/internal/fault"
)

// The limits of one image, over all its layers.
const (
	MaxBytes    = 32 << 30  // unpacked, with the holes of sparse files
	MaxEntries  = 2_000_000 // files, folders, links and whiteouts
	MaxPathText = 512 << 20 // all its paths and links' targets together
	MaxLayers   = 256
	MaxDepth    = 128 // folders in a path

	maxPathBytes = 4095
	maxNameBytes = 255
	maxLinks     = 40      // followed in one path, as in Linux
	maxDocument  = 8 << 20 // a manifest, an index or a configuration
	maxIndexes   = 16      // read on the way to a manifest
)

type limits struct{ bytes, entries, text int64 }

// A budget counts what an image has taken of its limits. It is safe for concurrent use.
type budget struct {
	limits               limits
	bytes, entries, text atomic.Int64
}

func (b *budget) spend(e entry) error {
	if err := b.spendBytes(e.Size); err != nil {
		return err
	}
	return b.spendEntry(len(e.Path) + len(e.Target))
}

func (b *budget) spendBytes(n int64) error {
	if n > b.limits.bytes || b.bytes.Add(n) > b.limits.bytes {
		return tooLarge("unpacks to more than %s", units.BytesSize(float64(b.limits.bytes)))
	}
	return nil
}

// spendEntry is for one entry, with that many bytes of path.
func (b *budget) spendEntry(text int) error {
	if b.entries.Add(1) > b.limits.entries {
		return tooLarge("has more than %d files", b.limits.entries)
	}
	return b.spendText(text)
}

func (b *budget) spendText(n int) error {
	if b.text.Add(int64(n)) > b.limits.text {
		return tooLarge("has more than %s of paths", units.BytesSize(float64(b.limits.text)))
	}
	return nil
}

func tooLarge(format string, args ...any) error {
	return fault.TooLarge.Errorf("it "+format+", which is koloni's limit; use a smaller image", args...)
}
