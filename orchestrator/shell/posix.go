package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// posixWrapper is wrapper for any sh. The space keeps a line that starts with - from being an option of eval's.
const (
	posixSave    = `command export -p >|` + engine.ReportPath
	posixWrapper = `trap '{ [ "${__koloni_line:+set}" ] && ` + posixSave + ` || :; } 2>&-' EXIT; ` +
		`__koloni_line=; while [ $# != 0 ]; do __koloni_line=$__koloni_line$1; shift; done; eval " $__koloni_line"; ` +
		`{ __koloni_status=$? __koloni_line=; set +x; ` + posixSave + ` || :; } 2>&-; command exit $__koloni_status`
)

// IsBash tells bash's path from that of another sh, such as dash or busybox's.
func IsBash(shellPath string) bool { return path.Base(shellPath) == "bash" }

// Script returns the arguments with which a shell runs script, and no start-up file.
func Script(shellPath, script string) []string {
	if IsBash(shellPath) {
		return []string{shellPath, "--noprofile", "--norc", "-c", script}
	}
	return []string{shellPath, "-c", script}
}

// MeansOtherToSh reports whether an sh might find commands in line that bash does not. In a&>f b, dash runs b.
func MeansOtherToSh(line string) bool {
	line = strings.ReplaceAll(line, "\\\n", "")
	return slices.ContainsFunc([]string{"$'", "&>", "[[", "((", "$[", "+=", "]="}, func(form string) bool { return strings.Contains(line, form) })
}

// unquotePosix reads a value as dash and busybox print it, in runs of '…' and "…", up to the end of its line.
func unquotePosix(text string) (value, rest string, ok bool) {
	var joined strings.Builder
	for text != "" && (text[0] == '\'' || text[0] == '"') {
		var run string
		if run, text, ok = strings.Cut(text[1:], text[:1]); !ok {
			return "", "", false
		}
		joined.WriteString(run)
	}
	rest, ok = strings.CutPrefix(text, "\n")
	return joined.String(), rest, ok
}
