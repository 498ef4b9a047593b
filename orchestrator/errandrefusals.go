package orchestrator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// admit counts an action that has its verdict, and refuses it if that is a card.
func (e *Errand) admit(a *action) error {
	most := int64(cmp.Or(e.request.MaxCommands, usualMaxCommands))
	if a.info.Action == wire.ActionCommand && !a.personal() && e.tried.Add(1) > most {
		stop := &sandbox.Stop{Reason: fmt.Sprintf("its turn reached its limit of %d commands; %s raises that", most, e.w.limit("--max-commands", "commands"))}
		a.turn.life.cancel(stop)
		return turnIsOver(stop)
	}
	if a.verdict.Decision == wire.DecisionAsk {
		a.allow = e.linesFor(a)
		a.verdict = policy.Refuse(refusalOf(wire.Card{State: wire.CardUnattended, Reasons: a.verdict.Reasons}).Reason)
	}
	return nil
}

// concluded tells of an action that has ended.
func (e *Errand) concluded(a *action, result wire.Command) {
	if result.Action == wire.ActionCommand && !a.personal() && result.Status != wire.StatusRefused {
		e.ran.Add(1)
	}
	if a.personal() { // A setup or a check keeps only the end of its output.
		result.Stdout, _, result.Truncated = a.stdout.Text()
	}
	e.request.OnAction(result)
	// What a fetch met on the network has been told already.
	if result.Status == wire.StatusRefused && result.Refusal != nil && result.Refusal.Rule != a.trouble.last().Rule {
		e.refused(a.turn.link, cmp.Or(a.cardKind, wire.CardCommand), result.Command, *result.Refusal, a.allow)
	}
}

// notReached tells of a connection, a look-up or a fetch that was refused.
func (e *Errand) notReached(l *link, met setback) {
	if !met.refused && met.reason.Rule != "public-only" {
		return
	}
	target, allow := met.need.Target, ""
	if target.Port == 80 || target.Port == 443 {
		target.Port = 0
	}
	switch {
	case met.need.Secret != "":
		allow = secretLines(met.need.Secret, target.String())
	case met.refused && !isLocal(hosts.Pattern{Host: target.Host}):
		allow = hostLine(met.need.Access, target.String())
	}
	e.refused(l, wire.CardNetwork, target.String(), met.reason, allow)
}

func (e *Errand) refused(l *link, kind wire.CardKind, action string, reason wire.Reason, allow string) {
	if l.hideCanary(allow) != allow || !utf8.ValidString(allow) || visible.Hides(allow) || strings.Contains(allow, `\x`) {
		allow = ""
	}
	// Its next step is for the agent.
	reason.Next = ""
	e.request.OnRefusal(wire.Refusal{Kind: string(kind), Action: policy.Excerpt(l.hideCanary(action)), Reason: reason, Times: 1, Allow: allow})
}

// linesFor returns the settings that would spare a its card, or "" if none would.
func (e *Errand) linesFor(a *action) string {
	asked, opens := a.shown(), a.verdict.Opens
	switch a.cardKind {
	case wire.CardNetwork:
		access, target, _ := strings.Cut(a.info.Command, " ")
		return hostLine(netpolicy.Access(slices.Index(accessLevels, wire.Access(access))), target)
	case wire.CardSecret:
		return secretLines(asked.Name, asked.Host)
	case wire.CardTool:
		return fmt.Sprintf("[mcp.%q]\ntrusted = true\n", asked.Server)
	case wire.CardRead:
		opens.Read = []string{asked.Path}
	case wire.CardWrite:
		opens.Write = []string{asked.Path}
	default:
	}
	var level, paths string
	for _, reason := range a.verdict.Reasons {
		switch reason.Rule {
		case "level", "instruction-file": // under a ceiling in the base's settings
			level = fmt.Sprintf("level = %q\n", wire.LevelFullAuto)
		case "outside-project", "steering-file", "secret-file":
			if paths = e.pathsLine("read", opens.Read) + e.pathsLine("write", opens.Write); paths == "" {
				return ""
			}
		default:
			return ""
		}
	}
	return level + paths
}

func (e *Errand) pathsLine(key string, paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	project, quoted := e.w.stored.Project, make([]string, len(paths))
	for i, path := range paths {
		// The same lines must hold wherever the project is checked out.
		if path = absolute(project, path); pathkind.Within(path, project) && path != project {
			if path = pathkind.Relative(project, path); path[0] == '~' {
				path = "./" + path
			}
		}
		quoted[i] = strconv.Quote(path)
	}
	return key + " = [" + strings.Join(quoted, ", ") + "]\n"
}

func hostLine(access netpolicy.Access, target string) string {
	return fmt.Sprintf("%s = [%q]\n", strings.TrimPrefix(grantFlags[access], "--"), target)
}

func secretLines(name, host string) string {
	lines := fmt.Sprintf("[[secrets]]\nname = %q\n", name)
	if host != "" {
		lines += fmt.Sprintf("host = %q\n", host)
	}
	return lines
}
