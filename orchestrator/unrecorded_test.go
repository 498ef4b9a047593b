package orchestrator

import (
	"cmp"
	"os"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

func TestAMarkDoesNotCondemnARecordedWorkspace(t *testing.T) {
	o, err := New(Options{Dirs: config.Dirs{Config: t.TempDir(), State: t.TempDir(), Cache: t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	record, err := o.record()
	if err != nil {
		t.Fatal(err)
	}
	var finished store.Workspace
	finished.ID, finished.Name, finished.Project = "finished", "finished", t.TempDir()
	err = record.SaveWorkspace(finished)
	for _, id := range []string{finished.ID, "abandoned"} {
		err = cmp.Or(err, os.MkdirAll(o.workspaceDir(id), 0o700), o.markUnrecorded(id))
	}
	if err != nil {
		t.Fatal(err)
	}

	o.clearAbandoned(t.Context())
	if _, err := os.Stat(o.workspaceDir(finished.ID)); err != nil || o.isUnrecorded(finished.ID) {
		t.Errorf("the recorded workspace is deleted or still marked: %v", err)
	}
	if _, err := os.Stat(o.workspaceDir("abandoned")); err == nil {
		t.Error("the abandoned workspace is still there")
	}
}
