package rule

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// Denies reports whether p may match a call. The program matches by its base
// name in any case, the subcommands in order with options set aside, and p's
// options anywhere. A Hole matches any word that it could be.
func (p Pattern) Denies(call argv.Call) bool {
	if len(p) == 0 {
		return false
	}
	meant := []tool.Command{p.command()}
	if !meant[0].RunsPackages() { // "yarn test" is not about the program test
		meant = launched(meant[0])
	}
	for _, c := range launched(tool.Read(call)) {
		for _, wanted := range meant {
			if sameProgram(wanted, c) && slices.ContainsFunc(respellings(wanted), func(other tool.Command) bool { return matches(other, c) }) {
				return true
			}
		}
	}
	return false
}

// launched returns c and what it only starts: "python -m pip install" is about
// pip, and "sh deploy.sh" about deploy.sh.
func launched(c tool.Command) []tool.Command {
	all := []tool.Command{c}
	if inner, launches := c.Inner(); launches {
		return append(all, inner)
	}
	if c.IsShell() || c.IsInterpreter() {
		// The first operand, or else the first that is no option's value.
		for _, at := range []int{min(0, len(c.Operands)-1), nth(c, 1)} {
			if at >= 0 && c.Operands[at].Known() {
				all = append(all, c.From(c.Operands[at].At))
			}
		}
	}
	return all
}

func matches(wanted, c tool.Command) bool {
	if c.Words[0].Splits && strings.Contains(c.Program(), argv.Hole) {
		return true
	}
	// From the first word that may be an option's value on, order says nothing.
	ordered := wanted.Operands
	if doubt := slices.IndexFunc(ordered, func(o tool.Operand) bool { return o.Doubtful }); doubt >= 0 {
		ordered = ordered[:doubt]
	}
	if wanted.IsPlain() || wanted.HasGoals() {
		ordered = nil
	}
	if !c.Starts(len(ordered), false, func(i int, word argv.Word) bool { return names(c, word, ordered[i].Text) }) {
		return false
	}
	for _, word := range wanted.Args() {
		if tool.IsOption(word) && !hasOption(c, word.Text) || !tool.IsOption(word) && !hasWord(c, word.Text) {
			return false
		}
	}
	return true
}

// sameProgram lets python, python3 and python3.12 match each other, but not python2 match python3.
func sameProgram(wanted, c tool.Command) bool {
	name, given := tool.BaseName(wanted.Call), tool.BaseName(c.Call)
	a, b := strings.TrimPrefix(name, wanted.Name), strings.TrimPrefix(given, c.Name)
	differ := isVersion(a) && isVersion(b) && !strings.HasPrefix(a+".", b+".") && !strings.HasPrefix(b+".", a+".")
	return wanted.Name == c.Name && !differ ||
		mayBe(argv.Word{Text: given, Glob: strings.ToLower(c.Words[0].Glob[strings.LastIndexByte(c.Words[0].Glob, '/')+1:])}, name)
}

func isVersion(text string) bool { return text != "" && strings.Trim(text, "0123456789.-") == "" }

// mayBe reports whether a word is text, or could become it.
func mayBe(word argv.Word, text string) bool {
	if start, _, open := strings.Cut(word.Text, argv.Hole); open {
		return word.Splits && start == "" || strings.HasPrefix(text, start) && (word.Splits || strings.HasSuffix(text, word.Text[strings.LastIndex(word.Text, argv.Hole)+1:]))
	}
	if word.Glob != "" && len(word.Glob) <= MaxBytes {
		if matched, _ := path.Match(word.Glob, text); matched {
			return true
		}
	}
	return strings.EqualFold(word.Text, text) || word.Text != "" && text != "" && path.Clean(word.Text) == path.Clean(text)
}

// names also knows text as the end of a longer name: git's HEAD:main, Gradle's :app:publish.
func names(c tool.Command, word argv.Word, text string) bool {
	return mayBe(word, text) || tool.In("git gradle mvn", c.Name) && strings.TrimPrefix(word.Text[strings.LastIndexAny(word.Text, ":+")+1:], "refs/heads/") == text
}

// hasWord finds text as a word, or as a value that is attached to an option.
func hasWord(c tool.Command, text string) bool {
	return slices.ContainsFunc(c.Args(), func(word argv.Word) bool {
		if _, value, attached := strings.Cut(word.Text, "="); attached && tool.IsOption(word) {
			return mayBe(argv.Word{Text: value}, text)
		}
		return names(c, word, text) || tool.IsOption(word) && word.Text[1] != '-' && word.Text[2:] == text
	})
}

func hasOption(c tool.Command, option string) bool {
	for before, word := range c.Args() {
		message := c.Name == "git" && !word.Splits && tool.In("-m -am --message", c.Words[before].Text)
		forces := c.Name == "git" && tool.In("-f --force", option) && strings.HasPrefix(word.Text, "+") && !message // a refspec
		if forces || word.Text == option || !word.Known() && !message && mayBe(word, option) ||
			len(option) > 2 && strings.HasPrefix(word.Text, option+"-") { // --force-with-lease is a --force
			return true
		}
	}
	name, value, attached := strings.Cut(option, "=")
	switch {
	case attached && len(name) > 1:
		return c.Has(name) && hasWord(c, value)
	case strings.HasPrefix(option, "--") || len(option) == 2:
		return option == "--" || c.Has(spellings(option)...)
	case c.Has(option):
		return true
	}
	return !c.HasWordOptions() && !slices.ContainsFunc([]byte(option[1:]), func(letter byte) bool { return !c.Has(spellings(string([]byte{'-', letter}))...) })
}
