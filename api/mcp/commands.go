package mcp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	longestWait = 10 * time.Minute
	firstPoll   = 10 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
)

type runArguments struct {
	Command    string   `json:"command" jsonschema:"A shell line."`
	TimeoutS   float64  `json:"timeout_s,omitempty" jsonschema:"Stop it after so many seconds. Usually 600, and in the background never."`
	Background bool     `json:"background,omitempty" jsonschema:"Return once it has started, with an id for output and stop. For servers and watchers."`
	Cwd        string   `json:"cwd,omitempty" jsonschema:"Where it starts: absolute, or relative to the project. By default, where the last command ended."`
	Stdin      string   `json:"stdin,omitempty" jsonschema:"Text for its standard input."`
	Read       []string `json:"read,omitempty" jsonschema:"Secret files, or paths outside the project, to open for this command. The person is asked."`
	Write      []string `json:"write,omitempty" jsonschema:"Protected paths in the project to open for writing. The person is asked."`
}

func (s *server) run(ctx context.Context, a runArguments) (reply, error) {
	c, err := s.agent.Execute(ctx, wire.NewCommand{
		Command: a.Command, TimeoutS: a.TimeoutS, Background: a.Background, Cwd: a.Cwd, Stdin: a.Stdin, Read: a.Read, Write: a.Write,
	})
	switch {
	case err != nil:
		return reply{}, err
	case c.Status == wire.StatusRefused:
		return failure(c.Reason), nil
	case c.Status == wire.StatusRunning:
		return reply{text: lines(aside("running in the background; call output or stop with id=%s", c.ID), noted(c.Reason))}, nil
	}
	text := bothEnds(c, [2]int{})
	if text == "" || failed(c) {
		text = lines(text, stateOf(c))
	}
	return reply{text: lines(text, noted(c.Reason)), failed: failed(c)}, nil
}

// bothEnds shows as much of a command's output as fits, from the given offsets on.
func bothEnds(c wire.Command, offsets [2]int) string {
	streams := streamsOf(c)
	room := share(streams[0].size()-offsets[0], streams[1].size()-offsets[1])
	return labelled(streams[0].ends(c.ID, offsets[0], room[0]), streams[1].ends(c.ID, offsets[1], room[1]))
}

func labelled(stdout, stderr string) string {
	if stderr == "" {
		return stdout
	}
	return lines(stdout, aside("stderr"), stderr)
}

func failed(c wire.Command) bool { return c.ExitCode != nil && *c.ExitCode != 0 }

func stateOf(c wire.Command) string {
	switch {
	case c.ExitCode == nil:
		return aside("still running")
	case c.Status == wire.StatusTimedOut:
		return aside("timed out")
	}
	return aside("exit status %d", *c.ExitCode)
}

type outputArguments struct {
	ID     string  `json:"id" jsonschema:"The id that an earlier result gave."`
	Offset *int    `json:"offset,omitempty" jsonschema:"Where to start, as that result gave it; 0 is the beginning. Without it you get what output has not given yet."`
	Stream string  `json:"stream,omitempty" jsonschema:"Only this stream of a command: stdout or stderr. With an offset the default is stdout."`
	WaitS  float64 `json:"wait_s,omitempty" jsonschema:"If there is nothing new, wait up to so many seconds for output or the command's end. At most 600."`
}

func (s *server) output(ctx context.Context, a outputArguments) (reply, error) {
	switch {
	case a.Offset != nil && *a.Offset < 0, a.WaitS < 0, a.WaitS > longestWait.Seconds():
		return reply{}, fault.Invalid.Errorf("offset or wait_s is out of range. Give an offset of 0 or more, and wait at most %.0f seconds", longestWait.Seconds())
	case !slices.Contains([]string{"", "stdout", "stderr"}, a.Stream):
		return reply{}, fault.Invalid.Errorf("there is no such stream. Give stdout or stderr")
	}
	until := time.Now().Add(time.Duration(a.WaitS * float64(time.Second)))
	for poll := firstPoll; ; poll = min(2*poll, slowestPoll) {
		// The controller is asked even for what is on the shelf, so that its checks apply.
		c, err := s.agent.Command(ctx, a.ID)
		if err != nil {
			return reply{}, err
		}
		r := s.shelf.get(c.ID)
		if c.Action != wire.ActionCommand {
			return s.pageOf(ctx, c, r, *cmp.Or(a.Offset, &r.next))
		}
		text := readOn(c, &r, a)
		if left := time.Until(until); text != "" || c.ExitCode != nil || left <= 0 || !pause(ctx, min(poll, left)) {
			s.shelf.put(r)
			return reply{text: lines(cmp.Or(text, aside("no new output")), stateOf(c), noted(c.Reason))}, nil
		}
	}
}

// pageOf gives a page of a kept result. Those of files end with their turn, as does the yes that may have opened them.
func (s *server) pageOf(ctx context.Context, c wire.Command, r reading, page int) (reply, error) {
	if c.Action != wire.ActionFetch && c.Action != wire.ActionTool {
		standing, err := s.agent.Standing(ctx)
		if err != nil {
			return reply{}, err
		} else if standing.Workspace.Turn != c.Turn {
			r.pages = nil
		}
	}
	text, err := s.shelf.turnTo(r, page)
	return reply{text: text}, err
}

// readOn returns the next page of a command's output, and moves r past it.
func readOn(c wire.Command, r *reading, a outputArguments) string {
	streams, only := streamsOf(c), a.Stream
	if a.Offset != nil {
		only = cmp.Or(only, streams[0].name)
	}
	var unread [2]int
	for i, stream := range streams {
		if only == stream.name && a.Offset != nil {
			r.offsets[i] = *a.Offset
		}
		if r.offsets[i] = min(r.offsets[i], stream.size()); only == "" || only == stream.name {
			unread[i] = stream.size() - r.offsets[i]
		}
	}
	var pages [2]string
	for i, room := range share(unread[0], unread[1]) {
		if unread[i] == 0 {
			continue
		}
		pages[i], r.offsets[i] = streams[i].from(r.offsets[i], room)
		if left := streams[i].size() - r.offsets[i]; left > 0 {
			pages[i] = lines(pages[i], aside("%d bytes follow; %s", left, streams[i].howToGoOn(c.ID, r.offsets[i])))
		}
	}
	return labelled(pages[0], pages[1])
}

type stopArguments struct {
	ID string `json:"id" jsonschema:"The id that run gave."`
}

func (s *server) stop(ctx context.Context, a stopArguments) (reply, error) {
	c, err := s.agent.StopCommand(ctx, a.ID)
	if err != nil {
		return reply{}, err
	}
	return reply{text: lines(bothEnds(c, s.shelf.get(c.ID).offsets), stateOf(c), noted(c.Reason))}, nil
}
