package ci

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/agents/clients"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// ModelGrants returns a Task's Model, from the client's usual variables in env. A key that
// env lacks may have a source in the settings. It then has no value until the turn starts.
func ModelGrants(client string, env []string, sources ...config.Secret) (model wire.Grants, _ error) {
	c, err := clients.Find(client)
	if err != nil {
		return model, err
	}
	for _, p := range c.Providers {
		if err := addProvider(&model, p, env, sources); err != nil {
			return wire.Grants{}, err
		}
	}
	if len(model.Secrets) == 0 {
		return model, errNoKey(c)
	}
	return model, orchestrator.CheckGrants(model)
}

func errNoKey(c agents.Client) error {
	var names []string
	for _, p := range c.Providers {
		names = append(names, p.Keys...)
	}
	return fault.Invalid.Errorf("%s has no key for its model, and a login does not carry over. Export %s, or name its source under [[secrets]] in the settings, with ask = true",
		c.Name, strings.Join(names, " or "))
}

// addProvider leaves out one that there is no key for.
func addProvider(model *wire.Grants, p agents.Provider, env agents.Env, sources []config.Secret) error {
	key := wire.Secret{Name: p.KeyIn(env)}
	source := slices.IndexFunc(sources, func(s config.Secret) bool { return slices.Contains(p.Keys, s.Name) })
	switch {
	case key.Name != "":
		key.Value, source = env.Get(key.Name), -1
	case source >= 0:
		key.Name = sources[source].Name
	default:
		return nil
	}
	own := strings.TrimSpace(env.Get(p.BaseVariable))
	// Its text is left out of the errors, since it may hold a key.
	base, err := url.Parse(cmp.Or(own, p.Base))
	switch {
	case err != nil || base.Scheme != "https" || base.Hostname() == "":
		return fault.Invalid.Errorf("%s is no address that starts with https://, and koloni puts a key only into HTTPS requests. Mend it, or unset it", p.BaseVariable)
	case base.User != nil || base.RawQuery != "":
		return fault.Invalid.Errorf("%s has a user or a query, which the client would get to see. Take that out, and put the key in %s", p.BaseVariable, key.Name)
	}
	key.Host = net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), "443"))
	if source >= 0 && sources[source].Host != "" {
		named, _ := hosts.ParsePattern(sources[source].Host) // The settings were checked.
		if host, _ := hosts.ParsePattern(key.Host); !named.Names(host.Host) || cmp.Or(named.Port, host.Port) != host.Port {
			return fault.Invalid.Errorf("the settings have %s for %s, and the model is at %s; mend one of them", key.Name, sources[source].Host, key.Host)
		}
	}
	model.Secrets, model.Send = append(model.Secrets, key), append(model.Send, key.Host)
	if own != "" {
		// The person named it, so it may be on their own network.
		model.Service = append(model.Service, key.Host+"="+key.Host)
		if model.Env == nil {
			model.Env = map[string]string{}
		}
		model.Env[p.BaseVariable] = own
	}
	return nil
}
