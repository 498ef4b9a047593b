// Package visible makes text from an agent safe to show in a terminal: nothing
// in it can move the cursor, hide a part or change the order of what is read.
package visible

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns s on one line, with each unseen character as a Go escape.
func Line(s string) string { return escape(s, "") }

// Text is like Line, but keeps newlines and tabs.
func Text(s string) string { return escape(s, "\n\t") }

// Marshal returns v as one line of JSON, in which unseen characters are escapes, and those of HTML are not.
func Marshal(v any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return JSON(text.String()), err
}

// JSON returns encoded JSON with the same meaning, in which the unseen
// characters that encoders leave alone are escapes too.
func JSON(s string) string {
	var out strings.Builder
	for _, r := range s {
		if r < ' ' || !unseen(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func escape(s, keep string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		if c := s[0]; ' ' <= c && c <= '~' {
			out.WriteByte(c)
			s = s[1:]
			continue
		}
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case unseen(r) && !strings.ContainsRune(keep, r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// unseen covers controls, direction marks, zero-width characters and the
// letters that are drawn as nothing.
func unseen(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point)
}

// Hides reports whether s has characters that Text would escape, other than
// carriage returns before newlines and the joiners that some scripts need.
func Hides(s string) bool {
	return strings.ContainsFunc(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool {
		return unseen(r) && !strings.ContainsRune("\n\t\u200c\u200d", r)
	})
}
