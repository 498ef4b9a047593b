package files

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"hash/crc32"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// writing lets one write at a time compare and replace a file.
var writing [64]sync.Mutex

func lockFile(path string) (unlock func()) {
	lock := &writing[crc32.ChecksumIEEE([]byte(path))%uint32(len(writing))]
	lock.Lock()
	return lock.Unlock
}

// A version is a file as it was at one time. The zero one is a missing file.
type version struct {
	nofollow.Info
	size int64
	// content is nil if the file is concealed, or too large.
	content []byte
}

func (v version) exists() bool { return v.Mode != 0 }

func (v version) equal(other version) bool {
	if v.content == nil || other.content == nil {
		return v.Info == other.Info && v.size == other.size
	}
	return bytes.Equal(v.content, other.content)
}

// isConcealed is true of a file that may hold what the agent must not learn.
func (t target) isConcealed() bool { return t.Kind == mounts.Secret || t.StandIn != "" }

// current returns the file as it is now, with its content unless that is concealed.
func (w Workspace) current(t target, reveal bool) (v version, err error) {
	file, now, err := w.open(t, intent{write: true}, false)
	if errors.Is(err, fault.NotFound) {
		return version{}, nil
	} else if err != nil {
		return v, err
	}
	defer file.Close()
	if v.Info, err = nofollow.StatAt(int(file.Fd()), ""); err == nil {
		v.size, err = file.Seek(0, io.SeekEnd)
	}
	if err == nil && v.size <= MaxFileBytes && (reveal || !now.isConcealed()) {
		v.content = make([]byte, v.size)
		if _, err = file.ReadAt(v.content, 0); errors.Is(err, io.EOF) {
			return v, changed(t.shown)
		}
	}
	return v, explain(t.shown, err)
}

// Write makes or replaces a file.
func (w Workspace) Write(request wire.WriteFile) (*Job[wire.FileChange], error) {
	content, err := decode(request)
	if err != nil {
		return nil, err
	}
	t, err := w.locateFile(request.Path)
	if err != nil {
		return nil, err
	}
	old, err := w.current(t, false)
	if err != nil {
		return nil, err
	}
	return w.replacing(t, old, content, 0)
}

func decode(request wire.WriteFile) (content []byte, err error) {
	switch request.Encoding {
	case "":
		content = []byte(request.Content)
	case "base64":
		if content, err = base64.StdEncoding.DecodeString(request.Content); err != nil {
			return nil, fault.Invalid.Errorf("the content is not base64: %w; mend it, or leave out the encoding to write it as text", err)
		}
	default:
		return nil, fault.Invalid.Errorf("the encoding %q is not known; give base64, or none for text", request.Encoding)
	}
	return content, checkSize(int64(len(content)))
}

func checkSize(size int64) error {
	if size > MaxFileBytes {
		return fault.TooLarge.Errorf("a file of %d bytes is past the %d MiB that are written or edited; use a command", size, MaxFileBytes>>20)
	}
	return nil
}

func (w Workspace) locateFile(path string) (target, error) {
	t, err := w.locate(path, intent{write: true})
	if err == nil && (strings.HasSuffix(path, "/") || filepath.Base(path) == ".") {
		err = fault.Invalid.Errorf("%q names a folder; name a file, and the folders above it are made", path)
	}
	return t, err
}

// replacing returns the job that turns one version of a file into content.
func (w Workspace) replacing(before target, old version, content []byte, replacements int) (*Job[wire.FileChange], error) {
	t, err := w.locate(before.typed, intent{true, content, true})
	if err != nil {
		return nil, err
	} else if t.host != before.host {
		return nil, changed(before.shown)
	}
	return &Job[wire.FileChange]{
		Place: t.Place, Path: t.shown,
		Diff: sync.OnceValue(func() string { return describeChange(t, old, content) }),
		Do: func(ctx context.Context) (wire.FileChange, error) {
			defer lockFile(t.host)()
			now, err := w.current(before, false)
			if err != nil {
				return wire.FileChange{}, err
			} else if !now.equal(old) {
				return wire.FileChange{}, changed(t.shown)
			}
			return w.save(ctx, t, now, content, replacements)
		},
	}, nil
}

// save puts content in the place of old.
func (w Workspace) save(ctx context.Context, t target, old version, content []byte, replacements int) (wire.FileChange, error) {
	if err := ctx.Err(); err != nil {
		return wire.FileChange{}, err
	}
	err := w.install(ctx, t, old, content)
	switch {
	case errors.Is(err, ErrChanged), nofollow.Gone(err):
		return wire.FileChange{}, changed(t.shown)
	case fault.ClassOf(err) != "":
		return wire.FileChange{}, err
	case err != nil:
		return wire.FileChange{}, explain(t.shown, err)
	}
	return wire.FileChange{Created: !old.exists(), Bytes: int64(len(content)), Replacements: replacements}, nil
}

// install writes the file if the target is still what was judged.
func (w Workspace) install(ctx context.Context, t target, old version, content []byte) error {
	put := func(keepFile bool) (mounts.Installed, error) { return putProtected(t, old, content, keepFile) }
	if t.Kind == mounts.Ordinary {
		// This is the slow part, and so is done before the Guard is locked.
		draft, err := newDraft(t, old, content)
		if err != nil {
			return err
		}
		defer draft.close()
		put = func(bool) (mounts.Installed, error) { return draft.put() }
	}
	if t.inTmp {
		_, err := put(false)
		return err
	}
	return w.Guard.Install(ctx, mounts.Installation{Access: w.Access, Path: t.host, Content: content, Put: put, Check: func(now mounts.Place) error {
		if !isStill(now, t.Place) {
			return ErrChanged
		}
		return nil
	}})
}
