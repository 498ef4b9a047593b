package jsonc

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatEditorsSave(t *testing.T) {
	for _, text := range []string{"[1]", "\ufeff[1]", "[\r\n/* a */ 1,\r\n] // b", "\xff\xfe[\x001\x00]\x00", "\xfe\xff\x00[\x001\x00]"} {
		var got []int
		if err := Unmarshal(text, &got); err != nil || !slices.Equal(got, []int{1}) {
			t.Errorf("%q gave %v and %v", text, got, err)
		}
	}
	if err := Unmarshal("[\n?]", new(any)); err == nil || !strings.HasPrefix(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}
