package orchestrator

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// A serverSpec is all that an MCP server is started from. Any change ends the one that runs.
type serverSpec struct {
	name string
	config.Server
	network config.Network
}

// serverSpecs joins the settings' servers and a client's.
func serverSpecs(rules *sandbox.Rules, imported []wire.ToolServer) map[string]serverSpec {
	specs := map[string]serverSpec{}
	for _, brought := range imported {
		specs[brought.Name] = serverSpec{brought.Name, withGiven(brought, rules.Servers[brought.Name]), rules.Network}
	}
	for name, s := range rules.Servers {
		if s.Command != nil || s.URL != "" {
			specs[name] = serverSpec{name, s, rules.Network}
		}
	}
	return specs
}

// withGiven adds to a client's server what the settings give to one of its name.
func withGiven(brought wire.ToolServer, given config.Server) config.Server {
	s := given
	s.Command, s.URL, s.Personal, s.Env, s.Headers = brought.Command, brought.URL, false, nil, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(brought.Env)) {
		s.Env = append(s.Env, name+"="+brought.Env[name])
	}
	s.Env = append(s.Env, given.Env...)
	for _, headers := range []map[string]string{brought.Headers, given.Headers} {
		for name, value := range headers {
			s.Headers[strings.ToLower(name)] = value
		}
	}
	return s
}

func variablesOf(s config.Server) map[string]string {
	variables := map[string]string{}
	config.AddVariables(variables, s.Env, os.LookupEnv)
	return variables
}

// likelySecrets are those in a server's variables, headers, address and arguments.
func likelySecrets(s config.Server) []string {
	found := slices.Concat(dotenv.LikelySecrets("", s.URL), dotenv.LikelySecrets("", strings.Join(s.Command, " ")))
	for _, values := range []map[string]string{variablesOf(s), s.Headers} {
		for name, value := range values {
			found = append(found, dotenv.LikelySecrets(name, value)...)
			if _, token, is := strings.Cut(value, " "); is && strings.EqualFold(name, "Authorization") {
				found = append(found, dotenv.LikelySecrets(name, token)...)
			}
		}
	}
	return found
}

// hideBrought masks the secrets of a client's servers, whether or not those ever start.
func (o *Orchestrator) hideBrought(w *workspace, brought []wire.ToolServer) {
	var values []string
	for _, s := range brought {
		values = append(values, likelySecrets(withGiven(s, config.Server{}))...)
	}
	o.hideWhileInUse(w, values)
}

// lendToServer gets a server's secrets, and masks them. It also returns their values by name.
func (o *Orchestrator) lendToServer(ctx context.Context, w *workspace, s config.Server) (loans secrets.Loans, values map[string]string, _ error) {
	values, hidden := map[string]string{}, likelySecrets(s)
	for _, secret := range s.Secrets {
		purpose, err := secrets.ParsePurpose(secret.Name, secret.Host)
		var value string
		if err == nil {
			value, err = o.valueOf(ctx, secret, os.Getenv(secret.Variable))
		}
		if err == nil {
			loans, err = loans.With(purpose, value)
		}
		if err != nil {
			return nil, nil, err
		}
		values[secret.Name] = strings.TrimSpace(value)
		hidden = append(hidden, values[secret.Name])
	}
	o.hideWhileInUse(w, hidden)
	return loans, values, nil
}

// section is the heading of its settings.
func (s serverSpec) section() string {
	if strings.Trim(strings.ToLower(s.name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return "[mcp." + strconv.Quote(s.name) + "]"
	}
	return "[mcp." + s.name + "]"
}

func (s serverSpec) askFor(line string) string {
	return fmt.Sprintf("If it should, ask the person to add %s under %s in koloni's settings", line, s.section())
}

// advise names the setting that would let it reach a host.
func (s serverSpec) advise(access wire.Access, need netpolicy.Need) string {
	target := need.Target
	if access == wire.AccessService {
		return s.askFor(fmt.Sprintf(`service = ["%s=%[1]s"]`, target))
	}
	if target.Port == 80 || target.Port == 443 {
		target.Port = 0
	}
	switch access {
	case wire.AccessTunnel:
		return "A server gets no tunnel, so it must speak HTTP there"
	case wire.AccessSend:
		return s.askFor(fmt.Sprintf("send = [%q]", target))
	}
	return s.askFor(fmt.Sprintf(`net = [%q] (to download; "@npm" and "@pip" are for packages) or send = [%[1]q]`, target))
}
