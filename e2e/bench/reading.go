package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
)

// agentLines are of the kinds that agents send: readers, builds, edits and scripts.
var agentLines = []string{
	"ls -la",
	"cd src && grep -rn 'func New' --include='*.go' . | head -20",
	"nl -ba src/part1/file12.go | sed -n '40,120p'",
	"git diff --stat HEAD~1 -- src",
	"find . -name '*.go' -not -path './vendor/*' | xargs wc -l | sort -n | tail",
	"timeout 300 go test ./... 2>&1 | tail -40",
	"sed -i 's/package part/package piece/' src/part1/file12.go",
	"cat > check.py <<'END'\n" + strings.Repeat("print(sum(n * n for n in range(10)))\n", 30) + "END\npython3 check.py",
	"git add -A && git commit -m 'Rename the package'",
	"rm -rf build check.py && cat .env",
}

// verdicts times koloni explain, so each verdict also pays for its JSON and for finding the project.
func (b *bench) verdicts() string {
	const repeats = 500
	k, project := b.install(), b.smallProject()
	defer k.up()()
	var input bytes.Buffer
	for range repeats {
		for _, line := range agentLines {
			check(json.NewEncoder(&input).Encode(wire.NewCommand{Command: line}))
		}
	}
	allMS, commandMS := medianTimes(b.samples/10, func() {
		explain := exec.Command(k.binary, "explain", "--json")
		explain.Dir, explain.Env, explain.Stdin = project, k.env, bytes.NewReader(input.Bytes())
		check(explain.Run())
	}, k.agent(project, plainLine))
	eachMS := allMS / float64(repeats*len(agentLines))
	return fmt.Sprintf("%.1f%% (%.0f µs against %.2f ms)", 100*eachMS/commandMS, 1000*eachMS, commandMS)
}

// searchFor compares POST /v1/files/search with ripgrep, on a copy of Go's own source.
func searchFor(pattern string) func(*bench) string {
	return func(b *bench) string {
		if b.goSource == "" {
			b.goSource = b.emptyProject()
			check(os.CopyFS(b.goSource, os.DirFS(goRoot()+"/src")))
		}
		k := b.install()
		defer k.up()()
		agent := k.newTurn(b.goSource)
		var ours, theirs int
		times := ratio(medianTimes(b.samples/10, func() {
			ours = len(must(agent.SearchFiles(context.Background(), wire.SearchFiles{Pattern: pattern, Limit: 100_000})).Result.Matches)
		}, func() {
			theirs = bytes.Count(must(exec.Command("rg", "--no-config", "--hidden", "-n", pattern, b.goSource).Output()), []byte("\n"))
		}))
		return fmt.Sprintf("%s; %d lines against %d", times, ours, theirs)
	}
}
