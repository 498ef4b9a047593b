package logs

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/tokens"
)

func TestNoFormatLetsAKeyOrAControlThrough(t *testing.T) {
	key, token, sly := tokens.NewKey(), tokens.NewTurn(), "\x1b[2J\u202e\u3164\u009b\r"
	var out strings.Builder
	for name, handler := range map[string]slog.Handler{
		"plain": Plain(func(text string) { fmt.Fprintln(&out, text) }, slog.LevelInfo),
		"text":  Text(&out, slog.LevelInfo),
		"json":  JSON(&out, slog.LevelInfo),
	} {
		out.Reset()
		ctx := WithScope(t.Context(), "req_1")
		Note(ctx, "command", "cmd_0")
		Note(ctx, "command", "cmd_1")
		cut := strings.Repeat(" ", mostBytes-len(key)+1) + key
		slog.New(handler).With("with", token+sly).ErrorContext(ctx, key+sly, errorKey, errors.New(token+sly), Aside("theirs"))
		slog.New(handler).Error(cut)
		got := out.String()
		if strings.Contains(got, key[11:30]) || strings.Contains(got, token) || strings.ContainsAny(got, "\x1b\u202e\u3164\u009b\r") || strings.Contains(got, "cmd_0") {
			t.Errorf("%s let through: %.500q", name, got)
		}
		if !strings.Contains(got, "req_1") || !strings.Contains(got, "cmd_1") || strings.Contains(got, "theirs") != (name == "plain") {
			t.Errorf("%s wrote %.500q", name, got)
		}
	}
}

func TestTextCannotForgeARecord(t *testing.T) {
	const forged = "x\n{\"level\":\"ERROR\"}\nlevel=ERROR"
	var text, lines strings.Builder
	slog.New(Text(&text, LevelNotice)).Log(t.Context(), LevelNotice, forged)
	slog.New(JSON(&lines, LevelNotice)).Log(t.Context(), LevelNotice, forged)
	var record struct{ Level, Msg string }
	err := json.Unmarshal([]byte(lines.String()), &record)
	if err != nil || record.Level != "NOTICE" || record.Msg != forged || strings.Count(text.String()+lines.String(), "\n") != 2 {
		t.Errorf("%v in %q and %q", err, lines.String(), text.String())
	}
}

func TestAStalledReaderHoldsUpNoWriteAndHearsWhatItLost(t *testing.T) {
	line := strings.Repeat("x", 1023) + "\n"
	sent := 3 * backlogBytes / len(line)
	reader, stalled := io.Pipe()
	q := &Queue{To: stalled}
	q.OnLoss = func(lost int) { fmt.Fprintln(q, "lost", lost) }
	for range sent {
		fmt.Fprint(q, line)
	}
	var arrived, lost int
	for lines := bufio.NewScanner(reader); arrived+lost < sent && lines.Scan(); {
		var n int
		if _, err := fmt.Sscanf(lines.Text(), "lost %d", &n); err != nil {
			arrived++
		}
		lost += n
	}
	if arrived+lost != sent || lost < sent/4 {
		t.Errorf("of %d lines, %d arrived and %d were said to be lost", sent, arrived, lost)
	}
}
