package logs

import (
	"context"
	"log/slog"
	"slices"
	"sync"
)

// A scope holds the ids of one request, as they become known.
type scope struct {
	mu  sync.Mutex
	ids []slog.Attr
}

type scopeKey struct{}

// WithScope returns a context whose records name the request, and all that Note adds.
func WithScope(ctx context.Context, request string) context.Context {
	return context.WithValue(ctx, scopeKey{}, &scope{ids: []slog.Attr{slog.String("request", request)}})
}

// Note adds an id to the scope of ctx, if it has one. Of each key, the last id counts.
func Note(ctx context.Context, key, id string) {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	if s == nil || id == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids = append(slices.DeleteFunc(s.ids, func(a slog.Attr) bool { return a.Key == key }), slog.String(key, id))
}

type scoped struct{ slog.Handler }

func (h scoped) WithAttrs(attrs []slog.Attr) slog.Handler { return scoped{h.Handler.WithAttrs(attrs)} }
func (h scoped) WithGroup(name string) slog.Handler       { return scoped{h.Handler.WithGroup(name)} }

func (h scoped) Handle(ctx context.Context, r slog.Record) error {
	if s, _ := ctx.Value(scopeKey{}).(*scope); s != nil {
		r = r.Clone()
		s.mu.Lock()
		r.AddAttrs(s.ids...)
		s.mu.Unlock()
	}
	return h.Handler.Handle(ctx, r)
}
