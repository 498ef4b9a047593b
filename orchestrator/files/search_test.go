package files

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
)

const tree = `git init -q .; put .git/word word; put .git/info/exclude excluded; put .gitignore '*.log\n/build/\n'
	for file in a.go a/b.go a-b/c.txt .hidden .github/ci.yml x.log a/y.log build/z excluded .env .aws/config key.pem nested/n.log; do put $file word; done
	git init -q nested; put binary 'word\0'; ln -s a.go link; ln -s a dirlink; ln .env hard; put target word; ln -s target .env.local`

func TestSearchSkips(t *testing.T) {
	w := newWorld(t, tree)
	for request, want := range map[wire.SearchFiles]string{
		{}:                             ".github/ci.yml .hidden a-b/c.txt a.go a/b.go nested/n.log",
		{Ignored: true}:                ".github/ci.yml .hidden a-b/c.txt a.go a/b.go a/y.log build/z excluded nested/n.log x.log",
		{Path: "a"}:                    "a/b.go",
		{Path: "dirlink"}:              "a/b.go",
		{Path: "build"}:                "build/z",
		{Path: "x.log"}:                "x.log",
		{Glob: "*.go"}:                 "a.go a/b.go",
		{Glob: "!*.{go,log,yml}"}:      ".hidden a-b/c.txt",
		{Glob: ".env", Ignored: true}:  "",
		{Glob: ".aws/*", Path: "a/.."}: "",
	} {
		request.Pattern = "word"
		equal(t, w.found(request), want)
	}
	for path, want := range map[string]string{".env": ".env", ".aws": ".aws/config"} {
		request := wire.SearchFiles{Path: path, Pattern: "word"}
		job, err := w.Search(request)
		must(t, err)
		equal(t, job.Place.Kind, mounts.Secret)
		equal(t, w.found(request), want)
	}
}

func TestGlob(t *testing.T) {
	w := newWorld(t, tree)
	for request, want := range map[wire.GlobFiles]string{
		{Pattern: "*.go"}:                   "a.go a/b.go",
		{Pattern: "./*.go"}:                 "a.go",
		{Pattern: w.Project + "/a/**"}:      "a/b.go",
		{Pattern: "a/", Ignored: true}:      "a/b.go a/y.log",
		{Pattern: "*.go", Path: "a"}:        "a/b.go",
		{Pattern: "{.env,link,config,ci*}"}: ".env .github/ci.yml link",
		{Pattern: "*.go", Limit: 1}:         "a.go …",
		{Pattern: "*.go", Limit: 2}:         "a.go a/b.go",
	} {
		result, err := do(w.Glob(request))
		must(t, err)
		if result.Truncated {
			result.Paths = append(result.Paths, "…")
		}
		equal(t, strings.Join(result.Paths, " "), want)
	}
}

func TestList(t *testing.T) {
	w := newWorld(t, "put a; put .env; put AGENTS.md; mkdir d; ln -s a link; mkfifo pipe; put ~/.ssh/id")
	result, err := do(w.List(wire.ListFiles{}))
	must(t, err)
	equal(t, fmt.Sprint(result), "{[{.env file 0 secret} {AGENTS.md file 4 steering} {a file 4 } {d folder 0 } {link link 0 } {pipe other 0 blocked}] false}")
	result, err = do(w.List(wire.ListFiles{Path: "~", Limit: 1}))
	must(t, err)
	equal(t, fmt.Sprint(result), "{[{.ssh folder 0 blocked}] true}")
	result, err = do(w.List(wire.ListFiles{Path: "/"}))
	must(t, err)
	equal(t, strings.Contains(fmt.Sprint(result), "{proc folder 0 blocked}"), true)
}

func TestTruncatedSearchIsTheStartOfTheWhole(t *testing.T) {
	w := newWorld(t, `for d in $(seq 30); do mkdir -p $d/sub; for f in $(seq 10); do printf '1\n2\n3\n' > $d/$f; echo 2 > $d/sub/$f; done; done`)
	openFiles := func() int {
		all, _ := os.ReadDir("/proc/self/fd")
		return len(all)
	}
	request := wire.SearchFiles{Pattern: "[23]", Context: 1, Limit: 900}
	whole, err := do(w.Search(request))
	must(t, err)
	equal(t, fmt.Sprint(len(whole.Matches), whole.Truncated, whole.Matches[:2]), "900 false [{1/1 2 2 [1] [3]} {1/1 3 3 [2] []}]")
	before := openFiles()
	for request.Limit = 1; request.Limit < 900; request.Limit += 49 {
		part, err := do(w.Search(request))
		must(t, err)
		equal(t, part.Truncated && reflect.DeepEqual(part.Matches, whole.Matches[:request.Limit]), true)
	}
	w.OutputBytes = 1000
	job, err := w.Search(request)
	part, err := do(job, err)
	must(t, err)
	equal(t, part.Truncated && len(part.Matches) > 50 && len(part.Matches) < 200, true)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = job.Do(ctx)
	wantError(t, err, context.Canceled, "")
	equal(t, openFiles() <= before, true)
}
