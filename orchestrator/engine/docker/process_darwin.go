package docker

import (
	"time"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A process is always nil on macOS, since the daemon's are in a virtual machine.
type process struct{}

func findProcess(int, string) *process   { return nil }
func (*process) struck() engine.Limit    { return "" }
func (*process) kill(time.Duration) bool { return false }
func (*process) close()                  {}
