package rule

import (
	"fmt"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

const commonGit = `add apply blame branch checkout cherry-pick clean clone commit describe diff fetch grep init log ls-files merge mv pull push
	rebase remote reset restore rev-parse revert rm shortlog show stash status switch tag`

// riskyGit are the long options that run a program or write a file, in any subcommand that has them.
var riskyGit = []string{
	"--upload-pack", "--receive-pack", "--exec", "--output", "--output-directory", "--config", "--template", "--separate-git-dir", "--ext-diff", "--textconv",
	"--open-files-in-pager", "--strategy", "--unsafe-paths", "--build-fake-ancestor", "--help",
}

// gitLetters gives a subcommand's risky letters, and the letters whose values could be mistaken for them.
func gitLetters(subcommand string) (risky, valued string) {
	switch subcommand {
	case "grep":
		return "O", "efABCm"
	case "clone":
		return "uc", "boj"
	case "rebase":
		return "xs", "XSC"
	case "merge":
		return "s", "XSmF"
	case "pull":
		return "s", "XSrjo"
	}
	return "", ""
}

func gitRefusal(args []argv.Word) string {
	before, subcommand, rest := argv.Git(args)
	switch {
	case subcommand == "":
		return "git has no subcommand"
	case len(before) > 0 || args[0].Text != subcommand:
		return "an option comes before git's subcommand"
	case !tool.In(commonGit, subcommand):
		return fmt.Sprintf("%.40q is not one of git's common subcommands", subcommand)
	case tool.In("clone fetch pull push remote", subcommand) && anyContains(rest, "::"):
		return "its address names a program for git to run"
	}
	risky, valued := gitLetters(subcommand)
	ended := false
	// Each word is judged alone, since a "--" or an option may be the value of the one before it.
	for i, word := range rest {
		ended = ended || word.Text == "--" && (i == 0 || !tool.IsOption(rest[i-1]))
		if ended {
			break
		}
		if word.MayBeOption() && subcommand != "add" {
			return wildOption
		}
		options, _ := argv.Syntax{Attached: valued}.Split(rest[i : i+1])
		for _, option := range options {
			if option.Is(riskyGit...) && option.Name != "--text" || len(option.Name) == 2 && strings.Contains(risky, option.Name[1:]) {
				return fmt.Sprintf("git's option %s runs a program or writes a file", option.Name)
			}
		}
	}
	return ""
}
