package main

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/koloni-dev/koloni/api/wire"
)

const buildSamples = 7

// A build is a project and a line that builds and tests it. Both sides keep their caches in $CACHE.
type build struct {
	needs []string
	fill  func(project string)
	line  string
}

const goTest = "GOCACHE=$CACHE GOFLAGS= GOTOOLCHAIN=local CGO_ENABLED=0 go test -count=1 ./... >/dev/null"

var (
	coldGo = build{[]string{"go"}, goPackages, `rm -rf "$CACHE" && ` + goTest}
	warmGo = build{[]string{"go"}, goPackages, goTest}
	cMake  = build{[]string{"make", "cc"}, cPrograms, "rm -rf out && make -s -j2"}
)

// goPackages are some of Go's own that need nothing internal, with their tests.
func goPackages(project string) {
	write(project+"/go.mod", "module example.com/sample\n\ngo 1.26\n")
	for _, name := range []string{"container/list", "container/ring", "encoding/base32", "encoding/csv", "encoding/hex", "encoding/pem", "text/scanner", "text/tabwriter"} {
		check(os.CopyFS(project+"/"+name, os.DirFS(goRoot()+"/src/"+name)))
	}
}

// cPrograms are small, so that the time goes to starting processes and opening files.
func cPrograms(project string) {
	for i := range 100 {
		write(fmt.Sprintf("%s/c/t%d.c", project, i), fmt.Sprintf("#include <stdio.h>\n#include <stdlib.h>\nint main(void) { return printf(\"%%d\\n\", abs(%d)) < 0; }\n", i))
	}
	write(project+"/Makefile", "all: $(patsubst c/%.c,out/%/passed,$(wildcard c/*.c))\nout/%/passed: c/%.c\n\tmkdir -p $(@D) && cc -o $(@D)/test $< && $(@D)/test >$@\n")
}

// builds compares an agent's command with the same line in a copy of the project on the host.
func builds(what build, inPlace bool) func(*bench) string {
	return func(b *bench) string {
		for _, name := range what.needs {
			if _, err := exec.LookPath(name); err != nil {
				return "skipped: it needs " + name
			}
		}
		newProject := func() string {
			project := b.smallProject()
			check(os.RemoveAll(project + "/src"))
			what.fill(project)
			return committed(project)
		}
		k := b.install()
		defer k.up()()
		s := &sweep{installation: k, project: newProject()}
		turn := s.turn(wire.NewWorkspace{InPlace: inPlace, Level: wire.LevelFullAuto}, wire.Grants{})
		// In a script, since a line that deletes would take a card.
		agent, script := k.person.WithToken(turn.Token), b.newFolder()+"/build.sh"
		write(script, what.line)
		execute(agent, "echo '"+what.line+"' >/tmp/build.sh")()
		sides := []subject{
			execute(agent, "CACHE=$HOME/cache bash /tmp/build.sh"),
			program(newProject(), []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "HOME=" + b.newFolder(), "CACHE=" + b.newFolder()}, "bash", script),
		}
		var times [2][]float64
		for range 1 + min(b.samples, buildSamples) { // The first warms up.
			for i, work := range sides {
				times[i] = append(times[i], timed(work))
			}
		}
		return ratio(median(times[0][1:]), median(times[1][1:]))
	}
}
