package shell

import (
	"path"
	"slices"
	"strings"
)

// plainBytes mean nothing to bash, wherever they stand in an argument.
const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-,:=@%^"

// ownWords are bash's builtins, and its keywords that are words. These four are
// left out, since they change nothing: echo, false, pwd and true.
var ownWords = []string{
	".", ":", "[", "alias", "bg", "bind", "break", "builtin", "caller", "case", "cd", "command", "compgen", "complete", "compopt",
	"continue", "coproc", "declare", "dirs", "disown", "do", "done", "elif", "else", "enable", "esac", "eval", "exec", "exit",
	"export", "fc", "fg", "fi", "for", "function", "getopts", "hash", "help", "history", "if", "in", "jobs", "kill", "let",
	"local", "logout", "mapfile", "popd", "printf", "pushd", "read", "readarray", "readonly", "return", "select", "set",
	"shift", "shopt", "source", "suspend", "test", "then", "time", "times", "trap", "type", "typeset", "ulimit", "umask",
	"unalias", "unset", "until", "wait", "while",
}

// MayChangeShell reports whether a command of this name is one of bash's own that may change its state.
func MayChangeShell(name string) bool { return slices.Contains(ownWords, name) }

// steeringVariables change how bash finds or runs a program, or how echo behaves.
var steeringVariables = []string{"BASH_ENV", "BASHOPTS", "EXECIGNORE", "POSIXLY_CORRECT", "SHELLOPTS"}

// Shortcut returns the program and arguments that the shell at shellPath would
// become for a line such as "git log -3", or nil for any line that takes more.
// Starting bash first would be a third of a short command's time.
func Shortcut(shellPath, line string, variables Variables) []string {
	words := plainWords(line)
	if len(words) == 0 || len(line) > maxStringBytes || words[0] == "" || strings.ContainsAny(words[0], "=%") || MayChangeShell(words[0]) || words[0] == "pwd" ||
		slices.ContainsFunc(steeringVariables, func(name string) bool { _, set := variables[name]; return set }) {
		return nil
	}
	// Without options, the system's programs of these names do what the builtins do.
	if slices.Contains([]string{"echo", "false", "true"}, words[0]) {
		if strings.Contains(line, `\`) || len(words) > 1 && strings.HasPrefix(words[1], "-") {
			return nil
		}
		words[0] = path.Join(path.Dir(shellPath), words[0])
	}
	return words
}

// plainWords returns nil if line has anything but plain bytes, spaces, and quotes in which nothing expands.
func plainWords(line string) (words []string) {
	for line = strings.TrimLeft(line, " "); line != ""; line = strings.TrimLeft(line, " ") {
		var word strings.Builder
		for line != "" && line[0] != ' ' {
			rest := strings.TrimLeft(line, plainBytes)
			text := line[:len(line)-len(rest)]
			if text == "" {
				var closed bool
				text, rest, closed = strings.Cut(line[1:], line[:1])
				if !closed || line[0] != '\'' && (line[0] != '"' || strings.ContainsAny(text, "$`\\")) || strings.ContainsAny(text, "\x01\x7f") {
					return nil
				}
			}
			word.WriteString(text)
			line = rest
		}
		words = append(words, word.String())
	}
	return words
}
