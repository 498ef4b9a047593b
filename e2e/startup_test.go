package e2e

import (
	"strings"
	"testing"
)

// Go starts a package as soon as its imports have, so one more import can put the keeper behind many others.
func TestTheKeeperTakesOverBeforeSlowPackagesStart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "GODEBUG=inittrace=1")
	before, _, found := strings.Cut(u.koloni("version").ok().stderr, "/native/keeper @")
	if !found {
		t.Fatal("the trace has no keeper")
	}
	for _, slow := range []string{"/descriptorpb @", "/text/language @", "/jsonschema @", "/go-sdk/mcp @", "/huma/v2 @", "/libc @"} {
		if strings.Contains(before, slow) {
			t.Errorf("%s starts first", strings.TrimSuffix(slow, " @"))
		}
	}
}
