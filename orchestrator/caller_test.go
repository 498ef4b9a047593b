package orchestrator

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWithoutKeysMasksKeysAndNothingElse(t *testing.T) {
	key, token := NewKey(), newToken()
	for text, want := range map[string]string{
		"Bearer " + key + "\n" + token + token + "!": "Bearer ***\n******!",
		keyPrefix + key:                              keyPrefix + "***",
		"grep " + tokenPrefix + " *.go":              "grep " + tokenPrefix + " *.go",
		keyPrefix + strings.Repeat("a", tokenLength): keyPrefix + strings.Repeat("a", tokenLength),
	} {
		if got := withoutKeys(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestIDsSortByTime(t *testing.T) {
	var ids []string
	for range 100 {
		ids = append(ids, newID("cmd"))
		time.Sleep(2 * time.Microsecond)
	}
	if !slices.IsSorted(ids) || len(slices.Compact(ids)) != 100 {
		t.Errorf("got %q", ids)
	}
}

func TestTheZeroCallerSeesNothing(t *testing.T) {
	if (Caller{}).sees("") || (Caller{}).sees("ws_1") || !Person.sees("ws_1") {
		t.Error("only the person sees every workspace")
	}
}
