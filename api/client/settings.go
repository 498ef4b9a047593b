package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// These decide what others may do, so all of them need the page key.

// Rules returns those that apply in a project.
func (c *Client) Rules(ctx context.Context, project string) ([]wire.Rule, error) {
	return items[wire.Rule](ctx, c, inProject("/v1/rules", project))
}

// AddRule allows or denies a program and subcommand in a project.
func (c *Client) AddRule(ctx context.Context, rule wire.NewRule) (wire.Rule, error) {
	return call[wire.Rule](ctx, c, http.MethodPost, "/v1/rules", rule)
}

// RemoveRule removes one that was made by AddRule or by a card's answer.
func (c *Client) RemoveRule(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, "/v1/rules/"+url.PathEscape(id), nil)
	return err
}

// Explain says what would happen to an agent's shell line. It runs nothing.
func (c *Client) Explain(ctx context.Context, request wire.NewExplanation) (wire.Explanation, error) {
	return call[wire.Explanation](ctx, c, http.MethodPost, "/v1/explanations", request)
}

// CreateKey makes a key. Only this reply holds its value.
func (c *Client) CreateKey(ctx context.Context, key wire.NewKey) (wire.Key, error) {
	return call[wire.Key](ctx, c, http.MethodPost, "/v1/keys", key)
}

// Keys returns the keys, without their values.
func (c *Client) Keys(ctx context.Context) ([]wire.Key, error) {
	return items[wire.Key](ctx, c, "/v1/keys")
}

// RevokeKey ends a key for good.
func (c *Client) RevokeKey(ctx context.Context, idOrName string) (wire.Key, error) {
	return call[wire.Key](ctx, c, http.MethodDelete, "/v1/keys/"+url.PathEscape(idOrName), nil)
}

// ProjectSettings describes a project's settings file.
func (c *Client) ProjectSettings(ctx context.Context, project string) (wire.ProjectSettings, error) {
	return call[wire.ProjectSettings](ctx, c, http.MethodGet, inProject("/v1/settings", project), nil)
}

// Init proposes settings for a project, or writes them.
func (c *Client) Init(ctx context.Context, request wire.NewSettings) (wire.ProjectSettings, error) {
	return call[wire.ProjectSettings](ctx, c, http.MethodPost, "/v1/settings", request)
}

// Trust trusts a project's settings, or takes that back.
func (c *Client) Trust(ctx context.Context, decision wire.TrustDecision) (wire.ProjectSettings, error) {
	return call[wire.ProjectSettings](ctx, c, http.MethodPost, "/v1/settings/trust", decision)
}
