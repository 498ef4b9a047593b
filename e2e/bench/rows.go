package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	plainLine = "true"
	// programLine is no builtin of bash, so the peer has a program to start too.
	programLine = "ls src"
	// compoundLine could change the folder or a variable, so koloni reads those back after it.
	compoundLine = "cd . && true"
	// writingLine does as little as plainLine, but is not on the read-only list.
	writingLine = "true >>README.md"

	pause = 50 * time.Millisecond

	rateRounds = 9
	roundTime  = time.Second
	workers    = 2

	largeFiles     = 280_000
	filesInFolder  = 10
	secretPatterns = 15
)

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// compareTimes runs each subject after a pause, in turn, and compares their medians.
func (b *bench) compareTimes(ours, peer subject) string {
	return ratio(medianTimes(b.samples, ours, peer))
}

func ratio(oursMS, peerMS float64) string {
	return fmt.Sprintf("%.2f x (%.2f ms against %.2f)", oursMS/peerMS, oursMS, peerMS)
}

func medianTimes(samples int, ours, peer subject) (oursMS, peerMS float64) {
	const warmUp = 5
	var times [2][]float64
	for range warmUp + samples {
		for i, work := range []subject{ours, peer} {
			time.Sleep(pause)
			times[i] = append(times[i], timed(work))
		}
	}
	return median(times[0][warmUp:]), median(times[1][warmUp:])
}

func (b *bench) pacedCommands(line string) string {
	k, project := b.install(), b.smallProject()
	defer k.up()()
	return b.compareTimes(k.agent(project, line), bubblewrap(project, line))
}

func (b *bench) runAlone() string {
	project := b.smallProject()
	return b.compareTimes(b.install().run(project), bubblewrap(project, plainLine))
}

func (b *bench) runThroughController() string {
	k, project := b.install(), b.smallProject()
	defer k.up()()
	return b.compareTimes(k.run(project), bubblewrap(project, plainLine))
}

func (b *bench) commandRate(line string) string {
	k, project := b.install(), b.smallProject()
	defer k.up()()
	return compareRates(k.agent(project, line), bubblewrap(project, line))
}

func compareRates(agent, peer subject) string {
	var ours, theirs, ratios []float64
	for i := range rateRounds {
		ours, theirs = append(ours, rate(agent)), append(theirs, rate(peer))
		ratios = append(ratios, ours[i]/theirs[i])
	}
	return fmt.Sprintf("%.2f x (%.0f a second against %.0f; rounds from %.2f to %.2f)", median(ratios), median(ours), median(theirs), slices.Min(ratios), slices.Max(ratios))
}

func rate(work subject) float64 {
	// The kernel frees namespaces in the background, and that must not fall on the next round.
	defer time.Sleep(4 * pause)
	var count atomic.Int64
	var working sync.WaitGroup
	start := time.Now()
	for range workers {
		working.Go(func() {
			for ; time.Since(start) < roundTime; count.Add(1) {
				work()
			}
		})
	}
	working.Wait()
	return float64(count.Load()) / time.Since(start).Seconds()
}

func (b *bench) largeProject() string {
	k, large := b.install(), b.smallProject()
	for i := range largeFiles {
		folder := i / filesInFolder
		write(fmt.Sprintf("%s/packages/p%d/m%d/file%d.ts", large, folder/100, folder%100, i), "")
	}
	var patterns []string
	for i := range secretPatterns {
		patterns = append(patterns, fmt.Sprintf(`"**/*.private%d"`, i))
	}
	write(k.home+"/config.toml", "[paths]\nsecret = ["+strings.Join(patterns, ", ")+"]\n")
	defer k.up()()
	start := time.Now()
	agent := k.agent(large, plainLine)
	indexed := time.Since(start)
	return fmt.Sprintf("%s; indexed in %.2f s", b.compareTimes(agent, k.agent(b.emptyProject(), plainLine)), indexed.Seconds())
}

func (b *bench) idleMemory() string {
	k := b.install()
	defer k.up()()
	agent := k.newTurn(b.smallProject())
	for range 500 {
		execute(agent, plainLine)()
		execute(agent, writingLine)()
	}
	time.Sleep(time.Second)
	var resident, proportional float64
	processes := family(k.controller.Process.Pid)
	for _, pid := range processes {
		resident += megabytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS:")
		proportional += megabytes(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Pss:")
	}
	return fmt.Sprintf("%.1f MB (the sum over %d processes; %.1f with shared pages counted once)", resident, len(processes), proportional)
}

// family returns pid and its descendants.
func family(pid int) []int {
	pids := []int{pid}
	for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		children, _ := os.ReadFile(file) // the thread may have gone
		for child := range strings.FieldsSeq(string(children)) {
			pids = append(pids, family(must(strconv.Atoi(child)))...)
		}
	}
	return pids
}

// statFields are those after the process's name. There are none if it has gone.
func statFields(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
}

func megabytes(file, key string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(file))), "\n"+key)
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024 / 1e6
}
