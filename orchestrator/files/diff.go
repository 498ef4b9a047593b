package files

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
)

// describeChange is a unified diff. A line before its header says in words what it cannot show.
func describeChange(t target, old version, content []byte) string {
	path := t.shown
	from, to := label("a/", path), label("b/", path)
	var note string
	switch {
	case bytes.IndexByte(content, 0) >= 0 && t.Kind == mounts.Ordinary: // a shell runs a hook that has one
		return fmt.Sprintf("%s gets binary content: %d bytes, with SHA-256 %x.\n", label("", path), len(content), sha256.Sum256(content))
	case !old.exists() && len(content) == 0:
		return label("", path) + " is made, empty.\n"
	case !old.exists():
		from = "/dev/null"
	case old.content == nil && old.size <= MaxFileBytes:
		note = "The whole file is replaced. What it holds now may be secret, and is not shown.\n"
	case old.content == nil || bytes.IndexByte(old.content, 0) >= 0:
		note, old.content = fmt.Sprintf("The whole file is replaced. Its %d bytes are binary or too many to show.\n", old.size), nil
	case bytes.Equal(old.content, content):
		return label("", path) + " stays as it is.\n"
	}
	return note + unified(from, old.content, to, content)
}

// describeBlindEdit shows only what the agent sent.
func describeBlindEdit(path string, request wire.EditFile) string {
	where := "once"
	if request.ReplaceAll {
		where = "wherever it occurs"
	}
	return "This text is replaced " + where + ". The rest of the file may be secret, and is not shown.\n" +
		unified(label("a/", path), []byte(request.Old+"\n"), label("b/", path), []byte(request.New+"\n"))
}

// unified takes O(n log n) time, whatever the texts.
func unified(from string, old []byte, to string, content []byte) string {
	_, text, _ := bytes.Cut(diff.Diff(from, old, to, content), []byte("\n"))
	if isText(text) {
		return string(text)
	}
	var out strings.Builder
	out.WriteString("NUL, and bytes that are not UTF-8, are shown as \\xNN.\n")
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == 0 || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, text[0])
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// label quotes a name that could pass for more lines of the diff.
func label(prefix, path string) string {
	if prefix != "" {
		path = prefix + strings.TrimPrefix(path, "/")
	}
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}
