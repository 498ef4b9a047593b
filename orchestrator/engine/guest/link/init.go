package link

import (
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
)

// Path is where koloni's binary is in a container. It knows its role by the one argument.
const (
	Path       = "/.koloni/guest"
	InitRole   = "init"
	AnchorRole = "anchor"
)

// InitConns are the connections to an init. On Control the host sends a Setup, a Job and
// then Orders. The init sends Events, of which the first answers the Setup.
type InitConns struct{ Control, Stdin, Stdout, Stderr *Conn }

// NewInitConns takes a Link's Open or Accept.
func NewInitConns(next func() (*Conn, error)) (c InitConns, err error) {
	for _, conn := range []**Conn{&c.Control, &c.Stdin, &c.Stdout, &c.Stderr} {
		if *conn, err = next(); err != nil {
			break
		}
	}
	return c, err
}

// A Setup is what an init applies to its program.
type Setup struct {
	// Key signs all that follows on Control.
	Key     []byte
	Umask   uint32
	Rlimits []Rlimit
	// WritesOnlyIn, if set, is where Landlock lets files be opened for writing.
	WritesOnlyIn string
	// Seccomp is a classic BPF program.
	Seccomp []byte
	// Report is a file to send back, unless it is larger than MaxReportBytes.
	Report         string
	MaxReportBytes int
}

// An Rlimit holds the arguments of setrlimit(2).
type Rlimit struct {
	Resource   int
	Soft, Hard uint64
}

// MaxJobBytes bounds the strings of a Job. The kernel's own limit on arguments and variables is lower.
const MaxJobBytes = 8 << 20

// A Job is an engine.Process.
type Job struct {
	Args, Shortcut, Env Strings
	Cwd                 []byte
	Terminal            *wire.Terminal
	HasStdin, HasStderr bool
	// LazyStdin says that the first input comes as a message, and no more until StdinTaken.
	LazyStdin bool
}

// Strings survive JSON even if they are not UTF-8. Each ends with a zero byte.
type Strings []byte

// Pack fails if a string has a zero byte of its own.
func Pack(list []string) (packed Strings, ok bool) {
	for _, s := range list {
		if strings.Contains(s, "\x00") {
			return nil, false
		}
		packed = append(append(packed, s...), 0)
	}
	return packed, true
}

// List returns what was packed.
func (s Strings) List() []string {
	list := strings.Split(string(s), "\x00")
	return list[:len(list)-1]
}

// An Order has one of its fields set.
type Order struct {
	Signal  syscall.Signal `json:",omitempty"`
	KillAll bool           `json:",omitempty"`
	Resize  *Size          `json:",omitempty"`
	// Find asks whether a process has the socket with this inode.
	Find uint32 `json:",omitempty"`
}

// A Size is a terminal's.
type Size struct{ Rows, Cols uint16 }

// An Event has one of its fields set. Failure, NotStarted or Exit is the last.
type Event struct {
	Ready      bool        `json:",omitempty"`
	StdinTaken bool        `json:",omitempty"`
	Suspended  bool        `json:",omitempty"`
	Found      *Finding    `json:",omitempty"`
	Failure    *Failure    `json:",omitempty"`
	NotStarted *NotStarted `json:",omitempty"`
	Exit       *Exit       `json:",omitempty"`
}

// A Finding answers an Order's Find.
type Finding struct {
	Inode uint32
	Held  bool
}

// NotStarted is an engine.StartError.
type NotStarted struct {
	InCwd bool
	Errno syscall.Errno
}

// An Exit comes once no other process is left, and the outputs have been closed.
type Exit struct {
	Status    syscall.WaitStatus
	Leftovers uint32
	Report    []byte
	StdinRead int64
}
