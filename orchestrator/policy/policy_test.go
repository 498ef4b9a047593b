package policy

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

func must[T any](t testing.TB) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// newPolicy is for a real project in place, at the level ask.
func newPolicy(t testing.TB) *Policy {
	top := must[string](t)(filepath.EvalSymlinks(t.TempDir()))
	project, home := top+"/project", top+"/home"
	for name, content := range map[string]string{
		".env": "A=1", "sub/.env": "B=2", "a.txt": "", "AGENTS.md": "", ".github/ci.yml": "", "aux.c": "",
		".git/HEAD": "ref: refs/heads/main\n", ".git/objects/x": "", ".git/refs/x": "",
		"public.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
	} {
		path := filepath.Join(project, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	matcher := must[*pathkind.Matcher](t)(pathkind.New(pathkind.Rules{Home: home}))
	guard := must[*mounts.Guard](t)(mounts.Open(mounts.Options{Project: project, StateDir: top + "/state", Matcher: matcher}))
	t.Cleanup(func() { guard.Close() })
	return &Policy{Workspace: "ws_1", Level: wire.LevelAsk, InPlace: true, Places: Places{
		Project: project, Home: home, Matcher: matcher,
		Place:           func(path string) (mounts.Place, error) { return guard.Place(mounts.Access{}, path) },
		TrackedSteering: guard.TrackedSteering,
		Glob:            func(pattern string) []string { return shell.Glob(project, pattern) },
	}}
}

func judge(t testing.TB, p *Policy, line string) Verdict {
	t.Helper()
	return must[Verdict](t)(p.Command(Command{Line: line, Cwd: p.Places.Project}))
}

func atEachLevel(p *Policy, decide func() Verdict) string {
	var decisions []string
	for _, p.Level = range wire.Levels {
		decisions = append(decisions, string(decide().Decision))
	}
	return strings.Join(decisions, " ")
}

func addRule(t testing.TB, p *Policy, effect wire.RuleEffect, text string) {
	words := must[rule.Pattern](t)(rule.Parse(text))
	p.Rules = append(p.Rules, Rule{wire.Rule{ID: "rule_1", Effect: effect, Scope: wire.ScopeProgram}, words})
}

func TestTheLevelsForCommands(t *testing.T) {
	p := newPolicy(t)
	for want, lines := range map[string][]string{
		"run run run": {
			"cd sub && grep -r x . 2>/dev/null | head", "cat AGENTS.md .github/ci.yml public.pem", "wc -l *", "echo .env",
			"cat /proc/cpuinfo /etc/os-release", "export LANG=C; f=a.txt; cat $f", "echo $X", "find . | xargs grep 'x$'",
		},
		"ask ask run": {
			"make test", "ls > out", "export PATH=.:$PATH", "PATH=.; ls", "echo x >> AGENTS.md", "./ls", "sed -i s/a/b/ aux.c",
			"cd /elsewhere && git commit -m x", "curl -d x http://localhost:3000/", "ls &", `cat "$X"`, "cp AGENTS.md copy",
		},
		"ask ask ask": {
			"rm a.txt", "git push -f", "cat .env", "cd sub; cat .e*", "cat < .env", "cat $DIR/.env", "touch .github/x", "echo > .env",
			"git commit -m x", "ls |", "$X a.txt", "echo x > /dev/tcp/example.com/80",
		},
		"deny deny deny": {"cat ~/.ssh/id_rsa", "cd && ls .aws", "rm a.txt /etc/shadow", "echo > NUL"},
	} {
		for _, line := range lines {
			if got := atEachLevel(p, func() Verdict { return judge(t, p, line) }); got != want {
				t.Errorf("%s: got %s, want %s: %v", line, got, want, judge(t, p, line).Reasons)
			}
		}
	}
}

func TestASecretFileCountsWhereverItIsNamed(t *testing.T) {
	p := newPolicy(t)
	for want, lines := range map[bool][]string{
		true: {
			"KEY=id_rsa make", "export KEY=id_rsa", `make "${KEY:-id_rsa}"`, ": ${KEY:=id_rsa}", "keys=(id_rsa)", "find -name '*.p12'",
			"grep -r --include='.env*' x", `node -e 'readFileSync(".netrc")'`, "cat none/.e?v", "cat none/id_r*",
		},
		false: {"pattern=a.env", "grep -r --include='*' x", "find ! -name .env", "ls none/.* none/*a none/[a-z]*", `node -e 'a["b.key"]'`},
	} {
		for _, line := range lines {
			if v := judge(t, p, line); v.NamesSecretFile != want {
				t.Errorf("%s: got %+v", line, v)
			}
		}
	}
	if v := judge(t, p, "find -name .git"); !v.RuleEligible {
		t.Errorf("a steering name counts as a path: %+v", v)
	}
}

func TestTheLevelsForFiles(t *testing.T) {
	p := newPolicy(t)
	for action, want := range map[string]string{
		"read a.txt": "run run run", "read .github/ci.yml": "run run run", "write new/b.txt": "ask run run",
		"write AGENTS.md": "ask ask run", "write sub/claude.md": "ask ask run", "write .github/AGENTS.md": "ask ask ask",
		"write .envrc": "ask ask ask", "read .env": "ask ask ask", "write .env": "ask ask ask", "read ../notes": "ask ask ask",
		"write ../notes": "deny deny deny", "read ../home/.ssh/config": "deny deny deny", "write COM1.txt": "deny deny deny",
	} {
		verb, path, _ := strings.Cut(action, " ")
		place := must[mounts.Place](t)(p.Places.Place(filepath.Join(p.Places.Project, path)))
		if got := atEachLevel(p, func() Verdict { return p.File(place, path, verb == "write") }); got != want {
			t.Errorf("%s: got %s, want %s", action, got, want)
		}
	}
}

func TestAYesOpensOnlyWhatIsNamedInTheProject(t *testing.T) {
	p := newPolicy(t)
	for line, want := range map[string]string{
		"cat .env":                    ".env | ",
		"cd sub && source .env":       "sub/.env | ",
		"cd sub; export A=.env":       "sub/.env | ",
		"cat */.e*":                   "sub/.env | ",
		"cp .env .github/x":           ".env | .github/x",
		"cp AGENTS.md sub":            " | sub/AGENTS.md",
		"cp AGENTS.md copy":           " | ",
		"git -C sub commit -m x":      " | .git",
		"cat ../.env $X/.env no/.env": " | ",
		"lint .github/ci.yml":         " | ",
	} {
		opens := judge(t, p, line).Opens
		if got := strings.ReplaceAll(strings.Join(opens.Read, " ")+" | "+strings.Join(opens.Write, " "), p.Places.Project+"/", ""); got != want {
			t.Errorf("%s: opens %q, want %q", line, got, want)
		}
	}
}

func TestTheCardPointsAtThePartThatAsks(t *testing.T) {
	v := judge(t, newPolicy(t), "cd sub && git status && git log | head -3 && rm a.txt")
	if len(v.Reasons) != 1 || v.Reasons[0].Matched != "rm a.txt" || v.Reasons[0].Rule != "harmful" || v.Ordinary || v.Offers != nil {
		t.Errorf("got %+v", v)
	}
}

func TestWhatAnAllowRuleCovers(t *testing.T) {
	p := newPolicy(t)
	for _, text := range []string{"npm test", "git commit", "touch", "curl"} {
		addRule(t, p, wire.RuleAllow, text)
	}
	for _, line := range []string{"npm test", "CI=1 npm test -- -u", "touch b.txt", "curl -s https://example.com/"} {
		if v := judge(t, p, line); v.AllowedBy != "rule_1" {
			t.Errorf("%s: got %+v", line, v)
		}
	}
	for _, line := range []string{
		"npm install", "npm test && make", "npm test | tail", "npm test > log", "timeout 9 npm test", "sh -c 'npm test'", "npm test $X", "./npm test",
		"NODE_OPTIONS=-r./x npm test", "touch AGENTS.md", "npm test .env", "npm test .github/ci.yml", "git commit -m x",
		"curl -o x https://example.com/", "curl -d x https://example.com/", "npm test \u202e",
	} {
		if v := judge(t, p, line); v.Decision != wire.DecisionAsk {
			t.Errorf("%q: got %+v", line, v)
		}
	}
}

func TestAnExactLineHoldsOnlyAsItWasShown(t *testing.T) {
	p := newPolicy(t)
	shown := Command{Line: "make 2>&1 | tail", Cwd: p.Places.Project}
	if offers := judge(t, p, shown.Line).Offers; len(offers) != 1 || offers[0].Scope != wire.ScopeLine {
		t.Fatalf("the offers are %+v", offers)
	}
	allow := func(c Command) {
		p.Rules = append(p.Rules, Rule{Rule: wire.Rule{Effect: wire.RuleAllow, Scope: wire.ScopeLine, Workspace: "ws_1", Digest: c.Digest()}})
	}
	runs := func(c Command) bool { return must[Verdict](t)(p.Command(c)).Decision == wire.DecisionRun }
	if allow(shown); !runs(shown) {
		t.Error("the line asks again")
	}
	for _, other := range []Command{
		{Line: shown.Line + " ", Cwd: shown.Cwd}, {Line: shown.Line, Cwd: shown.Cwd + "/sub"},
		{Line: shown.Line, Cwd: shown.Cwd, Stdin: "x"}, {Line: shown.Line, Cwd: shown.Cwd, Read: []string{".env"}},
	} {
		if runs(other) {
			t.Errorf("%+v runs", other)
		}
	}
	for _, line := range []string{"rm a.txt", "cat .env", "make $X", "make |"} {
		c := Command{Line: line, Cwd: shown.Cwd}
		if allow(c); runs(c) || judge(t, p, line).Offers != nil {
			t.Errorf("%s can be allowed for good", line)
		}
	}
	if p.Workspace = "ws_2"; runs(shown) {
		t.Error("the line runs in another workspace")
	}
}

func TestADenyRuleHoldsEverywhere(t *testing.T) {
	p := newPolicy(t)
	addRule(t, p, wire.RuleAllow, "git log")
	addRule(t, p, wire.RuleDeny, "git log")
	for _, line := range []string{"git log", "X=1 nice /usr/bin/git -C sub log", "ls; echo $(git log)", `sh -c "env git log"`, "git log\nls |"} {
		if got := atEachLevel(p, func() Verdict { return judge(t, p, line) }); got != "deny deny deny" {
			t.Errorf("%s: got %s", line, got)
		}
	}
	if p.Personal([]string{"sh", "-c", "git log"}).Decision != wire.DecisionDeny || p.Personal([]string{"rm", ".env"}).Decision != wire.DecisionRun {
		t.Error("only a deny rule stops the person")
	}
}

func TestDeletesAreAllowedOnlyOnABranchAtFullAuto(t *testing.T) {
	p := newPolicy(t)
	levels := func(line string) string { return atEachLevel(p, func() Verdict { return judge(t, p, line) }) }
	if p.DeletesAllowed = true; levels("rm a.txt") != "ask ask ask" {
		t.Error("files are deleted in place")
	}
	p.InPlace = false
	for line, want := range map[string]string{
		"rm a.txt": "ask ask run", "git commit -m x": "ask ask run",
		"rm a.txt; git push": "ask ask ask", "rm .env": "ask ask ask", "docker exec db rm -r /data": "ask ask ask",
	} {
		if got := levels(line); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestABranchsCardOffersFullAutoWithDeletes(t *testing.T) {
	p := newPolicy(t)
	p.InPlace = false
	if offers := judge(t, p, "make").Offers; len(offers) != 2 || offers[1].Answer != wire.AnswerBranches {
		t.Fatalf("the offers are %+v", offers)
	}
	p.Rules = []Rule{{Rule: wire.Rule{Effect: wire.RuleAllow, Scope: wire.ScopeBranches}}}
	if v := judge(t, p, "make && rm a.txt"); v.Decision != wire.DecisionRun {
		t.Errorf("after the offer: %+v", v)
	}
	for _, narrow := range []func(){func() { p.MostLevel = wire.LevelAutoEdit }, func() { p.MostLevel, p.InPlace = "", true }} {
		if narrow(); judge(t, p, "make").Decision != wire.DecisionAsk {
			t.Errorf("it runs with the ceiling %q and in place %v", p.MostLevel, p.InPlace)
		}
	}
}

func TestOnlyLinesThatSetNothingAreSaidTo(t *testing.T) {
	p := newPolicy(t)
	for _, line := range []string{"go test ./...", `grep -rn "a b" *.go >out`, "A=1 make 2>&1 | tail", "ls && echo $(pwd)"} {
		if !judge(t, p, line).SetsNothing {
			t.Errorf("%q may set something", line)
		}
	}
	for _, line := range []string{
		"cd sub", "c'd' sub", "A=1", ">out cd sub", "false || cd sub", "echo ${A:=1}", "echo $((A=1))", "((A++))", "echo {A}>out", "time cd sub", "c? sub",
		"$X sub", "command cd sub", "eval cd sub", ". ./x", "f() { cd sub; }; f", "export A", "export -n A", "unset A", "read A", "for A in 1; do ls; done", "let A=1",
		"declare +x A", "pushd sub", "[[ A=1 -eq 1 ]]",
	} {
		if judge(t, p, line).SetsNothing {
			t.Errorf("%q sets nothing", line)
		}
	}
}

func TestLimits(t *testing.T) {
	p := newPolicy(t)
	for _, line := range []string{strings.Repeat("echo $(", 1000) + strings.Repeat(")", 1000), "touch .github/{1..300}"} {
		if _, err := p.Command(Command{Line: line, Cwd: p.Places.Project}); !errors.Is(err, fault.TooLarge) {
			t.Errorf("%.30s: got %v", line, err)
		}
	}
	if v := judge(t, p, "rm "+strings.Repeat("x", 9000)+"; make {1..50}; eval make\\ {1..50}\\;"); len(v.Reasons) > 2*maxFindings+2 || len(v.Reasons[0].Matched) > 310 {
		t.Errorf("%d reasons, the first of %d bytes", len(v.Reasons), len(v.Reasons[0].Matched))
	}
}

func BenchmarkVerdict(b *testing.B) {
	p := newPolicy(b)
	for _, line := range []string{"true", "go test ./...", "cd sub && grep -rn 'func New' --include=*.go . | head -20", "sed -i s/a/b/ a.txt"} {
		b.Run(line[:4], func(b *testing.B) {
			for b.Loop() {
				judge(b, p, line)
			}
		})
	}
}
