package reader

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// MaxDepth limits nesting.
const MaxDepth = 100

// Read reads a line that is fed stdin.
func Read(line, _ string) (*Line, error) {
	l := &Line{}
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		l.Doubts = append(l.Doubts, Note{line, err.Error()})
		return l, nil //nolint:nilerr // it is a doubt
	}
	l.Known = true
	syntax.Walk(file, func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			part := Part{Source: line[call.Pos().Offset():call.End().Offset()]}
			for _, w := range call.Args {
				text := w.Lit()
				if text == "" {
					text, l.Known = argv.Hole, false
				}
				part.Words = append(part.Words, argv.Word{Text: text})
			}
			l.Parts = append(l.Parts, part)
		}
		return true
	})
	if l.Plain = l.Known && len(l.Parts) == 1 && l.Parts[0].Source == line; !l.Plain {
		l.Unsure = append(l.Unsure, Note{line, "it is not one simple command"})
	}
	return l, nil
}

// ReadArgs reads a program that is run with no shell.
func ReadArgs(args []string) *Line {
	return &Line{Parts: []Part{{Call: argv.Call{Words: argv.Words(args...)}, Source: strings.Join(args, " ")}}, Plain: true, Known: true}
}
