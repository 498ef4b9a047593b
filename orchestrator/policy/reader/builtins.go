package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// builtin follows a builtin that assigns, moves or runs something. It reports
// false for any other name.
func (r *reader) builtin(part Part) (role Role, ok bool) {
	args, source := part.Args(), part.Source
	switch name := part.Words[0].Text; name {
	case "cd", "pushd", "popd":
		r.changeFolder(part.Call)
	case "eval":
		if len(args) > 0 && args[0].Text == "--" {
			args = args[1:]
		}
		return r.eval(part, joinWords(args)), true
	case "source", ".":
		r.scriptFile(part, args, func(part Part, script argv.Word) { r.eval(part, script) })
		r.forget()
	case "trap":
		r.trap(part)
	case "alias":
		for _, arg := range args {
			if _, text, defines := strings.Cut(arg.Text, "="); defines || !arg.Known() {
				r.unsure(source, "it defines an alias")
				r.later(func() { r.eval(part, argv.Word{Text: text}) })
			}
		}
	case "declare", "typeset", "local", "export", "readonly":
		values := make([]argv.Word, len(args))
		for i, arg := range args {
			if values[i] = arg; strings.Contains(arg.Text, "~") {
				values[i].Text = strings.ReplaceAll(arg.Text, "~", argv.Hole) // it may be either kind
			}
		}
		r.declare(name, values, source)
	case "unset":
		r.unset(args, source)
	case "read", "mapfile", "readarray", "getopts", "printf", "wait":
		r.setsVariables(part)
	case "test", "[":
		for i, arg := range args {
			if arg.Splits {
				r.variableName(arg, source)
			} else if i+1 < len(args) && mayBe(arg, "-v") {
				r.variableName(args[i+1], source)
			}
		}
	case "let":
		for _, arg := range args {
			r.number(arg, source)
		}
	case "set":
		options, operands := shellOptions(args)
		if slices.ContainsFunc(options, changesReading) || len(operands) > 0 && operands[0].MayBeOption() && !slices.Contains(args, argv.Word{Text: "--"}) {
			r.unsure(source, "it sets an option that changes how the shell reads or runs commands")
			r.untrack()
		}
		if len(operands) > 0 || slices.Contains(args, argv.Word{Text: "--"}) {
			r.arguments = nil
		}
	case "shift":
		r.shift(args)
	case "shopt", "enable", "hash", "bind", "complete", "compgen", "fc", "history", "jobs":
		r.rareBuiltin(part)
	case "exit":
		r.ended = r.ended || len(r.functions) == 0 && (len(args) == 0 || len(args) == 1 && isNumber(args[0].Text))
	case "break", "continue", "return":
		r.jumped = joined(r.jumped, r.state)
	default:
		return Program, false
	}
	return Program, true
}

// shift follows only a shift by one, of an argument that is sure to be one word.
func (r *reader) shift(args []argv.Word) {
	if _, known := r.argument("1"); known && len(args) == 0 && r.afford(len(*r.arguments)) {
		r.arguments = new(slices.Delete(slices.Clone(*r.arguments), 1, 2))
	} else {
		r.arguments = nil
	}
}

// mayBe reports whether the word could turn out to be the option.
func mayBe(word argv.Word, option string) bool {
	start, _, hasHole := strings.Cut(word.Text, argv.Hole)
	return word.Text == option || hasHole && strings.HasPrefix(option, start)
}

// joinWords makes a script of words, as eval and ssh do.
func joinWords(words []argv.Word) argv.Word {
	var script argv.Word
	texts := make([]string, len(words))
	for i, word := range words {
		if texts[i] = word.Text; i > 0 {
			texts[i] = unguardTilde(word.Text)
		}
		if word.Glob != "" {
			script.Glob = word.Glob
		}
	}
	script.Text = strings.Join(texts, " ")
	return script
}

// eval reads a script in the current shell, for the call in part.
func (r *reader) eval(part Part, script argv.Word) Role {
	text, origin, role := unguardTilde(script.Text), r.origin, Harmless
	if !script.Known() || script.Glob != "" {
		r.unsure(part.Source, "it runs a script that the text does not tell in full")
		r.line.Known, origin, role = false, part.Source, Wrapper
		// A last line that is all unknown is no more than this note says.
		if rest := strings.TrimRight(text, argv.Hole+" \n"); rest == "" || strings.HasPrefix(strings.TrimLeft(text[len(rest):], " "), "\n") {
			r.spend(len(text) - len(rest))
			text = rest
		}
		defer r.forget()
	}
	outer := r.scope
	r.env, r.stdin, r.remote = part.Env, part.Stdin, part.Remote
	r.ownStdin, r.inSubstitution, r.inDocument = nil, false, false
	r.nested(func() { r.script(text, origin) })
	r.scope = outer
	return role
}

func (r *reader) trap(part Part) {
	options, operands := argv.Syntax{InOrder: true}.Split(part.Args())
	if len(options) > 0 || len(operands) == 0 || operands[0].Text == "-" || operands[0].Text == "" {
		return
	}
	r.unsure(part.Source, "it sets a trap")
	r.later(func() { r.eval(part, operands[0]) })
	if len(operands) != 2 || operands[1].Text != "EXIT" && operands[1].Text != "0" {
		r.untrack()
	}
}

// rareBuiltin follows builtins that, with some options, run commands or change what later ones mean.
func (r *reader) rareBuiltin(part Part) {
	options, operands := argv.Syntax{Short: "CFWAGXPSop", InOrder: true}.Split(part.Args())
	var acts bool
	switch part.Program() {
	case "shopt":
		options, _ = argv.Syntax{}.Split(part.Args())
		acts = options.Has("-s", "-u")
		r.extendedGlobs = r.extendedGlobs || options.Has("-s") && slices.Contains(operands, argv.Word{Text: "extglob"})
	case "hash":
		acts = options.Has("-p")
	case "compgen":
		acts = options.Has("-C", "-F", "-W")
	case "history":
		acts = len(options) > 0
	case "jobs":
		if acts = options.Has("-x"); acts {
			r.runInner(part, operands)
		}
	default:
		acts = true
	}
	if acts || len(operands) > 0 && operands[0].MayBeOption() {
		r.unsure(part.Source, "it may run commands, or change what later ones mean")
		r.untrack()
	}
	if part.Program() == "compgen" {
		for _, script := range options.Values("-C") {
			r.later(func() { r.eval(part, script) })
		}
	}
}

// setsVariables follows the builtins that put what they read or make into variables.
func (r *reader) setsVariables(part Part) {
	split := func(valued string) (argv.Options, []argv.Word) {
		options, operands := argv.Syntax{Short: valued, InOrder: true}.Split(part.Args())
		if len(operands) > 0 && !operands[0].Known() && operands[0].MayBeOption() {
			r.variableName(operands[0], part.Source)
		}
		return options, operands
	}
	var names []argv.Word
	switch part.Program() {
	case "read":
		options, operands := split("adinNptu")
		names = append(options.Values("-a"), operands...)
	case "mapfile", "readarray":
		options, operands := split("dnOsuCc")
		names = operands
		for _, callback := range options.Values("-C") {
			r.unsure(part.Source, "it runs a command for the lines that it reads")
			r.later(func() { r.eval(part, joinWords([]argv.Word{callback, *unknownWord()})) })
			r.forget()
		}
	case "getopts":
		_, operands := split("")
		names = operands[min(1, len(operands)):min(2, len(operands))]
	case "printf":
		options, operands := split("v")
		names = options.Values("-v")
		if len(operands) > 1 && countsInto(operands[0].Text) {
			r.unsure(part.Source, "its format may set a variable")
			r.forget()
		}
	case "wait":
		options, _ := argv.Syntax{Short: "p", InOrder: true}.Split(part.Args())
		names = options.Values("-p")
	}
	for _, name := range names {
		r.assign(name.Text, *unknownWord(), false, part.Source)
	}
}

// countsInto reports whether a format of printf has %n.
func countsInto(format string) bool {
	for _, rest := range strings.Split(strings.ReplaceAll(format, "%%", ""), "%")[1:] {
		if strings.HasPrefix(strings.TrimLeft(rest, "0123456789#'-+ .*hjlLtz"), "n") {
			return true
		}
	}
	return false
}

func (r *reader) unset(args []argv.Word, source string) {
	options, names := argv.Syntax{InOrder: true}.Split(args)
	if options.Has("-f") {
		return
	}
	for _, name := range names {
		r.assign(name.Text, argv.Word{}, true, source)
		r.set(name.Text, *unknownWord())
	}
}

// declaration reads export and its kind, whose assignments are not split.
func (r *reader) declaration(clause *syntax.DeclClause) {
	source := r.source(clause)
	var args []argv.Word
	for _, arg := range clause.Args {
		switch {
		case arg.Name == nil:
			args = append(args, r.fields([]*syntax.Word{arg.Value})...)
		case arg.Naked:
			r.arithmetic(arg, arg.Index)
			args = append(args, argv.Word{Text: arg.Name.Value})
		case arg.Array != nil:
			r.assigned(arg)
			args = append(args, argv.Word{Text: arg.Name.Value + "=" + arrayValue})
		case arg.Value != nil && syntax.SplitBraces(&syntax.Word{Parts: arg.Value.Parts}):
			r.assigned(arg)
			args = append(args, argv.Word{Text: arg.Name.Value + "=" + argv.Hole})
		default:
			args = append(args, single([]piece{quotedPiece(arg.Name.Value + "="), {Word: r.assigned(arg)}}))
		}
	}
	r.withEnv(clause.Assigns, argv.Words(clause.Variant.Value), func(env []argv.Assignment) {
		// With no names it only lists, like any program. Bash has no nameref.
		lists := !slices.ContainsFunc(args, func(w argv.Word) bool { return !strings.HasPrefix(w.Text, "-") })
		if lists || len(clause.Assigns) > 0 || clause.Variant.Value == "nameref" || slices.Contains(args, argv.Word{Text: "-p"}) {
			words := append(argv.Words(clause.Variant.Value), settleAll(args)...)
			r.run(Part{Call: argv.Call{Words: words, Env: env, Stdin: r.stdin}, Source: source, Dir: r.dir, Remote: r.remote}, true)
		} else {
			r.stdout.blur()
			r.declare(clause.Variant.Value, args, source)
		}
	})
}

// arrayValue stands for the elements of x=(…), which have been read already.
const arrayValue = argv.Hole + argv.Hole

// declare follows export and its kind. The arguments may have marks.
func (r *reader) declare(builtin string, args []argv.Word, source string) {
	const maxLetters = 32
	var letters string
	for ; len(args) > 0 && strings.IndexAny(args[0].Text, "-+") == 0; args = args[1:] {
		if letters += args[0].Text[1:]; len(letters) > maxLetters {
			letters = argv.Hole
		}
	}
	has := func(some string) bool { return strings.ContainsAny(letters, some) }
	if has("pfF") && builtin != "export" && builtin != "readonly" {
		return
	}
	// Attributes change what later assignments give, or make them fail.
	if strings.Trim(letters, "-xgraApf") != "" && (builtin != "export" || letters != "n") {
		r.unsure(source, "it gives a variable an attribute that may change or evaluate its value")
		r.untrack()
	}
	for _, arg := range args {
		name, text, assigns := strings.Cut(arg.Text, "=")
		value := argv.Word{Text: text, Glob: strings.TrimPrefix(arg.Glob, name+"=")}
		if text != arrayValue && (strings.HasPrefix(text, "(") || has("aA") && strings.HasPrefix(text, argv.Hole)) {
			r.unsure(source, "bash may read this value as an array's elements, which can run commands")
		}
		switch {
		case !assigns && builtin == "export":
			value = r.value(name)
		case !assigns, text == arrayValue, arg.Splits, has("aAf"):
			value = *unknownWord()
		}
		r.assign(name, value, builtin == "export" || has("x"), source)
		// Where the builtin may fail, the old value stays.
		if builtin == "local" && !r.inFunction || r.otherShell && builtin != "export" || builtin == "export" && has("xgr") || builtin == "readonly" && letters != "" {
			r.set(name, *unknownWord())
		}
	}
	if builtin == "readonly" || has("r") {
		r.untracked = true
		r.mayAbort()
	}
}
