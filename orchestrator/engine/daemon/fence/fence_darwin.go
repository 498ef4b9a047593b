// Package fence has no part on macOS, where no mount hides or freezes a file of the person's.
package fence

// Wrap returns args as they are.
func Wrap(_, args []string) []string { return args }

// Possible is false.
func Possible() bool { return false }

// ShutsSockets is false.
func ShutsSockets() bool { return false }
