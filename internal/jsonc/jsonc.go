// Package jsonc reads JSON as editors save it: with comments, trailing commas and a byte order mark.
package jsonc

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Unmarshal is json.Unmarshal for such a text. Its nesting is for the caller to bound.
func Unmarshal(text string, into any) error {
	text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), text) // it replaces what is bad
	// The last line may be a comment.
	standard, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return json.Unmarshal(standard, into)
}
