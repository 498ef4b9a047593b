package ci

import (
	"context"
	"io"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator"
)

// work is the middle of a run. An error is for what koloni could not do. If the turn has
// ended meanwhile, as at its deadline, that is the report's reason and the error is dropped.
type work func(ctx context.Context, t *turn) (exitCode int, err error)

// A turn is a job's live one.
type turn struct {
	o   *orchestrator.Orchestrator
	job Job
	// errand runs programs with no card, and reads the base's files.
	errand    *orchestrator.Errand
	workspace wire.Workspace
	// info has the token.
	info wire.Turn
	// outside is the job's, masked and framed, or "".
	outside string
	// why is what the work has to say of an exit code other than 0, masked.
	why string
	// transcript gets each action by itself.
	transcript *transcript
	// log is never nil, is safe for concurrent use, and takes masked text.
	log io.Writer
}
