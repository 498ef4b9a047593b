package triggers

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const webhook = "webhook = {variable = 'KEY'}"

func (f *fixture) deliver(body string, want wire.DeliveryStatus) {
	f.t.Helper()
	if receipt, err := f.Deliver(f.t.Context(), "a", signed(testKey, body), []byte(body)); err != nil || receipt.Status != want {
		f.t.Fatalf("%q gave %+v, %v; want %s", body, receipt, err, want)
	}
}

func TestNoDeliveryRunsTwiceOrIsLost(t *testing.T) {
	inBubble(t, webhook, func(t *testing.T, f *fixture) {
		f.deliver("one", wire.DeliveryAccepted)
		f.deliver("one", wire.DeliveryReplayed)
		f.deliver("two", wire.DeliveryAccepted)
		f.deliver("two", wire.DeliveryReplayed)
		if _, err := f.Deliver(t.Context(), "a", signed(testKey, "three"), []byte("three")); !errors.Is(err, fault.Busy) {
			t.Errorf("a third delivery gave %v", err)
		}
		f.wantRuns(0, 1)
		f.restart()
		f.deliver("one", wire.DeliveryReplayed)
		f.deliver("two", wire.DeliveryAccepted) // It never started.
		f.deliver("three", wire.DeliveryAccepted)
		f.pass()
		f.pass()
		f.deliver(`{"zen": "Keep it simple.", "hook_id": 1}`, wire.DeliveryPing)
		f.wantRuns(0, 3)
		if got := f.started()[2].Outside.Text; got != "three" {
			t.Errorf("the last run got %q", got)
		}

		relabelled := signed(testKey, "four")
		relabelled.Set("X-GitHub-Event", "ping")
		_, err := f.Deliver(t.Context(), "a", relabelled, []byte("four"))
		must(t, err)
		f.wantRuns(0, 4)

		f.deliver("five", wire.DeliveryAccepted)
		f.configure("schedule = '@yearly'")
		f.pass()
		f.wantRuns(0, 4)
	})
}

func TestGitHubsFormIsTakenAsItsJSON(t *testing.T) {
	inBubble(t, webhook, func(t *testing.T, f *fixture) {
		f.deliver("payload="+url.QueryEscape(`{"zen": "Keep it simple.", "hook_id": 1}`), wire.DeliveryPing)
		f.deliver("payload="+url.QueryEscape(`{"title": "a & b"}`), wire.DeliveryAccepted)
		f.wantRuns(0, 1)
		if got := f.started()[0].Outside.Text; got != `{"title": "a & b"}` {
			t.Errorf("the run got %q", got)
		}
	})
}

func TestAllBadDeliveriesLookAlike(t *testing.T) {
	inBubble(t, webhook, func(t *testing.T, f *fixture) {
		refuse := func(about, name string, header http.Header) {
			if _, err := f.Deliver(t.Context(), name, header, []byte("body")); !errors.Is(err, errUnsigned) {
				t.Errorf("%s gave %v", about, err)
			}
		}
		refuse("no signature", "a", nil)
		refuse("another key", "a", signed(testKey+"x", "body"))
		refuse("another body", "a", signed(testKey, "body\n"))
		refuse("another name", "b", signed(testKey, "body"))
		refuse("another name, and no key", "b", signed("", "body"))
		f.configure("schedule = '@yearly'")
		refuse("a schedule", "a", signed("", "body"))
		f.configure("webhook = {variable = 'SHORT'}")
		refuse("a short key", "a", signed("short", "body"))
		refuse("no key", "a", signed("", "body"))
		if unread := f.unread(); len(unread) != 1 || !strings.Contains(unread[0].Report, "fewer than 16") {
			t.Errorf("the inbox has %+v", unread)
		}
		f.wantRuns(0, 0)
	})
}

func TestASignedTextCannotBeCutAnew(t *testing.T) {
	const key = "a made-up key, decoded"
	signature := "v1," + base64.StdEncoding.EncodeToString(sign([]byte(key), "", []byte("id.1000.see.2000.this")))
	passes := func(id string, at int64, body string) bool {
		header := http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(at, 10)}, "Webhook-Signature": {signature}}
		_, ok := verify("whsec_"+base64.StdEncoding.EncodeToString([]byte(key)), header, []byte(body), time.Unix(at, 0))
		return ok
	}
	if !passes("id", 1000, "see.2000.this") || passes("id.1000.see", 2000, "this") {
		t.Error("it must pass as it was sent, and only so")
	}
}

// The signatures are the examples of GitHub's documentation, and of the Standard Webhooks libraries.
func TestPublishedSignatures(t *testing.T) {
	github := http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}
	if _, ok := verify("It's a Secret to Everybody", github, []byte("Hello, World!"), time.Now()); !ok {
		t.Error("GitHub's example was refused")
	}
	const key, sentAt = "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", 1614265330
	for late, want := range map[int64]bool{0: true, 300: true, 301: false, -301: false} {
		header := http.Header{
			"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"},
			"Webhook-Signature": {"v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
		}
		body, now := []byte(`{"test": 2432232314}`), time.Unix(sentAt+late, 0)
		if _, ok := verify(key, header, body, now); ok != want {
			t.Errorf("%d s late: got %v", late, ok)
		}
		header.Set("Webhook-Id", "another")
		if _, ok := verify(key, header, body, now); ok {
			t.Error("it passed under another id")
		}
	}
}
