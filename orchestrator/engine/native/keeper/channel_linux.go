package keeper

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Send writes message to a Unix stream socket, along with descriptors.
func Send(socket *os.File, message any, fds ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return Write(socket, append(binary.NativeEndian.AppendUint32(nil, uint32(len(body))), body...), fds...)
}

// Receive reads what Send wrote. The descriptor is -1 if none came.
func Receive(socket *os.File, message any) (fd int, err error) {
	var length [4]byte
	if fd, err = Read(socket, length[:]); err != nil {
		return -1, err
	}
	body := make([]byte, binary.NativeEndian.Uint32(length[:]))
	if _, err = io.ReadFull(socket, body); err == nil {
		err = json.Unmarshal(body, message)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// Write writes all of data to a Unix socket, along with descriptors.
func Write(socket *os.File, data []byte, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	var sent int
	err := whenReady(socket, unix.POLLOUT, func(fd int) (err error) {
		sent, err = unix.SendmsgN(fd, data, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
	if err == nil && sent < len(data) {
		_, err = socket.Write(data[sent:])
	}
	return err
}

// Read fills data from a Unix stream socket, and returns the descriptor that
// came with it, or -1.
func Read(socket *os.File, data []byte) (fd int, err error) {
	rights := make([]byte, unix.CmsgSpace(4))
	var n, rightsLength int
	err = whenReady(socket, unix.POLLIN, func(fd int) (err error) {
		n, rightsLength, _, _, err = unix.Recvmsg(fd, data, rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return -1, err
	}
	fd = -1
	if rightsLength > 0 {
		fd = int(binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):]))
	}
	if _, err = io.ReadFull(socket, data[n:]); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// whenReady repeats call until it no longer asks to wait.
func whenReady(socket *os.File, event int16, call func(fd int) error) error {
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	wait := conn.Read
	if event == unix.POLLOUT {
		wait = conn.Write
	}
	var callErr error
	if err := wait(func(fd uintptr) bool {
		for callErr = unix.EINTR; callErr == unix.EINTR; { //nolint:errorlint // a bare errno
			callErr = call(int(fd))
		}
		return callErr != unix.EAGAIN //nolint:errorlint // a bare errno
	}); err != nil {
		return err
	}
	return callErr
}
