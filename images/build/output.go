package build

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// errFailed is in the error of a build that the daemon gave up.
var errFailed = errors.New("the build failed")

func failed(why string) error {
	return fault.Invalid.Errorf("%w: %.1000s", errFailed, visible.Line(strings.TrimSpace(why)))
}

// follow shows the daemon's messages as lines of plain text, and returns how the build ended.
func follow(messages io.Reader, show func(line string)) error {
	const longestLine = 4 << 10
	colour := regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) // Docker paints standard error red
	emit := func(line string) {
		if line = colour.ReplaceAllString(line, ""); strings.TrimSpace(line) != "" {
			show(visible.Text(line))
		}
	}
	var pending string
	defer func() { emit(pending) }()
	for decoder := json.NewDecoder(messages); ; {
		var m struct {
			Stream, Status, ID, Progress, Error string
			ErrorDetail                         struct{ Message string }
		}
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fault.Unavailable.Errorf("the daemon broke the build off (%w); see its log, and try again", err)
		case m.ErrorDetail.Message != "":
			return failed(m.ErrorDetail.Message)
		case m.Error != "":
			return failed(m.Error)
		case m.Status != "" && m.Progress == "":
			m.Stream = strings.TrimSpace(m.ID+" "+m.Status) + "\n"
		}
		lines := strings.Split(pending+strings.ReplaceAll(m.Stream, "\r", "\n"), "\n")
		if pending = lines[len(lines)-1]; len(pending) > longestLine {
			pending = ""
		} else {
			lines = lines[:len(lines)-1]
		}
		for _, line := range lines {
			emit(line)
		}
	}
}
