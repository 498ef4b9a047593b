package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

const taskFiles, taskSamples = 5000, 11

// emptyTask includes the removal of its workspace. The clone's is not timed.
func (b *bench) emptyTask() string {
	k, project := b.install(), b.smallProject()
	for i := range taskFiles {
		write(fmt.Sprintf("%s/packages/p%d/m%d/file%d.ts", project, i/1000, i/10%100, i), strings.Repeat(fmt.Sprintf("export const value%d = %[1]d;\n", i), 30))
	}
	committed(project)
	syscall.Sync()
	var wall, processor [2][]float64
	for range taskSamples {
		copied := b.newFolder()
		for i, work := range []subject{program(project, k.env, k.binary, "ci", "--", "true"), func() { git(project, "clone", "-q", ".", copied) }} {
			before := usedMS(syscall.RUSAGE_CHILDREN)
			wall[i] = append(wall[i], timed(work))
			processor[i] = append(processor[i], usedMS(syscall.RUSAGE_CHILDREN)-before)
		}
		check(os.RemoveAll(copied))
	}
	return ratio(median(wall[0]), median(wall[1])) + "; processor time " + ratio(median(processor[0]), median(processor[1]))
}

// usedMS is the processor time of this process, or of all the programs that have ended.
func usedMS(who int) float64 {
	var used syscall.Rusage
	check(syscall.Getrusage(who, &used))
	return float64(used.Utime.Nano()+used.Stime.Nano()) / 1e6
}
