package orchestrator

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// A Caller is who asks: the person, or an agent in its turn. The zero Caller may do nothing.
type Caller struct {
	person bool
	turn   *turn
}

// Person may do everything.
var Person = Caller{person: true}

// IsPerson reports whether the caller is Person.
func (c Caller) IsPerson() bool { return c.person }

// Turn returns the id of an agent's turn, or "".
func (c Caller) Turn() string {
	if c.turn == nil {
		return ""
	}
	return c.turn.info.ID
}

func (c Caller) sees(workspaceID string) bool {
	return c.person || c.turn != nil && c.turn.info.Workspace == workspaceID
}

// Keys and tokens are one of these prefixes and tokenLength random characters.
const (
	keyPrefix   = "koloni_key_"
	tokenPrefix = "koloni_turn_"
	tokenLength = 26
)

type tokenHash = [sha256.Size]byte

// NewKey returns a fresh page key.
func NewKey() string { return keyPrefix + rand.Text()[:tokenLength] }

func newToken() string { return tokenPrefix + rand.Text()[:tokenLength] }

// Authenticate returns the agent whose live turn has this token.
func (o *Orchestrator) Authenticate(token string) (Caller, error) {
	hash := sha256.Sum256([]byte(token))
	o.mu.Lock()
	defer o.mu.Unlock()
	if t := o.tokens[hash]; t != nil && t.life.ctx.Err() == nil {
		return Caller{turn: t}, nil
	}
	return Caller{}, fault.Unauthorized.Errorf("this is neither the page key nor the token of a live turn; a token stops working when its turn ends, so ask for a new turn")
}

// withoutKeys masks koloni's own keys and tokens in text that is to be kept or shown to others.
func withoutKeys(text string) string {
	for _, prefix := range []string{keyPrefix, tokenPrefix} {
		if !strings.Contains(text, prefix) {
			continue
		}
		parts := strings.Split(text, prefix)
		for i, part := range parts[1:] {
			if len(part) >= tokenLength && strings.Trim(part[:tokenLength], "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == "" {
				parts[i+1] = "***" + part[tokenLength:]
			} else {
				parts[i+1] = prefix + part
			}
		}
		text = strings.Join(parts, "")
	}
	return text
}

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID returns an id that sorts by the time it was made.
func newID(prefix string) string {
	var id [10]byte
	_, _ = rand.Read(id[:]) // never fails
	// The clock's microseconds take 52 bits until the year 2112.
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMicro())<<12|binary.BigEndian.Uint64(id[:])&0xfff)
	return prefix + "_" + idEncoding.EncodeToString(id[:])
}
