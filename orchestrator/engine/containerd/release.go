//go:build linux

package containerd

import (
	"context"
	"debug/buildinfo"
	"os/exec"
	"regexp"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// oldestRunsc is the oldest release that the conformance suite has passed with. With
// Debian 12's, of 2022, ls fails and a command can open its init's descriptors.
const oldestRunsc = "20260224"

// runscRelease returns the date of the runsc on the PATH, unless that will not do.
func runscRelease(find func(string) (string, error)) (string, error) {
	refuse := func(found string) (string, error) {
		return "", fault.Unavailable.Errorf("the runtime gvisor needs runsc of %s or later, and %s: install it as https://gvisor.dev/docs/user_guide/install/ says, or choose the runtime runc", oldestRunsc, found)
	}
	path, err := find("runsc")
	if err != nil {
		return refuse("the PATH has none outside the places where agents can write")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	said, _ := exec.CommandContext(ctx, path, "--version").Output() // without a date it is refused
	// One that `go install` has built does not say.
	if info, err := buildinfo.ReadFile(path); err == nil {
		said = append(said, " "+info.Main.Version...)
	}
	switch date := string(regexp.MustCompile(`20\d{6}`).Find(said)); {
	case date == "":
		return refuse(path + " does not tell its date")
	case date < oldestRunsc:
		return refuse(path + " is of " + date)
	default:
		return date, nil
	}
}
