// Package tokens makes koloni's own keys and tokens, and finds them in text.
package tokens

import (
	"crypto/rand"
	"crypto/sha256"
	"strings"
)

// Keys and tokens are one of these prefixes and length random characters.
const (
	keyPrefix  = "koloni_key_"
	turnPrefix = "koloni_turn_"
	length     = 26
)

// NewKey returns a fresh key.
func NewKey() string { return keyPrefix + rand.Text()[:length] }

// NewTurn returns a fresh turn token.
func NewTurn() string { return turnPrefix + rand.Text()[:length] }

// A Hash is all that koloni keeps of a key or token.
type Hash [sha256.Size]byte

// HashOf returns the Hash of a key or token.
func HashOf(token string) Hash { return sha256.Sum256([]byte(token)) }

// Mask hides the keys and tokens in text that is to be kept or shown to others.
func Mask(text string) string {
	for _, prefix := range []string{keyPrefix, turnPrefix} {
		if !strings.Contains(text, prefix) {
			continue
		}
		parts := strings.Split(text, prefix)
		for i, part := range parts[1:] {
			if len(part) >= length && strings.Trim(part[:length], "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == "" {
				parts[i+1] = "***" + part[length:]
			} else {
				parts[i+1] = prefix + part
			}
		}
		text = strings.Join(parts, "")
	}
	return text
}
