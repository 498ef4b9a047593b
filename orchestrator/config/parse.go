package config

import (
	"errors"
	"fmt"

	"github.com/koloni-dev/koloni/internal/bom"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A layer is one file, on top of the settings so far.
type layer struct {
	Settings
	file    string
	project string // "" for the person's file
	trusted bool
	loosens []string // what applies only with trust
}

// parse reads the person's file.
func parse(file, content string) (*Settings, error) {
	l := layer{Settings: *Defaults(), file: file, trusted: true}
	if err := l.read(content); err != nil {
		return nil, err
	}
	return &l.Settings, nil
}

// parseProject reads a project's file on top of the person's settings.
func parseProject(person *Settings, project, content string, trusted bool) (*layer, error) {
	l := &layer{Settings: *person, file: ProjectFile(project), project: project, trusted: trusted, loosens: []string{}}
	if err := l.read(content); err != nil {
		return nil, err
	}
	if !trusted && len(l.loosens) > 0 {
		l.Untrusted = l.loosens
	}
	return l, nil
}

func (l *layer) read(content string) error {
	fields := l.fields()
	line, err := readDocument([]byte(bom.Decode(content)), section("", fields...).set)
	if unknown, ok := errors.AsType[unknownKey](err); ok {
		err = unknown.explain(validKeys("", fields))
	}
	if err != nil {
		return shownErrorf(fault.Invalid, "%s:%d: %v", l.file, line, err)
	}
	return nil
}

// shownErrorf is for errors with a project's names or text in them.
func shownErrorf(class fault.Class, format string, args ...any) error {
	return class.Errorf("%s", visible.Line(fmt.Sprintf(format, args...)))
}
