package orchestrator

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"time"
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID returns an id that sorts by the time it was made.
func newID(prefix string) string { return prefix + "_" + stamp(time.Now()) }

// stamp is the part of an id that follows its prefix.
func stamp(at time.Time) string {
	var id [10]byte
	_, _ = rand.Read(id[:]) // never fails
	// The clock's microseconds take 52 bits until the year 2112.
	binary.BigEndian.PutUint64(id[:], uint64(at.UnixMicro())<<12|binary.BigEndian.Uint64(id[:])&0xfff)
	return idEncoding.EncodeToString(id[:])
}
