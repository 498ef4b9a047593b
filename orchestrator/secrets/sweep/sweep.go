// Package sweep looks for copies of secrets in folders that commands have
// written, and may still be writing. It follows no link, opens no pipe or
// device, and removes nothing from other mounts.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// What is reported of one Folder. The rest is removed all the same.
const (
	maxCopies   = 1000
	maxProblems = 5
)

// A Folder is a tree to look in, or one file.
type Folder struct {
	// Shown is how its paths are reported: "" for the project.
	Path, Shown string
	// Remove takes away each copy, and whatever cannot be checked. Without it nothing is changed.
	Remove bool
}

// A Secret is a value to look for.
type Secret struct{ Name, Value string }

// Find looks at the names, link targets, attributes and content of what has
// changed since a time. It returns the copies, by folder and path, also beside
// an error for what it could not check or remove.
//
// skip, unless nil, picks absolute paths to leave alone. It is called concurrently.
func Find(ctx context.Context, folders []Folder, since time.Time, secrets []Secret, skip func(path string) bool) ([]wire.SecretCopy, error) {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return mask.Ordinary(s.Value) })
	if len(secrets) == 0 {
		return nil, nil
	}
	var values mask.Values
	for _, secret := range secrets {
		values.Held = append(values.Held, secret.Value)
	}
	set := mask.New(values)
	var copies []wire.SecretCopy
	var problems []error
	for _, folder := range folders {
		s := &sweep{ctx: ctx, Folder: folder, since: since, secrets: secrets, set: set, skip: func(path string) bool {
			// One Folder inside another keeps its own rules.
			return skip != nil && skip(path) || slices.ContainsFunc(folders, func(f Folder) bool { return filepath.Clean(f.Path) == path })
		}}
		problems = append(problems, s.run())
		copies = append(copies, s.copies...)
	}
	return copies, errors.Join(append(problems, ctx.Err())...)
}

// Wipe removes all that has changed since a time, for when the values are no longer known.
func Wipe(folder string, since time.Time) error {
	s := &sweep{ctx: context.Background(), Folder: Folder{folder, folder, true}, since: since, skip: func(string) bool { return false }}
	return s.run()
}

// A sweep is one pass over one Folder.
type sweep struct {
	ctx context.Context
	Folder
	since   time.Time
	skip    func(string) bool
	secrets []Secret
	set     *mask.Set // nil for a wipe
	workers chan struct{}

	reporting sync.Mutex
	copies    []wire.SecretCopy
	problems  []error
	untold    int
}

func (s *sweep) wipes() bool { return s.set == nil }

func (s *sweep) run() error {
	// Some workers only wait for those below them.
	s.Path, s.workers = filepath.Clean(s.Path), make(chan struct{}, min(4*runtime.GOMAXPROCS(0), 12))
	s.visitTop()
	slices.SortFunc(s.copies, func(a, b wire.SecretCopy) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name))
	})
	if s.untold > 0 {
		s.problems = append(s.problems, fmt.Errorf("the same goes for %d more paths", s.untold))
	}
	return errors.Join(s.problems...)
}

func (s *sweep) show(path string) string { return s.set.Text(filepath.Join(s.Shown, ".", path)) }

func (s *sweep) report(path string, held found, removed bool) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	for _, i := range held {
		if len(s.copies) < maxCopies {
			s.copies = append(s.copies, wire.SecretCopy{Name: s.secrets[i].Name, Path: s.show(path), Removed: removed})
		}
	}
}

// open enters another mount only to look. Commands write those in the person's folders too.
func (s *sweep) open(dir int, name string, flags int) (int, error) {
	if s.Remove {
		return nofollow.OpenHere(dir, name, flags)
	}
	return nofollow.Open(dir, name, flags)
}

// fail notes what could not be done to a path. No cause holds a name.
func (s *sweep) fail(verb, path string, cause error) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	switch {
	case s.ctx.Err() != nil:
	case len(s.problems) == maxProblems:
		s.untold++
	case s.wipes(): // the name itself may be a secret, and cannot be masked
		s.problems = append(s.problems, fmt.Errorf("cannot %s something in %q, which may hold a secret: %w; empty that folder yourself", verb, s.Shown, cause))
	default:
		s.problems = append(s.problems, fmt.Errorf("cannot %s %.300q, which may hold a secret: %w; look at it yourself", verb, s.show(path), cause))
	}
}
