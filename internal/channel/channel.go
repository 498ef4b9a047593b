// Package channel has what Go's channels lack.
package channel

// Offer sends value, unless that would have to wait.
func Offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
