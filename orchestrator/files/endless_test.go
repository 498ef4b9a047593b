//go:build !race

package files

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// The race detector would take most of a minute over it.
func TestAnEndlessKeyIsNotKeptInMemory(t *testing.T) {
	w := maskedWorld(t)
	key := privateKey(t)
	w.put("a", key[:60]+strings.Repeat("A", 2*MaxFileBytes))
	w.put("b", "BEGIN")
	_, err := do(w.Read(wire.ReadFile{Path: "a", Offset: 2}))
	wantError(t, err, fault.TooLarge, "looks like a key")
	equal(t, w.found(wire.SearchFiles{Pattern: "BEGIN"}), "b")
}
