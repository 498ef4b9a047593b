package clone

import (
	"cmp"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// Limits on the untracked and the included files, taken together. A tracked file
// counts with its holes, which cost the disk nothing until they are copied.
const (
	maxExtraFiles = 200_000
	maxExtraBytes = 4 << 30
)

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// A duplicate is a file that has been copied.
type duplicate struct {
	mode uint32
	// id is that of the bytes that were written, whatever the original holds by now.
	id   objectID
	stat gitrepo.Stat
}

var errSecret = errors.New("commands may not see it")

// copyName copies anything but a folder, if it belongs in the clone.
func (w *walk) copyName(in *folder, name nofollow.Name) error {
	path := in.path + "/" + name.Text
	rel, tracked := path[1:], w.files[path[1:]]
	ignored := tracked == nil && (in.ignored || in.rules.Ignore(path, false))
	// An ignore file counts even if it ignores itself.
	included := ignored && (in.included || w.includes(rel) || name.Text == ".gitignore" && !in.ignored)
	if tracked == nil && !included && (ignored || !w.takesWork()) {
		return nil
	}
	made, err := w.duplicate(in, name, tracked != nil)
	switch {
	case errors.Is(err, errSecret):
		w.note(&w.secret, rel)
	case nofollow.Gone(err):
	case errors.Is(err, fault.TooLarge):
		return fault.TooLarge.Errorf("at %q, the files that git does not track are more than 200,000 or 4 GiB; have git ignore them", w.prefix+rel)
	case err != nil:
		return w.unreadable(rel, err)
	case included:
		w.note(&w.branch.Included, w.prefix+rel)
	case tracked == nil:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.added = append(w.added, &file{gitrepo.Entry{Path: rel, Mode: made.mode}, differs})
	case objectID(tracked.ID) == made.id && w.modeOf(tracked.Mode, made.mode) == tracked.Mode:
		tracked.state, tracked.Stat, tracked.SkipWorktree = same, made.stat, false
	default:
		tracked.state, tracked.SkipWorktree = differs, false
	}
	return nil
}

func regularMode(stat *unix.Stat_t) uint32 {
	if stat.Mode&0o100 != 0 {
		return modeExecutable
	}
	return modeFile
}

// modeOf returns the mode that git gives a tracked file.
func (m *maker) modeOf(before, onDisk uint32) uint32 {
	switch {
	case before == onDisk, onDisk == modeLink, before == modeSubmodule:
	case before == modeLink && !m.settings.Bool("core.symlinks", true), before != modeLink && !m.settings.Bool("core.filemode", true):
		return before
	}
	return onDisk
}

// duplicate has the Guard judge the very file that is open, since names may be swapped at any time.
func (m *maker) duplicate(in *folder, name nofollow.Name, isTracked bool) (made duplicate, err error) {
	flags := unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	if name.Type == unix.S_IFLNK {
		flags = nofollow.Handle
	} else if name.Type != unix.S_IFREG {
		return made, errSecret
	}
	source, err := nofollow.Open(in.from, name.Text, flags)
	if err != nil {
		if !nofollow.Gone(err) && in.spot.Below(in.from, name).Kind >= mounts.Secret {
			err = errSecret
		}
		return made, err
	}
	defer unix.Close(source)
	var stat unix.Stat_t
	if err := unix.Fstat(source, &stat); err != nil {
		return made, err
	}
	name.Inode = stat.Ino
	if spot := in.spot.Below(in.from, name); nofollow.ModeOf(&stat)&unix.S_IFMT != name.Type || spot.Kind >= mounts.Secret || spot.StandIn != "" {
		return made, errSecret
	}
	if err := m.count(&stat, isTracked); err != nil {
		return made, err
	}
	if name.Type == unix.S_IFLNK {
		made, err = m.copyLink(source, in.to, name.Text)
	} else {
		made, err = m.copyContent(source, &stat, in.to, name.Text)
	}
	if err == nil {
		made.stat, err = m.stamp(in.to, name.Text, stat.Mtim)
	}
	return made, err
}

func (m *maker) count(stat *unix.Stat_t, isTracked bool) error {
	const blockSize, fewHoles = 512, 1 << 30
	size := stat.Size
	if isTracked {
		if size -= stat.Blocks * blockSize; size < fewHoles {
			return nil
		}
	}
	if m.extraFiles.Add(1) > maxExtraFiles || m.extraBytes.Add(size) > maxExtraBytes {
		return fault.TooLarge
	}
	return nil
}

func (m *maker) copyLink(source, dir int, name string) (duplicate, error) {
	text := make([]byte, unix.PathMax)
	n, err := nofollow.ReadLink(source, text)
	if err != nil {
		return duplicate{}, err
	}
	return duplicate{mode: modeLink, id: m.idOf("blob", text[:n])}, unix.Symlinkat(string(text[:n]), dir, name)
}

// copyContent hashes on the way, so that nothing rests on what the person's index says of a file.
func (m *maker) copyContent(source int, stat *unix.Stat_t, dir int, name string) (duplicate, error) {
	made := duplicate{mode: regularMode(stat)}
	target, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, made.mode&0o777|0o022)
	if err != nil {
		return made, err
	}
	buffer := copyBuffers.Get().(*[128 << 10]byte)
	defer copyBuffers.Put(buffer)
	sum := m.newObject("blob", stat.Size)
	_, err = io.CopyBuffer(descriptor(target), io.TeeReader(io.LimitReader(descriptor(source), stat.Size), sum), buffer[:])
	made.id = objectID(sum.Sum(nil))
	return made, cmp.Or(err, unix.Close(target))
}

// stamp gives a file its time, and returns what the index is to say of it.
func (m *maker) stamp(dir int, name string, modified unix.Timespec) (gitrepo.Stat, error) {
	if modified.Nano() > m.latest.Nano() {
		modified = m.latest
	}
	var stat unix.Stat_t
	err := cmp.Or(unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW),
		unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW))
	return gitrepo.StatOf(&stat), err
}

// A descriptor is an open regular file. An os.File would cost several more system calls.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += max(n, 0) {
		n, err = unix.Write(int(d), p[written:])
	}
	return written, err
}
