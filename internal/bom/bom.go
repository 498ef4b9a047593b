// Package bom reads text that may start with a byte order mark.
package bom

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops the mark, and turns UTF-16 into UTF-8. Text with no mark stays as it is.
func Decode(content string) string {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return content // and its parser says what is wrong with it
	}
	return text
}
