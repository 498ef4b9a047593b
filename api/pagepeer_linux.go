package api

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// socketOwner returns the user who made the TCP socket that is connected from
// one address of this machine to another.
func socketOwner(from, to netip.AddrPort) (uid int, known bool) {
	if !from.Addr().Unmap().Is4() || !to.Addr().Unmap().Is4() {
		return 0, false
	}
	// An IPv6 socket reaches an IPv4 address by its mapped form.
	for table, size := range map[string]int{"/proc/net/tcp": 4, "/proc/net/tcp6": 16} {
		// A closed socket is listed as root's, so only an established one counts.
		if uid, known = ownerIn(table, kernelAddress(from, size), kernelAddress(to, size), "01"); known {
			break
		}
	}
	return uid, known
}

// ownerIn reads line by line, since any user can make a table long.
func ownerIn(table string, wanted ...string) (uid int, known bool) {
	file, err := os.Open(table)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		const uidAt, inodeAt = 7, 9
		if fields := strings.Fields(lines.Text()); len(fields) > inodeAt && slices.Equal(fields[1:4], wanted) && fields[inodeAt] != "0" {
			uid, err := strconv.Atoi(fields[uidAt])
			return uid, err == nil
		}
	}
	return 0, false
}

// kernelAddress spells the last size bytes of an address as those tables do: as words in the machine's order.
func kernelAddress(address netip.AddrPort, size int) (text string) {
	mapped := address.Addr().As16()
	for word := range slices.Chunk(mapped[16-size:], 4) {
		text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}
