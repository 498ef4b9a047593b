package gitignore

import (
	"strings"
	"testing"
)

func TestNothingIsIgnoredPastTheLimits(t *testing.T) {
	for _, half := range []string{strings.Repeat("a\n", MaxPatterns/2+1), "a\n#" + strings.Repeat("x", MaxBytes/2)} {
		rules := (*Rules)(nil).With("/p", half)
		if !rules.Ignore("/p/a", false) {
			t.Error("a file within the limits does not count")
		}
		if rules = rules.With("/p/q", half); rules.Ignore("/p/q/a", false) || rules.With("/p/q/r", "a").Ignore("/p/q/r/a", false) {
			t.Error("files past the limits count")
		}
	}
}
