package sandbox

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// A wiper is a process that waits beside an Exposure. If koloni is killed, it deletes
// what may hold a secret, which would otherwise lie on disk until koloni's next start.
const wiperName = "koloni-wiper"

func init() {
	if len(os.Args) == 2 && os.Args[0] == wiperName {
		// A service manager sends this to what its killed service has left.
		signal.Ignore(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, os.Stdin) // which ends with koloni
		wipeWhileCommandsDie(os.Args[1])
		os.Exit(0)
	}
}

// wipeWhileCommandsDie cannot know when the last one has, so it leaves the claims for the next start to clear again.
func wipeWhileCommandsDie(dir string) {
	for _, pause := range []time.Duration{0, 100 * time.Millisecond, 300 * time.Millisecond, 700 * time.Millisecond} {
		time.Sleep(pause)
		_ = wipeAbandoned(dir, func(c *claim) error { c.release(); return nil }) // the next start tells of a failure
	}
}

// startWiper returns what ends it. Without a wiper, all is left to the next start.
func startWiper(dir string) (stop func()) {
	wiper := &exec.Cmd{Path: "/proc/self/exe", Args: []string{wiperName, dir}, Env: []string{"GOMAXPROCS=1"}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if hostos.IsMac() {
		wiper.Path, _ = os.Executable() // Start fails too
	}
	if _, err := wiper.StdinPipe(); err != nil || wiper.Start() != nil {
		return func() {}
	}
	return func() {
		_ = wiper.Process.Kill()
		go wiper.Wait() //nolint:errcheck // it was killed
	}
}
