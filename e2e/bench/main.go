// Command bench times a built koloni beside other sandboxes, git, ripgrep, a pipe and curl.
// They take turns, so that whatever else the machine does falls on both, and the results
// are ratios. docs/speed.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// A row is one line of the table.
type row struct {
	name    string
	target  string
	measure func(*bench) (result string)
}

var rows = []row{
	{"api: commands 50 ms apart", "at most 0.5 x", func(b *bench) string { return b.pacedCommands(plainLine) }},
	{"api: the same, of a program", "", func(b *bench) string { return b.pacedCommands(programLine) }},
	{"api: the same, with cd", "", func(b *bench) string { return b.pacedCommands(compoundLine) }},
	{"api: the same, not read-only", "", func(b *bench) string { return b.pacedCommands(writingLine) }},
	{"rate: two at a time", "at least 2 x", func(b *bench) string { return b.commandRate(plainLine) }},
	{"rate: the same, of a program", "", func(b *bench) string { return b.commandRate(programLine) }},
	{"rate: the same, with cd", "", func(b *bench) string { return b.commandRate(compoundLine) }},
	{"rate: the same, not read-only", "", func(b *bench) string { return b.commandRate(writingLine) }},
	{"mcp: run by HTTP, against the API", "at most +1 ms", mcpRun(mcpWithSessions, mcpOverHTTP)},
	{"mcp: the same, with no session", "at most +1 ms", mcpRun(mcpSessionless, mcpOverHTTP)},
	{"mcp: run by stdio", "at most +1 ms", mcpRun(mcpWithSessions, mcpOverStdio)},
	{"page: a card is drawn", "at most 100 ms", cardOnPage(false)},
	{"page: the same, in a flood of output", "at most 100 ms", cardOnPage(true)},
	{"run: no controller", "at most 4 x", (*bench).runAlone},
	{"run: what linking client-go adds", "at most +1 ms", (*bench).clientGo},
	{"run: through the controller", "", (*bench).runThroughController},
	{"large: 280,000 files against none", "at most 1.2 x", (*bench).largeProject},
	{"memory: idle, with its pool", "at most 60 MB", (*bench).idleMemory},
	{"fair: a command beside 200 requests at once", "", besideAFlood((*installation).floodOfRequests)},
	{"fair: the same, beside a flood of output", "", besideAFlood((*installation).flood)},
	{"record: a million commands against none", "", (*bench).largeRecord},
	{"verdict: against a command", "under 5%", (*bench).verdicts},
	{"search: a word", "at most 1.5 x", searchFor("ErrUnexpectedEOF")},
	{"search: in any case", "at most 1.5 x", searchFor("(?i)deadline exceeded")},
	{"search: a pattern", "at most 1.5 x", searchFor(`func \w+Handler`)},
	{"search: one of three", "at most 1.5 x", searchFor("FIXME|HACK|XXX")},
	{"search: no literal", "at most 1.5 x", searchFor(`\b[A-Z]{12}[0-9]`)},
	{"output: 512 MiB, masked", "at most 2 x", maskedOutput(false)},
	{"output: the same, through the controller", "at most 2 x", maskedOutput(true)},
	{"download: 512 MiB by HTTP", "at most 2 x", download(false)},
	{"download: by HTTP/1.1 in TLS", "at most 3 x", download(true, "--http1.1")},
	{"download: by HTTP/2 in TLS", "at most 3 x", download(true)},
	{"requests: 500 by HTTPS, a connection each", "at most 2 x", requests("--http1.1", "-H", "Connection: close")},
	{"requests: on one connection", "at most 2 x", requests("--http1.1")},
	{"requests: on one, by HTTP/2", "at most 2 x", requests()},
	{"image: pull and unpack 500 MB", "at most 1 x", (*bench).pullImage},
	{"branch: a new workspace", "at most 1.2 x", (*bench).newWorkspace},
	{"branch: a command", "at most 0.5 x; at least 2 x", (*bench).branchCommands},
	{"branch: a turn's end", "2 x, and 50 ms", (*bench).turnEnd},
	{"branch: the gate", "at most 1.5 x", (*bench).gate},
	{"ci: a turn of true, against git clone", "at most 2 x", (*bench).emptyTask},
	{"batch: a turn of 200, against one of 20", "at most 1.2 x; flat memory", (*bench).batchOfTurns},
	{"image: a command", "at most 0.5 x; at least 2 x", imageCommands(plainLine)},
	{"image: the same, not read-only", "", imageCommands(writingLine)},
	{"image: run with no controller", "at most 4 x", (*bench).imageRunAlone},
	{"image: against docker run --rm", "at least 50 x faster", (*bench).imageAgainstDocker},
	{"engine: docker, commands a second apart", "at least 10 x faster; faster", onDaemon("docker", aSecondApart)},
	{"engine: docker, back to back", "at most 1 x", onDaemon("docker", backToBack)},
	{"engine: containerd, commands a second apart", "at least 10 x faster", onDaemon("containerd", aSecondApart)},
	{"engine: containerd, back to back", "at most 1 x", onDaemon("containerd", backToBack)},
	{"engine: gVisor, commands a second apart", "", onDaemon("containerd", aSecondApart, underGVisor)},
	{"engine: gVisor, back to back", "", onDaemon("containerd", backToBack, underGVisor)},
	{"rival: sandbox-runtime as a library, and the API", "", against(runtimeLibrary, true)},
	{"rival: sandbox-runtime's CLI, and run", "", against(runtimeCLI, false)},
	{"rival: codex sandbox, and run", "", against(codexCLI, false)},
	{"build: Go with a cold cache, in place", "at most 1.05 x", builds(coldGo, true)},
	{"build: Go with a warm cache, in place", "at most 1.05 x", builds(warmGo, true)},
	{"build: Go with a warm cache, on a branch", "at most 1.05 x", builds(warmGo, false)},
	{"build: make and cc, in place", "at most 1.05 x", builds(cMake, true)},
	{"build: make and cc, on a branch", "at most 1.05 x", builds(cMake, false)},
	{"sweep: commands", "", swept(commands)},
	{"sweep: files in place", "", swept(fileActions(true))},
	{"sweep: files on a branch", "", swept(fileActions(false))},
	{"sweep: many workspaces, cards and rules", "", swept(crowd)},
	{"sweep: one edit in 800 files, alone", "", swept(life(oneEdit, alone))},
	{"sweep: one edit, through the controller", "", swept(life(oneEdit, throughController))},
	{"sweep: one edit, by HTTP", "", swept(life(oneEdit, byHTTP))},
	{"sweep: a wide diff of 200 files", "", swept(life(wideDiff, throughController))},
	{"sweep: 1,000 small files", "", swept(life(smallFiles, throughController))},
	{"sweep: a tree 15 deep", "", swept(life(deepTree, throughController))},
	{"sweep: a file of 1 MiB", "", swept(life(largeFile, throughController))},
	{"sweep: 30 commits", "", swept(life(longWork, throughController))},
	{"sweep: ci, scrub and page of a wide diff", "", swept(aftermath(wideDiff))},
	{"sweep: ci, scrub and page of small files", "", swept(aftermath(smallFiles))},
	{"sweep: ci, scrub and page of 30 commits", "", swept(aftermath(longWork))},
	{"sweep: undo of a wide diff in place", "", swept(undoInPlace)},
	{"sweep: images", "", swept(importImage)},
}

func main() {
	log.SetFlags(0)
	binary := flag.String("koloni", "bin/koloni", "the binary to time")
	only := flag.String("only", "", "a regular expression for the rows to run")
	samples := flag.Int("samples", 200, "commands timed for each median")
	rivals := flag.String("rivals", "bin/rivals", "the folder where e2e/bench/package.json is installed")
	flag.Parse()
	for program, debianPackage := range map[string]string{"bwrap": "bubblewrap", "rg": "ripgrep", "curl": "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			log.Fatalf("the benchmark needs %s: install %s", program, debianPackage)
		}
	}
	b := &bench{binary: must(filepath.Abs(*binary)), samples: *samples, rivals: must(filepath.Abs(*rivals)), goRepositories: map[int]string{}}
	b.root = must(filepath.EvalSymlinks(must(os.MkdirTemp("", "koloni-bench-"))))
	defer os.RemoveAll(b.root)

	fmt.Printf("%d cores, user %d\n", runtime.NumCPU(), os.Getuid())
	const layout = "%-50s%-30s%s\n"
	fmt.Printf(layout, "what", "target", "measured")
	for _, r := range rows {
		if regexp.MustCompile(*only).MatchString(r.name) {
			fmt.Printf(layout, r.name, r.target, strings.ReplaceAll(r.measure(b), "\n", "\n    "))
		}
	}
}

// check panics, so that deferred calls stop the controller and clear up.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
