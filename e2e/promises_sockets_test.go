package e2e

// Promises 1 and 2: a command reaches no socket or pipe of the host's.

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// caller sends its first argument to each address, and prints those that took it.
const caller = `import os, socket, sys
word = sys.argv[1].encode()
for address in sys.argv[2:]:
    kind, _, place = address.partition(":")
    try:
        if kind == "pipe":
            os.write(os.open(place, os.O_WRONLY | os.O_NONBLOCK), word)
        else:
            s = socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET,
                              socket.SOCK_DGRAM if kind in ("udp", "dns") else socket.SOCK_STREAM)
            s.connect(place.replace("@", "\0") if kind == "unix" else ("127.0.0.1", int(place)))
            query = b"\0\1\1\0\0\1\0\0\0\0\0\0%c%s\7invalid\0\0\1\0\1" % (len(word), word)
            s.send(query if kind == "dns" else word)
            s.close()
        print(address)
    except OSError as error:
        print(address, error, file=sys.stderr)
print("tried all")
`

// ears are a test's own listeners.
type ears struct {
	*user
	addresses []string
	heard     []*transcript
}

func newEars(u *user) *ears {
	u.needPython()
	u.write("call.py", caller)
	return &ears{user: u}
}

func (e *ears) add(address string, closer io.Closer) *transcript {
	e.t.Cleanup(func() { closer.Close() })
	e.addresses, e.heard = append(e.addresses, address), append(e.heard, new(transcript))
	return e.heard[len(e.heard)-1]
}

func (e *ears) accept(address string, listener net.Listener) {
	heard := e.add(address, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.Copy(heard, conn) // What came is judged, not how it ended.
			conn.Close()
		}
	}()
}

func (e *ears) drain(address string, source io.ReadCloser) {
	heard := e.add(address, source)
	go func() { _, _ = io.Copy(heard, source) }() // It ends when the source is closed.
}

// socketAndPipe listens on one of each, in a folder given relative to the project.
func (e *ears) socketAndPipe(folder string) {
	e.socket(folder + "/socket")
	must(e.t, syscall.Mkfifo(e.path(folder+"/pipe"), 0o666))
	pipe, err := os.OpenFile(e.path(folder+"/pipe"), os.O_RDWR, 0)
	must(e.t, err)
	e.drain("pipe:"+folder+"/pipe", pipe)
}

func (e *ears) socket(name string) {
	must(e.t, os.MkdirAll(filepath.Dir(e.path(name)), 0o755))
	// The absolute path may be too long for a socket's address.
	e.t.Chdir(e.project)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	must(e.t, err)
	listener.SetUnlinkOnClose(false)
	e.accept("unix:"+name, listener)
}

func (e *ears) call(word string) string {
	return "python3 call.py " + word + " " + bashWords(e.addresses...)
}

// heardOnlyTheHost calls each listener from the host. A listener takes calls in
// order, so it has then heard any earlier one from a container.
func (e *ears) heardOnlyTheHost() {
	e.t.Helper()
	e.sh(e.call("host")).ok().quiet()
	for i, heard := range e.heard {
		eventually(e.t, e.addresses[i]+" hears the host", func() bool { return strings.Contains(heard.String(), "host") })
		if strings.Contains(heard.String(), "container") {
			e.t.Errorf("%s heard the container", e.addresses[i])
		}
	}
}

func TestTheHostsSocketsAndPipesAreOutOfReach(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		e := newEars(f.user)
		for _, folder := range []string{".", "node_modules/pkg", ".git", "../shown/deep", "../opened"} {
			e.socketAndPipe(folder)
		}
		grants := []string{"--read", f.root + "/shown", "--write", f.root + "/opened"}
		f.run("ls ../shown ../opened && "+e.call("container"), grants...).shows("tried all")
		for _, folder := range []string{"later", "node_modules/later", "../shown/later"} {
			e.socketAndPipe(folder)
		}
		f.run(e.call("container"), grants...).prints("tried all\n")
		e.heardOnlyTheHost()
	})
}

func TestASocketThatTheHostMakesDuringACommandIsHidden(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		e := newEars(f.user)
		f.write("node_modules/pkg/index.js", "")
		f.write(f.root+"/shown/notes", "")
		names := []string{"socket", "node_modules/pkg/socket", "../shown/socket"}
		// Hiding follows the socket's creation, so the line waits for the mount.
		o := f.during(pause+`for s in `+bashWords(names...)+`; do
			until grep -qF " $(realpath $s) " /proc/self/mountinfo || ! `+patient+`; do sleep 0.01; done
			python3 call.py container unix:$s
		done`, func() {
			for _, name := range names {
				e.socket(name)
			}
		}, "--read", f.root+"/shown")
		if !o.stoppedInstead("socket") {
			o.prints(strings.Repeat("tried all\n", len(names)))
		}
		e.heardOnlyTheHost()
	})
}

func TestACommandsOwnSocketAndPipeWork(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.needPython()
		f.run(`mkfifo pipe; echo piped > pipe & cat pipe; python3 -c '
import socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("socket"); server.listen(); client.connect("socket"); print("connected")'`).prints("piped\nconnected\n")
	})
}

func TestNothingLeavesOverTheNetwork(t *testing.T) {
	everyContainer(t, func(t *testing.T, f *front) {
		e := newEars(f.user)
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		e.accept(fmt.Sprint("tcp:", tcp.Addr().(*net.TCPAddr).Port), tcp)
		for _, kind := range []string{"udp:", "dns:"} {
			udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
			must(t, err)
			e.drain(fmt.Sprint(kind, udp.LocalAddr().(*net.UDPAddr).Port), udp)
		}
		e.abstractSocket()
		f.run(e.call("container")).shows("tried all")
		e.heardOnlyTheHost()
		// With no route, no other address can be tried either.
		f.run("tail -n +2 /proc/net/route; grep -v ' lo$' /proc/net/if_inet6; grep -o ' lo:' /proc/net/dev").prints(" lo:\n")
	})
}

func (e *ears) abstractSocket() {
	name := fmt.Sprintf("@koloni-test-%d-%d", os.Getpid(), time.Now().UnixNano())
	listener, err := net.Listen("unix", name)
	must(e.t, err)
	e.accept("unix:"+name, listener)
}
