package visible

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// What is shown has nothing that a terminal acts on, and can be read back.
func FuzzEscapes(f *testing.F) {
	for _, s := range []string{"a\x1b[2J\r\n\t", "\u009b\x9b\u202e\u2028\u3164\U000e0041", "é\xc3 \"'\\"} {
		f.Add(s)
	}
	acts := func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Join_Control, unicode.Zl, unicode.Zp)
	}
	f.Fuzz(func(t *testing.T, s string) {
		encoded, _ := json.Marshal(s)
		line, text, inJSON := Line(s), strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(Text(s)), JSON(string(encoded))
		if all := line + inJSON; text != line || !utf8.ValidString(all) || strings.ContainsFunc(all, acts) {
			t.Fatalf("%+q shows as %+q, %+q and %+q", s, line, text, inJSON)
		}
		if back, err := strconv.Unquote(`"` + line + `"`); !strings.ContainsAny(s, `\"`) && (err != nil || back != s) {
			t.Errorf("%+q reads back as %+q: %v", line, back, err)
		}
		var back string
		if err := json.Unmarshal([]byte(inJSON), &back); err != nil || back != string([]rune(s)) {
			t.Errorf("%s reads back as %+q: %v", inJSON, back, err)
		}
	})
}
