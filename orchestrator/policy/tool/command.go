// Package tool reads a call as its program would: its name, its subcommands and
// its options. It is shared by the harmful list and the rules.
package tool

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A Command is a call with its options set aside.
type Command struct {
	argv.Call
	// Name is the program's, in lower case, without its folder, its version
	// (python3.12, vercel@latest) or an ending such as .exe.
	Name     string
	Operands []Operand
}

// An Operand is an argument that is no option, and not known to be the value of one.
type Operand struct {
	argv.Word
	// At is its place in Words.
	At int
	// Doubtful says that it may be the value of the option before it.
	Doubtful bool
}

// Read finds a call's name and operands.
func Read(call argv.Call) Command {
	c := Command{Call: call, Name: family(BaseName(call)), Operands: make([]Operand, 0, len(call.Words)-1)}
	known := globalsOf(c.Name)
	next, ended := noValue, false
	for at, word := range call.Words {
		switch {
		case at == 0:
		case next == value && !ended, next == count && isNumber(word.Text):
			next = noValue
		case word.Text == "--" && !ended:
			next, ended = noValue, true
		case IsOption(word) && !ended:
			next = known.after(word.Text)
		case c.Name == "cargo" && at == 1 && strings.HasPrefix(word.Text, "+"): // a toolchain
		default:
			c.Operands = append(c.Operands, Operand{word, at, next == perhapsValue})
			if next = noValue; !c.HasGoals() {
				known = globals{} // a subcommand gives letters other meanings
			}
		}
	}
	return c
}

// IsOption reports whether a word is written as one.
func IsOption(word argv.Word) bool { return len(word.Text) > 1 && word.Text[0] == '-' }

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// BaseName is a call's program in lower case, without its folder, a package's
// version, or an ending that Windows adds.
func BaseName(call argv.Call) string {
	name := call.Program()
	name = strings.ToLower(name[strings.LastIndexByte(name, '\\')+1:])
	if at := strings.IndexByte(name, '@'); at > 0 {
		name = name[:at]
	}
	if dot := strings.LastIndexByte(name, '.'); dot > 0 && In(".exe .cmd .bat .com", name[dot:]) {
		name = name[:dot]
	}
	return name
}

// family gives one name to the versions and spellings of a program.
func family(name string) string {
	if bare := strings.TrimRight(name, "0123456789.-"); In("python pypy pip ruby perl php node lua tclsh guile gcc g++ clang clang++ ksh bash zsh", bare) {
		name = bare
	}
	switch name {
	case "pypy", "py", "pythonw":
		return "python"
	case "nodejs":
		return "node"
	case "gmake", "bmake", "gnumake":
		return "make"
	case "gtar", "bsdtar":
		return "tar"
	case "gradlew":
		return "gradle"
	case "mvnw", "mvnd":
		return "mvn"
	case "yarnpkg":
		return "yarn"
	case "iwr", "irm", "invoke-restmethod":
		return "invoke-webrequest"
	}
	return name
}

// From reads the words from a place on as a call of their own.
func (c Command) From(at int) Command {
	call := c.Call
	call.Words = call.Words[at:]
	return Read(call)
}

// Inner returns the program that c only launches: twine of "python -m twine",
// artisan of "php artisan", prisma of "yarn prisma", "git push" of git-push.
func (c Command) Inner() (Command, bool) {
	if program, subcommand, _ := strings.Cut(c.Name, "-"); program == "git" && subcommand != "" || In("docker-compose podman-compose", c.Name) {
		return c.with(1, program, subcommand), true
	}
	if c.Name == "python" {
		if at, module := c.Module(); module != "" {
			return c.with(at+1, strings.TrimSuffix(module, ".__main__")), true
		}
	}
	operands := c.Operands
	switch {
	case len(operands) == 0:
	case c.IsInterpreter():
		inner := c.From(operands[0].At)
		return inner, In("manage.py django-admin django-admin.py setup.py artisan console rails rake composer.phar", inner.Name)
	case c.RunsPackages():
		if operands[0].Text == "run" && len(operands) > 1 {
			operands = operands[1:]
		}
		if !In("rm unlink", operands[0].Text) { // these remove a package
			return c.From(operands[0].At), true
		}
	}
	return Command{}, false
}

// with reads c with other words in place of its first n.
func (c Command) with(n int, first ...string) Command {
	call := c.Call
	call.Words = slices.Concat(argv.Words(first...), call.Words[n:])
	return Read(call)
}

// Module returns what python's -m names, and the place of the word that holds it.
func (c Command) Module() (at int, module string) {
	for at = 1; at < len(c.Words) && IsOption(c.Words[at]); at++ {
		text := c.Words[at].Text
		if text[1] == '-' {
			continue
		}
		letter := strings.IndexAny(text, "cmWX")
		if letter < 0 {
			continue
		}
		given := text[letter+1:]
		if given == "" && at+1 < len(c.Words) {
			at++
			given = c.Words[at].Text
		}
		switch text[letter] {
		case 'm':
			return at, given
		case 'c':
			return 0, ""
		}
	}
	return 0, ""
}

// In reports whether word is in a list that white space separates. Lists are
// constants, so that they cost nothing when the program starts.
func In(list, word string) bool {
	if word == "" || len(word) > len(list) || strings.ContainsAny(word, " \n\t") {
		return false
	}
	for from := 0; ; {
		found := strings.Index(list[from:], word)
		if found < 0 {
			return false
		}
		start, end := from+found, from+found+len(word)
		if (start == 0 || list[start-1] <= ' ') && (end == len(list) || list[end] <= ' ') {
			return true
		}
		from = end
	}
}
