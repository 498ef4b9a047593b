package main

import (
	"bufio"
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// rivalSamples are fewer than koloni's own, since a rival takes up to a third of a second.
const rivalSamples = 30

//go:embed library.mjs
var libraryScript string

// A sandbox is another project's. It returns work that runs a line there and drops its output, and what ends its use.
type sandbox func(b *bench, project, line string) (work subject, stop func())

// rivalEnv has a throwaway home, where sandbox-runtime is allowed no host. Codex has no network by default.
func (b *bench) rivalEnv() []string {
	home := b.newFolder()
	write(home+"/.srt-settings.json", `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	return []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
}

func commandLine(name string, args ...string) sandbox {
	return func(b *bench, project, line string) (subject, func()) {
		// Codex warns each time of a home among the temporary files.
		start := []string{"-c", `exec "$0" "$@" 2>&1`, filepath.Join(b.rivals, "node_modules/.bin", name)}
		return piped(project, b.rivalEnv(), nil, "sh", slices.Concat(start, args, []string{line})...), func() {}
	}
}

var (
	runtimeCLI = commandLine("srt", "-c")
	codexCLI   = commandLine("codex", "sandbox", "--permission-profile", ":workspace", "--", "bash", "-c")
)

// runtimeLibrary keeps one node process for all its commands.
func runtimeLibrary(b *bench, project, line string) (subject, func()) {
	var said bytes.Buffer
	node := exec.Command("node", "--input-type=module", "--eval", libraryScript, b.rivals+"/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js", line)
	node.Dir, node.Env, node.Stderr = project, b.rivalEnv(), &said
	orders, replies := must(node.StdinPipe()), bufio.NewScanner(must(node.StdoutPipe()))
	check(node.Start())
	statuses := make(chan string)
	go func() {
		defer close(statuses)
		for replies.Scan() {
			statuses <- replies.Text()
		}
	}()
	stop := func() {
		orders.Close()
		if err := node.Wait(); err != nil {
			panic(fmt.Sprintf("sandbox-runtime: %v\n%s", err, &said))
		}
	}
	return func() {
		_, _ = io.WriteString(orders, "\n") // then no status comes
		if status := <-statuses; status != "0" {
			panic("a command under sandbox-runtime ended with the status " + status)
		}
	}, stop
}

// against compares a rival with koloni's API if it is a library, and else with koloni run and no controller.
func against(rival sandbox, library bool) func(*bench) string {
	return func(b *bench) string {
		for _, needed := range []string{b.rivals + "/node_modules/.bin/srt", b.rivals + "/node_modules/.bin/codex", "node", "socat"} {
			if _, err := exec.LookPath(needed); err != nil {
				return "skipped: it needs " + needed
			}
		}
		k, project := b.install(), b.smallProject()
		defer os.RemoveAll(project)
		ours := k.run(project)
		if library {
			defer k.up()()
			ours = k.agent(project, plainLine)
		}
		// A rival may put placeholders in its project, which koloni would hold.
		theirs := b.smallProject()
		defer os.RemoveAll(theirs)
		peer, stop := rival(b, theirs, plainLine)
		defer stop()
		if !library { // Two of srt in one project delete each other's, and fail.
			second, _ := rival(b, b.smallProject(), plainLine)
			peer = eitherOf(peer, second)
		}
		results := ratio(medianTimes(min(b.samples, rivalSamples), ours, peer)) + "\nrate " + compareRates(ours, peer)

		logFile(project + "/server.log")
		check(os.Link(project+"/server.log", theirs+"/server.log"))
		peer, stop = rival(b, theirs, "cat server.log")
		defer stop()
		ours = piped(project, k.env, nil, k.binary, "run", "--", "cat", "server.log")
		return results + "\n512 MiB of output " + ratio(medianTimes(min(b.samples, streamSamples), ours, peer))
	}
}

// eitherOf runs one that is not running.
func eitherOf(subjects ...subject) subject {
	free := make(chan subject, len(subjects))
	for _, work := range subjects {
		free <- work
	}
	return func() {
		work := <-free
		work()
		free <- work
	}
}
