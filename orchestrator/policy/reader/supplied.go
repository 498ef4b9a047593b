package reader

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// This file is about programs that supply arguments to the command that they run.

// fill returns words with value in place of each placeholder, and whether there was one.
func (r *reader) fill(words []argv.Word, value string, placeholders ...string) (filled []argv.Word, found bool) {
	filled = slices.Clone(words)
	for i := range filled {
		word := &filled[i]
		r.spend(len(word.Text))
		for _, placeholder := range placeholders {
			if count := strings.Count(word.Text, placeholder); count > 0 && r.spend(count*len(value)) {
				word.Text, word.Glob = strings.ReplaceAll(word.Text, placeholder, value), strings.ReplaceAll(word.Glob, placeholder, value)
				found = true
			}
		}
	}
	return filled, found
}

func (r *reader) xargs(part Part, options given, command []argv.Word) {
	if len(command) == 0 {
		command = argv.Words("echo")
	}
	placeholder, appends := "", true
	for _, option := range options {
		switch option.Name {
		case "-I", "-i", "--replace", "-J":
			if placeholder, appends = "{}", false; option.Value != nil {
				placeholder = unguardTilde(option.Value.Text)
			}
		case "-L", "-l", "--max-lines", "-n", "--max-args":
			// These cancel an earlier -I, but for -n 1.
			appends = appends || option.Name != "-n" || option.Value == nil || option.Value.Text != "1"
		}
	}
	if strings.Contains(placeholder, argv.Hole) {
		r.unsure(part.Source, "the text does not tell which words xargs replaces")
	}
	if placeholder != "" {
		command, _ = r.fill(command, argv.Hole, placeholder)
	}
	if appends {
		command = append(slices.Clip(command), argv.Word{Text: argv.Hole, Splits: true})
	}
	if !options.has("-a --arg-file") {
		part.Stdin = nil
	}
	r.runInner(part, command)
}

func (r *reader) parallel(part Part, options given, operands []argv.Word, shell func(Part, argv.Word)) {
	isSeparator := func(w argv.Word) bool { return strings.HasPrefix(w.Text, ":::") }
	end := slices.IndexFunc(operands, isSeparator)
	switch {
	case len(operands) == 0:
		r.scriptFile(part, nil, shell)
		return
	case end == 0: // with no command, each input is one
		r.unsure(part.Source, "it runs its inputs as scripts")
		for _, input := range slices.DeleteFunc(slices.Clone(operands), isSeparator) {
			shell(part, input)
		}
		return
	case end < 0:
		end = len(operands)
	}
	placeholders := []string{"{}", "{.}", "{/}", "{//}", "{/.}", "{1}", "{2}", "{3}"}
	for _, value := range options.values("-I -i") {
		placeholders = append(placeholders[:8:8], value.Text)
	}
	command, found := r.fill(operands[:end], argv.Hole, placeholders...)
	if !found {
		command = append(command, *unknownWord())
	}
	part.Stdin = nil
	shell(part, joinWords(command))
}

func (r *reader) find(part Part) {
	args := part.Args()
	if slices.ContainsFunc(args, func(w argv.Word) bool { return w.Splits }) {
		r.unsure(part.Source, "a word that the text does not tell could make find run a command")
	}
	for len(args) > 0 && (listed("-H -L -P -D -E -X -s -x --", args[0].Text) || strings.HasPrefix(args[0].Text, "-O")) {
		args = args[min(len(args), 1+strings.Count(args[0].Text, "-D")):]
	}
	end := slices.IndexFunc(args, func(w argv.Word) bool { return len(w.Text) > 1 && w.Text[0] == '-' || w.Text == "(" || w.Text == "!" })
	if end < 0 {
		return
	}
	starts, args := args[:end], args[end:]
	if slices.Contains(args, argv.Word{Text: "-files0-from"}) {
		starts = []argv.Word{*unknownWord()}
	} else if len(starts) == 0 {
		starts = argv.Words(".")
	}
	for i := 0; i < len(args); i++ {
		action := args[i].Text
		if action != "-exec" && action != "-execdir" && action != "-ok" && action != "-okdir" {
			i += findValues(action)
			continue
		}
		first := i + 1
		for i = first; i < len(args) && args[i].Text != ";" && (args[i].Text != "+" || !strings.Contains(args[i-1].Text, "{}")); {
			i++
		}
		r.findRuns(part, starts, args[first:i], strings.HasSuffix(action, "dir"), i < len(args) && args[i].Text == "+")
	}
}

// findRuns reports the command of one action, once for each starting point.
func (r *reader) findRuns(part Part, starts, command []argv.Word, inFolder, many bool) {
	// Several files are shown as two, since a program may treat its last operand in another way.
	if many {
		command = append(slices.Clip(command), command[len(command)-1])
	}
	for _, start := range starts {
		inner, file := part, strings.TrimSuffix(start.Text, "/")+"/"+argv.Hole
		if start.Glob != "" {
			// Only the folders before the pattern are certain.
			file = "./" + argv.Hole
			if slash := strings.LastIndexByte(start.Text[:max(0, strings.IndexAny(start.Text, "*?["))], '/'); slash >= 0 {
				file = start.Text[:slash+1] + argv.Hole
			}
		}
		if inFolder {
			inner.Dir, file = r.within(part.Dir, argv.Word{Text: file}), "./"+argv.Hole
		}
		words, found := r.fill(command, file, "{}")
		r.runInner(inner, words)
		if !found && !inFolder || r.err != nil || len(words) == 0 {
			return
		}
	}
}

// findValues returns the number of words that a test or action of find takes.
func findValues(name string) int {
	switch name {
	case "-amin", "-anewer", "-atime", "-cmin", "-cnewer", "-context", "-ctime", "-files0-from", "-fls", "-fprint", "-fprint0", "-fstype",
		"-gid", "-group", "-ilname", "-iname", "-inum", "-ipath", "-iregex", "-iwholename", "-links", "-lname", "-maxdepth", "-mindepth",
		"-mmin", "-mtime", "-name", "-path", "-perm", "-printf", "-regex", "-regextype", "-samefile", "-size", "-type", "-uid", "-used",
		"-user", "-wholename", "-xtype":
		return 1
	case "-fprintf":
		return 2
	}
	if strings.HasPrefix(name, "-newer") {
		return 1
	}
	return 0
}

func (r *reader) fd(part Part) {
	args := part.Args()
	for i := 0; i < len(args) && args[i].Text != "--"; i++ {
		options, _ := argv.Syntax{Short: "cdeEjoStxX"}.Split(args[i : i+1])
		if !given(options).has("-x -X --exec --exec-batch") {
			continue
		}
		command := given(options).values("-x -X --exec --exec-batch")
		for i++; i < len(args) && args[i].Text != ";"; i++ {
			command = append(command, args[i])
		}
		// A path starts with "./" or the folder that was named, but a base name may start with anything.
		command, hasPath := r.fill(command, "./"+argv.Hole, "{}", "{.}", "{//}")
		command, hasName := r.fill(command, argv.Hole, "{/}", "{/.}")
		if !hasPath && !hasName && len(command) > 0 {
			command = append(command, argv.Word{Text: "./" + argv.Hole})
		}
		r.runInner(part, command)
	}
}
