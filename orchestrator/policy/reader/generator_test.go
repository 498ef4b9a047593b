package reader

import (
	"flag"
	"math/rand/v2"
	"strings"
)

var (
	seed           = flag.Uint64("seed", 1, "the seed of the generated lines")
	generatedLines = flag.Int("lines", 300, "how many lines to generate")
)

// grammar gives the choices for each placeholder. The first leads to an end.
// ⟦ and ⟧ enclose text that is then put in single quotes.
var grammar = map[rune][]string{
	// A list
	'Ⓛ': {"Ⓒ", "Ⓒ", "Ⓢ; Ⓛ", "Ⓢ; Ⓛ", "Ⓐ; Ⓛ", "Ⓢ\nⓁ", "Ⓢ && Ⓢ; Ⓒ", "Ⓢ || Ⓢ; Ⓒ", "Ⓢ && Ⓢ || Ⓢ; Ⓒ", "Ⓒ | Ⓢ; Ⓒ", "Ⓢ # Ⓒ\nⒸ"},
	// A statement
	'Ⓢ': {
		"Ⓒ", "Ⓒ", "Ⓐ", "Ⓐ", "Ⓐ", "true", "false", "cd a", "cd b/a", "pushd b", "Ⓒ Ⓡ", "( Ⓛ )", "{ Ⓛ; }", "{ Ⓛ; } Ⓡ",
		"if Ⓣ; then Ⓛ; fi", "if Ⓣ; then Ⓢ; elif Ⓣ; then Ⓢ; else Ⓢ; fi", "case Ⓦ in a) Ⓢ;; b|Ⓦ) Ⓢ;& *) Ⓢ;; esac",
		"for Ⓥ in Ⓦ Ⓦ; do Ⓛ; done", "for Ⓥ in a b; do Ⓢ; Ⓣ && break; Ⓢ; Ⓣ || continue 2; Ⓢ; done",
		"for ((i=0; i<2; i++)); do Ⓒ; Ⓐ; done", "while read Ⓥ; do Ⓒ; Ⓐ; done <one.txt", "{ Ⓣ || { Ⓐ; exit; }; }",
		"eval ⟦Ⓛ⟧", "Ⓥ=Ⓦ eval ⟦Ⓒ⟧", "bash -c ⟦Ⓛ⟧ zero Ⓦ Ⓦ", "sh -ec ⟦Ⓒ⟧", "Ⓥ=Ⓦ Ⓒ", "command Ⓒ", "Ⓔ Ⓒ", "Ⓔ Ⓔ Ⓒ",
		"{ cat <<E\nⓆ\nE\n}", "{ cat <<-'E'\n\tⓆ\n\tE\n}", "echo a b | xargs Ⓒ", "echo c | xargs -I% Ⓒ x%",
		"find . -name one.txt -exec p {} \\; -exec q Ⓦ \\;", "[[ Ⓦ == Ⓦ ]]",
	},
	// A test
	'Ⓣ': {"true", "false", "Ⓒ", "! true", "[ -n \"$x\" ]", "{ Ⓐ; false; }"},
	// A call
	'Ⓒ': {"p $x \"$y\"", "p Ⓦ", "q Ⓦ Ⓦ", "\\p Ⓦ", "'q' \"$x\" Ⓦ", "p \\\n Ⓦ"},
	// An assignment
	'Ⓐ': {
		"Ⓥ=a", "Ⓥ=b", "Ⓥ='c d'", "Ⓥ=Ⓦ", "Ⓥ+=Ⓦ", "Ⓥ=1 Ⓥ=$x", "export Ⓥ=Ⓦ", "declare Ⓥ=Ⓦ", "unset Ⓥ", "Ⓥ=(Ⓦ Ⓦ)", "read Ⓥ <<<Ⓦ",
		"printf -v Ⓥ e", ": ${Ⓥ:=f}", "((Ⓥ=3))", "IFS=a", "builtin export Ⓥ=g", "set -- h i", "shift",
	},
	'Ⓥ': {"x", "y"},
	// A wrapper
	'Ⓔ': {"env", "env -u z A=1", "timeout 9", "timeout -s KILL --kill 9 9", "nice -n 1", "nice -1", "stdbuf -oL", "env -S 'nice -n2'"},
	// A redirect
	'Ⓡ': {">out", "2>&1", ">>Ⓦ", "<one.txt", "<<<Ⓦ", ">/dev/null", "3>three", "> >(q)"},
	// A word
	'Ⓦ': {"a", "Ⓟ", "Ⓟ", "ⓅⓅ", "ⓅⓅⓅ", "~", "~/Ⓟ", "'~'", "$HOME/c", "\"$PWD\"", "\"$@\"", "<(Ⓒ)"},
	// A piece of one
	'Ⓟ': {
		"b", "-c", "1", "$x", "${y}", "\"$x\"", "\"Ⓠ\"", "\"ⓆⓆ\"", "''", "\"\"", "'d e'", "'$x'", "\\ ", "\\$", "\\\\", "\\\n", "é", "=", "%",
		"$'f\\tg'", "$'\\x41\\101\\''", "{h,i}", "{1..3}", "{,Ⓟ}", "*.txt", "'*'", "$(Ⓒ)", "$(echo j k)", "`q l`", "${x:-Ⓟ}", "${#x}", "$((1+2))", "$1", "${2}",
	},
	// A piece in double quotes
	'Ⓠ': {"m n", "$x", "${y}", "$(Ⓒ)", "`p o`", "\\$x", "\\a", "\\\\", "'", "*", "\\\n", "$(printf '%s\\n' r s)", "${y:+t}"},
}

// noise is what mangling puts into a line.
var noise = strings.Split("\\·\\\n·\n·\r·\t· ·'·\"·`·$·$(·${·$((·(·)·((·))·{·}·[·]·#·;·&·|·<·>·<<·!·=·~·*·,·-·E·\nE\n·p ·; q ·@(·$'·1", "·")

type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(*seed, 0))} }

func (g generator) line() string {
	return g.unfold(pick(g, []string{"", "x=u; y='v w'; "})+"Ⓢ; Ⓛ", 6)
}

func (g generator) unfold(text string, depth int) string {
	if before, rest, quotes := strings.Cut(text, "⟦"); quotes {
		inside, after, _ := strings.Cut(rest, "⟧")
		return g.unfold(before, depth) + "'" + strings.ReplaceAll(g.unfold(inside, depth), "'", `'\''`) + "'" + g.unfold(after, depth)
	}
	var line strings.Builder
	for _, c := range text {
		switch choices := grammar[c]; {
		case choices == nil:
			line.WriteRune(c)
		case depth <= 0:
			line.WriteString(g.unfold(choices[0], 0))
		default:
			line.WriteString(g.unfold(pick(g, choices), depth-1))
		}
	}
	return line.String()
}

// mangled returns a short line with a few characters added or taken away.
func (g generator) mangled() string {
	line := []rune(g.unfold("x=u; Ⓢ; Ⓒ", 4))
	for range 1 + g.IntN(3) {
		at := g.IntN(len(line))
		line = []rune(string(line[:at]) + pick(g, noise) + string(line[at+g.IntN(4)/3:]))
	}
	return string(line)
}

func pick(g generator, choices []string) string { return choices[g.IntN(len(choices))] }
