package config

import (
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// ProjectPath is where a commit has its project's settings.
const ProjectPath = projectFolder + "/" + fileName

// MaxFileBytes is the most that a file of settings may hold.
const MaxFileBytes = maxFileBytes

// unwatchedTurn is how long a turn that nobody watches may take, unless it is given longer.
const unwatchedTurn = time.Hour

// Unwatched returns the settings of a turn that nobody watches. Of the person's it takes what describes
// the machine and what tightens. content, which file names in messages, goes on top as a trusted project's.
func Unwatched(person *Settings, project, file, content string) (*Settings, error) {
	s := *Defaults()
	s.Engine, s.Docker, s.Containerd, s.Port, s.Warm, s.Network = person.Engine, person.Docker, person.Containerd, person.Port, person.Warm, person.Network
	s.Level, s.DeletesAllowed = wire.LevelFullAuto, true
	usual := s.Limits
	s.Limits, s.Load, s.Record, s.Paths, s.Hooks, s.Merge = person.Limits, person.Load, person.Record, person.Paths, person.Hooks, person.Merge
	s.Limits.Timeout, s.Limits.Turn, s.Paths.Exempt = min(s.Limits.Timeout, usual.Timeout), min(s.Limits.Turn, unwatchedTurn), nil
	s.Rules = slices.DeleteFunc(slices.Clone(person.Rules), func(r Rule) bool { return r.Effect != wire.RuleDeny })
	for _, source := range person.Secrets {
		source.Ask = true
		s.Secrets = append(s.Secrets, source)
	}
	l := &layer{Settings: s, file: file, project: project, trusted: true}
	if err := l.read(content); err != nil {
		return nil, err
	}
	return &l.Settings, nil
}
