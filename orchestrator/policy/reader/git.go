package reader

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// git reports the commands that git is told to run by its options and variables.
func (r *reader) git(part Part) {
	before, subcommand, rest := argv.Git(part.Args())
	for _, target := range before.Values("-C") {
		part.Dir = r.within(part.Dir, target)
	}
	var scripts []argv.Word
	// These variables are not passed on, or a pager that is git would be read for ever.
	isCommand := func(a argv.Assignment) bool {
		return listed("GIT_PAGER PAGER GIT_EDITOR EDITOR VISUAL GIT_SEQUENCE_EDITOR GIT_SSH_COMMAND GIT_SSH GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_PROXY_COMMAND", a.Name)
	}
	for _, variable := range part.Env {
		if isCommand(variable) {
			scripts = append(scripts, variable.Value)
		}
	}
	if len(scripts) > 0 {
		part.Env = slices.DeleteFunc(slices.Clone(part.Env), isCommand)
	}
	for _, setting := range before.Values("-c") {
		key, value, _ := strings.Cut(setting.Text, "=")
		key = strings.ToLower(key)
		script, isScript := strings.CutPrefix(value, "!")
		alias, isAlias := strings.CutPrefix(key, "alias.")
		called := isAlias && strings.EqualFold(alias, subcommand)
		switch {
		case r.err != nil:
			return
		case called && isScript:
			r.childShell(part, argv.Word{Text: script + ` "$@"`}, child{arguments: slices.Concat(part.Words[:1], rest), otherShell: true})
		case called:
			r.runInner(part, slices.Concat(part.Words[:1], slices.Concat(splitCommands(value, "", "")...), rest))
		case isAlias && isScript, isGitCommandSetting(key):
			scripts = append(scripts, argv.Word{Text: script})
		}
	}
	scripts = append(scripts, r.gitSubcommand(&part, subcommand, rest)...)
	for _, script := range scripts {
		// These are the usual ways to turn a pager or an editor off.
		if script.Text != "" && !listed("cat true false :", script.Text) {
			r.childShell(part, script, child{otherShell: true})
		}
	}
}

func isGitCommandSetting(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return section == "pager" || listed("pager editor sshcommand fsmonitor askpass gitproxy external command cmd textconv "+
		"clean smudge process driver helper program uploadpack receivepack", key[strings.LastIndexByte(key, '.')+1:])
}

// gitSubcommand reports the commands that a subcommand runs, and returns its scripts.
func (r *reader) gitSubcommand(part *Part, subcommand string, args []argv.Word) (scripts []argv.Word) {
	valuesOf := func(short, long string) []argv.Word {
		names := strings.Fields(long)
		// Git takes abbreviations, also with the value in the next word.
		syntax := argv.Syntax{Short: short}
		for _, name := range names {
			for end := len("--x"); end <= len(name); end++ {
				syntax.Long = append(syntax.Long, name[:end])
			}
		}
		options, _ := syntax.Split(args)
		return options.Values(append(names, "-"+short)...)
	}
	switch subcommand {
	case "rebase":
		return valuesOf("x", "--exec")
	case "difftool":
		return valuesOf("x", "--extcmd")
	case "clone":
		return valuesOf("u", "--upload-pack")
	case "fetch", "pull", "ls-remote", "fetch-pack":
		return valuesOf("", "--upload-pack")
	case "push", "send-pack", "archive":
		return valuesOf("", "--receive-pack --exec")
	case "filter-branch":
		return valuesOf("", "--setup --env-filter --tree-filter --index-filter --parent-filter --msg-filter --commit-filter --tag-name-filter")
	case "grep":
		options, _ := argv.Syntax{Short: "ABCefm", Attached: "O"}.Split(args)
		return options.Values("-O", "--open-files-in-pager")
	case "bisect":
		if len(args) > 0 && args[0].Text == "run" {
			r.runInner(*part, args[1:])
		}
	case "submodule":
		if _, operands := (argv.Syntax{InOrder: true}).Split(args); len(operands) > 0 && operands[0].Text == "foreach" {
			part.Dir = r.within(part.Dir, argv.Word{Text: "./" + argv.Hole})
			_, command := argv.Syntax{InOrder: true}.Split(operands[1:])
			if len(command) == 0 {
				return nil
			}
			// The first word is a script, and the others are its arguments.
			script := command[0]
			if len(command) > 1 {
				script.Text += ` "$@"`
			}
			r.childShell(*part, script, child{arguments: command, otherShell: true})
		}
	case "for-each-repo":
		_, command := argv.Syntax{Long: []string{"--config"}, InOrder: true}.Split(args)
		part.Dir = argv.Hole
		r.runInner(*part, slices.Concat(part.Words[:1], command))
	}
	return nil
}
