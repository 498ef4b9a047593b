package orchestrator

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

// grantFlags are those of koloni run, in the order of netpolicy's levels.
var grantFlags = [...]string{"--net", "--send", "--tunnel"}

// notGranted says what is missing, and how to ask for it.
func (l *link) notGranted(need netpolicy.Need) wire.Reason {
	target := need.Target
	if target.Port == 80 || target.Port == 443 {
		target.Port = 0
	}
	reason := wire.Reason{Rule: "network", Matched: need.String(), Why: "there is no grant to " + fmt.Sprintf(accessWords[need.Access], "it")}
	w, flag, preset := l.workspace, grantFlags[need.Access], ""
	if need.Access == netpolicy.Fetch {
		preset = images.PresetOfPublic(need.Host)
	}
	switch hasFlags := l.personal() || l.workspace.errand != nil; {
	case need.Secret != "":
		reason.Rule, reason.Why, reason.Next = "secret-leaves", "this would send the secret "+need.Secret+" there", "A secret that is asked for with its host needs no such card."
		if w.isTriggered() {
			reason.Next = fmt.Sprintf("If it should, give the trigger's secret %s the host %s", need.Secret, target)
		} else if hasFlags {
			reason.Next = fmt.Sprintf("If it should, add --secret %s@%s", need.Secret, target)
		}
	case hasFlags && preset != "":
		reason.Next = fmt.Sprintf("To fetch packages from where your own tool does, add %s. For this host alone, add %s", w.grant(flag, preset), w.grant(flag, target.String()))
	case hasFlags:
		reason.Next = "To allow it, add " + w.grant(flag, target.String())
		if need.Port == 0 {
			// A look-up does not tell what the name is wanted for.
			reason.Next += fmt.Sprintf(". For packages there are presets (%s), and for SSH or a database %s", w.grant(flag, "@npm")+", @go, @pip or @cargo", w.grant("--send", target.String()+":PORT"))
		}
	case preset != "":
		reason.Next = fmt.Sprintf(`To ask for the person's own package registry in a live turn, use request_network or POST /v1/network-requests {"host": %q}`, preset)
	default:
		more := [...]string{"", `, "send": true`, `, "tunnel": true`}[need.Access]
		reason.Next = fmt.Sprintf(`To ask for a host in a live turn, use request_network or POST /v1/network-requests {"host": %q, "port": %d%s}`, need.Host, cmp.Or(need.Port, 443), more)
	}
	return reason
}

func (l *link) notPublic(target hosts.Target, why string) wire.Reason {
	return wire.Reason{Rule: "public-only", Matched: target.String(), Why: why + ", and only those are reached through a grant", Next: l.howToMap(target)}
}

// howToMap says how a service of the person's comes within reach. No card does that.
func (l *link) howToMap(target hosts.Target) string {
	inside, outside := target.String(), target.String()
	if hosts.IsLocalhost(target.Host) {
		inside, outside = hosts.Target{Host: "localhost", Port: target.Port}.String(), hosts.Target{Host: "127.0.0.1", Port: target.Port}.String()
	}
	if target.Port == 0 {
		inside, outside = inside+":PORT", outside+":PORT"
	}
	if l.personal() || l.workspace.errand != nil {
		return "If it is a service of yours, add " + l.workspace.grant("--service", inside+"="+outside)
	}
	return fmt.Sprintf("If it is a service of the person's, ask them to run: koloni grants add --workspace %s --service %s=%s", l.workspace.stored.ID, inside, outside)
}

// explainFailure adds a next step where the error has none.
func (l *link) explainFailure(need netpolicy.Need, cause netpolicy.Cause, err error) wire.Reason {
	reason := wire.Reason{Matched: need.String(), Why: fmt.Sprintf("%.500s", l.workspace.masker.text(fmt.Sprint(err)))}
	switch cause {
	case netpolicy.NotPublic:
		reason.Rule, reason.Next = "public-only", l.howToMap(need.Target)
	case netpolicy.OwnAPI:
		reason.Rule, reason.Next = "own-api", "No grant leads there."
	case netpolicy.WrongName:
		reason.Rule = "same-name"
	case netpolicy.Untrusted:
		reason.Rule = "certificate"
	case netpolicy.PlainSecret:
		reason.Rule = "placeholder"
	case netpolicy.TooMany:
		reason.Rule = "limit"
	case netpolicy.Malformed:
		reason.Rule = "unreadable"
	default:
		reason.Rule, reason.Next = "unreachable", "Check the name and the port, and that this machine can reach the host."
		if slices.ContainsFunc(l.session.Policy().Services, func(s hosts.Service) bool { return s.Target == need.Target }) {
			reason.Next = "Check that the service is running, at the address that it is mapped to."
		}
	}
	return reason
}

// refusedAddress finds an address and a port in what tools print when they cannot connect.
var refusedAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(localhost|\[?::1\]?|\b\d{1,3}(?:\.\d{1,3}){3})["')]*(?::|/|,? port[ =]|, )(\d{2,5})\b`)
})

// explainConnect is for output that says a connection was refused, or had no route. curl has the same words for both.
func (l *link) explainConnect(tail []byte, noRoute bool) string {
	target := hosts.Target{Host: "localhost"}
	if all := refusedAddress().FindAllSubmatch(tail, -1); len(all) > 0 {
		port, _ := strconv.ParseUint(string(all[len(all)-1][2]), 10, 16)
		target.Host, _ = hosts.Name(string(all[len(all)-1][1]))
		target.Port = uint16(port)
	} else if noRoute {
		target.Host = "ADDRESS"
	}
	switch {
	case hosts.IsLocalhost(target.Host):
		return "inside, localhost is the workspace's own, and not the machine's. " + l.howToMap(target)
	case isMadeUp(target.Host):
		return ""
	case target.Port == 0 || !isLocal(hosts.Pattern{Host: target.Host}):
		return "the network is off, but for the hosts that are granted. " + l.notGranted(netpolicy.Need{Target: target}).Next + ". " + l.howToMap(target)
	}
	return l.notPublic(target, "it is not a public address").String()
}

// isMadeUp reports whether host is an address that stands for a name inside, and means nothing in a grant.
func isMadeUp(host string) bool {
	address, _ := netip.ParseAddr(host)
	return hosts.MadeUp().Contains(address)
}
