package gitrepo

import (
	"bufio"
	"bytes"
	"io"
	"strings"
)

const maxReflogBytes = 32 << 20

// ReflogHasCredential reports whether a reflog names an address with a password
// or token, as git pull leaves it there. A doubt is a yes.
func ReflogHasCredential(reflog io.Reader) bool {
	limited := &io.LimitedReader{R: reflog, N: maxReflogBytes}
	lines := bufio.NewScanner(limited)
	lines.Buffer(make([]byte, 16<<10), 1<<20)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), []byte("://")) {
			continue
		}
		if _, message, _ := strings.Cut(lines.Text(), "\t"); messageHasCredential(message) {
			return true
		}
	}
	return lines.Err() != nil || limited.N == 0
}

func messageHasCredential(message string) bool {
	// What follows the action is a commit's subject, except after a clone.
	if !strings.HasPrefix(message, "clone: ") {
		message, _, _ = strings.Cut(message, ": ")
	}
	return bareURLs(message) != message
}
