package build

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Trust is a folder of koloni's that keeps, for each build file of one project, the digest that the person accepted.
type Trust string

// TrustIn returns the one in a project's own state folder.
func TrustIn(projectState string) Trust { return Trust(filepath.Join(projectState, "trusted-builds")) }

func (t Trust) note(r *Recipe) string {
	return fmt.Sprintf("%s/%x", t, sha256.Sum256([]byte(r.Sources[0].Path)))
}

// Covers reports whether the person has accepted this very content.
func (t Trust) Covers(r *Recipe) bool {
	digest, _ := os.ReadFile(t.note(r)) // one that cannot be read covers nothing
	return string(digest) == r.Digest()
}

// Give accepts a recipe, if it is still the one that was shown with that digest.
func (t Trust) Give(r *Recipe, shown string) error {
	if shown != r.Digest() {
		return fault.Conflict.Errorf("%q has changed since it was shown; read it again before you trust it", r.Path)
	}
	err := os.MkdirAll(string(t), 0o700)
	if err == nil {
		err = renameio.WriteFile(t.note(r), []byte(shown), 0o600, renameio.WithTempDir(string(t)))
	}
	if err != nil {
		return fault.Unavailable.Errorf("cannot keep your trust: %w; make room in koloni's state folder, or mend its permissions", err)
	}
	return nil
}

// Revoke takes all of it back.
func (t Trust) Revoke() error {
	if err := os.RemoveAll(string(t)); err != nil {
		return fault.Unavailable.Errorf("cannot take your trust back: %w; remove that folder yourself", err)
	}
	return nil
}
