// Package sockets finds out whether a socket file is in use, and by whom,
// without its owner noticing.
package sockets

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Live reports whether a socket is bound to the file at path. A file without
// one can never get one, since bind only makes new files. A doubt is a yes.
func Live(path string) bool {
	handle, err := nofollow.Open(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return !nofollow.Gone(err)
	}
	defer unix.Close(handle)
	if answers(handle) {
		return true
	}
	// bind makes the file before it attaches the socket, and has the folder
	// locked until both are done. Listing the folder waits for that.
	if dir, err := nofollow.Open(unix.AT_FDCWD, filepath.Dir(path), unix.O_RDONLY|unix.O_DIRECTORY); err == nil {
		_, _ = unix.Getdents(dir, make([]byte, 512))
		unix.Close(dir)
	}
	return answers(handle)
}

// answers connects a datagram socket, which sends nothing and which a listener
// never sees. Going by descriptor avoids the limit on a socket path's length.
func answers(handle int) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(probe)
	return !errors.Is(unix.Connect(probe, &unix.SockaddrUnix{Name: nofollow.ProcPath(handle)}), unix.ECONNREFUSED)
}

// BoundPaths returns the paths that sockets in this network namespace were
// bound to, as their owners spelled them.
func BoundPaths() ([]string, error) {
	table, err := os.ReadFile("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		const fieldsBeforePath = 7
		for range fieldsBeforePath {
			_, line, _ = strings.Cut(strings.TrimLeft(line, " "), " ")
		}
		if path := strings.TrimSuffix(line, "\n"); path != "" && path[0] != '@' {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// OfHost returns a test for whether a socket file belongs to this network
// namespace, as of now. A doubt is a yes.
func OfHost() func(path string, inode uint64) bool {
	if inodes, err := boundInodes(); err == nil {
		return func(_ string, inode uint64) bool { return inodes[uint32(inode)] }
	}
	// Without the kernel's unix_diag module, only names can be compared.
	paths, err := BoundPaths()
	return func(path string, _ uint64) bool {
		return err != nil || slices.ContainsFunc(paths, func(bound string) bool { return filepath.Base(bound) == filepath.Base(path) })
	}
}

// From linux/unix_diag.h.
const (
	diagRequestSize = 24
	diagReplySize   = 16
	diagShowVFS     = 2
	diagAttrVFS     = 1
)

// boundInodes asks sock_diag for the files of this namespace's sockets. It
// gives only the low half of each inode number.
func boundInodes() (map[uint32]bool, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	order := binary.NativeEndian
	request := make([]byte, unix.SizeofNlMsghdr+diagRequestSize)
	order.PutUint32(request, uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body := request[unix.SizeofNlMsghdr:]
	body[0] = unix.AF_UNIX
	order.PutUint32(body[4:], ^uint32(0)) // in any state
	order.PutUint32(body[12:], diagShowVFS)
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	inodes := map[uint32]bool{}
	for buffer := make([]byte, 32<<10); ; {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			switch data := message.Data; {
			case message.Header.Type == unix.NLMSG_DONE && order.Uint32(data) == 0:
				return inodes, nil
			case message.Header.Type != unix.SOCK_DIAG_BY_FAMILY:
				return nil, errors.ErrUnsupported
			case len(data) >= diagReplySize+8 && order.Uint16(data[diagReplySize+2:]) == diagAttrVFS:
				// It is the first attribute, as no other was asked for.
				inodes[order.Uint32(data[diagReplySize+4:])] = true
			}
		}
	}
}
