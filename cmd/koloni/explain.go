package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newExplainCommand() *cobra.Command {
	var request wire.NewExplanation
	cmd := &cobra.Command{
		Use:   "explain [--level L] [--in-place] [--json] [-- 'LINE']",
		Short: "Say what would happen to an agent's shell line, and why",
		Long: `Say whether an agent's shell line would run, ask or be refused, if it started in
this folder of a branch workspace, and why. Nothing is run.

With --json and no line, read JSON Lines with a "command" field from standard
input, and print a line for each.`,
		Example: `  koloni explain -- 'git log | head -3 && rm a.txt'
  koloni explain --level full-auto --in-place -- 'npm test'
  koloni explain --json < commands.jsonl`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	projectFlag(cmd, &request.Project)
	levelFlag(cmd, &request.Level, "judge it at the level `L` (default: the level setting)")
	cmd.Flags().BoolVar(&request.InPlace, "in-place", false, "judge it for a workspace in place, and not for a branch")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 1 || len(args) == 0 && !*asJSON {
			return usageError(cmd, "explain needs one shell line, in quotes, as in: koloni explain -- 'ls | wc -l'")
		}
		if request.Project, request.Cwd, err = findProject(request.Project); err != nil {
			return err
		}
		// A controller would add only the cost of a request to each line.
		return with(openLocal, func(b backend) error {
			e := explainer{explain: func(line string) (wire.Explanation, error) {
				request.Command = line
				return b.own.Explain(request)
			}}
			// If this fails, the fault is in the settings and not in any line.
			probe, err := e.explain("true")
			if e.level = probe.Level; err != nil {
				return err
			}
			if len(args) == 0 {
				return e.stream(os.Stdin, os.Stdout)
			}
			explanation := e.judge(args[0])
			if *asJSON {
				return printJSON(explanation)
			}
			return printExplanation(explanation)
		})
	}
	return cmd
}

type explainer struct {
	explain func(line string) (wire.Explanation, error)
	level   wire.Level
}

// judge gives a no for a line that cannot be judged, as an agent would get.
func (e explainer) judge(line string) wire.Explanation {
	explanation, err := e.explain(line)
	if err != nil {
		return e.denial("%v", err)
	}
	return explanation
}

func (e explainer) denial(format string, args ...any) wire.Explanation {
	return wire.Explanation{Decision: wire.DecisionDeny, Level: e.level, Reasons: []string{fmt.Sprintf(format, args...)}}
}

// stream prints a line for each one of its input that is not blank.
func (e explainer) stream(input io.Reader, output io.Writer) error {
	out := bufio.NewWriterSize(output, 64<<10)
	in := bufio.NewReaderSize(flushFirst{input, out}, 64<<10)
	var malformed, firstMalformed int
	for number, more := 1, true; more; number++ {
		text, err := readLine(in, wire.MaxRequestBytes)
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		var explanation wire.Explanation
		var entry struct{ Command *string }
		trimmed := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
		switch {
		case len(text) > wire.MaxRequestBytes:
			explanation = e.denial("line %d is longer than %d MiB, and the limit for a command is %d MiB; send long text as stdin", number, wire.MaxRequestBytes>>20, wire.MaxCommandBytes>>20)
		case len(trimmed) == 0:
			continue
		case json.Unmarshal(trimmed, &entry) != nil || entry.Command == nil:
			explanation = e.denial(`line %d is not a JSON object with text in "command"; write it like {"command": "ls"}`, number)
			if malformed++; malformed == 1 {
				firstMalformed = number
			}
		default:
			explanation = e.judge(*entry.Command)
		}
		if err := writeJSON(out, explanation); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil || malformed == 0 {
		return err
	}
	return fault.Invalid.Errorf(`could not read %s of the input, from line %d. Write each like {"command": "ls"}`, visible.Count(malformed, "line"), firstMalformed)
}

// readLine keeps little more than limit bytes of a longer line, and skips the rest.
func readLine(in *bufio.Reader, limit int) (line []byte, _ error) {
	for {
		part, err := in.ReadSlice('\n')
		if len(line) <= limit {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// flushFirst sends the answers so far before it waits for more questions.
type flushFirst struct {
	input   io.Reader
	answers *bufio.Writer
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.answers.Flush(); err != nil {
		return 0, err
	}
	return f.input.Read(p)
}

func printExplanation(e wire.Explanation) error {
	s := newSheet()
	switch at := ", at the level " + string(e.Level); e.Decision {
	case wire.DecisionRun:
		s.field("decision", green, "run, with no card"+at)
	case wire.DecisionAsk:
		s.field("decision", yellow, "ask, with a card"+at)
	default:
		s.field("decision", red, "deny")
	}
	var traits []string
	for _, trait := range []struct {
		holds bool
		name  string
	}{{e.ReadOnly, "read-only"}, {e.Harmful, "harmful"}, {e.NamesSecretFile, "names a secret file"}, {e.RuleEligible, "a rule can cover it"}} {
		if trait.holds {
			traits = append(traits, trait.name)
		}
	}
	if len(traits) > 0 {
		s.field("kind", plain, strings.Join(traits, ", "))
	}
	for _, reason := range e.Reasons {
		s.field("why", plain, reason)
	}
	s.opens(e.Opens)
	for _, offer := range e.Offers {
		s.field("offers", plain, offer.Label)
	}
	return s.print()
}
