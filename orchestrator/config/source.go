package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

const maxFileBytes = 256 << 10

// settleTime is longer than the coarsest clock of a file system. Within it a
// second save can leave a file with the same size and time as the first.
const settleTime = 2 * time.Second

// A Source gives the settings as they are now. It is safe for concurrent use.
type Source struct {
	file string

	mu       sync.Mutex
	settled  fs.FileInfo // nil unless this alone shows that content is current
	content  []byte
	settings *Settings
}

// NewSource returns the Source for the person's config.toml.
func NewSource(dirs Dirs) *Source { return &Source{file: dirs.File()} }

// Current returns the same pointer until the file's content changes. Without
// a file it returns the defaults.
func (s *Source) Current() (*Settings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	info, err := s.stat()
	if err == nil && unchanged(s.settled, info) {
		return s.settings, nil
	}
	s.settled = nil
	var content []byte
	if info != nil {
		content, err = readLimited(s.file)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot read the settings in %s: %w; mend the file, or remove it to use the defaults", s.file, err)
	}
	if s.settings == nil || !bytes.Equal(content, s.content) {
		settings, err := parse(s.file, content)
		if err != nil {
			return nil, err
		}
		s.content, s.settings = content, settings
	}
	if info != nil && time.Since(info.ModTime()) > settleTime {
		s.settled = info
	}
	return s.settings, nil
}

// stat returns nil for a file that is not there. A link to nowhere is an
// error, since the defaults would silently drop the person's protections.
func (s *Source) stat() (fs.FileInfo, error) {
	info, err := os.Lstat(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		info, err = os.Stat(s.file)
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return info, err
}

func unchanged(before, now fs.FileInfo) bool {
	return before != nil && now != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, errors.New("it is larger than 256 KiB")
	}
	return content, err
}
