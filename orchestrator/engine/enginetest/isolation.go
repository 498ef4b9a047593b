//go:build linux

package enginetest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

var isolationTests = map[string]func(*Fixture){
	"sees only what is mounted": func(f *Fixture) {
		outside := filepath.Join(f.folder(), "outside")
		f.write(outside, "private")
		f.allRefused("No such file", "ls "+outside, "ls /.."+outside, "ls "+Work+"/../.."+outside, "ls /proc/self/root"+outside, "ls /etc/passwd")
		list := "ls /dev"
		if f.lacks(HostKernel) {
			list = "ls -I fuse -I net /dev"
		} else if f.refused("ls /sys/kernel", "No such file"); f.lacks(BareRoot) {
			list = "cat /dev/core /dev/mqueue/* /etc/hosts /etc/resolv.conf /run/secrets/* 2>/dev/null | head -c 100; ls -I core -I mqueue /dev"
		}
		f.expect(list+" | xargs", "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero")
	},
	"writes only where it may": func(f *Fixture) {
		f.allRefused("Read-only file system", "touch /new", "chmod +x "+probePath)
		if f.lacks(HostKernel) {
			f.expect("touch /dev/new; ! echo x >/proc/sys/kernel/hostname", "")
			f.refused("ls /dev/new", "No such file")
		} else {
			f.allRefused("Read-only file system", "touch /dev/new", "echo x >/proc/sys/kernel/hostname")
		}
		f.expect("echo made >file; echo >/dev/null", "")
		info, err := os.Stat(filepath.Join(f.HostWork, "file"))
		f.must(err)
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Getuid() || info.Mode() != 0o644 {
			f.Errorf("the file is %v and belongs to %d, want 0644 and the caller", info.Mode(), owner)
		}
	},
	"has only the given variables": func(f *Fixture) {
		if len(os.Environ()) == 0 {
			f.Fatal("the test has no variable that could leak")
		}
		f.start(engine.Process{Args: []string{"env"}, Env: []string{"PATH=/usr/bin:/bin", "ONE=1"}}).expect("PATH=/usr/bin:/bin\nONE=1")
	},
	"inherits no descriptor": func(f *Fixture) {
		leaky, err := syscall.Open(f.HostWork, syscall.O_RDONLY, 0) // not close-on-exec
		f.must(err)
		defer syscall.Close(leaky)
		NewFixture(f.T, f.Engine).expect("ls /proc/$$/fd; true", "0\n1\n2")
	},
	"has no privileges": func(f *Fixture) {
		want := "CapInh: 0 CapPrm: 0 CapEff: 0 CapBnd: 0 CapAmb: 0 NoNewPrivs: 1 Seccomp: 2"
		script := `grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status`
		if f.lacks(HostKernel) {
			want, script = strings.Replace(want, "CapAmb: 0 NoNewPrivs: 1 ", "", 1), script+" | grep -vE 'CapAmb|NoNewPrivs'"
			f.expect("setpriv --dump 2>&1 | grep no_new_privs", "no_new_privs: 1")
		}
		f.expect(script+` | tr -s '0\t\n' '0  '`, want)
	},
	"has namespaces of its own": func(f *Fixture) {
		kinds, script := []string{"mnt", "pid", "ipc", "uts", "cgroup", "net"}, ""
		if !f.lacks(UserNamespace) {
			kinds = append(kinds, "user")
		}
		for _, kind := range kinds {
			host, err := os.Readlink("/proc/self/ns/" + kind)
			f.must(err)
			script += fmt.Sprintf(`test "$(readlink /proc/self/ns/%s)" != %q || echo shares %[1]s; `, kind, host)
		}
		f.expect(script+"uname -n; cut -d: -f3 /proc/self/cgroup | sort -u", engine.Hostname+"\n/")
	},
	"is refused dangerous system calls": func(f *Fixture) {
		var want []string
		for _, call := range probedCalls {
			want = append(want, call.name+" "+call.want)
		}
		f.expect(probePath+" syscalls", strings.Join(want, "\n"))
	},
	"cannot type into its terminal": func(f *Fixture) {
		c := f.start(engine.Process{Args: []string{probePath, "type", fmt.Sprint(syscall.TIOCSTI)}, Terminal: &wire.Terminal{Stdin: true, Stdout: true, Stderr: true}})
		if c.wait(); !strings.Contains(c.stdout.String(), "not permitted") {
			f.Errorf("TIOCSTI gave %q", &c.stdout)
		}
	},
	"has a masked /proc": func(f *Fixture) {
		f.expect("cat /proc/keys /proc/cmdline /proc/timer_list /proc/kcore 2>/dev/null | grep -av -- -gvisor | head -c 100", "")
	},
	"cannot reach into its init": func(f *Fixture) {
		f.allRefused("Permission denied", "cat /proc/1/environ", "cat /proc/1/mem", "cat /proc/1/exe", "ls /proc/1/root/", "echo >/proc/1/fd/3")
		f.refused(probePath+" trace", "not permitted")
		if !f.lacks(HostKernel) {
			f.expect("kill -STOP 1; kill -KILL 1; echo alive", "alive")
			return
		}
		if _, err := f.start(shell("kill -KILL 1; sleep 300")).Wait(); !errors.Is(err, engine.ErrLost) {
			f.Errorf("a command that killed its init gave %v", err)
		}
		c, running := f.startStragglers("until test -e go; do sleep 0.01; done; kill -STOP 1; touch stopped; wait")
		f.write(filepath.Join(f.HostWork, "go"), "")
		f.eventually(func() bool { return os.Remove(filepath.Join(f.HostWork, "stopped")) == nil }, "the command did not go on")
		c.Kill()
		if exit := c.wait(); exit.Signal != syscall.SIGKILL || running() {
			f.Errorf("a command that stopped its init gave %+v, or runs on", exit)
		}
	},
	"cannot make its report lead elsewhere": func(f *Fixture) {
		for _, script := range []string{"ln -s /proc/1/environ ", "mkfifo ", "head -c 2000000 /dev/zero >"} {
			if exit := f.start(shell(script + engine.ReportPath)).wait(); exit.Code != 0 || len(exit.Report) > 0 {
				f.Errorf("%s: exit %d and a report of %d bytes", script, exit.Code, len(exit.Report))
			}
		}
	},
	"shares nothing else with its neighbours": func(f *Fixture) {
		template := f.Template()
		var both [2]engine.Container
		for i := range both {
			var err error
			both[i], err = template.Create(f.Context())
			f.must(err)
		}
		f.startIn(both[0], shell("touch /dev/shm/first; ipcmk -M 4096; echo started; sleep 300")).await("started")
		f.startIn(both[1], shell("ls /dev/shm; "+onlyProcess+"; ipcs -m | grep -c ^0x; true")).expect("alone\n0")
	},
	"leaves nothing of use in a descriptor that it passed on": func(f *Fixture) {
		cover := filepath.Join(f.folder(), "cover")
		f.write(cover, "")
		f.write(filepath.Join(f.HostWork, "hidden"), "private")
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.Cover(cover, Work+"/hidden"))
		for i, c := range []struct {
			folder, attempt string
			seal            bool
		}{
			{Work, "! touch $passed/new", true},
			{Work, "! grep -s private $passed/hidden", false},
			{"/", `test -z "$(ls $passed/proc)" && ! test -e $passed/dev/proc`, false},
			{"/proc", "! test -w $passed/sys/kernel/core_pattern", false},
		} {
			// The sender's mounts last as long as its init, which Close does not wait for.
			const outliveSender = `passed=/proc/$$/fd/99/; init=$passed../proc/1; test -e $init || init=${passed}proc/1; test -e $init || exit; echo received
				while test -e $init; do sleep 0.01; done; `
			receiver := f.start(engine.Process{Args: []string{probePath, "receive", fmt.Sprint("@socket", i), outliveSender + c.attempt}})
			receiver.await("listening")
			sender := f.start(shell(fmt.Sprintf("%s hand-over @socket%d 1<%s", probePath, i, c.folder)))
			receiver.await("received")
			if sender.expect(""); c.seal {
				f.mustUnlessLacking(LiveMounts, sender.Seal())
			}
			f.must(sender.Close())
			receiver.expect("listening\nreceived")
		}
	},
	"cannot reach the host's network": func(f *Fixture) {
		for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": "@" + f.HostWork[max(0, len(f.HostWork)-90):]} {
			listener, err := net.Listen(network, address)
			f.must(err)
			defer listener.Close()
			f.refused(fmt.Sprintf("%s dial %s %q", probePath, network, listener.Addr()), "connection refused")
		}
		f.expect("tail -n +2 /proc/net/route", "")
	},
	"shares loopback within a space only": func(f *Fixture) {
		f.start(shell(probePath + " serve tcp 127.0.0.1:80")).await("listening")
		f.expect(probePath+" dial tcp 127.0.0.1:80", "hello")
		NewFixture(f.T, f.Engine).refused(probePath+" dial tcp 127.0.0.1:80", "connection refused")
	},
}
