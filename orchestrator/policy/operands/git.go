package operands

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
)

// GitWrites reports whether the call is git, or a tool built on it, and may change .git.
func GitWrites(call argv.Call) bool {
	if args := call.Args(); len(args) == 1 && (args[0].Text == "--version" || args[0].Text == "--help") {
		return false
	}
	switch program := call.Program(); program {
	case "git":
		_, subcommand, rest := argv.Git(call.Args())
		return subcommandWrites(subcommand, rest)
	case "gh", "glab":
		return forgeWrites(call.Args())
	case "hub", "jj", "gt":
		return true
	default:
		subcommand, ok := strings.CutPrefix(program, "git-")
		return ok && subcommandWrites(subcommand, call.Args())
	}
}

func subcommandWrites(subcommand string, args []argv.Word) bool {
	switch subcommand {
	case "", "annotate", "archive", "blame", "cat-file", "check-attr", "check-ignore", "cherry", "clean", "describe", "diff",
		"diff-files", "diff-index", "diff-tree", "difftool", "for-each-ref", "format-patch", "grep", "help", "log", "ls-files",
		"ls-remote", "ls-tree", "merge-base", "name-rev", "range-diff", "rev-list", "rev-parse", "shortlog", "show", "show-branch",
		"show-ref", "status", "var", "verify-commit", "verify-tag", "whatchanged":
		return false
	case "apply":
		options, _ := argv.Syntax{}.Split(args)
		return options.Has("--index", "--cached", "--3way", "-3", "--intent-to-add", "-N") ||
			slices.ContainsFunc(args, func(word argv.Word) bool { return !word.Known() && word.MayBeOption() })
	case "lfs":
		return len(args) > 0 && !slices.Contains([]string{"env", "ls-files", "status", "version"}, args[0].Text)
	case "remote":
		if len(args) > 0 && args[0].Text == "show" {
			return false
		}
	}
	reads, _ := readonly.Check(argv.Call{Words: append(argv.Words("git", subcommand), args...)})
	return !reads
}

// forgeWrites judges gh and glab, which mostly talk to a server.
func forgeWrites(args []argv.Word) bool {
	_, words := argv.Syntax{Short: "R", Long: []string{"--repo"}}.Split(args)
	if len(words) == 0 {
		return false
	}
	switch words[0].Text {
	case "api", "auth", "browse", "cache", "help", "label", "run", "search", "secret", "status", "variable", "version", "workflow":
		return false
	}
	if len(words) == 1 {
		return true
	}
	switch words[1].Text {
	case "checks", "comment", "diff", "download", "edit", "list", "ready", "reopen", "review", "status", "upload", "view":
		return false
	case "create", "close": // for a pull request, these may push or delete the branch
		return words[0].Text != "issue"
	}
	return true
}

// GitChecksOut reports whether the call is git, and may rewrite tracked files that it does not name.
func GitChecksOut(call argv.Call) bool {
	_, subcommand, rest := argv.Git(call.Args())
	options, operands := argv.Syntax{Short: "bBcC"}.Split(rest)
	switch subcommand {
	case "am", "bisect", "cherry-pick", "merge", "pull", "rebase", "revert", "stash":
	case "checkout", "switch", "restore":
		// A new branch starts where HEAD is, and files that are named take their own card.
		wholeTree := slices.ContainsFunc(operands, func(word argv.Word) bool { return word.Text == "." })
		namesFiles := subcommand == "restore" || slices.ContainsFunc(rest, func(word argv.Word) bool { return word.Text == "--" })
		if !wholeTree && (namesFiles || len(operands) == 0 && options.Has("-b", "-B", "-c", "-C")) {
			return false
		}
	case "reset":
		if !options.Has("--hard", "--merge", "--keep") {
			return false
		}
	default:
		return false
	}
	return call.Program() == "git"
}
