package orchestrator

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

func TestAProjectsRunscIsNeverRun(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root gets as far as runsc")
	}
	project, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.WriteFile(project+"/runsc", []byte("#!/bin/sh\necho >\"$0.ran\"\n"), 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", project)
	p := &programs{written: map[string]bool{project: true}}
	p.runner = func() (hooks.Runner, error) { return hooks.Runner{Dir: t.TempDir(), AgentsWrite: p.agentsWrite}, nil }
	runtime := newEngines(t.TempDir(), p.find).newRuntime(endpoint{wire.EngineContainerd, project + "/sock", "gvisor"})
	if _, err := runtime.Describe(t.Context()); err == nil {
		t.Error("it was taken for gVisor")
	}
	if _, err := os.Stat(project + "/runsc.ran"); err == nil {
		t.Error("it was run")
	}
}
