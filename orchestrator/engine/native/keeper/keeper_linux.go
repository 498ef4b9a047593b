package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CgroupsVariable holds patterns, one a line, for the cgroups that
// the keeper removes when it exits. It is not an argument because commands can
// read those in /proc/1/cmdline.
const CgroupsVariable = "KOLONI_CGROUPS"

func init() {
	if len(os.Args) == 1 && os.Args[0] == ProcessName && os.Getpid() == 1 {
		socket := os.NewFile(SocketFD, "engine")
		serve(socket)
		clearAway(strings.Split(os.Getenv(CgroupsVariable), "\n"))
		socket.Close() // the engine waits for this, and not for the slow part of exiting
		unix.Exit(0)
	}
}

// serve answers requests until the engine goes away.
func serve(socket *os.File) {
	setupErr := setUp()
	time.AfterFunc(time.Second/2, ShedStart) // One short command would gain nothing.
	for {
		var request Request
		fd, err := Receive(socket, &request)
		if err != nil {
			return
		}
		if request.Keep {
			continue
		}
		var reply Reply
		var results []int
		switch {
		case setupErr != nil:
			err, reply.Unfit = setupErr, true
		case request.Load != nil:
			err = onOwnThread(func() (err error) {
				reply, err = load(request.Load, fd)
				return err
			})
		case request.Enter != nil:
			err = onOwnThread(func() error {
				root, err := enter(fd, *request.Enter)
				if err == nil {
					results = append(results, root)
				}
				return err
			})
		case request.Overlay != nil:
			err = mountOverlay(*request.Overlay)
		case request.Socket != nil:
			var made int
			if made, err = unix.Socket(request.Socket.Family, request.Socket.Type|unix.SOCK_CLOEXEC, request.Socket.Protocol); err == nil {
				results = append(results, made)
			}
		}
		if err != nil {
			reply.Error = err.Error()
			errors.As(err, &reply.Errno)
		}
		unix.Close(fd)
		if Send(socket, reply, results...) != nil {
			return
		}
		for _, result := range results {
			unix.Close(result)
		}
	}
}

// setUp readies the namespaces that the keeper was started in.
func setUp() error {
	// With SIGCHLD ignored, the kernel reaps zygotes and inits.
	ignore := sigaction{handler: sigIgnore}
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&ignore)), 0, sigsetBytes, 0, 0); errno != 0 {
		return fmt.Errorf("ignore SIGCHLD: %w", errno)
	}
	// The kernel lets a container mount /proc only while it has a whole one.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("start the loopback network: %w", err)
	}
	return errors.Join(
		os.WriteFile("/proc/self/comm", []byte(ProcessName), 0),
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
		// An intercepted connection can land on another's TIME_WAIT. With one clock
		// for all, and no random offsets, it is seen to be newer and does not stall.
		os.WriteFile("/proc/sys/net/ipv4/tcp_timestamps", []byte("2"), 0),
		shareInotify("watches"), shareInotify("instances"))
}

// shareInotify leaves commands three quarters of a quota that is the whole
// user's, so that they cannot starve the projects' guards or the person's editor.
func shareInotify(what string) error {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_user_" + what)
	if err != nil {
		return err
	}
	quota, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return os.WriteFile("/proc/sys/user/max_inotify_"+what, []byte(strconv.Itoa(quota/4*3)), 0)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// onOwnThread runs work on a thread that may change its mount namespace, and
// that is thrown away afterwards.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			done <- fmt.Errorf("unshare: %w", err)
			return
		}
		done <- work()
	}()
	return <-done
}

// clearAway ends every process and removes their cgroups. The keeper does it,
// not the engine, so that it also happens after the engine is killed.
func clearAway(cgroupPatterns []string) {
	_ = unix.Kill(-1, unix.SIGKILL) // fails only if there is none
	for {
		// With SIGCHLD ignored, this returns when the last child is gone.
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	RemoveCgroups(cgroupPatterns)
}

// RemoveCgroups removes the cgroups that match any pattern, giving processes
// that are on their way out a moment to leave.
func RemoveCgroups(patterns []string) {
	deadline := time.Now().Add(time.Second)
	for _, pattern := range patterns {
		// With path/filepath, some 40 more packages would start before this one.
		cgroups, _ := fs.Glob(os.DirFS("/"), strings.TrimPrefix(pattern, "/"))
		for _, cgroup := range cgroups {
			for errors.Is(unix.Rmdir("/"+cgroup), unix.EBUSY) && time.Now().Before(deadline) {
				time.Sleep(time.Millisecond)
			}
		}
	}
}
