package tokens

import (
	"strings"
	"testing"
)

func TestMaskHidesKeysAndNothingElse(t *testing.T) {
	key, token := NewKey(), NewTurn()
	for text, want := range map[string]string{
		"Bearer " + key + "\n" + token + token + "!": "Bearer ***\n******!",
		keyPrefix + key:                         keyPrefix + "***",
		"grep " + turnPrefix + " *.go":          "grep " + turnPrefix + " *.go",
		keyPrefix + strings.Repeat("a", length): keyPrefix + strings.Repeat("a", length),
	} {
		if got := Mask(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
