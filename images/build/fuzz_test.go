package build

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// No spelling that a builder passes over hides a base, a fetch or a refusal.
func FuzzOutline(f *testing.F) {
	for text := range outlines {
		f.Add(text, uint8(2))
	}
	read := func(text string) (*outline, string) {
		o, err := outlineOf(text, "", map[string]string{"GIVEN": "given"})
		if err != nil {
			return &outline{}, "refused"
		}
		return o, fmt.Sprintf("%q %d %t %t", o.bases, len(o.fetches), o.runs, o.copies)
	}
	f.Fuzz(func(t *testing.T, text string, at uint8) {
		text = strings.TrimLeft(text, byteOrderMark)
		o, want := read(text)
		if slices.ContainsFunc(o.bases, func(base string) bool { return strings.ContainsAny(base, "$\\\"' \t\n") }) {
			t.Errorf("a builder would make more of %q", o.bases)
		}
		spellings := []string{byteOrderMark + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\n\n # FROM hidden \\\n")}
		isLetter := func(i int) bool { return 0 <= i && i < len(text) && 'a' <= text[i]|' ' && text[i]|' ' <= 'z' }
		if i := int(at); isLetter(i-1) && isLetter(i) && !strings.Contains(text[:i], "#") {
			spellings = append(spellings, text[:i]+"\\ \n"+text[i:])
		}
		for _, same := range spellings {
			if _, got := read(same); got != want {
				t.Errorf("%q gives %s, and %q gives %s", text, want, same, got)
			}
		}
	})
}
