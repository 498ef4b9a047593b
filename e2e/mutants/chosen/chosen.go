// Package chosen tells a mutated binary which mutant it is. Nothing in the product imports it.
//
// The name lies in the binary itself, because keepers and guests get no variable of the caller's.
package chosen

// Blank is in a mutated binary once. A copy becomes a mutant when a name, padded with spaces, takes its place.
const Blank = "no mutant has been chosen in this copy of koloni"

var name = Blank

// Is reports whether this binary is that mutant.
func Is(mutant string) bool {
	return len(mutant) < len(name)-1 && name[:len(mutant)+2] == mutant+"  "
}
