package files

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const byteOrderMark = "\ufeff"

// Edit replaces text in a file. Whether a concealed file holds the text is
// looked at only after the yes.
func (w Workspace) Edit(request wire.EditFile) (*Job[wire.FileChange], error) {
	switch request.Old {
	case "":
		return nil, fault.Invalid.Errorf("the old text is empty; give the text to replace, or write the whole file")
	case request.New:
		return nil, fault.Invalid.Errorf("the old and the new text are the same; give what it should become")
	}
	if err := checkSize(int64(max(len(request.Old), len(request.New)))); err != nil {
		return nil, err
	}
	t, err := w.locateFile(request.Path)
	if err != nil {
		return nil, err
	}
	if !t.isConcealed() {
		old, content, count, err := w.edited(t, request)
		if err != nil {
			return nil, err
		}
		return w.replacing(t, old, content, count)
	}
	return &Job[wire.FileChange]{
		Place: t.Place, Path: t.shown,
		Diff: sync.OnceValue(func() string { return describeBlindEdit(t.shown, request) }),
		Do: func(ctx context.Context) (wire.FileChange, error) {
			defer lockFile(t.host)()
			old, content, count, err := w.edited(t, request)
			if err != nil {
				return wire.FileChange{}, err
			}
			// The yes was to a write, and must not let the rest of the file be read.
			if now, err := w.Guard.PlaceWritten(w.Access, t.host, content); err != nil {
				return wire.FileChange{}, err
			} else if now.Reveals {
				return wire.FileChange{}, refuse("reveals-secret", t.shown, "after this edit it would no longer count as a secret file, and the rest of it could be read", "Write the whole file instead")
			}
			return w.save(ctx, t, old, content, count)
		},
	}, nil
}

func (w Workspace) edited(t target, request wire.EditFile) (old version, content []byte, count int, err error) {
	old, err = w.current(t, t.isConcealed())
	switch {
	case err != nil:
	case !old.exists():
		err = explain(t.shown, unix.ENOENT)
	case old.size > MaxFileBytes:
		err = checkSize(old.size)
	case old.content == nil:
		err = changed(t.shown)
	default:
		content, count, err = replace(t.shown, old.content, request)
	}
	return old, content, count, err
}

// replace works on bytes, so that those which are not UTF-8 stay as they are.
func replace(path string, content []byte, request wire.EditFile) ([]byte, int, error) {
	mark := ""
	if bytes.HasPrefix(content, []byte(byteOrderMark)) {
		mark = byteOrderMark
		request.Old, request.New = strings.TrimPrefix(request.Old, mark), strings.TrimPrefix(request.New, mark)
		if request.Old == "" {
			mark, request.Old = "", byteOrderMark
		}
	}
	text := string(content[len(mark):])
	old, replacement := withLineEndsOf(text, request.Old, request.New)
	count := strings.Count(text, old)
	if first := strings.Index(text, old); count == 1 && !request.ReplaceAll && strings.Contains(text[first+1:], old) {
		count++ // they overlap
	}
	switch {
	case count == 0 && strings.Contains(withoutSpace(text), withoutSpace(old)) && strings.TrimSpace(old) != "":
		return nil, 0, fault.Invalid.Errorf("the old text was not found in %q, except with other spaces, tabs or line breaks; read the file, and copy the text exactly", path)
	case count == 0:
		return nil, 0, fault.Invalid.Errorf("the old text was not found in %q; read the file again, and copy the text exactly", path)
	case count > 1 && !request.ReplaceAll:
		return nil, 0, fault.Invalid.Errorf("the old text has %d occurrences in %q; include more of the lines around the one you mean, or set replace_all", count, path)
	}
	if err := checkSize(int64(len(content)) + int64(count)*int64(len(replacement)-len(old))); err != nil {
		return nil, 0, err
	}
	return []byte(mark + strings.ReplaceAll(text, old, replacement)), count, nil
}

// withLineEndsOf gives an edit Windows line ends, if the file has them there.
// Old text that has them already says that the agent knows.
func withLineEndsOf(text, old, replacement string) (string, string) {
	windows := strings.Count(text, "\r\n")
	if windows == 0 || strings.Contains(old, "\r") {
		return old, replacement
	}
	convert := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace
	mostly := 2*windows > strings.Count(text, "\n")
	if strings.Contains(text, convert(old)) && (mostly || !strings.Contains(text, old)) {
		return convert(old), convert(replacement)
	}
	return old, replacement
}

func withoutSpace(text string) string {
	return strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "").Replace(text)
}
