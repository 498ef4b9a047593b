package agents

import "strings"

// ShellCommand writes a command for a client that hands its hooks to a shell.
// A quote follows each dollar sign, since some clients first expand $NAME themselves.
func ShellCommand(words []string) string {
	escape := strings.NewReplacer("'", `'\''`, "$", "$''")
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + escape.Replace(word) + "'"
	}
	return strings.Join(quoted, " ")
}
