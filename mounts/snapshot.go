package mounts

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A snapshot is taken under the Guard's lock, so these bound it.
const (
	maxSnapshotNames = 10_000
	maxSnapshotBytes = 32 << 20
)

// A snapshot is what a file or folder holds, by the rest of each path: "" for
// itself, and "/name" for what is in it. It is nil if that is not known.
type snapshot map[string]likeness

// A likeness leaves out times, which a command can set or avoid.
type likeness struct {
	mode   uint32 // its type, and whether the owner may read and run it
	linked bool   // a file with another name
	sum    [sha256.Size]byte
}

func likenessOf(mode uint32, content []byte) likeness {
	return likeness{mode: mode & (unix.S_IFMT | 0o500), sum: sha256.Sum256(content)}
}

// takeSnapshot also returns what it found at path.
func takeSnapshot(path string) (snapshot, nofollow.Info, error) {
	s, room := snapshot{}, maxSnapshotBytes
	info, err := s.add(unix.AT_FDCWD, path, "", &room)
	if err != nil {
		return nil, info, err
	}
	return s, info, nil
}

func (s snapshot) add(dir int, name, rest string, room *int) (info nofollow.Info, err error) {
	fd, err := nofollow.Open(dir, name, nofollow.Handle)
	if err != nil {
		return info, err
	}
	defer unix.Close(fd)
	if info, err = nofollow.StatAt(fd, ""); err != nil {
		return info, err
	}
	content, names, err := contentOf(fd, info, *room+1)
	if *room -= len(content); err != nil {
		return info, err
	} else if *room < 0 || len(s)+len(names) >= maxSnapshotNames || len(rest) > maxFolderPath {
		return info, unix.EFBIG
	}
	like := likenessOf(info.Mode, content)
	like.linked = info.IsRegular() && info.Links > 1
	s[rest] = like
	for _, name := range names {
		if _, err := s.add(fd, name, rest+"/"+name, room); err != nil {
			return info, err
		}
	}
	return info, nil
}

// contentOf returns the bytes of a file or link, or the names in a folder.
func contentOf(handle int, info nofollow.Info, limit int) (content []byte, names []string, err error) {
	if info.IsLink() {
		content = make([]byte, unix.PathMax)
		n, err := nofollow.ReadLink(handle, content)
		return content[:max(n, 0)], nil, err
	} else if !info.IsDir() && !info.IsRegular() {
		return nil, nil, nil
	}
	file, err := nofollow.ReopenFile(handle, unix.O_RDONLY, "")
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info.IsRegular() {
		content, err = io.ReadAll(io.LimitReader(file, int64(limit)))
	} else if names, err = file.Readdirnames(maxSnapshotNames); err == io.EOF { //nolint:errorlint // it is never wrapped
		err = nil
	}
	return content, names, err
}

// digest sums up the part at and below rest.
func (s snapshot) digest(rest string) string {
	sum := sha256.New()
	for _, at := range slices.Sorted(maps.Keys(s)) {
		if at == rest || isBelow(at, rest) {
			fmt.Fprintf(sum, "%q%v", at[len(rest):], s[at])
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
