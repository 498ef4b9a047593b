package client

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The routes are tested against a real controller, in package api.

func TestNoProxyIsUsed(t *testing.T) {
	// Go never proxies loopback, so only the setting itself can show this.
	if New("http://127.0.0.1:1", "made-up").transport.(*http.Transport).Proxy != nil {
		t.Error("the token could go to a proxy")
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the token followed a redirect")
			return
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer stranger.Close()
	if _, err := New(stranger.URL, "made-up").Status(t.Context()); err == nil || !strings.Contains(err.Error(), "koloni status") {
		t.Errorf("got %v", err)
	}
}

func TestFindWithNoController(t *testing.T) {
	if _, err := FindIn(t.TempDir()); !errors.Is(err, ErrNoController) {
		t.Errorf("got %v", err)
	}
}
