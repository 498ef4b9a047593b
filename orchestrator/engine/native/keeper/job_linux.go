package keeper

import (
	"syscall"
	"unsafe"
)

// MaxJobBytes is the room that an init has for a Job. The kernel's own limit
// on arguments and variables is lower.
const MaxJobBytes = 8 << 20

// A Job is a program for an init to run.
type Job struct {
	// Candidates are the paths to try in turn, as execvp does.
	Candidates []string
	Args, Env  []string
	// Shortcut is tried first, at the first of its candidates that exists.
	Shortcut, ShortcutCandidates []string
	Cwd                          string
	// Streams names files to open in place of the three pipes. "" keeps the pipe.
	Streams [3]string
	// Controlling makes Streams[0] the controlling terminal.
	Controlling bool
	// MergeOutput makes standard error a copy of standard output.
	MergeOutput bool
	// Report is a file to send back, unless it is larger than MaxReportBytes.
	Report         string
	MaxReportBytes int
}

// jobHeader starts a Job as it lies in an init's memory. Strings and lists
// follow it, and are given by their addresses there.
type jobHeader struct {
	size                         uintptr
	candidates                   uintptr
	shortcut, shortcutCandidates uintptr
	// shellArgs is "/bin/sh" followed by the arguments, for a script without #!.
	shellArgs      uintptr
	env            uintptr
	cwd            uintptr
	streams        [3]uintptr
	report         uintptr
	maxReportBytes uintptr
	controlling    bool
	mergeOutput    bool
}

const wordBytes = unsafe.Sizeof(uintptr(0))

// Encode lays the Job out for an init that will read it to address.
func (j *Job) Encode(address uintptr) ([]byte, error) {
	shellArgs := append([]string{"/bin/sh"}, j.Args...)
	headerBytes := unsafe.Sizeof(jobHeader{})
	lists := make([]uintptr, 0, len(j.Candidates)+len(shellArgs)+len(j.Env)+len(j.Shortcut)+len(j.ShortcutCandidates)+5)
	textAt := headerBytes + uintptr(cap(lists))*wordBytes
	image := make([]byte, textAt, textAt+2048)

	var err error
	text := func(s string) uintptr {
		for i := range len(s) {
			if s[i] == 0 {
				err = syscall.EINVAL
			}
		}
		at := address + uintptr(len(image))
		image = append(append(image, s...), 0)
		return at
	}
	list := func(items []string) uintptr {
		at := address + headerBytes + uintptr(len(lists))*wordBytes
		for _, item := range items {
			lists = append(lists, text(item))
		}
		lists = append(lists, 0)
		return at
	}
	header := jobHeader{
		candidates:         list(j.Candidates),
		shortcut:           list(j.Shortcut),
		shortcutCandidates: list(j.ShortcutCandidates),
		shellArgs:          list(shellArgs),
		env:                list(j.Env),
		cwd:                text(j.Cwd),
		report:             text(j.Report),
		maxReportBytes:     uintptr(j.MaxReportBytes),
		controlling:        j.Controlling,
		mergeOutput:        j.MergeOutput,
	}
	for i, name := range j.Streams {
		if name != "" {
			header.streams[i] = text(name)
		}
	}
	if len(image) > MaxJobBytes {
		return nil, syscall.E2BIG
	}
	header.size = uintptr(len(image))
	copy(image, unsafe.Slice((*byte)(unsafe.Pointer(&header)), headerBytes))
	copy(image[headerBytes:], unsafe.Slice((*byte)(unsafe.Pointer(&lists[0])), textAt-headerBytes))
	return image, err
}
