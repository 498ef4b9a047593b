package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

// addSettingsRoutes adds those that decide what others may do, which are all the person's.
func (s *server) addSettingsRoutes() {
	o := s.orchestrator
	handle(s, person, "GET /v1/rules", "list-rules", "List the rules that apply in a project",
		func(_ context.Context, in *projectQuery) (wire.Page[wire.Rule], error) {
			return onePage(o.Rules(in.Project))
		})
	handle(s, person, "POST /v1/rules", "add-rule", "Allow or deny a program and subcommand in a project", fromBody(o.AddRule))
	handleDelete(s, person, "DELETE /v1/rules/{id}", "remove-rule", "Remove a rule",
		func(_ context.Context, id string) error { return o.RemoveRule(id) })
	handle(s, person, "POST /v1/explanations", "explain", "Say what would happen to a shell line, and run nothing", fromBody(o.Explain))

	handle(s, person, "GET /v1/keys", "list-keys", "List the keys, without their values",
		func(context.Context, *noInput) (wire.Page[wire.Key], error) { return onePage(o.Keys()) })
	handle(s, person, "POST /v1/keys", "create-key", "Make a key that can do less than the page key", fromBody(o.CreateKey))
	handle(s, person, "DELETE /v1/keys/{id}", "revoke-key", "Revoke a key, by its id or its name",
		func(_ context.Context, in *byID) (wire.Key, error) { return o.RevokeKey(in.ID) })

	handle(s, person, "GET /v1/settings", "get-settings", "Describe a project's settings file",
		func(_ context.Context, in *projectQuery) (wire.ProjectSettings, error) {
			return o.ProjectSettings(in.Project)
		})
	handle(s, person, "POST /v1/settings", "init-settings", "Propose settings for a project, or write them", fromBody(o.Init))
	handle(s, person, "POST /v1/settings/trust", "trust-settings", "Trust a project's settings, or take that back", fromBody(o.Trust))
}
