package triggers

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/api/wire"
)

// What is kept of one trigger's runs. The newest stays, whatever its size.
const (
	keptRuns  = 20
	keptBytes = 100 << 20
)

const resultFile = "run.json"

// A shelf is a folder with one folder for each of a trigger's last runs, named by its time.
type shelf string

func (m *Manager) shelf(trigger string) shelf {
	return shelf(filepath.Join(m.host.Dirs().State, "triggers", trigger))
}

// add makes a run's folder, whose name no other run has.
func (s shelf) add(now time.Time) (stamp string, err error) {
	_ = os.MkdirAll(string(s), 0o700) // What follows fails too, and says why.
	for ; ; now = now.Add(time.Millisecond) {
		stamp = now.UTC().Format("20060102-150405.000")
		if err = os.Mkdir(filepath.Join(string(s), stamp), 0o700); !errors.Is(err, fs.ErrExist) {
			return stamp, err
		}
	}
}

func save(result wire.TriggerRun) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(result.Folder, resultFile), text, 0o600)
}

// last returns the newest run that can be read, or nil.
func (s shelf) last() *wire.TriggerRun {
	runs, _ := os.ReadDir(string(s))
	for _, run := range slices.Backward(runs) {
		var result wire.TriggerRun
		if text, err := os.ReadFile(filepath.Join(string(s), run.Name(), resultFile)); err == nil && json.Unmarshal(text, &result) == nil {
			return &result
		}
	}
	return nil
}

// prune spares newest, which may not be the last by name once the clock has been set back.
func (s shelf) prune(newest string) error {
	runs, err := os.ReadDir(string(s))
	count, bytes := 1, sizeOf(filepath.Join(string(s), newest))
	for _, run := range slices.Backward(runs) {
		if dir := filepath.Join(string(s), run.Name()); run.Name() != newest {
			if count, bytes = count+1, bytes+sizeOf(dir); count > keptRuns || bytes > keptBytes {
				err = errors.Join(err, os.RemoveAll(dir))
			}
		}
	}
	return err
}

func sizeOf(dir string) (bytes int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
