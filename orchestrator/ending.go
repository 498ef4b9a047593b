package orchestrator

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/docker/go-units"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// explainedBytes is how much of each stream's end is searched for the cause of a failure.
const explainedBytes = 8 << 10

// describeEnd fills in how the command ended, and all that its caller should know of why.
func (c *command) describeEnd(result *wire.Command, outcome sandbox.Outcome, failure error) {
	code, stop := outcome.Code, outcome.Stopped
	result.Status, result.ExitCode, result.Limit = wire.StatusDone, &code, string(outcome.Limit)
	if early, ok := errors.AsType[*sandbox.Stop](failure); ok {
		code, stop, failure = 128+int(syscall.SIGKILL), early, nil
	}
	var notes []string
	if outcome.Limit != "" {
		notes = append(notes, c.explainLimit(outcome.Limit))
	}
	switch start, notStarted := errors.AsType[*engine.StartError](failure); {
	case notStarted:
		var note string
		code, note = c.explainStart(start)
		notes = append(notes, note)
	case failure != nil:
		if code = wire.ExitFailed; errors.Is(failure, fault.Refused) {
			code, result.Status = wire.ExitRefused, wire.StatusRefused
			result.Refusal = &wire.Reason{Rule: "grant", Matched: policy.Excerpt(result.Command), Why: c.mask(failure.Error()), Next: "Name another path, or ask the person."}
		}
		notes = append(notes, fault.ExplainFullDisk(failure).Error())
	case stop != nil:
		note := "the command was stopped, because " + stop.Reason
		if stop.Limit == wire.LimitTime {
			code, result.Status = wire.ExitTimedOut, wire.StatusTimedOut
			if note += "; if it needs longer, raise "; c.fromCommandLine() {
				note += c.turn.workspace.limit("--timeout", "timeout")
			} else {
				note += "timeout_s"
			}
		}
		if stop.Limit != "" {
			result.Limit = stop.Limit
		}
		notes = append(notes, note)
	// Git can fail on a protected path, and still exit with 0.
	case outcome.Signal == 0 && (code != 0 || len(c.verdict.Opens.Write) > 0):
		tail := slices.Concat(c.stdout.Last(explainedBytes), []byte("\n"), c.stderr.Last(explainedBytes))
		hint := c.respell(c.process.Hint(result.Cwd, tail))
		if c.gitShut && strings.Contains(hint, ".git") {
			hint = "while a secret is lent by value, only a git command in the line itself can write to .git"
		}
		notes = append(notes, hint, c.explainOutput(code, tail))
	}
	if outcome.Leftovers > 0 && outcome.Signal == 0 && !c.fromCommandLine() {
		notes = append(notes, `the processes that the command left running were stopped with it; start a server as a command of its own, with "background": true and no &`)
	}
	for _, file := range outcome.Held {
		result.Held = append(result.Held, c.mask(file.Path))
	}
	result.Reason = joinNotes(append(notes, c.explainHeld(result.Held))...)
}

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "\n")
}

func (c *command) explainLimit(limit engine.Limit) string {
	if limit == engine.LimitMemory {
		return fmt.Sprintf("the command reached its memory limit of %s, and a process was killed; %s or the setting limits.memory raises it",
			units.BytesSize(float64(c.view.MemoryBytes)), c.knob(c.turn.workspace.limit("--memory", "memory"), "the workspace's memory_bytes"))
	}
	return fmt.Sprintf("the command reached its limit of %d processes and threads (pids); %s or the setting limits.pids raises it",
		c.view.Pids, c.knob(c.turn.workspace.limit("--pids", "pids"), "the workspace's pids"))
}

func (c *command) explainStart(failure *engine.StartError) (code int, note string) {
	switch {
	case failure.InCwd && failure.Errno == syscall.ENOENT && !c.turn.workspace.stored.InPlace:
		return wire.ExitFailed, fmt.Sprintf("the command was not run, because it cannot start in %.300q: the workspace has no such folder. "+
			"Start in another; a new workspace gets an ignored folder only if the setting workspace.include names it", c.info.Cwd)
	case failure.InCwd:
		return wire.ExitFailed, fmt.Sprintf("the command was not run, because it cannot start in %.300q: %v", c.info.Cwd, failure)
	case failure.Errno == syscall.ENOENT && (strings.ContainsAny(c.program, " =;|&") || slices.Contains([]string{"cd", "export", "source"}, c.program)):
		if c.turn.workspace.isTriggered() {
			return wire.ExitNotFound, fmt.Sprintf(`there is no program %.100q; a trigger uses no shell, so for a shell line write: program = ["sh", "-c", "..."]`, c.program)
		}
		verb := "run"
		if c.turn.workspace.errand != nil {
			verb = "ci"
		}
		return wire.ExitNotFound, fmt.Sprintf("there is no program %.100q; koloni %s uses no shell, so for a shell line write: koloni %[2]s -- sh -c '...'", c.program, verb)
	case failure.Errno == syscall.ENOENT && strings.Contains(c.program, "/"):
		return wire.ExitNotFound, fmt.Sprintf("the program %.300q, or the interpreter that it names, is not in the container; check the path, or for one outside the project add %s", c.program, c.turn.workspace.grant("--read", "PATH"))
	case failure.Errno == syscall.ENOENT:
		return wire.ExitNotFound, c.explainMissing(c.program)
	case failure.Errno == syscall.EACCES:
		return wire.ExitRefused, fmt.Sprintf("cannot run %.300q: %v; if it is a script, make it executable with chmod +x", c.program, failure)
	}
	return wire.ExitRefused, fmt.Sprintf("cannot run %.300q: %v", c.program, failure)
}

func (c *command) explainMissing(program string) string {
	if !c.view.OnHostImage() {
		return fmt.Sprintf("the program %.100q was not found. Containers have the image's programs and PATH, and none of this machine's: install it in the project, or %s an image that has it",
			program, c.knob("choose", "ask the person for"))
	}
	whose := c.knob("your shell", "koloni up")
	if c.turn.workspace.isTriggered() {
		whose = "koloni up"
	}
	return fmt.Sprintf("the program %.100q was not found. Containers have this machine's programs: install it there, and put its folder on the PATH of %s", program, whose)
}

// What common tools print when they cannot connect.
var (
	refusedSigns = []string{"onnection refused", "ECONNREFUSED", "Couldn't connect to server", "Could not connect to server"}
	noRouteSigns = []string{"etwork is unreachable", "ENETUNREACH", "No route to host", "EHOSTUNREACH"}
)

// foreignSigns are what loaders and shells print of a program that was built for another system.
var foreignSigns = []string{
	"bad interpreter", "required file not found", "invalid ELF header", "Error loading shared library", "Error relocating",
	"error while loading shared libraries", "cannot open shared object file", "version `GLIBC", "NODE_MODULE_VERSION",
}

// explainOutput recognises failures that come from being in a container.
func (c *command) explainOutput(code int, tail []byte) string {
	shows := func(sign string) bool { return bytes.Contains(tail, []byte(sign)) }
	if !c.view.OnHostImage() && slices.ContainsFunc(foreignSigns, shows) {
		return "what was built or installed on this machine, such as node_modules or .venv, may not suit the image; if that is the cause, delete it and install it again with a command"
	}
	if code == wire.ExitNotFound {
		// As bash and dash put it.
		for _, sign := range []string{": command not found", ": not found"} {
			if at := bytes.LastIndex(tail, []byte(sign)); at > 0 {
				return c.explainMissing(string(tail[bytes.LastIndexAny(tail[:at], " \n")+1 : at]))
			}
		}
	}
	if noRoute := slices.ContainsFunc(noRouteSigns, shows); c.trouble.last() == (wire.Reason{}) && (noRoute || slices.ContainsFunc(refusedSigns, shows)) {
		return c.turn.link.explainConnect(tail, noRoute)
	}
	return ""
}

func (c *command) explainHeld(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	if c.personal() { // each file was announced as it was held
		return "`koloni held` lists what is held for your yes, and `koloni held accept PATH` puts it back"
	}
	const mostNamed = 5
	var names []string
	for _, path := range paths[:min(len(paths), mostNamed)] {
		names = append(names, strconv.Quote(path))
	}
	if len(paths) > mostNamed {
		names = append(names, fmt.Sprintf("%d more", len(paths)-mostNamed))
	}
	note := "moved out of the project and held for the person's yes: " + strings.Join(names, ", ") + ". Ask them to read it with `koloni held`, and to put it back with `koloni held accept PATH`"
	if len(c.beside) > 0 {
		note += ". Beside another command, koloni cannot tell which made a new file, so even an opened one is held; the write file action needs no second yes"
	}
	return note
}
