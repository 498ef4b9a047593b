package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/internal/fault"
)

// An owner is "PID START BOOT": process ids are used again, and start times
// count from the boot.

func thisProcess() (string, error) {
	owner, err := identify("self")
	if err != nil {
		return "", fault.Unavailable.Errorf("cannot identify this process: %w; koloni needs /proc to be mounted", err)
	}
	return owner, nil
}

// alive says yes when it cannot tell, so that no live row is ended.
func alive(owner string) bool {
	pid, _, _ := strings.Cut(owner, " ")
	present, err := identify(pid)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH)
	}
	return present == owner
}

func identify(pid string) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return "", err
	}
	// The second field is the program's name, which may hold anything.
	number, _, _ := bytes.Cut(stat, []byte(" "))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, startTime = 0, 19
	if len(fields) <= startTime || fields[state] == "Z" {
		return "", syscall.ESRCH
	}
	return string(number) + " " + fields[startTime] + " " + string(bytes.TrimSpace(boot)), nil
}
