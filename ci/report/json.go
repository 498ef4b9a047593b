package report

import (
	"io"
	"strings"

	"github.com/koloni-dev/koloni/internal/visible"
)

// JSON writes v on one line that is harmless in a job's log, and means the same to a parser.
func JSON(w io.Writer, v any) error {
	text, err := visible.Marshal(v)
	if err != nil {
		return err
	}
	// Only a string can hold the ## that starts a runner's marker.
	_, err = io.WriteString(w, strings.ReplaceAll(text, "##", `#\u0023`))
	return err
}
