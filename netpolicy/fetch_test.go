package netpolicy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestFetch(t *testing.T) {
	r := newRig(t)
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusTemporaryRedirect)
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(gzipped(strings.Repeat("a", 1<<20)))
		case "/slow":
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // A return would answer a client that is still closing.
		default:
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, r.Method, string(body), r.Header["Authorization"], r.Header.Get("Authorization") == rigValue)
		}
	}
	a := r.web("a.test", 443, handler)
	r.web("b.test", 443, handler)
	r.lend("a.test")
	fetch := func(f FetchRequest) (*FetchReply, error) {
		f.Header = http.Header{"authorization": {rigPlaceholder}}
		return r.session.Fetch(t.Context(), f)
	}
	for url, want := range map[string]string{"https://A.test/to?/x": "GET[" + rigPlaceholder + "] true", "https://a.test/to?https://b.test/": "GET[] false"} {
		if got, err := fetch(FetchRequest{URL: url}); err != nil || string(got.Body) != want || strings.Contains(got.URL, "/to") {
			t.Errorf("%s: %+v, %v", url, got, err)
		}
	}
	for url, want := range map[string]error{
		"https://a.test/to?https://c.test/": fault.Refused, "https://a.test/to?file:///x": fault.Invalid, "ftp://a.test/": fault.Invalid,
		"https://a.test:0/": fault.Invalid, "https://a.test/loop": fault.Unavailable, "https://a.test/?" + rigCanary: errTripped,
	} {
		if _, err := fetch(FetchRequest{URL: url}); !errors.Is(err, want) {
			t.Errorf("%s: %v", url, err)
		}
	}
	if got, err := fetch(FetchRequest{URL: "https://a.test/bomb", MaxBytes: 3}); err != nil || string(got.Body) != "aaa" || !got.Truncated {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := fetch(FetchRequest{URL: "https://a.test/slow", Timeout: 50 * time.Millisecond}); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
	post := FetchRequest{Method: "POST", URL: "https://a.test/", Body: []byte("!")}
	if _, err := fetch(post); !errors.Is(err, fault.Refused) {
		t.Errorf("a POST with no send: %v", err)
	}
	r.grant(a.to, Send)
	if got, err := fetch(post); err != nil || !strings.HasPrefix(string(got.Body), "POST!") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFetchWaitsForTheOwnerPastItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		type key struct{}
		r.onAsk(func(ctx context.Context, _ Need) error {
			time.Sleep(time.Hour)
			return ctx.Value(key{}).(error)
		})
		no := errors.New("no")
		if _, err := r.session.Fetch(context.WithValue(t.Context(), key{}, no), FetchRequest{URL: "https://a.test/", Timeout: time.Second}); !errors.Is(err, no) {
			t.Errorf("got %v", err)
		}
	})
}
