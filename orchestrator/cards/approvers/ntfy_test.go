package approvers

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A post is a message in the form that ntfy's docs give.
type post struct {
	Event      string `json:"event"`
	Time       int64  `json:"time"`
	Topic      string `json:"topic"`
	SequenceID string `json:"sequence_id,omitempty"`
	Title      string `json:"title,omitempty"`
	Priority   int    `json:"priority,omitempty"`
	Message    string `json:"message,omitempty"`
	Actions    []struct {
		Action, Label, Method, URL, Body string
	} `json:"actions,omitempty"`
}

// A mockNtfy is a server on which all but posting an answer takes the token.
// Its clock is far from the real one, and ticks with each message.
type mockNtfy struct {
	*httptest.Server

	sync.Mutex
	posts    []post
	raw      string         // every notification as it was sent
	requests map[string]int // by method, with the token
	statuses map[string]int // by method, to fail with
	streams  int            // those that are open
	// Streams up to these numbers have been dropped, or get nothing more.
	dropped, stalled int
}

func newMockNtfy(t *testing.T) *mockNtfy {
	m := &mockNtfy{requests: map[string]int{}, statuses: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", m.guarded(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p := post{Event: "message"}
		if json.Unmarshal(body, &p) != nil || len(p.Message) > 4096 || len(p.Title) > 1024 || len(p.Actions) > 3 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		m.with(func() { m.raw += string(body) })
		m.add(p)
	}))
	mux.HandleFunc("POST /{topic}", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.add(post{Event: "message", Topic: r.PathValue("topic"), Message: string(body)})
	})
	mux.HandleFunc("DELETE /{topic}/{sequence}", m.guarded(func(_ http.ResponseWriter, r *http.Request) {
		m.add(post{Event: "message_delete", Topic: r.PathValue("topic"), SequenceID: r.PathValue("sequence")})
	}))
	mux.HandleFunc("GET /{topic}/json", m.guarded(m.stream))
	m.Server = httptest.NewServer(mux)
	t.Cleanup(m.Close)
	return m
}

func (m *mockNtfy) with(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
}

func (m *mockNtfy) until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventually(t, what, func() (held bool) {
		m.with(func() { held = holds() })
		return held
	})
}

func (m *mockNtfy) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var status int
		m.with(func() {
			m.requests[r.Method]++
			status = m.statuses[r.Method]
		})
		if r.Header.Get("Authorization") != "Bearer "+madeUpKey {
			status = http.StatusForbidden
		}
		if status != 0 {
			w.WriteHeader(status)
			return
		}
		next(w, r)
	}
}

func (m *mockNtfy) add(p post) {
	m.with(func() {
		p.Time = int64(len(m.posts))
		m.posts = append(m.posts, p)
	})
}

func (m *mockNtfy) stream(w http.ResponseWriter, r *http.Request) {
	var number, next int
	m.with(func() { number, next, m.streams = m.requests[http.MethodGet], len(m.posts), m.streams+1 })
	defer m.with(func() { m.streams-- })
	fmt.Fprintf(w, `{"event":"open","time":%d}`+"\n"+`{"event":"keepalive"}`+"\n", next)
	if since, err := strconv.Atoi(r.FormValue("since")); err == nil {
		next = since
	}
	for dropped := false; !dropped && r.Context().Err() == nil; time.Sleep(time.Millisecond) {
		var fresh []post
		m.with(func() {
			if dropped = number <= m.dropped; !dropped && number > m.stalled {
				fresh, next = m.posts[next:], len(m.posts)
			}
		})
		for _, p := range fresh {
			if p.Topic == r.PathValue("topic") {
				_, _ = w.Write(encode(p))
			}
		}
		_ = http.NewResponseController(w).Flush()
	}
}

// showing returns the notifications that have not been withdrawn. The caller holds the lock.
func (m *mockNtfy) showing() (shown []post) {
	for _, p := range m.posts {
		if p.Topic == madeUpTopic {
			shown = slices.DeleteFunc(shown, func(old post) bool { return old.SequenceID == p.SequenceID })
			if p.Event == "message" {
				shown = append(shown, p)
			}
		}
	}
	return shown
}

// shows waits for the notification with this text.
func (m *mockNtfy) shows(t *testing.T, text string) (found post) {
	t.Helper()
	m.until(t, "a notification of "+text, func() bool {
		for _, found = range m.showing() {
			if strings.Contains(found.Message, text) {
				return true
			}
		}
		return false
	})
	return found
}

// tap does what a phone does for a button.
func (p post) tap(t *testing.T, label string) {
	t.Helper()
	for _, button := range p.Actions {
		if button.Label != label || button.Action != "http" {
			continue
		}
		request, err := http.NewRequestWithContext(t.Context(), button.Method, button.URL, strings.NewReader(button.Body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		return
	}
	t.Fatalf("there is no %s button in %+v", label, p)
}
