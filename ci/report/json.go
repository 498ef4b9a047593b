package report

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/koloni-dev/koloni/internal/visible"
)

// JSON writes v on one line that is harmless in a job's log, and means the same to a parser.
func JSON(w io.Writer, v any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// Only a string can hold the ## that starts a runner's marker.
	_, err := io.WriteString(w, strings.ReplaceAll(visible.JSON(text.String()), "##", `#\u0023`))
	return err
}
