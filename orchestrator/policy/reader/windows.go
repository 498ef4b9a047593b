package reader

import (
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// foreignShell finds the commands in a script for PowerShell or cmd, as well as
// their operators and quotes tell. For any other program it does nothing.
func (r *reader) foreignShell(part Part) Role {
	var script argv.Word
	var separators, variables string
	switch strings.TrimSuffix(strings.ToLower(part.Program()), ".exe") {
	case "pwsh", "powershell":
		script, separators, variables = powerShellScript(part.Call), ";|&\n(){}", "$"
	case "cmd":
		args := part.Args()
		if at := slices.IndexFunc(args, func(w argv.Word) bool { return listed("/c /k //c", strings.ToLower(w.Text)) }); at >= 0 {
			script, separators, variables = joinWords(args[at+1:]), "|&\n()", "%"
		}
	}
	if script.Text == "" {
		return Program
	}
	r.unsure(part.Source, "its script is not for bash, and is only roughly read")
	r.line.Known = r.line.Known && script.Known()
	r.spend(len(script.Text))
	part.Stdin = nil
	for _, words := range splitCommands(script.Text, separators, variables) {
		// In "$x = command", the command counts.
		if len(words) > 2 && words[1].Text == "=" {
			words = words[2:]
		}
		if words[0].Known() {
			r.runInner(part, words)
		}
	}
	return Wrapper
}

func powerShellScript(call argv.Call) (script argv.Word) {
	args := call.Args()
	for i := 0; i < len(args); i++ {
		name := strings.ToLower(strings.TrimLeft(args[i].Text, "-"))
		abbreviates := func(full string) bool { return name != "" && strings.HasPrefix(full, name) }
		switch {
		case args[i].Text == "-", abbreviates("command") && i+2 == len(args) && args[i+1].Text == "-":
			i = len(args)
		case !strings.HasPrefix(args[i].Text, "-"):
			// The older program takes a bare operand for a command, and the newer for a file.
			if strings.HasPrefix(strings.ToLower(call.Program()), "powershell") {
				return joinWords(args[i:])
			}
			return script
		case abbreviates("command"):
			return joinWords(args[i+1:])
		case abbreviates("file"):
			return script
		case (abbreviates("encodedcommand") || name == "ec") && i+1 < len(args):
			wide, err := base64.StdEncoding.DecodeString(args[i+1].Text)
			if err != nil {
				return *unknownWord()
			}
			text, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(wide) // it replaces what is invalid
			return argv.Word{Text: string(text)}
		case abbreviates("executionpolicy"), abbreviates("windowstyle"), abbreviates("workingdirectory"), abbreviates("outputformat"), name == "ep", name == "wd":
			i++
		}
	}
	if call.Stdin != nil {
		return *call.Stdin
	}
	return script
}

// splitCommands splits text into commands at the separators and into words at
// spaces, except within quotes. A word becomes a Hole from a variable's sign on.
func splitCommands(text, separators, variables string) (commands [][]argv.Word) {
	var words []argv.Word
	var word []byte
	var quote byte
	var started, unknown bool
	endWord := func() {
		if started {
			words = append(words, argv.Word{Text: guardTilde(string(word))})
		}
		word, started, unknown = word[:0], false, false
	}
	endCommand := func() {
		if endWord(); len(words) > 0 {
			commands, words = append(commands, words), nil
		}
	}
	for _, c := range []byte(text) {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, started = c, true
		case quote == 0 && strings.IndexByte(separators, c) >= 0:
			endCommand()
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			endWord()
		case unknown:
		case quote != '\'' && strings.IndexByte(variables, c) >= 0:
			word, started, unknown = append(word, argv.Hole...), true, true
		default:
			word, started = append(word, c), true
		}
	}
	endCommand()
	return commands
}
