package hooks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/config"
)

func (f *fixture) script(path, text string) string {
	must(f, os.MkdirAll(filepath.Dir(path), 0o700))
	must(f, os.WriteFile(path, []byte(text+"\n"), 0o700))
	return path
}

func (f *fixture) link(path, target string) string {
	must(f, os.Symlink(target, path))
	return path
}

// planted writes a script of an agent's, which fails the test if it ever runs.
func (f *fixture) planted(path string) string {
	f.Cleanup(func() {
		if ran := f.read("ran"); ran != "" {
			f.Errorf("an agent's script ran: %s", ran)
		}
	})
	return f.script(path, "#!/bin/sh\necho \"$0\" >> '"+f.own+"/ran'")
}

func TestWhatAgentsCanWriteIsNeverRun(t *testing.T) {
	f := newFixture(t)
	t.Setenv("HOME", f.own)
	t.Setenv("PATH", f.own+":"+os.Getenv("PATH"))
	planted := f.planted(f.project + "/hook")
	spaced := f.planted(filepath.Dir(f.project) + "/my project/hook")
	good := f.script(f.own+"/good", "#!/bin/sh")
	f.link(f.own+"/linked", "../project/hook")
	f.link(f.own+"/folder", f.project)
	direct := f.script(f.own+"/direct", "#! "+planted+" -x")

	for name, command := range map[string][]string{
		"the program":                     {planted},
		"a link to it":                    {f.own + "/linked"},
		"a link on PATH":                  {"linked"},
		"a linked folder":                 {f.own + "/folder/hook"},
		"a link that leads out":           {f.link(f.project+"/out", good)},
		"a link in the middle":            {f.link(f.own+"/through", f.project+"/out")},
		"a way in and out again":          {f.project + "/../own/good"},
		"an argument":                     {"sh", planted},
		"an argument with a space":        {"sh", spaced},
		"a relative argument":             {"sh", "./../project/hook"},
		"a file that is not there yet":    {"sh", f.project + "/later"},
		"a folder, which may hold a main": {good, f.project},
		"an option's value":               {good, "--require=" + planted},
		"a short option's value":          {good, "-r" + planted},
		"a wrapper's program":             {"env", "linked"},
		"a shell's text":                  {"sh", "-c", "true; " + planted + " x"},
		"a quoted path in a shell's text": {"sh", "-c", `"` + spaced + `" x`},
		"home in a shell's text":          {"sh", "-c", "~/linked"},
		"the interpreter":                 {direct},
		"the interpreter's interpreter":   {f.script(f.own+"/nested", "#!"+direct)},
		"the interpreter's argument":      {f.script(f.own+"/argument", "#!/bin/sh "+planted)},
		"what env would find":             {f.script(f.own+"/by-env", "#!/usr/bin/env linked")},
		"a wrapped script's interpreter":  {"env", direct},
	} {
		t.Log(name)
		f.wantRefusal(config.Program{Command: command}, "move that file out")
	}
	f.wantRefusal(config.Program{Command: []string{"../project/hook"}}, "relative path")
	f.wantRefusal(config.Program{Command: []string{f.link(f.own+"/loop", "loop")}}, "too many links")

	f.wantPass(config.Program{Command: []string{f.link(f.own+"/fine", "good"), "project", "a/b", "https://example.com/project", f.project + "-notes/x"}})
	f.wantPass(config.Program{Command: []string{f.script(f.own+"/itself", "#!/bin/sh "+f.own+"/itself")}})
}

func TestHookMayNameSocketsAndItsOwnDescriptors(t *testing.T) {
	f := newFixture(t)
	must(t, syscall.Mknod(f.own+"/socket", syscall.S_IFSOCK|0o700, 0))
	log, err := os.Create(f.project + "/koloni.log")
	must(t, err)
	defer log.Close()
	f.wantPass(shell("echo > /dev/stderr", f.own+"/socket", fmt.Sprint("/dev/fd/", log.Fd())))
}

func TestVariablesThatLeadToAProjectAreLeftOut(t *testing.T) {
	f := newFixture(t)
	t.Setenv("NODE_OPTIONS", "--require="+f.project+"/x.js")
	t.Setenv("PYTHONPATH", f.project+"/src:"+f.own)
	t.Setenv("NOTES", f.own+"/notes")
	f.wantPass(shell(`echo "${NODE_OPTIONS-unset} $PYTHONPATH" > "$NOTES"`))
	if got, want := f.read("notes"), "unset "+f.own+"\n"; got != want {
		t.Errorf("the hook got %q, want %q", got, want)
	}
}

func TestPathIsCleaned(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.project)
	for _, path := range []string{"/tool", "/bin/tool", "/bin/only-here"} {
		f.planted(f.project + path)
	}
	f.script(f.own+"/bin/tool", "#!/bin/sh\necho \"$PATH\" >> '"+f.own+"/paths'")
	safe := f.own + "/bin:/usr/bin:/bin"
	t.Setenv("PATH", strings.Join([]string{
		"", ".", "bin", "../project/bin", f.project + "/bin",
		f.link(f.own+"/in", f.project+"/bin"), f.link(f.project+"/out", "/usr/bin"), safe,
	}, ":"))

	f.wantPass(config.Program{Command: []string{"tool"}}, config.Program{Command: []string{f.script(f.own+"/hook", "#!/usr/bin/env tool")}})
	if got := f.read("paths"); got != safe+"\n"+safe+"\n" {
		t.Errorf("the person's tool ran with these values of PATH: %q", got)
	}
	f.wantRefusal(config.Program{Command: []string{"only-here"}}, "no program")
}
