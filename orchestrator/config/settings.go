package config

import (
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// Settings are the person's choices, with defaults filled in. They are
// shared, so callers must not change them.
type Settings struct {
	Engine, Image string
	Port          int
	Cache         []string
	// Read and Write are absolute, or relative to the project.
	Read, Write []string
	// Env holds NAME, which passes the caller's value, or NAME=VALUE.
	Env    []string
	Limits Limits
	Paths  Paths
}

// Limits bound each command and turn.
type Limits struct {
	Timeout, Turn    time.Duration
	MemoryBytes      int64 // 0 is half the machine's
	Pids             int64
	OutputBytes      int64 // kept of each stream
	DiskReserveBytes int64
}

// Paths add to, or exempt from, the built-in kinds of path.
type Paths struct {
	Secret, Exempt []string // doublestar patterns
	Blocked        []string // absolute
}

// Defaults returns the settings that apply without a file.
func Defaults() *Settings {
	return &Settings{
		Engine: "native",
		Image:  "host",
		Port:   7433,
		Limits: Limits{
			Timeout:          10 * time.Minute,
			Turn:             2 * time.Hour,
			Pids:             4096,
			OutputBytes:      256 << 10,
			DiskReserveBytes: 512 << 20,
		},
	}
}

// A setter checks a value from the file and stores it.
type setter func(value any) error

// setters maps each dotted key of the file to its place in s.
func (s *Settings) setters() map[string]setter {
	return map[string]setter{
		"engine":              text(&s.Engine, oneOf("native")),
		"image":               text(&s.Image, oneOf("host")),
		"port":                number(&s.Port, 0, 65535),
		"cache":               list(&s.Cache, oneOf(wire.CacheNames...)),
		"read":                list(&s.Read, anyPath),
		"write":               list(&s.Write, anyPath),
		"env":                 list(&s.Env, variable),
		"limits.timeout":      duration(&s.Limits.Timeout),
		"limits.turn":         duration(&s.Limits.Turn),
		"limits.memory":       size(&s.Limits.MemoryBytes, wire.LeastMemoryBytes, 1<<60, true),
		"limits.pids":         number(&s.Limits.Pids, 1, wire.MostPids),
		"limits.output":       size(&s.Limits.OutputBytes, 1<<10, 256<<20, false),
		"limits.disk_reserve": size(&s.Limits.DiskReserveBytes, 1<<20, 1<<60, true),
		"paths.secret":        list(&s.Paths.Secret, pattern),
		"paths.exempt":        list(&s.Paths.Exempt, pattern),
		"paths.blocked":       list(&s.Paths.Blocked, absolutePath),
	}
}
