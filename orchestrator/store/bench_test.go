package store

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

func reportSpread(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), name+"-median-µs")
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), name+"-p99-µs")
}

func BenchmarkCommand(b *testing.B) {
	s := open(b, b.TempDir())
	var starts, ends []time.Duration
	for i := 0; b.Loop(); i++ {
		c := command(i)
		began := time.Now()
		must(b, s.StartCommand(c))
		started := time.Now()
		must(b, s.EndCommand(finished(c)))
		starts, ends = append(starts, started.Sub(began)), append(ends, time.Since(started))
	}
	reportSpread(b, "start", starts)
	reportSpread(b, "end", ends)
}

// BenchmarkColdRun times all that koloni run asks of the record, each time in
// a new process.
func BenchmarkColdRun(b *testing.B) {
	dir := b.TempDir()
	must(b, open(b, dir).Close())
	var times []time.Duration
	for b.Loop() {
		out, err := child("run", dir).Output()
		must(b, err)
		took, err := strconv.Atoi(strings.TrimSpace(string(out)))
		must(b, err)
		times = append(times, time.Duration(took))
	}
	reportSpread(b, "run", times)
}

func BenchmarkListAMillion(b *testing.B) {
	s := open(b, b.TempDir())
	_, err := s.write(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 1000000)
		INSERT INTO commands SELECT format('cmd_%020d', i), 'ws_'||(i/100000), 'turn_'||(i/100), '/p'||(i/500000),
		0, i, NULL, 'done', 0, 1.5, 0, 0, 0, '', '', '', '/p', 'true', '', '' FROM n`)
	must(b, err)
	for name, filter := range map[string]CommandFilter{
		"all":      {},
		"project":  {Project: "/p0"},
		"old turn": {Project: "/p0", Workspace: "ws_0", Turn: "turn_3"},
		"nothing":  {Project: "/none"},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := s.Commands(filter)
				must(b, err)
			}
		})
	}
	b.Run("recover", func(b *testing.B) {
		for b.Loop() {
			must(b, s.Recover())
		}
	})
}

// recordOneRun is the work of one koloni run.
func recordOneRun(dir string) error {
	id := fmt.Sprintf("%020d%d", time.Now().UnixNano(), os.Getpid())
	c := command(0)
	c.ID, c.Turn = "cmd_"+id, "turn_"+id
	s, err := Open(dir)
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return s.SaveWorkspace(Workspace{Workspace: wire.Workspace{ID: c.Workspace}}) },
		func() error { return s.StartTurn(wire.Turn{ID: c.Turn, Workspace: c.Workspace}, nil) },
		func() error { return s.StartCommand(c) },
		func() error { return s.EndCommand(finished(c)) },
		func() error { return s.EndTurn(c.Turn, time.Now()) },
		s.Close,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
