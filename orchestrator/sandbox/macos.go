package sandbox

import (
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// CheckInPlace returns why this machine has no workspaces in place, or nil.
func CheckInPlace() error {
	if hostos.IsMac() {
		return fault.Unavailable.Errorf("on macOS no workspace works in place, since a mount cannot hide a file on a disk that ignores letter case; use a branch workspace, with -w NAME")
	}
	return nil
}

// CheckHostImage returns why this machine's programs cannot be an image, or nil.
func CheckHostImage() error {
	if hostos.IsMac() {
		return fault.Unavailable.Errorf("macOS has no host image, since containers run Linux programs; run koloni init, which picks an image for the project, or give --image")
	}
	return nil
}

// isLink is true of a source that no container on macOS can be shown.
func isLink(source string) bool {
	info, _ := nofollow.Stat(source)
	return info.IsLink()
}
