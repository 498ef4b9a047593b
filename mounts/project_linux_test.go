package mounts

import (
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestCheckProject(t *testing.T) {
	w := newWorld(t, `put file; put ../.ssh/x; put ../koloni/a/x; ln -s .. up; ln -s project ../link`)
	m := w.matcher()
	for dir, class := range map[string]error{
		"..": fault.Refused, "../..": fault.Refused, "up": fault.Refused, "/": fault.Refused,
		"../.ssh": fault.Refused, "../koloni/a": fault.Refused, "/proc": fault.Refused,
		"/usr": fault.Refused, "/usr/bin": fault.Refused, "/etc": fault.Refused, "/tmp": fault.Refused,
		"file": fault.Invalid, "file/x": fault.Invalid, "missing": fault.Invalid,
	} {
		_, err := CheckProject(m, w.path(dir))
		wantError(t, err, class, "--project")
	}
	if got, err := CheckProject(m, w.path("../link")); got != w.project {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFindProject(t *testing.T) {
	w := newWorld(t, `git init -q ..; mkdir -p ../plain/a; git init -q; mkdir -p a/b; put sub/.git; mkdir sub/c`)
	for cwd, want := range map[string]string{"a/b": ".", ".": ".", "sub/c": "sub", "../plain/a": "../plain/a", "..": ".."} {
		if got, err := FindProject(w.path(cwd), w.home); got != w.path(want) {
			t.Errorf("from %s: got %q, %v", cwd, got, err)
		}
	}
}
