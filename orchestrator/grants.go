package orchestrator

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// mostPaths is how many paths one request may grant.
const mostPaths = 1000

func checkLevel(level wire.Level) error {
	if level != "" && !slices.Contains(wire.Levels, level) {
		return fault.Invalid.Errorf("there is no level %.100q; choose ask, auto-edit or full-auto", level)
	}
	return nil
}

// CheckGrants returns the error for grants that are malformed, whatever the settings say.
func CheckGrants(g wire.Grants) error {
	network := grantsIn(g, wire.NetworkGrant{})
	if len(network) > mostNetworkGrants || len(g.Secrets) > secrets.MaxLoans {
		return fault.TooLarge.Errorf("the limits are %d network grants and %d secrets; grant fewer, or a whole *.domain", mostNetworkGrants, secrets.MaxLoans)
	}
	for _, grant := range network {
		if _, err := checkTarget(grant.Access, grant.Target); err != nil {
			return err
		}
	}
	for _, secret := range g.Secrets {
		purpose, err := secrets.ParsePurpose(secret.Name, secret.Host)
		if err == nil && secret.Value != "" {
			_, err = secrets.Loans(nil).With(purpose, secret.Value)
		}
		if err != nil {
			return err
		}
	}
	for name, value := range g.Env {
		if !shell.ValidName(name) || strings.ContainsRune(value, 0) {
			return fault.Invalid.Errorf("cannot set the variable %.100q: a name has only letters, digits and _, and a value has no NUL", name)
		}
	}
	paths := slices.Concat(g.Read, g.Write)
	switch {
	case len(paths) > mostPaths:
		return fault.TooLarge.Errorf("%d paths are granted, and the limit is %d; grant a folder above them", len(paths), mostPaths)
	case slices.ContainsFunc(paths, func(path string) bool { return path == "" || strings.ContainsRune(path, 0) }):
		return fault.Invalid.Errorf("a path to read or write is empty or has a NUL; name a file or folder")
	case g.MemoryBytes != 0 && g.MemoryBytes < wire.LeastMemoryBytes:
		return fault.Invalid.Errorf("no program can run in %d bytes of memory; give at least 4m, as in 512m", g.MemoryBytes)
	case g.Pids != 0 && (g.Pids < config.LeastPids || g.Pids > wire.MostPids):
		return fault.Invalid.Errorf("the limit on processes must be from %d to %d, and counts koloni's own one; %d is not", config.LeastPids, wire.MostPids, g.Pids)
	case g.TimeoutS < 0 || g.TimeoutS > wire.LongestTime.Seconds():
		return fault.Invalid.Errorf("a time limit must be above zero and at most a year; %g seconds is not", g.TimeoutS)
	}
	return nil
}

// combine adds a narrower scope's grants to a wider one's. Those for the network and secrets are kept elsewhere.
func combine(wide, narrow wire.Grants) wire.Grants {
	env := map[string]string{}
	maps.Copy(env, wide.Env)
	maps.Copy(env, narrow.Env)
	return wire.Grants{
		Env: env, Read: slices.Concat(wide.Read, narrow.Read), Write: slices.Concat(wide.Write, narrow.Write), Cache: slices.Concat(wide.Cache, narrow.Cache),
		TimeoutS: cmp.Or(narrow.TimeoutS, wide.TimeoutS), MemoryBytes: cmp.Or(narrow.MemoryBytes, wide.MemoryBytes), Pids: cmp.Or(narrow.Pids, wide.Pids),
	}
}

// givesAccess reports whether g has more than limits.
func givesAccess(g wire.Grants) bool { return len(g.Env)+len(g.Read)+len(g.Write)+len(g.Cache) > 0 }

func wantsOf(g wire.Grants, image string, hostEnv []string, umask uint32) sandbox.Wants {
	return sandbox.Wants{Image: image, HostEnv: hostEnv, Read: g.Read, Write: g.Write, Cache: g.Cache, MemoryBytes: g.MemoryBytes, Pids: g.Pids, Umask: umask}
}

// environment returns the variables of a command that is about to start, with the secrets that it may have.
func (c *command) environment(carried shell.Changes) shell.Variables {
	t, lookUp := c.turn, os.LookupEnv
	if c.personal() {
		lookUp = nil // the person's own values come with their request
	}
	if !c.holdsValues {
		carried = withoutValues(carried, c.loans)
	}
	variables := environment(c.view, lookUp, carried, t.grants.Env, c.info.Cwd)
	if !c.verdict.ReadOnly {
		tuneTools(variables, c.view, t.mayAsk())
	}
	if variables[secrets.CanaryName] = t.canary; !c.verdict.ReadOnly {
		c.loans.AddTo(variables, c.holdsValues)
	}
	return variables
}

// tuneTools keeps package managers from asking for hosts, or waiting for them, to no purpose.
func tuneTools(variables shell.Variables, view *sandbox.View, mayAsk bool) {
	suggest := func(name, value string) { variables[name] = cmp.Or(variables[name], value) }
	// Even npm test looks for a newer npm, which could not be installed.
	suggest("npm_config_update_notifier", "false")
	suggest("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	if mayAsk {
		return
	}
	// A refused name does not resolve, which npm and pnpm would try again for 70 seconds.
	suggest("npm_config_fetch_retry_mintimeout", "300")
	suggest("npm_config_fetch_retry_maxtimeout", "1500")
	if view.IsOffline() {
		suggest("PIP_RETRIES", "0")
		suggest("CARGO_NET_RETRY", "0")
	}
}

// withoutValues leaves out the variables into which earlier commands have copied a secret.
func withoutValues(carried shell.Changes, loans secrets.Loans) shell.Changes {
	if !loans.AnyByValue() {
		return carried
	}
	return carried.Without(holdsAny(loans))
}

// environment lets later sources win: the image, the settings, what earlier
// commands carry over, and the grants. lookUp, if not nil, finds the variables
// that the settings pass on by name.
func environment(view *sandbox.View, lookUp func(string) (string, bool), carried shell.Changes, granted map[string]string, cwd string) shell.Variables {
	variables := make(shell.Variables, 32)
	variables.Add(view.Env)
	config.AddVariables(variables, view.Rules.Env, lookUp)
	carried.Apply(variables)
	maps.Copy(variables, granted)
	variables["PWD"] = cwd
	return variables
}

func seconds(s float64) time.Duration {
	if s <= 0 {
		return 0
	}
	return max(1, time.Duration(s*float64(time.Second)))
}
