package ci

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// isJobsCredential reports whether a variable is one in which a pipeline gives its job rights of its own.
func isJobsCredential(name string) bool {
	switch name {
	case "GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "CI_REPOSITORY_URL", "SYSTEM_ACCESSTOKEN":
		return true
	}
	startsWith := func(start string) bool { return strings.HasPrefix(name, start) }
	holds := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc([]string{"ACTIONS_", "CI_", "BUILDKITE_", "CIRCLE_"}, startsWith) && slices.ContainsFunc([]string{"TOKEN", "PASSWORD", "JWT", "SECRET"}, holds)
}

// keepJobsOwnOut refuses to pass such a variable in, or to lend it by value.
func keepJobsOwnOut(variables []string, secrets []wire.Secret) error {
	for _, secret := range secrets {
		if secret.Host == "" {
			variables = append(slices.Clip(variables), secret.Name)
		}
	}
	if i := slices.IndexFunc(variables, isJobsCredential); i >= 0 {
		return fault.Invalid.Errorf("%s is the job's own credential, and stays outside; to let commands use it at one host, lend it as --secret %[1]s@HOST", variables[i])
	}
	return nil
}

// vetSettings refuses to give away the job's credentials under any name, or the model's key to the setup, which runs the checkout's code.
func (j Job) vetSettings(settings *config.Settings) error {
	entries, sources := slices.Concat(settings.Env, settings.Workspace.Env), slices.Clone(settings.Secrets)
	for _, server := range settings.Servers {
		if server.Command != nil {
			entries, sources = append(entries, server.Env...), append(sources, server.Secrets...)
		}
	}
	for _, source := range sources {
		if source.Host == "" && !source.Ask {
			entries = append(entries, source.Variable)
		}
	}
	if err := keepJobsOwnOut(entries, nil); err != nil {
		return fmt.Errorf("in the base's settings, %w", err)
	}
	for name, value := range j.Env {
		entries = append(entries, name+"="+value)
	}
	for _, secret := range j.Secrets {
		if secret.Host == "" {
			entries = append(entries, secret.Name+"="+secret.Value)
		}
	}
	for _, own := range jobsCredentials(os.Environ()) {
		if name := holderOf(own.Value, entries); name != "" {
			return fmt.Errorf("%s would pass it in, but %w", name, keepJobsOwnOut([]string{own.Name}, nil))
		}
	}
	for _, key := range j.Model.Secrets {
		if name := holderOf(strings.TrimSpace(key.Value), settings.Workspace.Env); name != "" {
			return fault.Refused.Errorf("the setup would get the model's key, as %s; take that out of [workspace] env in the base's settings", name)
		}
	}
	return nil
}

// holderOf returns the name of the variable that has secret in its value, or "". entries are as in the setting env.
func holderOf(secret string, entries []string) string {
	for name, value := range config.Variables(entries, os.LookupEnv) {
		if secret != "" && strings.Contains(value, secret) {
			return name
		}
	}
	return ""
}

// jobsCredentials returns what is secret of those variables in env.
func jobsCredentials(env []string) (found []sweep.Secret) {
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); isJobsCredential(name) {
			for _, secret := range dotenv.LikelySecrets(name, value) {
				found = append(found, sweep.Secret{Name: name, Value: secret})
			}
		}
	}
	return found
}
