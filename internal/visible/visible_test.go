package visible

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ name, in, line, text string }{
		{"plain", `naïve 日本語 "a\b"`, `naïve 日本語 "a\b"`, `naïve 日本語 "a\b"`},
		{"layout", "a\tb\n", `a\tb\n`, "a\tb\n"},
		{"cursor", "rm\r\x1b[2Kls\b", `rm\r\x1b[2Kls\b`, `rm\r\x1b[2Kls\b`},
		{"eight-bit control", "\u009b2J", `\u009b2J`, `\u009b2J`},
		{"direction", "a\u202eb\u2066c", `a\u202eb\u2066c`, `a\u202eb\u2066c`},
		{"no width", "a\u200bb\u3164", `a\u200bb\u3164`, `a\u200bb\u3164`},
		{"not UTF-8", "a\x9b\xff", `a\x9b\xff`, `a\x9b\xff`},
	} {
		if got := Line(c.in); got != c.line {
			t.Errorf("%s: Line = %q, want %q", c.name, got, c.line)
		}
		if got := Text(c.in); got != c.text {
			t.Errorf("%s: Text = %q, want %q", c.name, got, c.text)
		}
	}
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "é\x1b\x7f\u009b\u202e\U000e0041"
	encoded, _ := json.Marshal(text)
	shown := JSON(string(encoded))
	var back string
	if err := json.Unmarshal([]byte(shown), &back); err != nil || back != text || strings.ContainsFunc(shown, unseen) {
		t.Errorf("%q decodes to %q, %v", shown, back, err)
	}
}
