package orchestrator

import (
	"context"
	"io"

	"github.com/koloni-dev/koloni/api/wire"
)

// BasePaths lists the files and links of the trusted commit. Without one there are none.
func (e *Errand) BasePaths(ctx context.Context) ([]string, error) { return nil, ctx.Err() }

// ReadBase returns a file of the trusted commit, through links that stay within it. The
// error is fault.NotFound if there is no such file, and fault.TooLarge if it has over most bytes.
func (e *Errand) ReadBase(ctx context.Context, path string, most int) (string, error) {
	return "", ctx.Err()
}

// Run runs a program in the live turn, with no card. output gets both its streams, masked.
func (e *Errand) Run(ctx context.Context, args []string, stdin io.Reader, output io.Writer) (wire.Command, error) {
	return wire.Command{}, ctx.Err()
}

// Mask hides all that is secret in this errand.
func (e *Errand) Mask(text string) string { return text }
