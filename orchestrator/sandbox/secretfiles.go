package sandbox

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// FileSecrets returns what the secret files of the workspace's project
// hold: the same pointer until a file or a mark changes.
func (w *Workspace) FileSecrets() (*dotenv.Known, error) {
	defer w.Retain()()
	w.using.Lock()
	shared := w.guard
	w.using.Unlock()
	files, err := shared.secretFiles(w.host)
	if err != nil {
		return nil, err
	}
	return shared.dotenv.Known(files)
}

// DotenvKeys lists the keys in a project's .env files.
func (h *Host) DotenvKeys(project string) ([]wire.DotenvKey, error) {
	shared := h.acquireGuard(project)
	defer h.releaseGuard(shared)
	files, err := shared.secretFiles(h)
	if err != nil {
		return nil, err
	}
	return shared.dotenv.Keys(files)
}

// MarkDotenv makes all of the marks, or none.
func (h *Host) MarkDotenv(project string, marks wire.DotenvMarks) error {
	shared := h.acquireGuard(project)
	defer h.releaseGuard(shared)
	files, err := shared.secretFiles(h)
	if err == nil {
		err = shared.dotenv.Mark(files, marks)
	}
	if err == nil {
		_, err = shared.secretFiles(h) // which brings the new stand-ins to the commands that run
	}
	return err
}

// WouldHold is as for a mounts.Guard. It first deals with what a killed koloni has left.
func (h *Host) WouldHold(project string) bool {
	shared := h.acquireGuard(project)
	defer h.releaseGuard(shared)
	guard, err := shared.open(h)
	return err == nil && guard.WouldHold() // with no guard, no command runs
}

func (g *sharedGuard) secretFiles(h *Host) (*mounts.SecretFiles, error) {
	guard, err := g.open(h)
	if err != nil {
		return nil, err
	}
	return guard.SecretFiles()
}
