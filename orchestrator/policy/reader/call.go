package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// simple reads a simple command in bash's order: words, redirects, assignments.
func (r *reader) simple(call *syntax.CallExpr, redirects []*syntax.Redirect) {
	source := r.source(call)
	var words []argv.Word
	if len(call.Args) > 0 {
		r.checkFirstWord(call.Args[0], source)
		words = settleAll(r.fields(call.Args))
	}
	if len(words) == 0 {
		for _, assign := range call.Assigns {
			r.assign(assign.Name.Value, r.assigned(assign), false, r.source(assign))
		}
		r.redirected(redirects, r.stdout.blur)
		return
	}
	inherited, moved := r.stdin, r.state
	r.redirected(redirects, func() {
		if r.stdin != inherited {
			r.ownStdin = r.stdin
		}
		r.withEnv(call.Assigns, words, func(env []argv.Assignment) {
			r.run(Part{Call: argv.Call{Words: words, Env: env, Stdin: r.stdin}, Source: source, Dir: r.dir, Remote: r.remote}, true)
		})
		moved = r.state
	})
	// A cd is taken to succeed, and so are its redirects.
	r.dir, r.previous, r.pushed = moved.dir, moved.previous, moved.pushed
	// With no command, exec redirects the shell itself.
	if len(words) == 1 && words[0].Text == "exec" && len(redirects) > 0 {
		r.stdin = unknownWord()
	}
}

func (r *reader) checkFirstWord(word *syntax.Word, source string) {
	parts := word.Parts
	switch first := parts[0].(type) {
	case *syntax.Lit:
		// After "a[", bash reads on to the "]" whatever lies between.
		if name, _, opens := strings.Cut(first.Value, "["); opens && syntax.ValidName(name) || first.Value == "in" && len(parts) == 1 {
			r.doubt(source, "bash does not take its first word for a program's name")
		}
	case *syntax.DblQuoted:
		parts = first.Parts
	}
	if slices.ContainsFunc(parts, func(part syntax.WordPart) bool { _, ok := part.(*syntax.CmdSubst); return ok }) {
		r.unsure(source, "its program's name is another command's output")
	}
}

// withEnv reads the assignments before a command, which hold only while it runs.
func (r *reader) withEnv(assigns []*syntax.Assign, words []argv.Word, run func(env []argv.Assignment)) {
	if len(assigns) == 0 {
		run(r.env)
		return
	}
	env, before := slices.Clone(r.env), r.state
	r.spend(len(env))
	for _, assign := range assigns {
		value := r.assigned(assign)
		r.set(assign.Name.Value, value)
		env = append(env, argv.Assignment{Name: assign.Name.Value, Value: settle(value)})
	}
	// Only eval and functions go on to read the new values in this shell.
	_, isFunction := r.functions[words[0].Text]
	sees := isFunction || slices.ContainsFunc(words, func(w argv.Word) bool { return w.Text == "eval" })
	if !sees {
		r.state = join(before, r.state)
		r.oddIFS = before.oddIFS || r.oddIFS && r.otherShell
	}
	run(env)
	// Neither value is certain now, since sh keeps the new one after some builtins.
	for _, assign := range assigns {
		r.drop(func(v *variable) bool { return v.name == assign.Name.Value })
	}
}

// assigned returns the value that an assignment gives. An array's is a Hole.
func (r *reader) assigned(assign *syntax.Assign) argv.Word {
	value := r.unsplit(assign.Value)
	if assign.Index != nil {
		r.mayAbort()
		r.arithmetic(assign, assign.Index)
	}
	if assign.Array != nil {
		for _, element := range assign.Array.Elems {
			r.arithmetic(assign, element.Index)
			if element.Value != nil {
				r.mention(r.fields([]*syntax.Word{element.Value})...)
			}
		}
	}
	switch {
	case assign.Index != nil || assign.Array != nil:
		r.bashOnly(assign)
		return *unknownWord()
	case assign.Append:
		r.bashOnly(assign)
		return single([]piece{{Word: r.value(assign.Name.Value)}, {Word: value}})
	}
	return value
}

// run reports a call, and then all that it runs in turn. InShell says that the
// shell looks the name up itself, so that it may be a builtin.
func (r *reader) run(part Part, inShell bool) {
	if len(r.line.Parts) == MaxParts {
		r.refuse("it holds more than %d commands", MaxParts)
	}
	if len(part.Words) == 0 || !r.spend(len(part.Words)+len(part.Env)) {
		return
	}
	for _, word := range part.Words {
		r.line.Known = r.line.Known && word.Known()
	}
	for _, variable := range part.Env {
		r.line.Known = r.line.Known && variable.Value.Known()
	}
	at := len(r.line.Parts)
	r.line.Parts = append(r.line.Parts, part)
	if !r.nameIsKnown(part) {
		if inShell {
			r.forget()
		}
		r.stdout.blur()
		return
	}
	if f, ok := r.functions[part.Words[0].Text]; ok && inShell {
		r.invoke(f, part)
	}
	role, isBuiltin := Program, false
	if inShell {
		role, isBuiltin = r.builtin(part)
	}
	if !isBuiltin {
		role = r.lookInside(part, inShell)
	}
	// What runs nothing passes its Env to nothing that could be judged for it.
	if role == Harmless && (!isUsualPath(part.Words[0].Text) || len(part.Env) > 0 && len(r.line.Parts) == at+1) {
		role = Wrapper
	}
	if role == Program && len(r.line.Parts) == at+1 {
		r.print(part.Call)
	} else {
		r.stdout.blur()
	}
	r.line.Parts[at].Role = role
}

// runInner reports a call that outer runs as another process.
func (r *reader) runInner(outer Part, words []argv.Word) {
	outer.Words = words
	r.nested(func() { r.run(outer, false) })
}

const untoldProgram = "the text does not tell which program it runs"

func (r *reader) nameIsKnown(part Part) bool {
	first, name := part.Words[0], part.Program()
	if strings.Contains(name, argv.Hole) || first.Glob != "" && strings.ContainsAny(name, "*?[]") {
		r.doubt(part.Source, untoldProgram)
		return false
	}
	if !first.Known() || first.Glob != "" || first.Splits {
		r.unsure(part.Source, "the text does not tell where its program lies")
	}
	return true
}

// isUsualPath reports whether a program is named as the system's own.
func isUsualPath(program string) bool {
	switch program[:strings.LastIndexByte(program, '/')+1] {
	case "", "/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/":
		return true
	}
	return false
}

// lookInside reports what a program runs for its caller, and returns its role.
func (r *reader) lookInside(part Part, inShell bool) Role {
	switch name := part.Program(); name {
	case "sh", "bash", "dash", "ash", "rbash", "zsh", "ksh", "mksh", "ksh93", "yash", "fish", "csh", "tcsh":
		return r.shell(part)
	case "find", "gfind", "bfs":
		r.find(part)
	case "fd", "fdfind":
		r.fd(part)
	case "git":
		r.git(part)
	default:
		if w := findWrapper(nil, name); w != nil {
			return r.unwrap(w, part, part.Args(), inShell)
		}
		return r.foreignShell(part)
	}
	return Program
}
