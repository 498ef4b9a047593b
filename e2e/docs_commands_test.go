package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A helpedCommand is a command as the binary's help describes it.
type helpedCommand struct {
	line  string
	below map[string]*helpedCommand
	// takesValue has each flag, in its long and its short form.
	takesValue map[string]bool
	// ownFlags are the long ones that it does not inherit.
	ownFlags []string
}

var (
	helpedName = regexp.MustCompile(`(?m)^  (\S+) `)
	helpedFlag = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( \S)?`)
)

func (u *user) commandTree(words ...string) *helpedCommand {
	help := u.koloni(append([]string{"help"}, words...)...).ok().stdout
	section := func(heading string) string {
		_, rest, _ := strings.Cut(help, "\n"+heading+":\n")
		lines, _, _ := strings.Cut(rest, "\n\n")
		return lines
	}
	c := &helpedCommand{line: strings.TrimSpace("koloni " + strings.Join(words, " ")), below: map[string]*helpedCommand{}, takesValue: map[string]bool{}}
	for _, heading := range []string{"Flags", "Global Flags"} {
		for _, flag := range helpedFlag.FindAllStringSubmatch(section(heading), -1) {
			c.takesValue[flag[1]], c.takesValue[flag[2]] = flag[3] != "", flag[3] != ""
			if heading == "Flags" && flag[2] != "--help" {
				c.ownFlags = append(c.ownFlags, flag[2])
			}
		}
	}
	for _, name := range helpedName.FindAllStringSubmatch(section("Available Commands"), -1) {
		if name := name[1]; name == "help" || name == "completion" { // cobra's own
			c.below[name] = &helpedCommand{line: c.line + " " + name}
		} else {
			c.below[name] = u.commandTree(append(slices.Clip(words), name)...)
		}
	}
	return c
}

func (c *helpedCommand) each(visit func(*helpedCommand)) {
	visit(c)
	for _, below := range c.below {
		below.each(visit)
	}
}

// find returns the command that words call, if it has their flags. They may be a synopsis, with its brackets and capitals.
func (c *helpedCommand) find(words []string) (*helpedCommand, error) {
	isValue := false
	for _, word := range words {
		word = strings.TrimRight(strings.Trim(word, "[]"), "].…")
		flag, _, hasValue := strings.Cut(word, "=")
		switch {
		case word == "--":
			return c, nil
		case isValue && !strings.HasPrefix(word, "--"):
			isValue = false
		case len(word) > 1 && word[0] == '-':
			takesValue, known := c.takesValue[flag]
			if !known {
				return nil, fmt.Errorf("%s has no flag %s", c.line, flag)
			}
			isValue = takesValue && !hasValue
		case c.below[word] != nil:
			c = c.below[word]
		case len(c.below) > 0 && word != "" && word[0] >= 'a' && word[0] <= 'z':
			return nil, fmt.Errorf("%s has no command %s", c.line, word)
		}
	}
	return c, nil
}

// callsIn returns the words of each command in a script, with their quotes.
func callsIn(script string) (calls [][]string, _ error) {
	tree, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(tree) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				words = append(words, script[word.Pos().Offset():word.End().Offset()])
			}
			calls = append(calls, words)
		}
	}
	return calls, nil
}
