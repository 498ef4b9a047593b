package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Work that can be repeated is timed for this long, but no more often than mostRepeats.
const repeatFor, mostRepeats = 200 * time.Millisecond, 20

// A sweep times features at one scale: 1 for the usual size, or 10.
type sweep struct {
	*installation
	scale   int
	project string
	lines   []sweepLine
}

// A cost is the mean over some repeats, in milliseconds. The zero cost is that of no peer.
type cost struct {
	name            string
	wall, processor float64
}

type sweepLine struct{ ours, peer cost }

// swept runs a scene at both scales, and gives a line for each thing that it times.
func swept(scene func(*sweep)) func(*bench) string {
	return func(b *bench) string {
		at := func(scale int) []sweepLine {
			s := &sweep{installation: b.install(), scale: scale}
			scene(s)
			check(os.RemoveAll(s.project))
			return s.lines
		}
		usual, large := at(1), at(10)
		var table strings.Builder
		fmt.Fprintf(&table, "\n%-52s%15s %16s %7s  %s", "ms (of processor time)", "usual size", "ten times it", "growth", "against the peer, at ten times")
		for i, l := range large {
			small := usual[i].ours
			fmt.Fprintf(&table, "\n%-52s%7.1f (%5.0f) %8.1f (%5.0f) %5.1f x", small.name, small.wall, small.processor, l.ours.wall, l.ours.processor, l.ours.wall/small.wall)
			if l.peer.name != "" {
				fmt.Fprintf(&table, "  %5.1f x %s, %.1f (%.0f)", l.ours.wall/l.peer.wall, l.peer.name, l.peer.wall, l.peer.processor)
			}
		}
		return table.String()
	}
}

// once times work that changes something.
func (s *sweep) once(name string, peer cost, work subject) {
	s.lines = append(s.lines, sweepLine{s.cost(name, 1, work), peer})
}

func (s *sweep) often(name string, peer cost, work subject) {
	s.lines = append(s.lines, sweepLine{s.cost(name, mostRepeats, work), peer})
}

// shell times a peer's line on the host.
func (s *sweep) shell(dir, name string, repeats int, line string) cost {
	return s.cost(name, repeats, piped(dir, s.env, nil, "sh", "-c", line))
}

func (s *sweep) cost(name string, repeats int, work subject) cost {
	before, start, done := s.controllersMS()+ownMS(), time.Now(), 0.0
	for ; done < float64(repeats) && time.Since(start) < repeatFor; done++ {
		work()
	}
	wall := time.Since(start).Seconds() * 1000
	return cost{name, wall / done, (ownMS() + s.controllersMS() - before) / done}
}

// ownMS is the processor time of the benchmark, which is the client, and of the programs that have ended.
func ownMS() float64 { return usedMS(syscall.RUSAGE_SELF) + usedMS(syscall.RUSAGE_CHILDREN) }

// controllersMS is that of the controller, its git and its keepers, in steps of 10 ms. It lacks that of ended containers.
func (k *installation) controllersMS() (sum float64) {
	if k.controller == nil || k.controller.ProcessState != nil {
		return 0
	}
	for _, pid := range family(k.controller.Process.Pid) {
		if fields := statFields(pid); len(fields) > 14 {
			for _, ticks := range fields[11:15] {
				sum += 10 * must(strconv.ParseFloat(ticks, 64))
			}
		}
	}
	return sum
}

// cli runs koloni in the project, and drops its output.
func (s *sweep) cli(args ...string) subject { return s.fed("", args...) }

func (s *sweep) fed(input string, args ...string) subject {
	return func() {
		var said bytes.Buffer
		cmd := exec.Command(s.binary, args...)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.project, s.env, strings.NewReader(input), io.Discard, &said
		if err := cmd.Run(); err != nil {
			panic(fmt.Sprintf("koloni %q: %v\n%s", args, err, &said))
		}
	}
}

type fields = map[string]any

// request sends one such as "GET /v1/status". An action that is refused has failed.
func (s *sweep) request(token, route string, body fields) subject {
	method, path, _ := strings.Cut(route, " ")
	var sent []byte
	if body != nil {
		sent = must(json.Marshal(body))
	}
	return func() {
		reply, err := bearer(token).RoundTrip(must(http.NewRequest(method, s.person.URL()+path, bytes.NewReader(sent))))
		check(err)
		defer reply.Body.Close()
		if got := must(io.ReadAll(reply.Body)); reply.StatusCode >= 300 || method == "POST" && bytes.Contains(got[:min(len(got), 500)], []byte(`"status":"refused"`)) {
			panic(fmt.Sprintf("%s: %s\n%.2000s", route, reply.Status, got))
		}
	}
}

// asked times a report that both the command line and the API give.
func (s *sweep) asked(peer cost, route string, body fields, args ...string) {
	s.often(args[0]+", by HTTP", peer, s.request(s.key, route, body))
	s.often(args[0]+", through the controller", peer, s.cli(args...))
}
