package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func goRoot() string {
	return strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
}

// goSample copies each nth file of Go's source, but for its test data, where the gate would find keys.
func goSample(to string, nth int) {
	source, seen := goRoot()+"/src", 0
	check(filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if seen++; err == nil && entry.Type().IsRegular() && seen%nth == 0 {
			write(to+path[len(source):], string(must(os.ReadFile(path))))
		}
		return err
	}))
}

// goProject has all of Go's source at the large scale, and a tenth at the usual one. Each scene gets its own clone.
func (s *sweep) goProject() string {
	if s.goRepositories[s.scale] == "" {
		project := s.smallProject()
		goSample(project+"/go", 10/s.scale)
		s.goRepositories[s.scale] = committed(project)
	}
	project := s.newFolder()
	git(project, "clone", "-q", s.goRepositories[s.scale], ".")
	write(project+"/.env", string(must(os.ReadFile(s.goRepositories[s.scale]+"/.env"))))
	time.Sleep(time.Second) // or git would not trust the files' times
	git(project, "status", "--short")
	return project
}

// goText returns so many bytes of Go's source, in whole lines.
func goText(size int) string {
	var text strings.Builder
	for _, path := range must(filepath.Glob(goRoot() + "/src/cmd/compile/internal/*/*.go")) {
		if text.Len() < size {
			text.Write(must(os.ReadFile(path)))
		}
	}
	start := text.String()[:size]
	return start[:strings.LastIndexByte(start, '\n')+1]
}
