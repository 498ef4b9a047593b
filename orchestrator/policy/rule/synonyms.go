package rule

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// synonyms returns the ways that a program has to say one thing. Commas separate
// the groups, and | a group's phrases. An empty phrase says that the others may be left out.
func synonyms(program string) string {
	switch program {
	case "pnpm", "yarn", "bun":
		return "|run, " + synonyms("npm")
	case "npm":
		return `install|i|in|ins|inst|insta|instal|isnt|isnta|isntal|isntall|add|it|install-test, ci|ic|clean-install|install-clean|cit|install-ci-test,
			uninstall|un|uni|unin|unins|uninst|uninsta|uninstal|unlink|remove|rm|r, update|u|up|upd|upda|updat|upgrade|udpate,
			publish|pu|pub|publ|publi|publis|stage publish|npm publish, unpublish|unp|unpu|unpub|unpubl|unpubli|unpublis,
			run|run-script|runScript|rum|urn, test|t|tes|tst|run test, exec|exe|x, config|c|con|conf|confi`
	case "cargo":
		return "build|b, check|c, doc|d, run|r, test|t, remove|rm"
	case "docker", "podman", "nerdctl":
		return `|container, rm|container rm|container remove, rmi|image rm|image remove, push|image push, pull|image pull,
			build|image build|builder build|buildx build|buildx b, volume rm|volume remove, network rm|network remove`
	case "helm":
		return "uninstall|un|del|delete, install|upgrade --install|upgrade -i"
	case "terraform", "tofu":
		return "destroy|apply -destroy"
	case "git":
		return "add|stage, commit --no-verify|commit -n, branch -D|branch -d -f"
	}
	return ""
}

// respellings returns wanted, and the same with each synonym of its first words.
func respellings(wanted tool.Command) []tool.Command {
	all := []tool.Command{wanted}
	for group := range strings.SplitSeq(synonyms(wanted.Name), ",") {
		phrases := strings.Split(group, "|")
		for _, phrase := range phrases {
			said := Pattern(strings.Fields(phrase))
			if !said.starts(wanted.Args()) {
				continue
			}
			for _, other := range phrases {
				// With no word left, it would stand for the whole program.
				if words := slices.Concat(wanted.Words[:1], argv.Words(strings.Fields(other)...), wanted.Args()[len(said):]); len(words) > 1 && other != phrase {
					all = append(all, tool.Read(argv.Call{Words: words}))
				}
			}
		}
	}
	return all
}

// spellings returns an option with the other names that it has in most programs.
func spellings(option string) []string {
	for _, same := range [][]string{
		{"-f", "--force"}, {"-r", "-R", "--recursive"}, {"-d", "--delete"}, {"-g", "--global"}, {"-a", "--all"}, {"-y", "--yes"},
		{"-n", "--namespace"}, {"-X", "--request"}, {"-v", "--volumes"},
	} {
		if slices.Contains(same, option) {
			return same
		}
	}
	return []string{option}
}
