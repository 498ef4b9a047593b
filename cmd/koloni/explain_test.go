package main

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestExplainOneLine(t *testing.T) {
	f := newFixture(t)
	f.write("sub/.env", "MADE_UP=1\n")
	text, _ := f.koloni(0, "explain", "--", "ls && touch ran && rm 'a\x1b'")
	wantInOrder(t, text, "ask", "harmful", `rm 'a\x1b'`)
	if _, err := os.Stat(f.project + "/ran"); err == nil {
		t.Error("it ran")
	}
	text, _ = f.koloni(0, "explain", "--level", "full-auto", "--json", "--", "touch new")
	wantInOrder(t, text, `{"decision":"run","read_only":false,"rule_eligible":true,"harmful":false,"names_secret_file":false,"reasons":["`)

	inSub := f.command("explain", "--project", f.project, "--", "cat .env")
	inSub.Dir += "/sub"
	text, _ = f.finish(0, inSub)
	wantInOrder(t, text, "names a secret file", "sub/.env")
	for _, dir := range []string{"/", os.Getenv("HOME")} {
		unfit := f.command("explain", "--", "ls")
		unfit.Dir = dir
		text, _ = f.finish(0, unfit)
		wantInOrder(t, text, "run")
	}
	_, said := f.koloni(wire.ExitFailed, "explain", "--level", "auto", "--", "ls")
	wantInOrder(t, said, "auto-edit")
	_, said = f.koloni(wire.ExitFailed, "explain", "--", "rm", "x")
	wantInOrder(t, said, "in quotes")
}

func TestExplainAnswersEveryLine(t *testing.T) {
	f := newFixture(t)
	line := func(command string) string { return `{"command": "` + command + `"}` + "\n" }
	for _, c := range []struct {
		input  string
		status int
		want   []string // a decision, and part of a reason
	}{
		{"\ufeff" + `{"command": "ls", "other": 1}` + "\r\n\r\n  \n" + `{"command": "rm x"}`, 0, []string{"run ", "ask delete"}},
		{line("echo "+strings.Repeat("x", wire.MaxCommandBytes)) + line(strings.Repeat("$(", 5000)+"ls"+strings.Repeat(")", 5000)) + line("") + line("ls"), 0, []string{"deny limit", "deny ", "deny empty", "run "}},
		{line(strings.Repeat("x", wire.MaxRequestBytes+100_000)) + line("ls"), 0, []string{"deny limit", "run "}},
		{"\nls\n{}\n" + `{"command": 1}` + "\nnull\n" + line("ls"), wire.ExitFailed, []string{"deny line 2", "deny line 3", "deny line 4", "deny line 5", "run "}},
	} {
		cmd := f.command("explain", "--json")
		cmd.Stdin = strings.NewReader(c.input)
		output, _ := f.finish(c.status, cmd)
		lines := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
		if len(lines) != len(c.want) {
			t.Fatalf("%.100q gave %.1000s", c.input, output)
		}
		for i, want := range c.want {
			var got wire.Explanation
			must(t, json.Unmarshal([]byte(lines[i]), &got))
			if decision, reason, _ := strings.Cut(want, " "); string(got.Decision) != decision || !strings.Contains(got.Reasons[0], reason) {
				t.Errorf("want %q, got %.500s", want, lines[i])
			}
		}
	}
}

func TestExplainAnswersBeforeTheNextLineIsWhole(t *testing.T) {
	f := newFixture(t)
	cmd := f.command("explain", "--json")
	input, err := cmd.StdinPipe()
	must(t, err)
	s := f.start(cmd)
	_, err = io.WriteString(input, `{"command": "ls"}`+"\n"+`{"command":`)
	must(t, err)
	s.expect(`"run"`, "\n")
	_, err = io.WriteString(input, `"rm x"}`+"\n")
	must(t, err)
	s.expect(`"ask"`, "\n")
	input.Close()
	s.exits(0)
}
