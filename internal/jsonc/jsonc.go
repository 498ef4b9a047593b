// Package jsonc reads JSON as editors save it: with comments, trailing commas and a byte order mark.
package jsonc

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/koloni-dev/koloni/internal/bom"
)

// Unmarshal is json.Unmarshal for such a text. Its nesting is for the caller to bound.
func Unmarshal(text string, into any) error {
	// The last line may be a comment.
	standard, err := hujson.Standardize([]byte(bom.Decode(text) + "\n"))
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return json.Unmarshal(standard, into)
}
