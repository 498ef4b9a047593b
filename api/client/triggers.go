package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// RunTask runs one turn that nobody watches, then the gate. The task stops if ctx ends.
func (c *Client) RunTask(ctx context.Context, task wire.NewTask) (wire.TaskReport, error) {
	return call[wire.TaskReport](ctx, c, http.MethodPost, "/v1/tasks", task)
}

// Triggers returns those in the person's settings.
func (c *Client) Triggers(ctx context.Context) ([]wire.Trigger, error) {
	return items[wire.Trigger](ctx, c, "/v1/triggers")
}

// RunTrigger runs one now, and waits for the result. The run goes on if ctx ends.
func (c *Client) RunTrigger(ctx context.Context, name string) (wire.TriggerRun, error) {
	return call[wire.TriggerRun](ctx, c, http.MethodPost, "/v1/triggers/"+url.PathEscape(name)+"/runs", nil)
}
