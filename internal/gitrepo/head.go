package gitrepo

import (
	"strings"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

const maxPackedRefsBytes = 64 << 20

// Head returns the id that a git folder's HEAD leads to, or "". It follows no link.
func Head(gitDir string) string {
	text, _ := nofollow.Read(gitDir+"/HEAD", maxFileBytes)
	id := strings.TrimSpace(string(text))
	if ref, is := strings.CutPrefix(id, "ref: "); is && !strings.Contains(ref, "..") {
		text, _ = nofollow.Read(gitDir+"/"+ref, maxFileBytes)
		if id = strings.TrimSpace(string(text)); id == "" {
			text, _ = nofollow.Read(gitDir+"/packed-refs", maxPackedRefsBytes)
			if before, _, found := strings.Cut(string(text), " "+ref+"\n"); found {
				id = before[strings.LastIndexByte(before, '\n')+1:]
			}
		}
	}
	if len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
		return ""
	}
	return id
}
