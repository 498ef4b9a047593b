package batch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/internal/durable"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
)

// What a folder of reports holds. All but the first two are in a task's own folder.
const (
	tasksFolder    = "tasks"
	startFile      = "batch.json"
	reportFile     = "report.json"
	landingFile    = "landing.json"
	transcriptFile = "transcript.jsonl"
	patchFile      = "work.patch"
)

// A folder holds all that a batch knows of its earlier runs.
type folder string

// A record is a task's report, and what a later run needs to know of it.
type record struct {
	wire.TaskReport
	// Digest is that of the task as it was run.
	Digest string `json:"task_digest"`
	// Finished is false if koloni could not run the task, which the next run then tries again.
	Finished bool `json:"finished"`
}

// lock makes the folder if need be.
func (f folder) lock() (unlock func(), _ error) {
	err := os.MkdirAll(string(f), 0o777)
	if err == nil {
		unlock, err = filelock.Try(string(f))
	}
	switch {
	case errors.Is(err, filelock.ErrHeld):
		return nil, fault.Conflict.Errorf("another batch is running with its reports in %s; wait for it, or name another folder", f)
	case err != nil:
		return nil, fault.Invalid.Errorf("cannot keep reports in %s (%w); name a folder that you can write", f, err)
	}
	return unlock, nil
}

// pin returns the commit that the folder's first run started from. For the first, that is head.
func (f folder) pin(head string) (string, error) {
	pinned := struct {
		Start string `json:"start"`
	}{head}
	path, tasks := filepath.Join(string(f), startFile), filepath.Join(string(f), tasksFolder)
	if found, err := load(path, &pinned); err != nil {
		return "", err
	} else if !found {
		if _, err := os.Lstat(tasks); err == nil { // What lies there would be deleted.
			return "", fault.Conflict.Errorf("%s is not a batch's; name a new folder for the reports", tasks)
		} else if err := save(path, pinned); err != nil {
			return "", err
		}
	}
	return pinned.Start, cmp.Or(os.MkdirAll(tasks, 0o777), durable.Sync(string(f)))
}

// of returns the path of a task's file. No name has a plus sign.
func (f folder) of(task, file string) string {
	return filepath.Join(string(f), tasksFolder, strings.ReplaceAll(task, "/", "+"), file)
}

// clear empties a task's folder, the report first.
func (f folder) clear(task string) error {
	return cmp.Or(os.RemoveAll(f.of(task, reportFile)), os.RemoveAll(f.of(task, "")), os.Mkdir(f.of(task, ""), 0o777))
}

// write saves a record once the exports that it vouches for are on disk.
func (f folder) write(file string, r record) error {
	for _, export := range []string{transcriptFile, patchFile} {
		if err := durable.Sync(f.of(r.Name, export)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return cmp.Or(save(f.of(r.Name, file), r), durable.Sync(filepath.Dir(f.of(r.Name, ""))))
}

// finish writes a task's report.
func (f folder) finish(r record) error {
	if err := f.write(reportFile, r); err != nil || !r.Finished {
		return err
	}
	return os.RemoveAll(f.of(r.Name, landingFile))
}

func load(path string, v any) (found bool, _ error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err == nil {
		err = json.Unmarshal(text, v)
	}
	if err != nil {
		return false, fault.Invalid.Errorf("cannot read %s (%w); remove it, or name another folder for the reports", path, err)
	}
	return true, nil
}

// save replaces a file in one step, which outlasts a loss of power.
func save(path string, v any) error {
	var text bytes.Buffer
	if err := report.JSON(&text, v); err != nil {
		return err
	}
	return cmp.Or(renameio.WriteFile(path, text.Bytes(), 0o666, renameio.WithTempDir(filepath.Dir(path))), durable.Sync(filepath.Dir(path)))
}
