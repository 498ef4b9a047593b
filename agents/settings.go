package agents

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/jsonc"
)

// ReadSettings decodes a client's JSON file, which may have comments. One that is missing or empty changes nothing.
func ReadSettings(path string, into any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err == nil {
		err = jsonc.Unmarshal(string(data), into)
	}
	if err != nil {
		return fault.Invalid.Errorf("%s cannot be read: %w. Mend it, and try again", path, err)
	}
	return nil
}
