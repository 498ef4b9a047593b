package readonly

import (
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// HarmlessVariable reports whether a read-only or rule-covered command may be
// given the variable. None of these loads code, picks a program or names a file.
func HarmlessVariable(name string, value argv.Word) bool {
	if !value.Known() {
		return false
	}
	switch name {
	case "PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER", "SYSTEMD_PAGER":
		return value.Text == "" || value.Text == "cat"
	case "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
		"LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME", "TERM":
		return !strings.Contains(value.Text, "/") // with a slash, it is a file to load
	case "TZ":
		return !strings.HasPrefix(strings.TrimPrefix(value.Text, ":"), "/") && !strings.Contains(value.Text, "..")
	case "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLORTERM", "LS_COLORS", "GREP_COLOR", "GREP_COLORS",
		"JQ_COLORS", "GCC_COLORS", "PY_COLORS", "CARGO_TERM_COLOR", "NODE_DISABLE_COLORS", "COLUMNS", "LINES", "TABSIZE",
		"TIME_STYLE", "QUOTING_STYLE", "BLOCK_SIZE", "BLOCKSIZE",
		"CI", "DEBUG", "VERBOSE", "LOG_LEVEL", "DO_NOT_TRACK", "SOURCE_DATE_EPOCH", "DEBIAN_FRONTEND",
		"NODE_ENV", "NODE_NO_WARNINGS", "RAILS_ENV", "RACK_ENV", "MIX_ENV", "APP_ENV",
		"RUST_BACKTRACE", "RUST_LIB_BACKTRACE", "RUST_LOG", "RUST_TEST_THREADS", "RUST_TEST_NOCAPTURE", "CARGO_INCREMENTAL",
		"PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONIOENCODING", "PYTHONUTF8", "PYTHONFAULTHANDLER",
		"GOOS", "GOARCH", "GOMAXPROCS", "GOTRACEBACK", "GO111MODULE", "CGO_ENABLED", "OMP_NUM_THREADS",
		"DOTNET_NOLOGO", "DOTNET_CLI_TELEMETRY_OPTOUT", "NEXT_TELEMETRY_DISABLED", "GIT_OPTIONAL_LOCKS", "GIT_TERMINAL_PROMPT":
		return true
	}
	return false
}

// HarmlessShellVariable reports whether assigning to name, with no export,
// changes nothing for the shell or its programs. The shell's own variables and
// exported ones are in capitals, so such a name must be made of everyday words.
func HarmlessShellVariable(name string) bool {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r > 'z' || !isNameByte(byte(r)) }) {
		return false
	}
	if name != strings.ToUpper(name) {
		lower := strings.ToLower(name)
		return !strings.HasSuffix(lower, "_proxy") && !strings.Contains(lower, "npm_") && name != "histchars" && name != "auto_resume"
	}
	for word := range strings.SplitSeq(name, "_") {
		if word = strings.TrimRight(word, "0123456789"); len(word) > 1 && !isEverydayWord(word) {
			return false
		}
	}
	return true
}

func isEverydayWord(word string) bool {
	switch word {
	case "FILE", "FILES", "FILENAME", "FILEPATH", "DIR", "DIRS", "FOLDER", "ROOT", "BASE", "SRC", "SOURCE", "DEST", "DST", "TARGET",
		"REPO", "PROJECT", "PKG", "MODULE", "TEST", "LOG", "DATA", "INPUT", "OUT", "OUTPUT", "RESULT", "CONTENT", "TEXT", "MSG",
		"LINE", "START", "END", "FIRST", "LAST", "FROM", "TO", "OLD", "NEW", "CURRENT", "LATEST", "COUNT", "NUM", "NUMBER", "TOTAL",
		"SUM", "SIZE", "MIN", "MAX", "NAME", "ID", "ITEM", "LIST", "VALUE", "VAR", "EXT", "PATTERN", "QUERY", "MATCH", "FOUND",
		"STATUS", "DATE", "NOW", "TODAY", "VERSION", "BRANCH", "COMMIT", "SHA", "HASH", "TAG", "REF", "REV", "REPLY":
		return true
	}
	return false
}

func isNameByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
