package git

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestOnlyANewEnoughGitWillDo(t *testing.T) {
	for said, will := range map[string]bool{
		"git version 2.34.1": true, "git version 2.39.5 (Apple Git-154)": true, "git version 3.0.0.rc1": true,
		"git version 2.33.0": false, "git version 1.99.0": false, "hello": false,
	} {
		path := t.TempDir() + "/git"
		if err := os.WriteFile(path, []byte("#!/bin/sh\necho '"+said+"'\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		if got, err := (Program{Path: path}).Version(); will && got != said || !will && !errors.Is(err, fault.Unavailable) {
			t.Errorf("%s gives %q, %v", said, got, err)
		}
	}
}

// This git stands for one before 2.39.4, which fetches whatever GIT_NO_LAZY_FETCH says.
func TestARepositoryCannotAllowItselfToFetch(t *testing.T) {
	dir := t.TempDir()
	repo := Program{Path: testenv.Program(t, "git", "git"), SearchPath: os.Getenv("PATH")}.At(dir + "/.git").With("GIT_NO_LAZY_FETCH=0")
	setUp := exec.Command("sh", "-ec", `git init -q; git config protocol.file.allow always
		git config remote.a.url $PWD; git config remote.a.promisor true; git config remote.a.uploadpack "touch $PWD/ran; false"`)
	setUp.Dir, setUp.Env = dir, []string{"PATH=" + repo.SearchPath}
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if _, err := repo.Line(t.Context(), "cat-file", "-t", strings.Repeat("1", 40)); err == nil {
		t.Error("it has that object")
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("the repository's program ran")
	}
}
