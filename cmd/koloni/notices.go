package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/logs"
)

// logEvent logs what happens, by its ids. An event's text is left out, as it may hold output.
func logEvent(url string, event wire.Event) {
	level, text, aside := describeEvent(url, event)
	if !slog.Default().Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("event", string(event.Type)), slog.String("project", event.Project), slog.String("workspace", event.Workspace),
		slog.String("turn", event.Turn), slog.String("command", event.Command), slog.String("action", string(event.Action)), slog.String("status", string(event.Status)),
		slog.String("card", event.Card), slog.String("card_kind", string(event.CardKind)), slog.String("card_state", string(event.CardState)),
		slog.String("trigger", event.Trigger), logs.Aside(aside),
	}
	if event.ExitCode != nil {
		attrs = append(attrs, slog.Int("exit_code", *event.ExitCode), slog.Float64("duration_ms", event.DurationMS))
	}
	slog.LogAttrs(context.Background(), level, text, slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.String() == "" })...)
}

// describeEvent has words for the events that the person may have to act on.
func describeEvent(url string, event wire.Event) (_ slog.Level, text, aside string) {
	if event.Type == wire.EventApproverFailed {
		return logs.LevelNotice, approverFailed(event), clip(event.Text, 300)
	} else if event.Type != wire.EventCardRaised {
		return slog.LevelInfo, strings.ReplaceAll(string(event.Type), ".", " "), ""
	}
	id, link := shortID(event.Card), wire.CardLink(url, event.Card)
	switch read := fmt.Sprintf("notice %s (read it at %s or with koloni cards %[1]s): ", id, link); {
	case event.Trigger != "":
		return logs.LevelNotice, read + "the trigger " + clip(event.Text, 200), ""
	case event.CardKind == wire.CardNotice:
		return logs.LevelNotice, read + "an agent was given text that seems to give it orders", "in " + clip(event.Text, 60)
	}
	return logs.LevelNotice, fmt.Sprintf("card %s waits (answer at %s or in koloni watch, or read it with koloni cards %[1]s)", id, link), clip(event.Text, 60)
}

// notice returns one line about an approver that failed.
func notice(event wire.Event) string { return approverFailed(event) + ": " + clip(event.Text, 300) }

func approverFailed(event wire.Event) string {
	return fmt.Sprintf("an approver failed on card %s (answer with koloni approve %[1]s, or koloni deny %[1]s)", shortID(event.Card))
}

// isAlert is true of an event that says that a secret may be at risk. koloni up hears of these through its log.
func isAlert(event wire.Event) bool {
	return event.Type == wire.EventCanaryTripped || event.Type == wire.EventSecretCopied
}

func alert(event wire.Event) string {
	return fmt.Sprintf("%s in %s: %s", event.Type, clip(event.Project, 200), clip(event.Text, 600))
}
