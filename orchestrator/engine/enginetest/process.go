//go:build linux

package enginetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

var processTests = map[string]func(*Fixture){
	"gives output and status": func(f *Fixture) {
		c := f.start(shell("echo out; echo err >/dev/stderr; printf left >" + engine.ReportPath + "; exit 7"))
		if exit := c.wait(); exit.Code != 7 || exit.Signal != 0 || string(exit.Report) != "left" || c.stdout.String() != "out\n" || c.stderr.String() != "err\n" {
			f.Errorf("got %+v, %q and %q", exit, &c.stdout, &c.stderr)
		}
	},
	"keeps the order of merged output": func(f *Fixture) {
		var both output
		p := shell("for i in 1 2 3; do echo o$i; echo e$i >&2; done")
		p.Stdout = &both
		if f.start(p).wait(); both.String() != "o1\ne1\no2\ne2\no3\ne3\n" {
			f.Errorf("got %q", &both)
		}
	},
	"takes arguments as they are": func(f *Fixture) {
		long := strings.Repeat("x", 120_000)
		f.start(engine.Process{Args: []string{"printf", "[%s]", "", "a b", "\xff\n", long, long, long}}).expect("[][a b][\xff\n]" + strings.Repeat("["+long+"]", 3))
	},
	"carries bulk input and output whole": func(f *Fixture) {
		data := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
		c := f.start(engine.Process{Args: []string{"cat"}, Stdin: bytes.NewReader(data)})
		if exit := c.wait(); c.stdout.String() != string(data) || exit.StdinRead != int64(len(data)) {
			f.Errorf("%d bytes were read and %d came back, or not the same", exit.StdinRead, len(c.stdout.String()))
		}
	},
	"counts the input that was taken": func(f *Fixture) {
		for script, want := range map[string]int64{"sleep 0.05": 0, "read -r line": 4} {
			p := shell(script)
			p.Stdin = strings.NewReader("one\ntwo\n")
			if exit := f.start(p).wait(); exit.StdinRead != want {
				f.Errorf("%s took %d bytes, want %d", script, exit.StdinRead, want)
			}
		}
	},
	"says when the first input is taken": func(f *Fixture) {
		for program, want := range map[string]bool{"cat": true, "true": false} {
			var taken atomic.Bool
			f.start(engine.Process{Args: []string{program}, Stdin: strings.NewReader("input"), OnStdinTaken: func() { taken.Store(true) }}).wait()
			if taken.Load() != want {
				f.Errorf("%s: taken is %v", program, !want)
			}
		}
	},
	"has /dev/null for no input": func(f *Fixture) { f.expect("test /dev/stdin -ef /dev/null", "") },
	"streams, and does not wait for input": func(f *Fixture) {
		input, typing := io.Pipe()
		defer typing.Close()
		p := shell("echo ask; read -r answer; echo $answer")
		p.Stdin = input
		c := f.start(p)
		c.await("ask")
		_, err := io.WriteString(typing, "yes\n")
		f.must(err)
		c.expect("ask\nyes")
	},
	"passes on the keys that detach from a daemon": func(f *Fixture) {
		input, typing := io.Pipe()
		defer typing.Close()
		p := shell(`for i in 1 2; do read -rN1 key; printf '%d ' "'$key"; done`)
		p.Stdin = input
		c := f.start(p)
		for _, key := range []byte{'P' - '@', 'Q' - '@'} {
			_, err := typing.Write([]byte{key})
			f.must(err)
			c.await(fmt.Sprint(key))
		}
		c.expect("16 17")
	},
	"passes on a closed output": func(f *Fixture) {
		reader, closed := io.Pipe()
		reader.Close()
		if exit := f.start(engine.Process{Args: []string{"yes"}, Stdout: closed}).wait(); exit.Signal != syscall.SIGPIPE {
			f.Errorf("got %+v, want SIGPIPE", exit)
		}
	},
	"dies of signals as on the host": func(f *Fixture) {
		if f.lacks(HostKernel) {
			f.start(engine.Process{Args: []string{"sh", "-c", "exec env --list-signal-handling true 2>&1"}}).expect("")
		} else {
			f.start(engine.Process{Args: []string{"grep", "-cE", `^Sig(Blk|Ign):\s0+$`, "/proc/self/status"}}).expect("2")
		}
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
			c := f.start(engine.Process{Args: []string{"sleep", "300"}})
			f.must(c.Signal(sig))
			if exit := c.wait(); exit.Signal != sig || exit.Code != 128+int(sig) {
				f.Errorf("%v gave %+v", sig, exit)
			}
		}
	},
	"is suspended and continued": func(f *Fixture) {
		suspended := make(chan struct{})
		p := shell("kill -TSTP $$; echo continued")
		p.OnSuspend = func() { close(suspended) }
		c := f.start(p)
		go func() {
			<-suspended
			_ = c.Signal(syscall.SIGCONT) // expect shows a failure
		}()
		c.expect("continued")
		select {
		case <-suspended:
		default:
			f.Error("the suspension was not reported")
		}
	},
	"has a real terminal": func(f *Fixture) {
		input, typing := io.Pipe()
		defer typing.Close()
		// No trap is running when the second signal comes.
		p := shell(`tty | tr -d 0-9; stty size </dev/tty; trap resized=yes WINCH; trap 'exit 3' INT; echo set
			until test "$resized"; do sleep 0.01; done; echo $(stty size); while :; do sleep 0.01; done`)
		p.Stdin, p.Terminal = input, &wire.Terminal{Stdin: true, Stdout: true, Stderr: true, Rows: 24, Cols: 80}
		c := f.start(p)
		c.await("/dev/pts/\r\n24 80\r\nset")
		f.must(c.Resize(50, 132))
		c.await("50 132")
		_, err := io.WriteString(typing, "\x03")
		f.must(err)
		if exit := c.wait(); exit.Code != 3 {
			f.Errorf("Ctrl-C gave %+v", exit)
		}
	},
	"has a terminal of its own beside another's": func(f *Fixture) {
		onTerminal := func(script string) *command {
			p := shell(script)
			p.Terminal = &wire.Terminal{Stdout: true}
			return f.start(p)
		}
		onTerminal("echo first; sleep 300").await("first")
		onTerminal("echo second").expect("second")
	},
	"can come back to its terminal": func(f *Fixture) {
		p := shell("exec </dev/null &>/dev/null; sleep 0.1; echo back >/dev/tty")
		p.Terminal = &wire.Terminal{Stdin: true, Stdout: true, Stderr: true}
		f.start(p).expect("back")
	},
	"can be killed while nobody reads its output": func(f *Fixture) {
		unread, stuck := io.Pipe()
		defer unread.Close()
		c := f.start(engine.Process{Args: []string{"yes"}, Stdout: stuck})
		_, err := unread.Read(make([]byte, 1))
		f.must(err)
		c.Kill()
		if exit := c.wait(); exit.Signal != syscall.SIGKILL {
			f.Errorf("got %+v", exit)
		}
	},
	"has a terminal for some streams only": func(f *Fixture) {
		p := shell("for fd in 0 1 2; do test -t $fd && echo $fd; done; echo error >&2")
		p.Terminal = &wire.Terminal{Stderr: true}
		c := f.start(p)
		if c.expect("2"); c.stderr.String() != "error\n" {
			f.Errorf("the terminal showed %q", &c.stderr)
		}
	},
	"finds programs as execvp does": func(f *Fixture) {
		f.writeProgram("bare", `echo ran "$1"`)
		f.write(filepath.Join(f.HostWork, "echo"), "not a program")
		env := []string{"PATH=/missing:" + Work + ":/usr/bin:/bin"}
		f.start(engine.Process{Args: []string{"bare", "it"}, Env: env}).expect("ran it")
		f.start(engine.Process{Args: []string{"echo", "found"}, Env: env}).expect("found")
	},
	"takes no shortcut that does not start": func(f *Fixture) {
		f.writeProgram("bare", "echo wrong")
		f.writeProgram("pwd", "#!/missing\n")
		f.write(filepath.Join(f.HostWork, "id"), "")
		for _, name := range []string{"no-such-program", "bare", "pwd", "id"} {
			f.start(engine.Process{Args: []string{"echo", "full"}, Shortcut: []string{name}, Env: []string{"PATH=" + Work + ":/usr/bin:/bin"}}).expect("full")
		}
	},
	"says why a program did not start": func(f *Fixture) {
		f.write(filepath.Join(f.HostWork, "plain"), "")
		for want, p := range map[engine.StartError]engine.Process{
			{Errno: syscall.ENOENT}:              {Args: []string{"no-such-program"}},
			{Errno: syscall.EACCES}:              {Args: []string{"./plain"}},
			{Errno: syscall.ENOENT, InCwd: true}: {Args: []string{"true"}, Cwd: "/missing"},
		} {
			_, err := f.start(p).Wait()
			if got, ok := errors.AsType[*engine.StartError](err); !ok || *got != want {
				f.Errorf("%v: got %#v, want %#v", p.Args, err, want)
			}
		}
	},
}
