package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/bom"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A trust is the person's yes to one content of a project's file.
type trust struct {
	Digest string `json:"digest"`
	// PreHooks may refuse actions, so they must not lapse unnoticed.
	PreHooks bool `json:"pre_hooks"`
}

func (s *Source) trustFile(project string) string {
	return filepath.Join(s.dirs.Project(project), "trust.json")
}

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:])
}

// checkTrust fails if going on without trust might drop a guard.
func (in ingredients) checkTrust(project string) (trusted bool, err error) {
	if !in.trust.exists {
		return false, nil
	}
	const cure = "run `koloni trust` to accept the file as it is now, or `koloni trust --revoke` to go on without its hooks"
	var t trust
	switch err := json.Unmarshal([]byte(in.trust.content), &t); {
	case err != nil || t.Digest == "":
		return false, shownErrorf(fault.Conflict, "koloni's note that you trusted %s is damaged; %s", ProjectFile(project), cure)
	case in.file.exists && t.Digest == digest(in.file.content):
		return true, nil
	case t.PreHooks:
		return false, shownErrorf(fault.Conflict, "%s had pre-hooks when you trusted it, and has changed or gone since, so they no longer guard; %s", ProjectFile(project), cure)
	}
	return false, nil
}

// Trusts reports whether content is that which the person has trusted as the project's file, whatever that holds now.
func (s *Source) Trusts(project, content string) bool {
	note := ownFile(s.trustFile(project))
	given, err := note.current(s.now())
	trusted, _ := ingredients{file: snapshot{true, content}, trust: given}.checkTrust(project) // An error comes with false.
	return err == nil && trusted
}

// Project describes a project's file, for the person to decide on trust.
func (s *Source) Project(project string) (wire.ProjectSettings, error) {
	_, now, err := s.look(project)
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	described, _, err := now.describe(project)
	return described, err
}

// describe also returns what trusting the file would store.
func (in ingredients) describe(project string) (wire.ProjectSettings, trust, error) {
	described := wire.ProjectSettings{Project: project, File: ProjectFile(project), Exists: in.file.exists, Loosens: []string{}}
	if !in.file.exists {
		return described, trust{}, nil
	}
	l, err := parseProject(in.person, project, in.file.content, true)
	if err != nil {
		return wire.ProjectSettings{}, trust{}, err
	}
	described.Content = visible.Text(strings.ReplaceAll(bom.Decode(in.file.content), "\r\n", "\n"))
	described.Digest, described.Loosens = digest(in.file.content), l.loosens
	described.Trusted, _ = in.checkTrust(project)
	return described, trust{described.Digest, len(l.Hooks.Pre) > len(in.person.Hooks.Pre)}, nil
}

// Trust accepts the content that the person saw, or takes all trust back.
func (s *Source) Trust(decision wire.TrustDecision) (wire.ProjectSettings, error) {
	project := decision.Project
	if decision.Revoke {
		return s.revoke(project)
	}
	_, now, err := s.look(project)
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	described, given, err := now.describe(project)
	switch {
	case err != nil:
	case !described.Exists:
		err = shownErrorf(fault.NotFound, "there is no %s to trust; `koloni init` proposes one", described.File)
	case decision.Digest == "":
		err = fault.Invalid.Errorf("trust is for one exact content; read the project's settings first, and send their digest")
	case decision.Digest != described.Digest:
		err = shownErrorf(fault.Conflict, "%s has changed since it was shown; read it again before you trust it", described.File)
	default:
		err = s.store(project, given)
	}
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	described.Trusted = true
	return described, nil
}

func (s *Source) store(project string, t trust) error {
	content, err := json.Marshal(t)
	if err == nil {
		err = os.MkdirAll(s.dirs.Project(project), 0o700)
	}
	if err == nil {
		err = renameio.WriteFile(s.trustFile(project), content, 0o600, renameio.WithTempDir(s.dirs.Project(project)))
	}
	if err != nil {
		return fault.Unavailable.Errorf("cannot keep your trust: %w; make room in koloni's state folder, or mend its permissions", err)
	}
	return nil
}

// revoke works whatever state the files are in. Of a broken one it tells only the name.
func (s *Source) revoke(project string) (wire.ProjectSettings, error) {
	if err := checkAbsolute(project); err != nil {
		return wire.ProjectSettings{}, err
	}
	if err := os.Remove(s.trustFile(project)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return wire.ProjectSettings{}, fault.Unavailable.Errorf("cannot take your trust back: %w; remove that file yourself", err)
	}
	if described, err := s.Project(project); err == nil {
		return described, nil
	}
	_, err := os.Lstat(ProjectFile(project))
	return wire.ProjectSettings{Project: project, File: ProjectFile(project), Exists: err == nil, Loosens: []string{}}, nil
}
