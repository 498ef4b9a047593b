package triggers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// tolerance is how far from now a signed time may be.
const tolerance = 5 * time.Minute

// verify checks a delivery's signature, and returns a digest by which it is known again.
// That is made of signed content only. With no key it does the same work, and fails.
func verify(key string, header http.Header, body []byte, now time.Time) (digest string, isSigned bool) {
	if given := header.Get("X-Hub-Signature-256"); given != "" {
		fits := hmac.Equal([]byte(given), []byte("sha256="+hex.EncodeToString(sign([]byte(key), "", body))))
		return fmt.Sprintf("%x", sha256.Sum256(body)), fits && key != ""
	}
	// Standard Webhooks signs with the decoded key, so that no signature of one kind passes for the other.
	encoded, isStandard := strings.CutPrefix(key, "whsec_")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	id, stamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	want := "v1," + base64.StdEncoding.EncodeToString(sign(decoded, id+"."+stamp+".", body))
	for given := range strings.FieldsSeq(header.Get("Webhook-Signature")) {
		isSigned = isSigned || hmac.Equal([]byte(given), []byte(want))
	}
	seconds, stampErr := strconv.ParseInt(stamp, 10, 64)
	isFresh := stampErr == nil && now.Sub(time.Unix(seconds, 0)).Abs() <= tolerance
	// With a dot in the id, a signed text could be cut anew into another id, a time from its body, and the rest.
	isPlain := id != "" && !strings.Contains(id, ".")
	// A retry has the same id, and a new time.
	return fmt.Sprintf("id-%x", sha256.Sum256([]byte(id))), isSigned && isFresh && isStandard && err == nil && isPlain
}

func sign(key []byte, head string, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(head))
	mac.Write(body)
	return mac.Sum(nil)
}
