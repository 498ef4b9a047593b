package visible

import (
	"fmt"
	"unicode/utf8"
)

// Clip returns at most that many characters of text, and an ellipsis if there were more.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	if start := fmt.Sprintf("%.*s", most, text); len(start) < len(text) {
		return start + "…"
	}
	return text
}

// Count returns a number with its noun, which takes an s for the plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// RuneStart moves an offset back, so that a cut there splits no character.
func RuneStart[Text string | []byte](text Text, at int) int {
	at = min(at, len(text))
	for back := 1; back < utf8.UTFMax && 0 < at && at < len(text) && !utf8.RuneStart(text[at]); back++ {
		at--
	}
	return at
}
