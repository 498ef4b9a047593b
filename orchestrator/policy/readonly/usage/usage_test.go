package usage

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A misspelt trait or role would quietly put an option on the read-only list.
func TestTheTablesHoldOnlyKnownWords(t *testing.T) {
	if traitNamed("lists") != Lists || traitNamed("refused") != Refused {
		t.Error("traitNames is out of step with the traits")
	}
	for line := range strings.Lines(readers + others + git) {
		if line[0] != '\t' || strings.HasPrefix(line, "\tlike ") {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if word[0] != '-' && traitNamed(word) < Refused {
				t.Errorf("%q is not a trait of options", word)
			}
		}
	}
	roles := []Role{Text, Read, Write, Maybe, Output, Names, Code, Folder, Parts, At, Revision, URL, Variable, Sed, Awk, Command, Args}
	var check func(name string, p *Program)
	check = func(name string, p *Program) {
		used := slices.Clone(p.roles)
		for optionName, o := range p.options {
			if o.role != "" {
				used = append(used, o.role)
			}
			if p.Has(Tame) && (o.role == Write || o.traits.Has(Refused|Runs|Edits)) {
				t.Errorf("%s is tame, but has %s", name, optionName)
			}
		}
		for _, role := range used {
			if !slices.Contains(roles, role) {
				t.Errorf("%s: %q is not a role", name, role)
			}
		}
		for subcommand, entry := range p.subcommands {
			check(name+" "+subcommand, entry)
		}
	}
	check("", programs())
}

// With --sandbox, GNU sed refuses a script that reads, writes or runs, before it does anything.
func TestTheSedScanMissesNothingThatSedSees(t *testing.T) {
	if exec.Command("sed", "--sandbox", "p").Run() != nil {
		t.Skip("GNU sed is not installed")
	}
	pieces := []string{
		"s/a/b/", "s/", "s,", "y/a/b/", "/", "/", ",", "[", "]", "[:alpha:]", "^", `\`, "\n", ";", " ", "{", "}", "#", "!", "1", "$",
		"a", "b", ":", "p", "g", "I", "q", "w f", "w f", "e", "r f",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for tried := 0; tried < 300; {
		var script string
		for range 2 + random.IntN(9) {
			script += pieces[random.IntN(len(pieces))]
		}
		effects, _ := Parse(argv.Call{Words: argv.Words("sed", "-e", script)}).Script()
		if effects.Unclear || effects.Runs || effects.Reads != nil || effects.Writes != nil || !strings.ContainsAny(script, "wer") {
			continue
		}
		tried++
		sed := exec.Command("sed", "--sandbox", "-e", script)
		sed.Env = []string{"LC_ALL=C"}
		if output, _ := sed.CombinedOutput(); strings.Contains(string(output), "sandbox") {
			t.Errorf("%q: %s", script, output)
		}
	}
}
