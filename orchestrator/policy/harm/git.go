package harm

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// git judges the subcommands whose options must be read exactly. The table has the rest.
func git(c tool.Command) Harm {
	before, subcommand, args := argv.Git(c.Args())
	if hidesAlias(c, before) {
		return unknown
	}
	split := func(letters string, long ...string) (argv.Options, []argv.Word) {
		return argv.Syntax{Short: letters, Long: long}.Split(args)
	}
	switch subcommand {
	case "push":
		options, places := split("o", "--push-option", "--repo", "--receive-pack", "--exec")
		forced := options.Has("-f", "-d", "--force-with-lease", "--delete", "--mirror", "--prune") ||
			slices.ContainsFunc(places, func(ref argv.Word) bool { return strings.HasPrefix(ref.Text, "+") || strings.HasPrefix(ref.Text, ":") })
		return when(!givenLast(options, "-n", "--dry-run"), gravest(pushes, when(forced, forcePushes)))
	case "clean":
		options, _ := split("e", "--exclude")
		return when(!givenLast(options, "-n", "--dry-run"), deletes)
	case "rm":
		options, _ := split("", "--pathspec-from-file")
		return when(!givenLast(options, "-n", "--dry-run") && !givenLast(options, "--cached", "--cached"), deletes)
	case "prune":
		options, _ := split("", "--expire")
		return when(!givenLast(options, "-n", "--dry-run"), forgets)
	case "gc":
		options, _ := split("")
		return when(slices.ContainsFunc(options, func(o argv.Option) bool { return o.Is("--prune") && (o.Value == nil || o.Value.Text != "never") }), forgets)
	case "restore":
		options, _ := split("s", "--source", "--pathspec-from-file")
		return when(!givenLast(options, "-S", "--staged") || options.Has("-W", "--worktree"), discards)
	case "checkout":
		options, operands := split("bB", "--orphan", "--conflict")
		dashes := slices.IndexFunc(args, func(word argv.Word) bool { return word.Text == "--" })
		paths := dashes >= 0 && dashes < len(args)-1 || len(operands) > 1 ||
			len(operands) == 1 && dashes < 0 && !options.Has("-b", "-t", "--track", "--detach", "--orphan") && looksLikePath(operands[0])
		return gravest(when(paths || options.Has("-f", "--force", "-p", "--patch", "--ours", "--theirs", "-2", "-3", "--pathspec-from-file"), discards), when(options.Has("-B"), forgets))
	case "switch":
		options, _ := split("cC", "--create", "--orphan")
		return gravest(when(options.Has("-f", "--force", "--discard-changes"), discards), when(options.Has("-C", "--force-create"), forgets))
	case "branch":
		options, _ := split("u", "--sort", "--format")
		return when(options.Has("-d", "-D", "-f", "-M", "-C", "--delete", "--force"), forgets)
	case "tag":
		options, _ := split("mFu", "--message", "--sort", "--format")
		return when(options.Has("-d", "-f", "--delete", "--force"), forgets)
	}
	return when(strings.Contains(subcommand, argv.Hole), unknown)
}

// hidesAlias reports whether the call sets an alias that the reader does not
// look through: one from a variable, or one of several, which may call each other.
func hidesAlias(c tool.Command, before argv.Options) bool {
	isAlias := func(setting argv.Word) bool { return strings.Contains(strings.ToLower(setting.Text), "alias.") }
	inline := slices.DeleteFunc(before.Values("-c"), func(setting argv.Word) bool { return !isAlias(setting) })
	return len(inline) > 1 || slices.ContainsFunc(before.Values("--config-env"), isAlias) ||
		slices.ContainsFunc(c.Env, func(a argv.Assignment) bool { return strings.HasPrefix(a.Name, "GIT_CONFIG_") && isAlias(a.Value) })
}

// looksLikePath tells "git checkout app.py" from "git checkout v1.2", as far as a name can.
func looksLikePath(word argv.Word) bool {
	name := word.Text
	if name == "" || strings.Contains(name, "..") && !strings.HasPrefix(name, "..") {
		return false
	}
	// No branch's name starts or ends like this, or holds a wildcard.
	base := path.Base(name)
	if strings.ContainsAny(name[:1], "./:~") || base[0] == '.' || strings.HasSuffix(name, "/") || strings.ContainsAny(name, "*?[ ") {
		return true
	}
	first, _, _ := strings.Cut(name, "/")
	if first != name && tool.In("origin upstream refs feature feat fix bugfix hotfix chore refactor dependabot renovate koloni", first) {
		return false
	}
	if ending := strings.TrimPrefix(path.Ext(base), "."); ending != "" {
		version := strings.ContainsAny(base[:len(base)-len(ending)], "0123456789") && tool.In("x rc dev post alpha beta final release", strings.ToLower(strings.TrimRight(ending, "0123456789")))
		return unicode.IsLetter(rune(ending[0])) && !version && !strings.ContainsAny(ending, "-~^")
	}
	return tool.In("Makefile Dockerfile Gemfile Rakefile Procfile Jenkinsfile README LICENSE CHANGELOG", base) || tool.In("src lib", first)
}

// forge judges the API calls of gh and glab. The table has their other subcommands.
func forge(c tool.Command) Harm {
	if len(c.Operands) == 0 || c.Operands[0].Text != "api" {
		return none
	}
	options, operands := argv.Syntax{Short: "XfFHqtp", Long: []string{"--method", "--field", "--raw-field", "--header", "--input", "--jq", "--template"}}.Split(c.Args())
	methods, fields := options.Values("-X", "--method"), options.Values("-f", "-F", "--field", "--raw-field")
	switch {
	case !tool.OnlyFetch(methods...), options.Has("--input"):
		return changes
	case len(operands) > 1 && operands[1].Text == "graphql":
		return when(slices.ContainsFunc(fields, func(field argv.Word) bool {
			return strings.Contains(field.Text, "mutation") || strings.Contains(field.Text, "=@") || strings.HasPrefix(field.Text, "query="+argv.Hole)
		}), changes)
	}
	return when(len(fields) > 0 && len(methods) == 0, changes) // fields make it a POST
}
