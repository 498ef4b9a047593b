package rule

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// A depth is how many operands name what a command does.
type depth struct{ least, most int }

var depths = tool.Table[depth]{Rows: []tool.Row[depth]{
	{Programs: "npm pnpm yarn bun composer", Forms: "run|run-script|rum|urn", Says: depth{2, 2}},
	{Programs: "yarn", Forms: "workspace * run", Says: depth{4, 4}},
	{Programs: "yarn", Forms: "workspace", Says: depth{3, 3}},
	{Programs: "npm pnpm yarn bun", Forms: "cache|store|pkg|pm|global|workspaces|npm|recursive", Says: depth{2, 2}},
	{Programs: "deno bazel lerna mise dart", Forms: "run|task", Says: depth{2, 2}},
	{Programs: "go", Forms: "run|tool|mod|work", Says: depth{2, 2}},
	{Programs: "uv", Forms: "pip|python|tool|cache", Says: depth{2, 2}},
	{Programs: "docker podman nerdctl", Forms: "compose|container|image|volume|network|system|buildx|builder|context|service|stack", Says: depth{2, 2}},
	{Programs: "kubectl oc helm terraform tofu", Forms: "config|rollout|repo|plugin|state|workspace", Says: depth{2, 2}},
	{Programs: "gh glab aws", Says: depth{1, 2}},
	{Programs: "gcloud az doctl", Says: depth{1, 3}},
	{Programs: `git npm pnpm yarn bun deno go cargo rustup pip pipx uv poetry pdm hatch pipenv conda mamba micromamba gem bundle composer dotnet swift mix
		docker docker-compose podman nerdctl kubectl oc helm terraform tofu terragrunt pulumi apt apt-get dnf yum apk brew systemctl
		hg svn jj bazel zig dart flutter rails manage.py django-admin django artisan setup.py`, Says: depth{1, 1}},
}}

// naming returns the words of c that say which program runs, and what it does.
func naming(c tool.Command) (words []argv.Word, whyNot string) {
	switch {
	case onlyReports(c) && !c.IsPlain():
		return c.Words, ""
	case c.IsInterpreter():
		return namingScript(c)
	}
	if d, known := depths.Find(c); known {
		return namingSubcommand(c, d)
	}
	switch {
	case c.HasGoals():
		return namingGoals(c), ""
	case c.IsPlain():
		return c.Words[:1], ""
	}
	// Of any other program, a word that looks like a subcommand is taken for one.
	for i := nth(c, 1); i >= 0; i-- {
		if looksLikeSubcommand(c.Operands[i].Text) {
			return through(c, i), ""
		}
	}
	return c.Words[:1], ""
}

func looksLikeSubcommand(text string) bool {
	return text != "" && len(text) <= 40 && text[0] >= 'a' && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-_:") == ""
}

// through returns the program and its operands up to the one at last. If any of
// them may be an option's value, the options stay too, so that no word is
// mistaken for a subcommand.
func through(c tool.Command, last int) []argv.Word {
	words := []argv.Word{c.Words[0]}
	for _, operand := range c.Operands[:last+1] {
		if operand.Doubtful {
			return c.Words[:c.Operands[last].At+1]
		}
		words = append(words, operand.Word)
	}
	return words
}

// nth returns the place of the nth certain operand, or of the last operand if there are too few.
func nth(c tool.Command, n int) int {
	for i, operand := range c.Operands {
		if !operand.Doubtful {
			if n--; n == 0 {
				return i
			}
		}
	}
	return len(c.Operands) - 1
}

func namingSubcommand(c tool.Command, d depth) ([]argv.Word, string) {
	switch {
	case len(c.Operands) >= d.least:
		return through(c, nth(c, d.most)), ""
	case len(c.Operands) == 0 && tool.In("yarn bundle", c.Name): // alone, they install
		return append(c.Words[:1:1], argv.Word{Text: "install"}), ""
	}
	return nil, "it names no subcommand or script"
}

// onlyReports reports whether c asks for a version or for help, whatever might follow.
func onlyReports(c tool.Command) bool {
	return len(c.Words) == 2 && (tool.In("--version -version --help", c.Words[1].Text) ||
		c.Words[1].Text == "-v" && tool.In("node npm pnpm yarn bun", c.Name) || c.Words[1].Text == "-V" && tool.In("python pip cargo", c.Name))
}

// otherBuild lists the options that choose another build file, where a goal's name means something else.
var otherBuild = tool.Table[bool]{Rows: []tool.Row[bool]{
	{Programs: "make ninja rake scons", Forms: "-f|-C|--file|--makefile|--rakefile|--directory"},
	{Programs: "mvn", Forms: "--file"},
	{Programs: "gradle", Forms: "-p|-b|-c|--project-dir|--build-file|--settings-file"},
	{Programs: "just task gulp grunt invoke", Forms: "-f|-t|-c|--justfile|--taskfile|--gulpfile|--gruntfile|--dir|--cwd|--collection"},
}}

// namingGoals returns the program and all of its goals, or every word if those do not say enough.
func namingGoals(c tool.Command) []argv.Word {
	_, other := otherBuild.Find(c)
	if other || c.Name == "mvn" && slices.ContainsFunc(c.Args(), func(word argv.Word) bool {
		return strings.HasPrefix(word.Text, "-f") && !tool.In("-fae -ff -fn", word.Text)
	}) {
		return c.Words
	}
	words := []argv.Word{c.Words[0]}
	for _, operand := range c.Operands {
		if operand.Doubtful || tool.IsOption(operand.Word) {
			return c.Words
		}
		if name, _, sets := strings.Cut(operand.Text, "="); !sets || !syntax.ValidName(name) {
			words = append(words, operand.Word)
		}
	}
	return words
}

func namingScript(c tool.Command) ([]argv.Word, string) {
	if inner, launches := c.Inner(); launches {
		if inner.IsInterpreter() {
			return nil, handedCode
		}
		if why := refusal(inner); why != "" {
			return nil, why
		}
		words, why := naming(inner)
		launcher := []argv.Word{c.Words[0]}
		if _, module := c.Module(); module != "" && c.Name == "python" {
			launcher = append(launcher, argv.Word{Text: "-m"})
		}
		return append(launcher, words...), why
	}
	switch {
	case c.Name == "node" && len(c.Words) > 1 && c.Words[1].Text == "--test":
		return c.Words[:2], ""
	case len(c.Operands) == 0 || slices.ContainsFunc(c.Operands[:nth(c, 1)+1], isInput):
		return nil, "it reads its code from its input"
	}
	return through(c, nth(c, 1)), ""
}

func isInput(script tool.Operand) bool {
	return script.Text == "-" || strings.Contains("/"+script.Text, "/dev/std") || strings.Contains(script.Text, "/fd/")
}
