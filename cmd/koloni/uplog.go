package main

import (
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/visible"
)

// logFlags say how a controller logs.
type logFlags struct{ format, level string }

func addLogFlags(cmd *cobra.Command) *logFlags {
	f := &logFlags{format: "plain"}
	choiceFlag(cmd, "log-format", "write standard error in this `FORMAT`", []string{"plain", "text", "json"}, func(name string) { f.format = name })
	choiceFlag(cmd, "log-level", "log nothing below `LEVEL` (default: notice if plain, else info)", []string{"debug", "info", "notice", "warn", "error"}, func(name string) { f.level = name })
	return f
}

func (f *logFlags) isPlain() bool { return f.format == "plain" }

// open makes the process's log. No record waits for standard error, so call flush at the end.
func (f *logFlags) open() (flush func()) {
	least := slog.LevelInfo
	if f.level == "notice" || f.level == "" && f.isPlain() {
		least = logs.LevelNotice
	} else if f.level != "" {
		cobra.CheckErr(least.UnmarshalText([]byte(f.level)))
	}
	queue := &logs.Queue{To: os.Stderr, OnLoss: func(lost int) {
		slog.Error(visible.Count(lost, "more message") + " came too fast to show. See what waits with koloni cards and koloni held")
	}}
	handler := logs.Plain(func(text string) { _, _ = io.WriteString(queue, message(text)) }, least)
	switch f.format {
	case "text":
		handler = logs.Text(queue, least)
	case "json":
		handler = logs.JSON(queue, least)
	}
	slog.SetDefault(slog.New(handler))
	return queue.Flush
}
