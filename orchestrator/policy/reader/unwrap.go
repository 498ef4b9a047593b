package reader

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A wrapper is a program, or a subcommand of one, that runs a command for its
// caller. Each list is one string with spaces between its items.
type wrapper struct {
	names string
	// subcommands are looked for before a command is.
	subcommands []wrapper
	form        form
	// valued options take a value, and attached ones only in the same word.
	valued, attached string
	// flags are all its other options. Where they are given, any other option is
	// unknown, and a long one may be abbreviated.
	flags string
	// harmless says that it only runs the command, unless it has an acting option.
	harmless bool
	acting   string
	// idle options make it run nothing.
	idle string
	// The value of a folder option is where the command runs, that of a script
	// option is given to a shell, and that of a variable option is NAME=value.
	folder, script, variable string
	// The value of a program option is the command's first word.
	program string
	// direct options make the operands a command, whatever form and skips say.
	direct string
	// skips is the number of operands before the command, and resumes says that options may follow them.
	skips   int
	resumes bool
	// assigns says that NAME=value may come before the command.
	assigns bool
	// opensShell says that with no command it starts a shell, which reads the input.
	opensShell bool
	// moves says that the command runs in a folder that the text does not tell.
	moves  bool
	remote bool
}

// A form says how a wrapper's operands make a command.
type form uint8

const (
	asCommand    form = iota // a program and its arguments
	asBuiltin                // the same, but it may be a builtin
	asPackage                // the same, but the name may end in @version
	asScript                 // joined with spaces, for a shell
	afterDashes              // a command after "--"
	asNothing                // they are no command
	asXargs                  // a command that gets more arguments
	asParallel               // a script that gets more arguments
	asEachScript             // each one is a script
)

// A knownWrapper is a wrapper made ready for use.
type knownWrapper struct {
	*wrapper
	syntax argv.Syntax
	// options maps each way to write an option to its full name.
	options map[string]string
}

type wrapperKey struct {
	parent *wrapper
	name   string
}

var knownWrappers = sync.OnceValue(func() map[wrapperKey]func() *knownWrapper {
	index := map[wrapperKey]func() *knownWrapper{}
	var add func(parent *wrapper, list []wrapper)
	add = func(parent *wrapper, list []wrapper) {
		for i := range list {
			w := &list[i]
			prepared := sync.OnceValue(w.prepare)
			for name := range strings.FieldsSeq(w.names) {
				index[wrapperKey{parent, name}] = prepared
			}
			add(w, w.subcommands)
		}
	}
	add(nil, wrappers)
	return index
})

func findWrapper(parent *wrapper, name string) *knownWrapper {
	if prepared := knownWrappers()[wrapperKey{parent, name}]; prepared != nil {
		return prepared()
	}
	return nil
}

func (w *wrapper) prepare() *knownWrapper {
	known := &knownWrapper{wrapper: w, syntax: argv.Syntax{InOrder: true}, options: map[string]string{}}
	valued := strings.Fields(strings.Join([]string{w.valued, w.folder, w.script, w.variable, w.program}, " "))
	all := slices.Concat(valued, strings.Fields(strings.Join([]string{w.attached, w.flags, w.acting, w.idle, w.direct}, " ")))
	for _, name := range all {
		for end := len("--x"); w.flags != "" && end < len(name); end++ {
			known.options[name[:end]] = name
		}
	}
	for _, name := range all {
		known.options[name] = name
	}
	for written, name := range known.options {
		switch {
		case len(written) == len("-x") && listed(w.attached, name):
			known.syntax.Attached += written[1:]
		case !slices.Contains(valued, name):
		case len(written) == len("-x"):
			known.syntax.Short += written[1:]
		default:
			known.syntax.Long = append(known.syntax.Long, written)
		}
	}
	return known
}

func listed(list, name string) bool {
	for item := range strings.FieldsSeq(list) {
		if item == name {
			return true
		}
	}
	return false
}

// given are the options of one call, by their full names.
type given argv.Options

func (g given) has(list string) bool {
	return list != "" && slices.ContainsFunc(g, func(o argv.Option) bool { return listed(list, o.Name) })
}

func (g given) values(list string) (values []argv.Word) {
	for _, o := range g {
		if o.Value != nil && listed(list, o.Name) {
			values = append(values, *o.Value)
		}
	}
	return values
}

// split tells a wrapper's own words from the command. Sure is false if it may have done so wrongly.
func (w *knownWrapper) split(args []argv.Word) (options given, command []argv.Word, sure bool) {
	sure, command = true, args
	readOptions := func() {
		for {
			found, rest := w.syntax.Split(command)
			for _, o := range found {
				name, known := w.options[o.Name]
				sure = sure && (known || w.flags == "")
				options = append(options, argv.Option{Name: cmp.Or(name, o.Name), Value: o.Value})
			}
			// A lone "-" is an option of env and su.
			if command = rest; len(command) == 0 || command[0].Text != "-" || w.options["-"] == "" {
				return
			}
			options, command = append(options, argv.Option{Name: "-"}), command[1:]
		}
	}
	readOptions()
	if dashes := slices.Index(args, argv.Word{Text: "--"}); w.form == afterDashes && dashes >= 0 {
		return options, args[dashes+1:], sure
	}
	if !options.has(w.direct) {
		skipped := command[:min(w.skips, len(command))]
		sure = sure && !slices.ContainsFunc(skipped, argv.Word.MayBeOption)
		if command = command[len(skipped):]; w.resumes {
			readOptions()
		}
	}
	own := args[:len(args)-len(command)]
	return options, command, sure && !slices.ContainsFunc(own, func(w argv.Word) bool { return w.Splits || w.Glob != "" })
}

// unwrap reports what a wrapper runs. Args are those after its name or subcommand.
func (r *reader) unwrap(w *knownWrapper, part Part, args []argv.Word, inShell bool) Role {
	options, command, sure := w.split(args)
	if options.has(w.idle) {
		return Program
	}
	if w.names == "env" && options.has(envSplits) {
		return r.splitString(w, part)
	}
	if w.names == sshNames {
		r.sshSettings(part, options.values("-o"))
	}
	if programs := options.values(w.program); len(programs) > 0 && programs[len(programs)-1].Text != "" {
		command = slices.Concat(programs[len(programs)-1:], command)
	}
	for _, target := range options.values(w.folder) {
		part.Dir = r.within(part.Dir, target)
	}
	if w.remote || w.moves {
		part.Dir, part.Remote = argv.Hole, part.Remote || w.remote
	}
	if len(command) > 0 && w.subcommands != nil {
		if sub := findWrapper(w.wrapper, command[0].Text); sub != nil {
			return r.unwrap(sub, part, command[1:], false)
		}
	}
	variables := options.values(w.variable)
	for ; w.assigns && len(command) > 0 && strings.Contains(command[0].Text, "="); command = command[1:] {
		variables = append(variables, command[0])
	}
	part.Env = slices.Clip(part.Env)
	for _, word := range variables {
		if name, value, ok := strings.Cut(word.Text, "="); ok {
			sure = sure && !word.Splits && word.Glob == "" && !strings.Contains(name, argv.Hole)
			part.Env = append(part.Env, argv.Assignment{Name: name, Value: argv.Word{Text: value}})
		}
	}
	runs := r.runWrapped(w, part, options, command, inShell)
	if !sure && (runs || w.form != asNothing) {
		r.unsure(part.Source, "it has an option or a word that may change which command it runs")
	}
	switch {
	case !runs:
		return Program
	case w.harmless && sure && !options.has(w.acting) && !options.has(w.script):
		return Harmless
	}
	return Wrapper
}

// runWrapped reports the command of a wrapper, if it has one.
func (r *reader) runWrapped(w *knownWrapper, part Part, options given, command []argv.Word, inShell bool) (runs bool) {
	shell := func(part Part, script argv.Word) { r.childShell(part, script, child{otherShell: true}) }
	scripts, form := options.values(w.script), w.form
	if options.has(w.direct) {
		form = asCommand
	}
	if form == asEachScript {
		scripts = append(scripts, command...)
	}
	for _, script := range scripts {
		shell(part, script)
	}
	switch {
	case len(scripts) > 0:
	case form == asXargs:
		r.xargs(part, options, command)
	case form == asParallel:
		r.parallel(part, options, command, shell)
	case len(command) == 0 || form == asNothing:
		return w.opensShell && part.Stdin != nil && r.scriptFile(part, nil, shell)
	case form == asScript:
		shell(part, joinWords(command))
	case form == asBuiltin && inShell:
		part.Words = command
		r.nested(func() { r.run(part, true) })
	case form == asPackage:
		command = slices.Clone(command)
		if at := strings.LastIndexByte(command[0].Text, '@'); at > 0 {
			command[0].Text = command[0].Text[:at]
		}
		r.runInner(part, command)
	default:
		r.runInner(part, command)
	}
	return true
}

const sshNames = "ssh autossh"

// sshSettings reports the commands in settings such as ProxyCommand=x or "RemoteCommand x".
func (r *reader) sshSettings(part Part, settings []argv.Word) {
	for _, setting := range settings {
		end := max(0, strings.IndexAny(setting.Text, "= \t"))
		key, script := strings.ToLower(setting.Text[:end]), strings.TrimLeft(setting.Text[end:], "= \t")
		if listed("proxycommand localcommand knownhostscommand remotecommand", key) {
			inner := part
			if key == "remotecommand" {
				inner.Dir, inner.Remote = argv.Hole, true
			}
			r.childShell(inner, argv.Word{Text: script}, child{otherShell: true})
		}
	}
}

const envSplits = "-S --split-string"

// splitString reads env -S as another call of env, with the string's words in its place.
func (r *reader) splitString(env *knownWrapper, part Part) Role {
	args := part.Args()
	for start := 0; start < len(args); {
		// An option takes one word or two.
		end := start + 1
		options, _, sure := env.split(args[start:end])
		if last := len(options) - 1; last >= 0 && options[last].Value == nil && listed(env.valued+" "+env.folder, options[last].Name) {
			end = min(end+1, len(args))
			options, _, sure = env.split(args[start:end])
		}
		values := options.values(envSplits)
		if len(values) == 0 {
			start = end
			continue
		}
		text, role := unguardTilde(values[0].Text), Harmless
		if !sure || strings.ContainsAny(text, "\\$#\v\f"+argv.Hole) {
			r.unsure(part.Source, "env may split this string in another way")
			role = Wrapper
		}
		r.spend(len(text))
		r.runInner(part, slices.Concat(part.Words[:1+start], slices.Concat(splitCommands(text, "", "$")...), args[end:]))
		return role
	}
	return Program
}
