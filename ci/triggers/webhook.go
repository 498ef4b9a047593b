package triggers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// leastKeyBytes keeps a key from being found by trial, which one overheard delivery allows.
const leastKeyBytes = 16

// A stranger reads these, so they say nothing of the settings.
var (
	errUnsigned = fault.Unauthorized.Errorf("no trigger of that name has a key that made this signature. Check the address, and sign the body in X-Hub-Signature-256")
	errNotNow   = fault.Unavailable.Errorf("the controller cannot take deliveries at present. Send it again later")
)

type delivery struct{ body, digest string }

// fetchKey does so once, and not for each delivery, so that no stranger can make its command run.
func (m *Manager) fetchKey(ctx context.Context, t *trigger, a *armed) {
	key, err := m.host.Secret(ctx, *a.Webhook)
	if err == nil && len(key) < leastKeyBytes {
		err = fmt.Errorf("its signing key has fewer than %d characters; make one with: openssl rand -hex 32", leastKeyBytes)
	}
	if err == nil {
		m.mu.Lock()
		a.key = key
		m.mu.Unlock()
	}
	m.setProblem(ctx, t, a, err)
}

// Deliver takes a request to a webhook, from anybody.
func (m *Manager) Deliver(ctx context.Context, name string, header http.Header, body []byte) (wire.Receipt, error) {
	t, a, key, err := m.findWebhook(ctx, name)
	if err != nil {
		return wire.Receipt{}, errNotNow
	}
	digest, isSigned := verify(key, header, body, m.now())
	if !isSigned {
		return wire.Receipt{}, errUnsigned
	}
	if body = withoutForm(body); isPing(body) {
		return wire.Receipt{Status: wire.DeliveryPing}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil || t.armed != a {
		return wire.Receipt{}, errNotNow
	}
	switch isOld, err := m.host.WasDelivered(name, digest); {
	case err != nil:
		m.log.Error("a delivery was turned away", "trigger", name, "error", err)
		return wire.Receipt{}, errNotNow
	case isOld, t.running.isFor(digest), t.waiting.isFor(digest):
		return wire.Receipt{Status: wire.DeliveryReplayed}, nil
	}
	return wire.Receipt{Status: wire.DeliveryAccepted}, m.offer(t, &run{cause: label(header), delivery: &delivery{string(body), digest}})
}

// withoutForm returns the JSON in a form, which is what GitHub sends unless it is told otherwise.
func withoutForm(body []byte) []byte {
	if encoded, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm {
		if payload, err := url.QueryUnescape(string(encoded)); err == nil && json.Valid([]byte(payload)) {
			return []byte(payload)
		}
	}
	return body
}

// isPing goes by the body. X-GitHub-Event is not signed, so whoever passed a delivery on could use it to have that dropped.
func isPing(body []byte) bool {
	var ping struct {
		Zen    string `json:"zen"`
		HookID int64  `json:"hook_id"`
	}
	return json.Unmarshal(body, &ping) == nil && ping.Zen != "" && ping.HookID != 0
}

// findWebhook returns an empty key unless name is a webhook that has one.
func (m *Manager) findWebhook(ctx context.Context, name string) (t *trigger, a *armed, key string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	err = m.refreshLocked()
	if t = m.triggers[name]; err != nil || t == nil || t.armed == nil || t.armed.Webhook == nil {
		return nil, nil, "", err
	}
	a = t.armed
	m.await(ctx, a)
	return t, a, a.key, nil
}

func (r *run) isFor(digest string) bool {
	return r != nil && r.delivery != nil && r.delivery.digest == digest
}

// label names a delivery by its id. GitHub does not sign that, so it must be plain.
func label(header http.Header) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if id := cmp.Or(header.Get("X-GitHub-Delivery"), header.Get("Webhook-Id")); id != "" && len(id) <= 64 && strings.Trim(id, plain) == "" {
		return "the delivery " + id
	}
	return "a delivery"
}
