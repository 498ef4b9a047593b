package ci

import (
	"fmt"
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

// vetSettings is keepJobsOwnOut for the base's, which may also name such a variable as a secret's source.
func vetSettings(settings *config.Settings) error {
	variables := slices.Concat(settings.Env, settings.Workspace.Env)
	for _, secret := range settings.Secrets {
		if secret.Host == "" && !secret.Ask {
			variables = append(variables, secret.Variable)
		}
	}
	if err := keepJobsOwnOut(variables, nil); err != nil {
		return fmt.Errorf("in the base's settings, %w", err)
	}
	return nil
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
