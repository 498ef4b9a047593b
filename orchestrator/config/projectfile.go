package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

const (
	projectFolder = ".koloni"
	fileName      = "config.toml"
)

// A link could lead to any file of the person's, and messages would quote it.
var errLinked = errors.New("it or its folder is a link, and koloni follows none there")

// ProjectFile is the path of a project's settings.
func ProjectFile(project string) string { return filepath.Join(project, projectFolder, fileName) }

// hostileFile is a project's settings. The stat gives the better error, and
// the open makes sure of the same without a race.
func hostileFile(project string) cachedFile {
	path := ProjectFile(project)
	folder := filepath.Dir(path)
	return cachedFile{
		open: func() (*os.File, error) { return openUnlinked(path) },
		stat: func(info *unix.Stat_t) error {
			err := unix.Lstat(folder, info)
			if err == nil && !isLink(info) {
				err = unix.Lstat(path, info)
			}
			switch {
			case errors.Is(err, unix.ENOTDIR):
				return fs.ErrNotExist
			case err == nil && isLink(info):
				return errLinked
			}
			return err
		},
	}
}

// openUnlinked opens a regular file that has no other name.
func openUnlinked(path string) (*os.File, error) {
	file, err := nofollow.OpenFile(unix.AT_FDCWD, path)
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	if err = unix.Fstat(int(file.Fd()), &info); err == nil && info.Nlink > 1 {
		err = errors.New("it is a hard link, so it may be a file from elsewhere")
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// createProjectFile fails with fs.ErrExist if anything is in the file's place.
func createProjectFile(project, content string) error {
	path := filepath.Join(project, projectFolder)
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	folder, err := nofollow.Folder(path)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	fd, err := unix.Openat(folder, fileName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), fileName)
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
