package argv

import (
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	syntax := Syntax{Short: "o", Attached: "i", Long: []string{"--output"}}
	for line, want := range map[string]string{
		"-uo out in":        "-u -o=out | in",
		"in -oout":          "-o=out | in",
		"-Ei.bak s f":       "-E -i=.bak | s f",
		"-i s":              "-i | s",
		"--output out in":   "--output=out | in",
		"--out -x":          "--out -x |",
		"--out=x -- -o - y": "--out=x | -o - y",
		"-o":                "-o |",
	} {
		options, operands := syntax.Split(Words(strings.Fields(line)...))
		var got []string
		for _, o := range options {
			if got = append(got, o.Name); o.Value != nil {
				got[len(got)-1] += "=" + o.Value.Text
			}
		}
		got = append(got, "|")
		for _, operand := range operands {
			got = append(got, operand.Text)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestOnlyLongOptionsAreAbbreviated(t *testing.T) {
	if !(Option{Name: "--in-pl"}).Is("--in-place") || (Option{Name: "-i"}).Is("-include") || (Option{Name: "--outputs"}).Is("--output") {
		t.Error("an abbreviation was misjudged")
	}
}

func TestGitFindsTheSubcommand(t *testing.T) {
	before, subcommand, rest := Git(Words("-C", "push", "--git-dir", "x", "--no-pager", "log", "-3"))
	if len(before) != 3 || subcommand != "log" || len(rest) != 1 {
		t.Errorf("got %v, %q, %v", before, subcommand, rest)
	}
}
