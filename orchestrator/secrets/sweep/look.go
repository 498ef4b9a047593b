package sweep

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// found holds the indexes of secrets.
type found []int

// note adds the secrets in text that end past an offset.
func (s *sweep) note(held *found, text []byte, past int) {
	for _, span := range s.set.Spans(text) {
		if span.End > past && !slices.Contains(*held, span.Value) {
			*held = append(*held, span.Value)
		}
	}
}

// inName looks at the whole path, since a value with a slash makes several names.
func (s *sweep) inName(e *entry) (held found) {
	if e.changed {
		s.note(&held, []byte(e.path), len(e.path)-len(e.name))
	}
	return held
}

// inFile takes a nofollow.Handle, which has no effect on a pipe or a device.
func (s *sweep) inFile(handle int, held *found) error {
	var info unix.Stat_t
	if err := unix.Fstat(handle, &info); err != nil {
		return err
	}
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return errors.New("it became a folder while it was checked")
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := nofollow.ReadLink(handle, target)
		s.note(held, target[:max(n, 0)], 0)
		return err
	case unix.S_IFREG:
		if s.Remove {
			var reading loan
			reading.take(handle, 0o400)
			defer reading.repay(handle)
		}
		fd, err := nofollow.Reopen(handle, unix.O_RDONLY)
		if err != nil {
			return err
		}
		err = eachAttribute(fd, func(_ string, text []byte) { s.note(held, text, 0) })
		return errors.Join(err, s.inContent(fd, &info, held))
	}
	return nil
}

// checkFolderAttributes removes an attribute, and not the folder that has it.
func (s *sweep) checkFolderAttributes(l *level) error {
	return eachAttribute(l.open.fd, func(name string, text []byte) {
		var held found
		if s.note(&held, text, 0); len(held) == 0 && (!s.wipes() || !strings.HasPrefix(name, "user.")) {
			return
		}
		var err error
		if s.Remove {
			l.open.allowChanges()
			if err = unix.Fremovexattr(l.open.fd, name); err != nil {
				s.fail("remove an attribute of", l.path, err)
			}
		}
		s.report(l.path, held, s.Remove && err == nil)
	})
}

// eachAttribute gives each extended attribute's name, and a text of that and its value.
func eachAttribute(fd int, visit func(name string, text []byte)) error {
	const maxBytes = 64 << 10 // the kernel's, for a list and for a value
	if size, err := unix.Flistxattr(fd, nil); size == 0 || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	list, value := make([]byte, maxBytes), make([]byte, maxBytes)
	size, err := unix.Flistxattr(fd, list)
	if err != nil {
		return err
	}
	for name := range bytes.FieldsFuncSeq(list[:size], func(r rune) bool { return r == 0 }) {
		size, err := unix.Fgetxattr(fd, string(name), value)
		if errors.Is(err, hostos.ErrNoAttribute) {
			continue
		} else if err != nil {
			return err
		}
		visit(string(name), slices.Concat(name, []byte{0}, value[:size]))
	}
	return nil
}
