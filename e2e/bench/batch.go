package main

import (
	"fmt"
	"strings"
)

// batchOfTurns runs the short batch before and after the long one, so that a change in the machine's load falls on both.
func (b *bench) batchOfTurns() string {
	before, shortMB := b.batch(20)
	long, longMB := b.batch(200)
	after, _ := b.batch(20)
	return fmt.Sprintf("%s; in %d MB against %d", ratio(long, (before+after)/2), longMB, shortMB)
}

// batch returns the time for each turn, which leaves a branch with one new file.
func (b *bench) batch(turns int) (eachMS float64, peakMB int64) {
	k, project, folder := b.install(), committed(b.smallProject()), b.newFolder()
	var tasks strings.Builder
	for i := range turns {
		fmt.Fprintf(&tasks, `{"program": ["sh", "-c", "echo %d >new"]}`+"\n", i)
	}
	write(folder+"/tasks.jsonl", tasks.String())
	var peakKiB int64
	took := timed(piped(project, k.env, &peakKiB, "sh", "-c", `exec "$0" ci --batch "$1/tasks.jsonl" --report "$1" --parallel 2 2>&1`, k.binary, folder))
	return took / float64(turns), peakKiB * 1024 / 1e6
}
