package usage

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// An Arg is an operand, or an option's value.
type Arg struct {
	argv.Word
	Role Role
	// Option is the option that it belongs to, or "".
	Option string
	// Settled says that it comes where the program no longer looks for options.
	Settled bool
}

// An Option is one that was given.
type Option struct {
	// Name is longer than Typed if that abbreviates it. The option is then Unlisted.
	Name, Typed string
	Traits
}

// An Invocation is a call as its program reads it.
type Invocation struct {
	// Name is the program's, followed by its subcommands as far as they are known.
	Name    string
	Program *Program
	Options []Option
	// Given holds the traits of all the Options.
	Given            Traits
	Values, Operands []Arg
}

// Parse reads a call by its program's entry, or else as ParseArgs does.
func Parse(call argv.Call) *Invocation {
	name := call.Program()
	entry := programs().subcommands[name]
	if strings.HasPrefix(name, "python") {
		entry = programs().subcommands[strings.TrimRight(name, "0123456789.")]
	}
	// ./install is the project's own program, but .venv/bin/black is black.
	if folder, _ := path.Split(call.Words[0].Text); entry == nil || folder != "" && !strings.HasSuffix(folder, "bin/") {
		entry = programs().subcommands["*"]
	}
	return parse(name, entry, call.Args())
}

// ParseArgs reads the arguments of a program that is not known.
func ParseArgs(args []argv.Word) *Invocation { return parse("", programs().subcommands["*"], args) }

// HasOption reports whether an option with one of the names was given.
func (in *Invocation) HasOption(names ...string) bool {
	return slices.ContainsFunc(in.Options, func(o Option) bool { return slices.Contains(names, o.Name) })
}

// LacksNeeded reports whether the program only reads with an option that it was not given.
func (in *Invocation) LacksNeeded() bool { return in.Program.needsOption && !in.Given.Has(Needed) }

// Counted reports whether one more operand could change what the call does.
func (in *Invocation) Counted() bool { return !in.Program.repeats && !in.Given.Has(Lists) }

// HasSubcommands reports whether the first operand could have been a subcommand.
func (in *Invocation) HasSubcommands() bool { return in.Program.subcommands != nil }

func parse(name string, entry *Program, args []argv.Word) *Invocation {
	in := &Invocation{Name: name, Program: entry, Operands: make([]Arg, 0, len(args))}
	if entry.Has(Bundled) && len(args) > 0 && !strings.HasPrefix(args[0].Text, "-") {
		letters := args[0].Text
		args = args[1:]
		for letter := range strings.SplitSeq(letters, "") {
			args = in.addOption(argv.Option{Name: "-" + letter}, args)
		}
	}
	for settled := entry.Has(Literal); len(args) > 0; {
		word := args[0]
		args = args[1:]
		switch {
		case settled:
			in.Operands = append(in.Operands, Arg{Word: word, Settled: true})
		case word.Text == "--" && in.Name != "find": // find's expression goes on after it
			settled = true
		case len(word.Text) > 1 && word.Text[0] == '-':
			for _, given := range in.Program.split(word) {
				args = in.addOption(given, args)
			}
		case len(in.Operands) == 0 && in.Program.subcommands[word.Text] != nil:
			in.Name += " " + word.Text
			in.Program = in.Program.subcommands[word.Text]
		default:
			in.Operands = append(in.Operands, Arg{Word: word})
			settled = in.Program.Has(InOrder)
		}
	}
	in.castOperands()
	return in
}

// split returns the options in one word, with the value that is attached.
func (p *Program) split(word argv.Word) argv.Options {
	if !p.Has(Whole) {
		options, _ := p.letters.Split([]argv.Word{word})
		return options
	}
	if name, value, ok := strings.Cut(word.Text, "="); ok {
		return argv.Options{{Name: name, Value: &argv.Word{Text: value, Splits: word.Splits}}}
	}
	return argv.Options{{Name: word.Text}}
}

// addOption takes the option's values from rest, and returns what is left.
func (in *Invocation) addOption(given argv.Option, rest []argv.Word) []argv.Word {
	name, o := in.Program.lookUp(given)
	in.Options = append(in.Options, Option{name, given.Name, o.traits})
	in.Given |= o.traits
	switch {
	case given.Value != nil:
		if o.role == "" {
			o.role = Maybe
		}
		in.Values = append(in.Values, Arg{Word: *given.Value, Role: o.role, Option: name})
	case o.role == Command:
		o.words = commandLength(rest)
		fallthrough
	default:
		for ; o.words > 0 && len(rest) > 0; o.words, rest = o.words-1, rest[1:] {
			value := Arg{Word: rest[0], Role: o.role, Option: name}
			if o.words > 1 && o.role != Command {
				value.Role = Text
			}
			in.Values = append(in.Values, value)
		}
	}
	return rest
}

func (p *Program) lookUp(given argv.Option) (name string, found option) {
	if o, ok := p.options[given.Name]; ok {
		return given.Name, o
	}
	// The tables leave options out, so a short form is never sure to be the one found here.
	name = given.Name
	if len(name) > 2 && !p.Has(Whole) {
		for full, o := range p.options {
			if strings.HasPrefix(full, given.Name) && (name == given.Name || full < name) {
				name, found = full, o
			}
		}
	}
	found.traits |= Unlisted
	return name, found
}

// commandLength counts the words of find's -exec, with the ; or {} + that ends them.
func commandLength(words []argv.Word) int {
	for i, word := range words {
		if word.Text == ";" || word.Text == "+" && i > 0 && strings.Contains(words[i-1].Text, "{}") {
			return i + 1
		}
	}
	return len(words)
}

func (in *Invocation) castOperands() {
	roles := in.Program.roles
	if in.Given.Has(First) && len(roles) > 1 {
		roles = roles[1:]
	}
	for i := range in.Operands {
		role := Extra
		switch {
		case i < len(roles) || in.Program.repeats:
			role = roles[min(i, len(roles)-1)]
		case in.Given.Has(Lists):
			role = Text
		}
		switch {
		case in.Given.Has(Edits):
			if role == Read || role == Maybe {
				role = Write
			}
		case in.Given.Has(Spares) && role == Write:
			role = Read
		}
		in.Operands[i].Role = role
	}
}
