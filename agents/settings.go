package agents

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/tailscale/hujson"

	"github.com/koloni-dev/koloni/internal/fault"
)

// ReadSettings decodes a client's JSON file, which may have comments. One that is missing or empty changes nothing.
func ReadSettings(path string, into any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err == nil {
		data, err = hujson.Standardize(append(bytes.TrimPrefix(data, []byte("\ufeff")), '\n')) // A comment may end the file.
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fault.Invalid.Errorf("%s cannot be read: %w. Mend it, and try again", path, err)
	}
	return nil
}
