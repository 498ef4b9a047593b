package daemon

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

func TestStampsSeeASwapThatWasUndoneOnTheWayToAMountPoint(t *testing.T) {
	home := folderWith(t, "code/project/file", "beside/file")
	sights := []sight{{path: home + "/code/project", holder: home}, {path: home + "/beside/file"}}
	rename := func(from, to string) {
		if err := os.Rename(home+from, home+to); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"/code", "/code/project"} {
		taken := takeStamps(sights)
		rename("/code/project/file", "/beside/other")
		rename("/beside/other", "/code/project/file")
		if dir := taken.changed(); dir != "" {
			t.Fatalf("a change off the way was seen in %s", dir)
		}
		// The clock of ctimes moves in ticks.
		for deadline := time.Now().Add(time.Minute); taken.changed() != filepath.Dir(home+name); {
			if rename(name, name+".aside"); time.Now().After(deadline) {
				t.Fatalf("the swap of %s was not seen", name)
			}
			rename(name+".aside", name)
		}
	}
}

func TestOnlyTheSameBuildForLinuxIsACompanion(t *testing.T) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	otherVersion, otherMachine := "is not koloni v0.1.0", "arm64"
	if libraries, _ := findLibraries(); len(libraries) > 0 {
		otherVersion = "is not static"
	}
	if runtime.GOARCH == otherMachine {
		otherMachine = "amd64"
	}
	ours := debug.Module{Path: "github.com/koloni-dev/koloni", Version: "v0.1.0"}
	for want, err := range map[string]error{
		"is no Linux program": checkCompanion(strings.NewReader("#!/bin/sh\n"), runtime.GOARCH, ours),
		"is not built for":    checkCompanion(self, otherMachine, ours),
		otherVersion:          checkCompanion(self, runtime.GOARCH, ours),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestATreeWritesThroughNoLinkThatHasTakenAName(t *testing.T) {
	outside := folderWith(t, "file")
	for target, k := range map[string]kind{outside: folderKind, outside + "/file": fileKind} {
		if err := os.Chmod(target, 0o700); err != nil {
			t.Fatal(err)
		}
		// These two are one name, as two that differ in letter case are on a Mac.
		_, err := tree{"/./name": {linkKind, target}, "/name": {kind: k}}.write(t.TempDir(), openTree)
		if info, _ := os.Stat(target); err == nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s has the mode %v, after %v", target, info.Mode(), err)
		}
	}
}
