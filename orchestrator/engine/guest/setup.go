package guest

import (
	"crypto/rand"
	"runtime"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
	"github.com/koloni-dev/koloni/orchestrator/engine/syscallfilter"
)

// A Setup is what an init must know before its program comes.
type Setup struct {
	// Spec is an engine.Sandbox's. The init applies its umask, rlimits, WritesOnlyIn and
	// seccomp filter. The last it always loads, as it cannot tell whether the runtime did.
	Spec *specs.Spec
	// Anchor holds the container's network. Made says no to all other connections.
	Anchor *Anchor
}

func (s Setup) message() (link.Setup, error) {
	m := link.Setup{Key: []byte(rand.Text()), Umask: 0o022, Report: engine.ReportPath, MaxReportBytes: engine.MaxReportBytes}
	spec := s.Spec
	if spec == nil || spec.Process == nil || spec.Linux == nil || spec.Linux.Seccomp == nil {
		return m, fault.Invalid.Errorf("a container's spec needs a Process and Linux.Seccomp")
	}
	m.WritesOnlyIn = spec.Annotations[engine.WritesOnlyIn]
	if umask := spec.Process.User.Umask; umask != nil {
		m.Umask = *umask
	}
	for _, limit := range spec.Process.Rlimits {
		number, known := program.RlimitNumber(limit.Type)
		if !known {
			return m, fault.Unavailable.Errorf("koloni does not implement %s: leave it out of the container's spec", limit.Type)
		}
		m.Rlimits = append(m.Rlimits, link.Rlimit{Resource: number, Soft: limit.Soft, Hard: limit.Hard})
	}
	var err error
	m.Seccomp, err = syscallfilter.Compile(spec.Linux.Seccomp, runtime.GOARCH, syscallfilter.Pass{})
	return m, err
}
