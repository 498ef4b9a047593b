package shell

import (
	"slices"
	"strings"
)

const (
	// nameBytes spell a program's name or path with no quoting or expansion.
	nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-"
	// argumentBytes cannot end a command, start another or expand a variable.
	argumentBytes = nameBytes + ` ,:=@%^~*?'"<>`
)

// ownWords are bash's builtins and keywords that nameBytes can spell, less
// echo, false, pwd and true, which change nothing.
var ownWords = []string{
	".", "alias", "bg", "bind", "break", "builtin", "caller", "case", "cd", "command", "compgen", "complete", "compopt",
	"continue", "coproc", "declare", "dirs", "disown", "do", "done", "elif", "else", "enable", "esac", "eval", "exec", "exit",
	"export", "fc", "fg", "fi", "for", "function", "getopts", "hash", "help", "history", "if", "in", "jobs", "kill", "let",
	"local", "logout", "mapfile", "popd", "printf", "pushd", "read", "readarray", "readonly", "return", "select", "set",
	"shift", "shopt", "source", "suspend", "test", "then", "time", "times", "trap", "type", "typeset", "ulimit", "umask",
	"unalias", "unset", "until", "wait", "while",
}

// leavesShellAlone reports whether line is one program with plain arguments,
// such as "go test ./...". It cannot change the folder or a variable, so it
// needs no wrapper, and bash can then become the program without a fork.
func leavesShellAlone(line string) bool {
	name, arguments, _ := strings.Cut(line, " ")
	return name != "" && name[0] != '-' && name[0] != '+' && // which bash would take for its own options
		strings.Trim(name, nameBytes) == "" && strings.Trim(arguments, argumentBytes) == "" && !slices.Contains(ownWords, name)
}
