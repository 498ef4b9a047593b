package store

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// identify needs no boot, since macOS gives start times by the calendar.
func identify(pid string) (string, error) {
	number, err := strconv.Atoi(pid)
	if pid == "self" {
		number = os.Getpid()
	} else if err != nil {
		return "", err
	}
	found, err := unix.SysctlKinfoProcSlice("kern.proc.pid", number)
	if err != nil {
		return "", err
	}
	const zombie = 5 // SZOMB
	if len(found) == 0 || found[0].Proc.P_stat == zombie {
		return "", unix.ESRCH
	}
	return fmt.Sprint(number, found[0].Proc.P_starttime.Nano()), nil
}
