package store

import (
	"bytes"
	"os"
	"strings"
	"syscall"
)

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
