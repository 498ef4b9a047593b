package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"os"
	"strings"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// ReftablesHaveCredential is ReflogHasCredential for a reftable folder, whose files hold all the reflogs. A doubt is a yes.
func ReftablesHaveCredential(dir string) bool {
	entries, err := os.ReadDir(dir)
	room := maxReflogBytes
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".ref") && !strings.HasSuffix(entry.Name(), ".log") {
			continue
		}
		table, err := nofollow.Read(dir+"/"+entry.Name(), maxPackedRefsBytes)
		if room -= len(table); err != nil && !nofollow.Gone(err) || err == nil && tableHasCredential(table, &room) {
			return true
		}
	}
	return err != nil && !nofollow.Gone(err)
}

// tableHasCredential reads the log blocks, as git's Documentation/technical/reftable says.
func tableHasCredential(table []byte, room *int) bool {
	const footerAfterHeader, logPositionFromEnd, blockHeader = 44, 20, 4
	header, idBytes := 24, 20
	if bytes.HasPrefix(table, []byte("REFT\x02")) {
		if header = 28; len(table) > header && string(table[24:header]) == "s256" {
			idBytes = 32
		}
	}
	end := len(table) - header - footerAfterHeader
	if end < header || !bytes.Equal(table[:header], table[end:end+header]) {
		return true
	}
	// A table of logs alone has them at the position 0, and its first block's length counts the file's header.
	at := max(binary.BigEndian.Uint64(table[len(table)-logPositionFromEnd:]), uint64(header))
	if at > uint64(end) {
		return true
	}
	for blocks := bytes.NewReader(table[at:end]); ; {
		var head [blockHeader]byte
		if _, err := io.ReadFull(blocks, head[:]); err != nil || head[0] != 'g' {
			return false
		}
		packed, err := zlib.NewReader(blocks)
		if err != nil {
			return true
		}
		block, err := io.ReadAll(io.LimitReader(packed, int64(*room)))
		if *room -= len(block); err != nil || *room <= 0 || blockHasCredential(block, idBytes) {
			return true
		}
	}
}

func blockHasCredential(block []byte, idBytes int) bool {
	if !bytes.Contains(block, []byte("://")) {
		return false
	}
	const restartBytes, zoneBytes = 3, 2
	at, end := 0, len(block)-2-restartBytes*int(binary.BigEndian.Uint16(block[len(block)-2:]))
	number := func() (n int) {
		n, at = offsetAt(block, at)
		return n
	}
	skip := func(n int) { at += n }
	for at < end {
		number() // how much of its name is that of the last
		nameAndKind := number()
		if skip(nameAndKind >> 3); nameAndKind&7 == 0 {
			continue // a deletion
		}
		skip(2 * idBytes)
		skip(number()) // the committer's name
		skip(number()) // and address
		number()       // the time
		skip(zoneBytes)
		length := number()
		if skip(length); at > end || messageHasCredential(string(block[at-length:at])) {
			return true
		}
	}
	return at != end
}
