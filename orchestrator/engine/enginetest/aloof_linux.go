package enginetest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

var aloofTests = map[string]func(*Fixture){
	"reaches no socket when aloof": func(f *Fixture) {
		listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		f.must(err)
		defer unix.Close(listener)
		folder, err := os.Open(f.HostWork) // a socket's path must be short
		f.must(err)
		defer folder.Close()
		f.must(unix.Bind(listener, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/socket", folder.Fd())}))
		received := func() bool {
			_, err := unix.Read(listener, make([]byte, 16))
			return err == nil
		}
		if f.start(shell(probePath + " reach socket")).wait(); received() == f.lacks(HostPipes) {
			f.Fatalf("an ordinary container must reach the socket just if the engine has %s", HostPipes)
		}
		for received() {
			continue
		}
		f.start(shell(probePath + " serve tcp 127.0.0.1:80")).await("listening")

		f.Sandbox.Aloof = true
		const refusal = " operation not permitted"
		f.expect(probePath+" reach socket", strings.TrimSpace(strings.Repeat("socket"+refusal+"\n", 3)+
			strings.Repeat("pair"+refusal+"\n", 2)+strings.Repeat("bind"+refusal+" connect"+refusal+"\n", 2)))
		if received() {
			f.Error("a datagram came through")
		}
		f.refused(probePath+" dial tcp 127.0.0.1:80", refusal)
	},
	"holds nobody up with a lock when aloof": func(f *Fixture) {
		path := filepath.Join(f.HostWork, "file")
		f.write(path, "")
		f.Sandbox.Aloof = true
		f.start(shell(probePath + " lock file")).await("<nil> <nil> <nil> operation not permitted locked")
		file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
		f.must(err)
		defer file.Close()
		f.must(errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})))
	},
	"writes to no named pipe when aloof": func(f *Fixture) {
		if _, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
			f.Skip("this kernel has no Landlock")
		}
		f.must(unix.Mkfifo(filepath.Join(f.HostWork, "pipe"), 0o600))
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(f.HostWork, "/shown"))
		refusal := "Permission denied"
		if f.lacks(HostPipes) {
			refusal = "not permitted"
			f.refused("echo 1<>/shown/pipe", refusal)
		} else {
			f.expect("echo 1<>/shown/pipe", "")
		}
		f.Sandbox.Aloof = true
		f.refused("echo 1<>/shown/pipe", refusal)
		f.expect("cd "+engine.ScratchPath+" && mkdir a && echo kept >a/file && mv a/file . && cat file >/dev/stdout 2>/dev/null", "kept")
	},
}
