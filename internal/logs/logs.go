// Package logs holds the handlers of the controller's log. Each masks keys of
// well-known formats and escapes unseen characters. Masking a workspace's own
// secrets is for the caller, which knows them.
package logs

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/internal/visible"
)

// LevelNotice is for what the person may want to act on.
const LevelNotice = slog.LevelInfo + 2

const (
	errorKey = "error"
	asideKey = "aside"
	// mostBytes is the size of one value. A stack trace fits.
	mostBytes = 16 << 10
)

// Aside is text that another program wrote. It is shown to a person who
// watches, and is left out of the formats that are made to be kept.
func Aside(text string) slog.Attr { return slog.String(asideKey, text) }

// Failure logs err, if there is one, for work that has no caller to tell.
func Failure(err error, message string, args ...any) {
	if err != nil {
		slog.Error(message, append(args, errorKey, err)...)
	}
}

// Text returns a handler that writes a line of key=value pairs for each record.
func Text(to io.Writer, least slog.Level) slog.Handler {
	return scoped{slog.NewTextHandler(to, &slog.HandlerOptions{Level: least, ReplaceAttr: forKeeping})}
}

// JSON returns a handler that writes JSON Lines.
func JSON(to io.Writer, least slog.Level) slog.Handler {
	return scoped{slog.NewJSONHandler(to, &slog.HandlerOptions{Level: least, ReplaceAttr: forKeeping})}
}

func forKeeping(_ []string, a slog.Attr) slog.Attr {
	switch level, isLevel := a.Value.Any().(slog.Level); {
	case a.Key == asideKey:
		return slog.Attr{}
	case isLevel && level == LevelNotice:
		return slog.String(a.Key, "NOTICE")
	case a.Value.Kind() == slog.KindString, a.Value.Kind() == slog.KindAny:
		return slog.String(a.Key, clean(a.Value.String()))
	}
	return a
}

// clean masks before it cuts, since half a key would pass the mask.
func clean(text string) string {
	if text = mask.Keys().Text(text); len(text) > mostBytes {
		text = text[:mostBytes] + "…"
	}
	return visible.Text(text)
}

// Plain returns a handler that gives say each record as words for a person.
func Plain(say func(string), least slog.Level) slog.Handler {
	return scoped{plain{say: say, least: least}}
}

type plain struct {
	say   func(string)
	least slog.Level
	attrs []slog.Attr
}

func (p plain) Enabled(_ context.Context, level slog.Level) bool { return level >= p.least }
func (p plain) WithGroup(string) slog.Handler                    { return p }

func (p plain) WithAttrs(attrs []slog.Attr) slog.Handler {
	p.attrs = append(attrs, p.attrs...)
	return p
}

func (p plain) Handle(_ context.Context, r slog.Record) error {
	text, fields := r.Message, []string(nil)
	r = r.Clone()
	r.AddAttrs(p.attrs...)
	for a := range r.Attrs {
		switch value := a.Value.Resolve().String(); {
		case value == "":
		case a.Key == errorKey, a.Key == asideKey:
			text += ": " + value
		case r.Level != LevelNotice: // whose words say it all
			fields = append(fields, a.Key+" "+value)
		}
	}
	if fields != nil {
		text += " (" + strings.Join(fields, ", ") + ")"
	}
	p.say(clean(text))
	return nil
}
