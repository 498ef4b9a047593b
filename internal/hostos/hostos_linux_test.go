package hostos

import (
	"syscall"
	"testing"
)

func TestOnLinuxEveryNumberStandsForItself(t *testing.T) {
	for number := range 200 {
		sig, errno := syscall.Signal(number), syscall.Errno(number)
		if LinuxSignal(sig) != sig || SignalFromLinux(sig) != sig || ErrnoFromLinux(errno) != errno {
			t.Errorf("%d became the signals %d and %d, and the error %d", number, LinuxSignal(sig), SignalFromLinux(sig), ErrnoFromLinux(errno))
		}
	}
}
