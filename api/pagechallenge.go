package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	// A challenge is its time and some chance, and then a MAC of those.
	challengeBytes = 8 + 16
	// mostSpent is how many sign-ins there can be in a minute.
	mostSpent = 1024
)

var errBadChallenge = fault.Invalid.Errorf("the challenge is used up, is over a minute old, or is not from this run of the controller. Get another")

// challenges keeps nothing of one until a paired browser has signed it, so
// asking for many pushes none out.
type challenges struct {
	key   []byte
	spent map[string]time.Time // with the time of issue, under the door's lock
}

func newChallenges() challenges {
	return challenges{key: []byte(rand.Text()), spent: map[string]time.Time{}}
}

func (c *challenges) issue(now time.Time) string {
	body := make([]byte, challengeBytes)
	binary.BigEndian.PutUint64(body, uint64(now.UnixNano()))
	_, _ = rand.Read(body[8:]) // never fails
	return c.seal(body)
}

func (c *challenges) seal(body []byte) string {
	mac := hmac.New(sha256.New, c.key)
	mac.Write(body)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(body[:challengeBytes:challengeBytes]))
}

// spend uses one up.
func (c *challenges) spend(challenge string, now time.Time) error {
	// Comparing the text, and not the bytes, leaves a challenge one spelling.
	raw, err := base64.RawURLEncoding.DecodeString(challenge)
	if err != nil || len(raw) < challengeBytes || !hmac.Equal([]byte(challenge), []byte(c.seal(raw[:challengeBytes]))) {
		return errBadChallenge
	}
	issued := time.Unix(0, int64(binary.BigEndian.Uint64(raw)))
	if _, used := c.spent[challenge]; used || !isFresh(issued, now) {
		return errBadChallenge
	}
	maps.DeleteFunc(c.spent, func(_ string, issued time.Time) bool { return now.Sub(issued) >= entryTime })
	if len(c.spent) >= mostSpent {
		return fault.Busy.Errorf("browsers have signed in %d times within a minute. Wait, and try again", mostSpent)
	}
	c.spent[challenge] = issued
	return nil
}
