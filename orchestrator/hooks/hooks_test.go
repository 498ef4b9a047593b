package hooks

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// A fixture is a runner, a project that agents write, and a folder of the person's.
type fixture struct {
	*testing.T
	Runner
	project, own string
}

func newFixture(t *testing.T) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f := &fixture{T: t, project: root + "/project", own: root + "/own"}
	f.Runner = Runner{Dir: root + "/empty", AgentsWrite: func(path string) bool {
		return pathkind.Within(path, f.project) || pathkind.Within(path, root+"/my project")
	}}
	for _, dir := range []string{f.project, f.own, f.Dir} {
		must(t, os.Mkdir(dir, 0o700))
	}
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(script string, args ...string) config.Program {
	return config.Program{Command: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func prints(text string) config.Program { return shell(`printf %s "$1"`, text) }

var aCommand = wire.HookInput{Project: "/p", Level: wire.LevelAsk, Action: wire.Action{Action: wire.ActionCommand, Command: "a && b > c"}}

func (f *fixture) pre(programs ...config.Program) (refusal, ask *wire.Reason) {
	return f.Pre(f.Context(), programs, aCommand)
}

func (f *fixture) wantPass(programs ...config.Program) {
	f.Helper()
	if refusal, ask := f.pre(programs...); refusal != nil || ask != nil {
		f.Errorf("%v: got refusal %v and ask %v, want a pass", programs, refusal, ask)
	}
}

func (f *fixture) wantRefusal(program config.Program, cause string) {
	f.Helper()
	refusal, ask := f.pre(program)
	if refusal == nil || ask != nil || refusal.Rule != "pre-hook" || refusal.Next == "" ||
		!strings.Contains(refusal.Why, cause) || !strings.Contains(refusal.Why, Name(program)) {
		f.Errorf("%.200q: got refusal %v and ask %v, want a refusal for %q", program.Command, refusal, ask, cause)
	}
}

func (f *fixture) read(name string) string {
	text, _ := os.ReadFile(f.own + "/" + name)
	return string(text)
}

func TestPreHookPasses(t *testing.T) {
	f := newFixture(t)
	for _, reply := range []string{"", " \r\n", "{}", `{"decision":"pass"}`, `{"decision": "allow", "reason": "fine"}` + "\n"} {
		f.wantPass(prints(reply))
	}
	f.wantPass(shell("echo only a warning >&2"))
}

func TestPreHookRefusesUnlessItsReplyIsClear(t *testing.T) {
	f := newFixture(t)
	for reply, cause := range map[string]string{
		`{"decision":"deny","reason":"not on \u001b[2JFridays"}`: `refuses it: not on \x1b[2JFridays`,
		`{"decision":"deny"}`:                   "refuses it",
		"ok":                                    "not one JSON object",
		"null":                                  "not one JSON object",
		"[]":                                    "not one JSON object",
		`{"decision":"pass"`:                    "not one JSON object",
		`{} {"decision":"deny"}`:                "not one JSON object",
		`{"decision":"yes"}`:                    `its decision is "yes"`,
		`{"decision":""}`:                       `its decision is ""`,
		`{"reason":"no"}`:                       `its decision is ""`,
		`{"decision":null}`:                     "not a string",
		`{"decision":{"decision":"pass"}}`:      "not a string",
		`{"Decision":"pass"}`:                   `the field "Decision"`,
		`{"decision":"pass","block":"yes"}`:     `the field "block"`,
		`{"decision":"deny","decision":"pass"}`: "twice",
		`{"decision":"pass","reason":"` + strings.Repeat("é", maxFieldLength+1) + `"}`: "over 4000 characters",
	} {
		f.wantRefusal(prints(reply), cause)
	}
}

func TestFailingPreHookRefuses(t *testing.T) {
	f := newFixture(t)
	f.wantRefusal(shell(`echo '{"decision":"pass"}'; exit 2`), "exit status 2")
	f.wantRefusal(shell(`kill -KILL $$`), "signal: killed")
	f.wantRefusal(shell(`yes ' '`), "printed more than 64 KiB")
	f.wantRefusal(config.Program{Command: []string{"no-such-hook"}}, `no program "no-such-hook"`)
	f.wantRefusal(config.Program{Command: []string{f.own + "/missing"}}, "no such file")
	f.wantRefusal(config.Program{}, "empty")
	f.wantRefusal(config.Program{Command: []string{f.script(f.own+"/bare", "exit 0")}}, "needs a first line")

	noisy := shell(`yes | head -n 100000 >&2; printf 'the \033end' >&2; exit 1`)
	f.wantRefusal(noisy, `y\nthe \x1bend`)
	if refusal, _ := f.pre(noisy); len(refusal.Why) > 3*stderrTailBytes {
		t.Errorf("the refusal has %d bytes", len(refusal.Why))
	}
}

func TestPreHooksRunInOrderForTheirActions(t *testing.T) {
	f := newFixture(t)
	logs := func(name, reply string, actions ...wire.ActionKind) config.Program {
		program := shell(`printf %s "$1" >> "$2"; printf %s "$3"`, name, f.own+"/log", reply)
		program.Actions = actions
		return program
	}
	first, second := logs("a", `{"decision":"ask","reason":"first"}`), logs("b", `{"decision":"ask","reason":"second"}`)
	refusal, ask := f.pre(first, logs("x", `{"decision":"deny"}`, wire.ActionRead), second, logs("c", `{"decision":"allow"}`, wire.ActionEdit, wire.ActionCommand))
	if refusal != nil || ask == nil || ask.Rule != "pre-hook" || !strings.HasSuffix(ask.Why, "asks: first") {
		t.Errorf("got refusal %v and ask %v, want the first ask", refusal, ask)
	}
	if refusal, ask = f.pre(first, logs("d", `{"decision":"deny"}`), second); refusal == nil || ask != nil {
		t.Errorf("got refusal %v and ask %v, want the later refusal to win", refusal, ask)
	}
	if log := f.read("log"); log != "abcad" {
		t.Errorf("the hooks ran as %q", log)
	}
}

func TestHookGetsItsInputArgumentsAndEnvironment(t *testing.T) {
	f := newFixture(t)
	t.Setenv("HOOK_TEST", "kept")
	f.wantPass(shell(`cat > "$1/input"; echo "$(pwd -P) $HOOK_TEST $2" > "$1/rest"`, f.own, "$(x) *"))
	var got wire.HookInput
	must(t, json.Unmarshal([]byte(f.read("input")), &got))
	want := aCommand
	want.Phase = wire.HookPre
	if !reflect.DeepEqual(got, want) || !strings.Contains(f.read("input"), aCommand.Command) {
		t.Errorf("the input was %s", f.read("input"))
	}
	if rest := f.read("rest"); rest != f.Dir+" kept $(x) *\n" {
		t.Errorf("the folder, variable and argument were %q", rest)
	}
}

func TestPostHooksOnlyLeaveNotes(t *testing.T) {
	f := newFixture(t)
	skipped := prints(`{"message":"never"}`)
	skipped.Actions = []wire.ActionKind{wire.ActionWrite}
	notes := f.Post(t.Context(), []config.Program{
		shell("echo broken >&2; exit 3"), prints(""), prints("{}"), skipped, prints(`{"decision":"deny"}`),
		shell(`grep -q '"phase":"post"' && echo '{"message":"run the linter"}'`),
	}, aCommand)
	want := []string{"exit status 3; its standard error ends: broken", `the field "decision"`, "says: run the linter"}
	if len(notes) != len(want) {
		t.Fatalf("the notes are %q", notes)
	}
	for i, note := range notes {
		if !strings.Contains(note, want[i]) {
			t.Errorf("note %d is %q, want %q in it", i, note, want[i])
		}
	}
}

func TestNameLeavesOutArguments(t *testing.T) {
	for want, command := range map[string][]string{
		`"check"`:            {"/opt/check", "--token", "made-up"},
		`"python3 check.py"`: {"python3", "/opt/check.py", "/made-up"},
	} {
		if got := Name(config.Program{Command: command}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkPreHook(b *testing.B) {
	runner := Runner{Dir: b.TempDir(), AgentsWrite: func(string) bool { return false }}
	for b.Loop() {
		if refusal, _ := runner.Pre(b.Context(), []config.Program{{Command: []string{"true"}}}, aCommand); refusal != nil {
			b.Fatal(refusal)
		}
	}
}
