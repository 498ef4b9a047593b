package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

const (
	handedProgram = "it is handed another program to run"
	handedCode    = "it is handed code to run"
	wildOption    = "a wildcard in it could match a file that is named like an option"
)

// handed lists, in tool.Row's forms, the ways to make a program run something of the caller's choice.
var handed = tool.Table[string]{Rows: []tool.Row[string]{
	{Programs: "find", Forms: "-exec|-execdir|-ok|-okdir", Says: handedProgram},
	{Programs: "fd fdfind", Forms: "-x|-X|--exec-batch", Says: handedProgram},
	{Programs: "tar", Forms: "-I|-F|--to-command|--checkpoint-action|--use-compress-program|--info-script|--new-volume-script|--rsh-command|--rmt-command", Says: handedProgram},
	{Programs: "zip", Forms: "-TT|--unzip-command", Says: handedProgram},
	{Programs: "rsync", Forms: "-e|--rsh|--rsync-path", Says: handedProgram},
	{Programs: "scp sftp", Forms: "-S|-o|-F|-D", Says: handedProgram},
	{Programs: "nc ncat netcat", Forms: "-e|-c|--exec|--sh-exec|--lua-exec", Says: handedProgram},
	{Programs: "socat", Says: handedProgram},
	{Programs: "split pandoc", Forms: "--filter", Says: handedProgram},
	{Programs: "install diff3 sdiff", Forms: "--strip-program|--diff-program", Says: handedProgram},
	{Programs: "less more", Forms: "... +*", Says: handedCode},
	{Programs: "mapfile readarray compgen complete", Forms: "-C|-F", Says: handedCode},
	{Programs: "tcpdump", Forms: "-z", Says: handedProgram},
	{Programs: "ip", Forms: "netns|vrf exec", Says: handedProgram},
	{Programs: "man", Forms: "-P|-H|-C|--pager|--html", Says: handedProgram},
	{Programs: "cc c++ gcc g++ clang clang++", Forms: "-wrapper|-fplugin|-specs|-B", Says: handedProgram},
	{Programs: "protoc", Forms: "--plugin", Says: handedProgram},
	{Programs: "make", Forms: "-E|--eval", Says: handedCode},
	{Programs: "cmake", Forms: "-E env|chdir|time", Says: handedProgram},
	{Programs: "ctest", Forms: "--test-command", Says: handedProgram},
	{Programs: "just", Forms: "-c|--command|--shell|--chooser", Says: handedProgram},
	{Programs: "rake", Forms: "-e|-E|-p|-r|--execute-print|--execute-continue|--require", Says: handedCode},
	{Programs: "mvn", Forms: "... exec:*|*:exec|*:java", Says: handedProgram},
	{Programs: "gradle", Forms: "-I|--init-script", Says: handedCode},
	{Programs: "sbt", Forms: "... eval*|set*", Says: handedCode},
	{Programs: "bazel", Forms: "--run_under", Says: handedProgram},
	{Programs: "go", Forms: "-exec|-toolexec|-vettool|-fixtool, env -w", Says: handedProgram},
	{Programs: "cargo", Forms: "--config|-Z, watch|with", Says: handedProgram},
	{Programs: "npm pnpm yarn bun", Forms: `--script-shell|--shell-mode|--node-options|--userconfig|--globalconfig|--call|--editor|--git,
		exec|exe|x|dlx|explo|explor|explore|ed|edi|edit|node|sh|bash|env|shell|repl|cr|cre|crea|creat|create|set, ini|init|inn|inni|innit *, c|con|conf|confi|config set|edit, workspace * exec|node|dlx, workspaces foreach, recursive exec`, Says: handedProgram},
	{Programs: "bun", Forms: "-e|-p|-r|--eval|--print|--preload", Says: handedCode},
	{Programs: "deno", Forms: "eval|repl|x", Says: handedCode},
	{Programs: "uv poetry pdm hatch pipenv pipx rye pixi conda mamba micromamba rustup coverage", Forms: "run|shell|exec, tool run", Says: handedProgram},
	{Programs: "bundle composer lerna stack cabal opam asdf mise rbenv pyenv nvm fnm volta aws-vault op doppler", Forms: "exec|e|x", Says: handedProgram},
	{Programs: "nvm volta op doppler heroku railway flatpak snap", Forms: "run", Says: handedProgram},
	{Programs: "tox", Forms: "exec|e, -x|--override", Says: handedProgram},
	{Programs: "nix", Forms: "run|shell|develop|eval", Says: handedProgram},
	{Programs: "pip", Forms: "--python, config", Says: handedProgram},
	{Programs: "apt apt-get", Forms: "-o|-c|--option|--config-file", Says: handedProgram},
	{Programs: "docker podman nerdctl docker-compose podman-compose", Forms: "run|exec, container|compose run|exec", Says: handedProgram},
	{Programs: "kubectl oc", Forms: "exec|run|debug|rsh", Says: handedProgram},
	{Programs: "helm", Forms: "--post-renderer", Says: handedProgram},
	{Programs: "hg", Forms: "--config|--ssh|--remotecmd", Says: handedProgram},
	{Programs: "gh", Forms: "alias|extension|ext", Says: handedProgram},
	{Programs: "rails", Forms: "runner|r|console|c", Says: handedCode},
	{Programs: "manage.py django-admin django flask artisan", Forms: "shell|shell_plus|tinker", Says: handedCode},
	{Programs: "mix", Forms: "eval|cmd|do, run -e|--eval", Says: handedCode},
	{Programs: "mongo mongosh erl ghc ghci irb iex octave gnuplot", Forms: "-e|-eval", Says: handedCode},
	{Programs: "sqlite3 duckdb", Forms: "... .sh*|.sy*|.load*", Says: handedProgram},
}}

// refusal says why no rule may cover c, or returns "".
func refusal(c tool.Command) string {
	if slices.ContainsFunc(c.Words, func(word argv.Word) bool { return !word.Known() }) {
		return "the text does not tell all of its words"
	}
	for _, variable := range c.Env {
		if !readonly.HarmlessVariable(variable.Name, variable.Value) {
			return fmt.Sprintf("it sets %.40s, which may change what runs", variable.Name)
		}
	}
	if c.IsWrapper() || readonly.RunsOthers(c.Call) || !tool.In("git echo printf", c.Name) && slices.ContainsFunc(c.Args(), namesProgram) {
		return handedProgram
	}
	if why, found := handed.Find(c); found {
		return why
	}
	if why := ownRefusal(c); why != "" {
		return why
	}
	if tool.In("tar rsync zip find make go scp curl wget", c.Name) && slices.ContainsFunc(c.Args(), argv.Word.MayBeOption) {
		return wildOption
	}
	return ""
}

// namesProgram knows such an option of any program by its customary name.
func namesProgram(word argv.Word) bool {
	name, _, _ := strings.Cut(word.Text, "=")
	if !strings.HasPrefix(name, "--") || strings.HasPrefix(name, "--no-") || name == "--command" { // the last is SQL's
		return false
	}
	return tool.In("command cmd program exec pager editor", name[strings.LastIndexByte(name, '-')+1:])
}

// ownRefusal judges the programs that a table cannot describe.
func ownRefusal(c tool.Command) string {
	switch {
	case c.Name == "git" || c.Name == "hub":
		return gitRefusal(c.Args())
	case strings.HasPrefix(c.Name, "git-"):
		return "it is an uncommon part of git"
	case c.Name == "curl":
		return curlRefusal(c.Args())
	case c.Name == "wget" || c.Name == "wget2":
		return wgetRefusal(c.Args())
	case c.Name == "invoke-webrequest":
		return webRequestRefusal(c.Args())
	case c.IsInterpreter() && hasInlineCode(c):
		return handedCode
	case c.RunsPackages():
		if inner, _ := c.Inner(); inner.IsInterpreter() && hasInlineCode(inner) {
			return handedCode
		}
	case tool.In("make just task", c.Name) && (slices.ContainsFunc(c.Operands, setsRecipeVariable) || slices.ContainsFunc(c.Args(), func(word argv.Word) bool { return tool.In("- -f- --file=- /dev/stdin", word.Text) })):
		return "it is handed a variable or a makefile that may change what runs"
	case c.Name == "tar" && len(c.Words) > 1 && !tool.IsOption(c.Words[1]) && strings.ContainsAny(c.Words[1].Text, "IF"), // letters without a dash
		tool.In("psql mysql mariadb", c.Name) && anyContains(c.Args(), `\!`),
		c.Name == "go" && anyContains(c.Args(), "-extld"):
		return handedProgram
	}
	return ""
}

func anyContains(words []argv.Word, text string) bool {
	return slices.ContainsFunc(words, func(word argv.Word) bool { return strings.Contains(word.Text, text) })
}

// setsRecipeVariable reports whether one of make's operands sets anything but a
// number or a harmless name. Its value is pasted into shell lines.
func setsRecipeVariable(operand tool.Operand) bool {
	name, value, sets := strings.Cut(operand.Text, "=")
	harmless := strings.Trim(value, "0123456789") == "" && !strings.ContainsAny(name, "!$.") && name != "SHELL" ||
		looksLikeSubcommand(value) && readonly.HarmlessVariable(name, argv.Word{Text: value})
	return sets && !harmless
}

// hasInlineCode looks at an interpreter's own options, which end at its script.
func hasInlineCode(c tool.Command) bool {
	end := len(c.Words)
	if script := nth(c, 1); script >= 0 && !c.Operands[script].Doubtful {
		end = c.Operands[script].At
	}
	options := []string{"-e", "-E", "--eval", "--print", "--require", "--import", "--loader", "--experimental-loader", "--interactive"}
	switch c.Name {
	case "python", "ipython":
		if at, module := c.Module(); module != "" {
			end = at
		}
		options = []string{"-c", "-i"}
	case "node", "tsx", "ts-node":
		options = append(options, "-p", "-r", "-i", "--env-file-if-exists", "--run")
	case "ruby", "jruby":
		options = append(options, "-r", "-S", "-x")
	case "perl":
		options = append(options, "-M", "-m", "-d", "-x")
	case "php":
		options = []string{"-r", "-R", "-B", "-E", "-a", "-d", "--run", "--define", "--process-begin", "--process-code", "--process-end"}
	case "java":
		return anyContains(c.Words[1:end], "agent") || anyContains(c.Words[1:end], "Error=")
	}
	c.Words = c.Words[:end]
	return c.Has(options...)
}
