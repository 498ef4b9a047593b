package dotenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

const formatVersion = 1

// A mark is the person's word on one key.
type mark struct {
	Mark wire.DotenvMark `json:"mark"`
	Host string          `json:"host,omitempty"`
	// Vouched is the digest of a value that was called harmless although it looks like a secret.
	Vouched string `json:"vouched,omitempty"`
}

// checked returns the mark with its host in canonical form.
func (m mark) checked() (mark, error) {
	switch {
	case m.Mark == wire.DotenvForHost && m.Host == "":
		return m, fault.Invalid.Errorf("it is marked for a host, but none is named; give one, such as api.example.com")
	case m.Mark == wire.DotenvForHost:
		pattern, err := hosts.ParsePattern(m.Host)
		m.Host = pattern.String()
		return m, err
	case m.Mark != wire.DotenvHidden && m.Mark != wire.DotenvHarmless:
		return m, fault.Invalid.Errorf("the mark %q is not known; give hidden, harmless or host", m.Mark)
	case m.Host != "":
		return m, fault.Invalid.Errorf("it is marked %s, and has a host; leave the host out, or mark it for that host", m.Mark)
	}
	return m, nil
}

// stored is the file's format. Files holds the marks by file, and then by key.
type stored struct {
	Version int                        `json:"version"`
	Files   map[string]map[string]mark `json:"files"`
}

// marks are a project's at one time. With an error there are none.
type marks struct {
	files   map[string]map[string]mark
	version uint64
	err     error
}

// A markFile is read again whenever it was replaced or changed.
type markFile struct {
	path string

	mu    sync.Mutex
	stamp stamp
	marks marks
}

type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
	err     error
}

func (f *markFile) current() marks {
	f.mu.Lock()
	defer f.mu.Unlock()
	var info unix.Stat_t
	err := unix.Stat(f.path, &info)
	if now := (stamp{info.Ino, info.Size, info.Ctim, err}); now != f.stamp || f.marks.err != nil {
		files, err := f.read()
		if now != f.stamp || err == nil {
			f.marks.version++
		}
		f.stamp, f.marks.files, f.marks.err = now, files, err
	}
	return f.marks
}

func (f *markFile) read() (map[string]map[string]mark, error) {
	content, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]map[string]mark{}, nil
	}
	var s stored
	if err == nil {
		err = json.Unmarshal(content, &s)
	}
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("the marks of this project's .env files cannot be read from %q: %v; mend or delete that file, and mark the keys again with koloni dotenv", f.path, err)
	}
	return s.Files, nil
}

func (s stored) check() error {
	switch {
	case s.Version > formatVersion:
		return fmt.Errorf("a newer koloni wrote them, in format %d", s.Version)
	case s.Version < formatVersion || s.Files == nil:
		return errors.New("it lacks its version or its files")
	}
	for file, keys := range s.Files {
		for key, m := range keys {
			if _, err := m.checked(); err != nil {
				return fmt.Errorf("the mark of %q in %q is damaged", key, file)
			}
		}
	}
	return nil
}

// update adds marks under a lock that other processes take too.
func (f *markFile) update(reset bool, keys []wire.DotenvKey, added []mark) (err error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	lockFile := f.path + ".lock"
	if err := os.WriteFile(lockFile, nil, 0o600); err != nil {
		return err
	}
	unlock, err := filelock.Lock(context.Background(), lockFile)
	if err != nil {
		return err
	}
	defer unlock()
	s := stored{formatVersion, map[string]map[string]mark{}}
	if !reset {
		if s.Files, err = f.read(); err != nil {
			return err
		}
	}
	for i, k := range keys {
		file := filepath.Clean(k.File)
		if s.Files[file] == nil {
			s.Files[file] = map[string]mark{}
		}
		s.Files[file][k.Key] = added[i]
	}
	content, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.path, content, 0o600, renameio.WithTempDir(filepath.Dir(f.path)))
}

// Mark makes all of the marks, or none. Each must be for a key that is there now.
func (p *Project) Mark(files *mounts.SecretFiles, asked wire.DotenvMarks) error {
	parsed := map[string]*envFile{}
	added := make([]mark, len(asked.Keys))
	for i, k := range asked.Keys {
		path := filepath.Clean(k.File)
		if parsed[path] == nil {
			at := slices.IndexFunc(files.List, func(f mounts.SecretFile) bool { return f.Dotenv && f.Path == path })
			if at < 0 {
				return fault.NotFound.Errorf("%q is not one of the project's hidden .env files; koloni dotenv lists them", k.File)
			}
			text, ok := readText(files.List[at])
			if !ok {
				return fault.Invalid.Errorf("%q cannot be read, or is larger than %d KiB; mend that, and mark it again", k.File, mounts.MaxSecretFileBytes>>10)
			}
			parsed[path] = parse(text)
		}
		s, ok := parsed[path].last[k.Key]
		if !ok {
			return fault.NotFound.Errorf("%q has no key %q; koloni dotenv lists its keys", k.File, k.Key)
		}
		m, err := mark{Mark: k.Mark, Host: k.Host}.checked()
		if err != nil {
			return fault.Invalid.Errorf("cannot mark %q in %q: %w", k.Key, k.File, err)
		}
		if m.Mark == wire.DotenvHarmless && !s.swallows && s.isSuspect() {
			m.Vouched = digest(path, s.key, s.raw)
		}
		added[i] = m
	}
	err := p.marks.update(asked.Reset, asked.Keys, added)
	if err != nil && fault.ClassOf(err) == "" {
		return fault.Unavailable.Errorf("cannot save the marks: %w; free some space, or mend the permissions there", err)
	}
	return err
}
