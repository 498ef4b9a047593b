// Package fault holds the few classes of error that callers tell apart, so
// that HTTP statuses and exit codes each need one mapping.
package fault

import (
	"errors"
	"fmt"
)

// A Class says what kind of thing went wrong. Test for one with errors.Is.
type Class string

// The classes. An error without one is a failure of koloni's own.
const (
	Invalid      Class = "invalid"      // the input is malformed or names something unusable
	Unauthorized Class = "unauthorized" // no key, or one that is not known
	Refused      Class = "refused"      // well formed, but policy says no
	NotFound     Class = "not_found"    // no such object, or none that this caller may see
	Conflict     Class = "conflict"     // the object is in the wrong state
	TooLarge     Class = "too_large"    // past a stated limit of size
	Busy         Class = "busy"         // past a stated limit of number or rate
	Unavailable  Class = "unavailable"  // this machine or engine cannot do it
)

func (c Class) Error() string { return string(c) }

// Errorf returns an error of this class. The message is shown to people and
// to models as it is, so it gives the cause and then the next step.
func (c Class) Errorf(format string, args ...any) error {
	return classed{c, fmt.Errorf(format, args...)}
}

// ClassOf returns the outermost class in err's chain, or "" if it has none.
func ClassOf(err error) Class {
	var class Class
	errors.As(err, &class)
	return class
}

type classed struct {
	class Class
	cause error
}

func (e classed) Error() string   { return e.cause.Error() }
func (e classed) Unwrap() []error { return []error{e.class, e.cause} }
