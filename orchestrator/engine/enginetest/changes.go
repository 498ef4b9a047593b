//go:build linux

package enginetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

var changeTests = map[string]func(*Fixture){
	"tells what changed in a view": func(f *Fixture) {
		const before = `echo one | tee a b c d >/dev/null; ln -s a link; mkfifo pipe; mkdir -p dir/sub empty; touch dir/x dir/sub/y`
		pipesAsFiles := ""
		if f.lacks(HostPipes) {
			pipesAsFiles = `mkfifo() { touch "$@"; }; `
		}
		cases := map[string]string{
			"touch a dir dir/x pipe; cp b x; mv x b; ln -sf a link; touch gone; rm gone": "",
			"echo two >a; echo more >>b; chmod +x c; ln -sf b link; chmod 700 dir":       "~a ~b ~c ~dir/ ~link",
			"mkdir -p new/sub new/none; touch new/sub/f; mkfifo new/p; ln -s /usr new/l": "+new/l +new/none/ +new/p +new/sub/f",
			"rm -r a dir empty link pipe":                        "-a -dir/sub/y -dir/x -empty/ -link -pipe",
			"rm -r dir; mkdir -p dir/sub; touch dir/x dir/sub/z": "-dir/sub/y +dir/sub/z",
			"rm -r a dir; mkdir a; touch a/f dir":                "~a +a/f ~dir -dir/sub/y -dir/x",
			"rm -r dir b; ln -s /usr dir; mkfifo b":              "~b ~dir -dir/sub/y -dir/x",
			"rm link; mkdir link; touch link/f":                  "~link +link/f",
			"mv dir moved":                                       "-dir/sub/y -dir/x +moved/sub/y +moved/x",
			"mkdir shut; touch shut/f; chmod 0 shut a .":         "~a +shut/f",
			"mkdir -p $(printf 'n/%.0s' {1..300})":               "+" + strings.Repeat("n/", 100),
		}
		// Each case has a view of its own, and one container serves all.
		f.expect(pipesAsFiles+fmt.Sprintf("for i in {1..%d}; do (mkdir $i; cd $i; %s); done", len(cases), before), "")
		var layered engine.Layered
		all, lowers := pipesAsFiles, map[string]string{}
		for script := range cases {
			name := fmt.Sprint("/", len(lowers)+1)
			layered, lowers[script] = f.viewAt(f.HostWork+name, name), f.HostWork+name
			all += fmt.Sprintf("(cd %s; %s) || exit; ", name, script)
		}
		f.expect(all, "")
		for script, want := range cases {
			var got []string
			f.must(layered.Changes(f.Context(), lowers[script], func(change engine.Change) {
				got = append(got, [...]string{engine.Created: "+", engine.Changed: "~", engine.Deleted: "-"}[change.Kind]+change.Path)
			}))
			if strings.Join(got, " ") != want {
				f.Errorf("%s: got %q, want %q", script, got, want)
			}
		}
	},
	"stops telling changes when asked to": func(f *Fixture) {
		layered := f.view(f.HostWork)
		f.expect("touch /view/a /view/b", "")
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		told := 0
		if err := layered.Changes(ctx, f.HostWork, func(engine.Change) { told++; cancel() }); !errors.Is(err, context.Canceled) || told != 1 {
			f.Errorf("got %v after %d changes", err, told)
		}
	},
	"shows the host what was made in a view": func(f *Fixture) {
		layered := f.view(f.HostWork)
		f.expect("mkdir /view/dir; touch /view/dir/file; mkfifo /view/dir/pipe", "")
		_, err := os.Lstat(filepath.Join(layered.Additions(f.HostWork), "dir/file"))
		f.must(err)
		if _, err := os.Lstat(filepath.Join(layered.Additions(f.HostWork), "dir/pipe")); (err != nil) != f.lacks(HostPipes) {
			f.Errorf("looking for the pipe gave %v", err)
		}
	},
}

// view shows dir copy-on-write at /view.
func (f *Fixture) view(dir string) engine.Layered { return f.viewAt(dir, "/view") }

func (f *Fixture) viewAt(dir, destination string) engine.Layered {
	layered, can := f.Space.(engine.Layered)
	if !can {
		f.Skip("this engine cannot tell what changed")
	}
	source, err := f.Space.CopyOnWrite(f.Context(), dir)
	f.must(err)
	f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.Writable(source, destination))
	return layered
}
