// Package lending decides which of the host's package caches koloni run lends
// to a project, and remembers what the person answered.
package lending

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/images"
)

// An Offer is of the caches that one project needs and the host has.
type Offer struct {
	Project string
	// StateDir is the project's state folder, which need not exist.
	StateDir string
	// Lent are those that a flag or a setting lends already, or lets the project fetch.
	Lent []string
	// Answers is nil if nobody is there to ask.
	Answers   io.Reader
	Questions io.Writer
}

// Decide returns the caches to lend, and those that might have helped but for
// which there is no answer.
func (o Offer) Decide() (lend, unanswered []string, err error) {
	needed := slices.DeleteFunc(images.NeededCaches(o.Project), func(name string) bool { return slices.Contains(o.Lent, name) })
	if len(needed) == 0 {
		return nil, nil, nil
	}
	answers := o.recall()
	for _, name := range needed {
		yes, answered := answers[name]
		if !answered {
			if yes, answered = o.ask(name); !answered {
				unanswered = append(unanswered, name)
				continue
			}
			answers[name] = yes
			if err := o.remember(answers); err != nil {
				return nil, nil, fmt.Errorf("cannot keep your answer: %w. Pass --cache %s instead", err, name)
			}
		}
		if yes {
			lend = append(lend, name)
		}
	}
	return lend, unanswered, nil
}

func (o Offer) ask(name string) (yes, answered bool) {
	if o.Answers == nil {
		return false, false
	}
	fmt.Fprintf(o.Questions, "koloni: this project uses %s packages, and the network is off. Its commands could read\n"+
		"koloni: your %[1]s cache, with every package in it. What they change would stay inside.\n"+
		"koloni: With --net @%[1]s they could fetch packages instead.\n", name)
	lines := bufio.NewReader(o.Answers)
	for {
		fmt.Fprintf(o.Questions, "koloni: Lend the %s cache to this project from now on? [y/N] ", name)
		line, err := lines.ReadString('\n')
		if err != nil {
			fmt.Fprintln(o.Questions)
			return false, false
		}
		answer := strings.ToLower(strings.TrimSpace(line))
		if yes = answer == "y" || answer == "yes"; yes || answer == "" || answer == "n" || answer == "no" {
			fmt.Fprintf(o.Questions, "koloni: to be asked again, delete %s\n", o.file())
			return yes, true
		}
	}
}

func (o Offer) file() string { return filepath.Join(o.StateDir, "caches.json") }

// recall takes a file that is missing or damaged for no answers.
func (o Offer) recall() map[string]bool {
	var answers map[string]bool
	text, err := os.ReadFile(o.file())
	if err != nil || json.Unmarshal(text, &answers) != nil || answers == nil {
		return map[string]bool{}
	}
	return answers
}

func (o Offer) remember(answers map[string]bool) error {
	text, err := json.Marshal(answers)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.StateDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(o.file(), text, 0o600)
}
