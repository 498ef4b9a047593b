package oci

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
)

// An archive opens the regular files of a folder or a tar that holds images, and nothing outside it.
type archive func(name string) (io.ReadCloser, error)

func missingMember(name string) error {
	return fault.NotFound.Errorf("it lacks %.200q; get or make it again", name)
}

func notRegular(name string) error {
	return malformed("%.200q is not a regular file inside it", name)
}

// stagedArchive is a tar that was unpacked into dir.
func stagedArchive(dir string, entries []entry) archive {
	numbers := map[string]int{}
	for i, e := range entries {
		numbers[e.Path] = i
	}
	return func(name string) (io.ReadCloser, error) {
		i, ok := numbers[path.Clean(name)]
		if !ok {
			return nil, missingMember(name)
		}
		// Docker's older form links a layer to its twin, which is looked up in the tar alone.
		if e := entries[i]; e.Kind == kindSymlink && path.Base(name) == "layer.tar" {
			i, ok = numbers[path.Join(path.Dir(e.Path), e.Target)]
		}
		if !ok || entries[i].Kind != kindFile {
			return nil, notRegular(name)
		}
		return os.Open(filepath.Join(dir, strconv.Itoa(i)))
	}
}

// folderArchive follows no link, in any part of a path.
func folderArchive(folder *os.File) archive {
	return func(name string) (io.ReadCloser, error) {
		if !fs.ValidPath(name) {
			return nil, notRegular(name)
		}
		at := folder
		for part, rest, more := "", name, true; more; {
			want := uint32(unix.S_IFREG)
			if part, rest, more = strings.Cut(rest, "/"); more {
				want = unix.S_IFDIR
			}
			next, err := openAs(at, part, want)
			if at != folder {
				at.Close()
			}
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil, missingMember(name)
			case errors.Is(err, unix.EINVAL):
				return nil, notRegular(name)
			case err != nil:
				return nil, &fs.PathError{Op: "open", Path: name, Err: err}
			}
			at = next
		}
		return at, nil
	}
}

// openAs looks before it opens, since merely opening a device or a pipe has effects.
func openAs(folder *os.File, name string, fileType uint32) (*os.File, error) {
	var info unix.Stat_t
	if err := unix.Fstatat(int(folder.Fd()), name, &info, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	} else if uint32(info.Mode)&unix.S_IFMT != fileType { //nolint:unconvert // its type differs between systems
		return nil, unix.EINVAL
	}
	fd, err := unix.Openat(int(folder.Fd()), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
