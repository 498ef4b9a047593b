package main

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const madeUpValue = "made-up-value-4711"

// awaitCard returns the id of the newest card that waits and is as wanted.
func (f *fixture) awaitCard(wanted func(wire.Card) bool) string {
	f.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		page, err := f.person.Cards(f.t.Context(), wire.CardQuery{State: wire.CardPending})
		must(f.t, err)
		if i := slices.IndexFunc(page.Items, wanted); i >= 0 {
			return page.Items[i].ID
		}
	}
	f.t.Fatal("no such card came")
	return ""
}

func (f *fixture) raiseSecret(name string) string {
	f.t.Helper()
	go func() {
		_, _ = f.agent.RequestSecret(f.t.Context(), wire.SecretRequest{Name: name, Reason: "to publish"})
	}()
	return f.awaitCard(func(c wire.Card) bool { return c.Name == name })
}

// wantSecret checks what the agent's commands have, by its digest.
func (f *fixture) wantSecret(name, value string) {
	f.t.Helper()
	// The secret is given after the yes, and before its request ends.
	for asking := true; asking; time.Sleep(2 * time.Millisecond) {
		status, err := f.person.Status(f.t.Context())
		must(f.t, err)
		asking = slices.ContainsFunc(status.Running, func(c wire.Command) bool { return c.Action == wire.ActionSecret && strings.HasPrefix(c.Command, name) })
	}
	line := `touch made; printf %s "$` + name + `" | sha256sum # ` + name
	done := make(chan wire.Command)
	go func() {
		command, _ := f.agent.Execute(f.t.Context(), wire.NewCommand{Command: line})
		done <- command
	}()
	f.decide(f.awaitCard(func(c wire.Card) bool { return c.Command == line }), wire.AnswerAllow)
	if got := <-done; !strings.HasPrefix(got.Stdout, fmt.Sprintf("%x", sha256.Sum256([]byte(value)))) {
		f.t.Errorf("%s is not %.40q: %+v", name, value, got)
	}
}

func TestApproveTakesAValueFromAPipeOrAPrompt(t *testing.T) {
	f := newFixture(t).up()
	id := f.raiseSecret("PIPED")
	card, _ := f.koloni(0, "cards", id)
	wantInOrder(t, card, "be given a secret", "the agent's words", "│ to publish", "secret     PIPED", "by value", "asks for the value")
	_, said := f.koloni(wire.ExitFailed, "approve", id)
	wantInOrder(t, said, "no value", "still waits")
	if _, said = f.koloni(wire.ExitFailed, "approve", id, madeUpValue); strings.Contains(said, madeUpValue) {
		t.Errorf("it said %s", said)
	}
	cmd := f.command("approve", id)
	cmd.Stdin = strings.NewReader(madeUpValue + "\r\n")
	f.finish(0, cmd)
	f.wantSecret("PIPED", madeUpValue)

	id = f.raiseSecret("TYPED")
	a := f.terminal("approve", id)
	a.expect("by value", "Value of TYPED")
	a.press("half\x03")
	a.expect("\x1b[?2004l", "still waits")
	a.exits(wire.ExitFailed)

	long := madeUpPEM + strings.Repeat(madeUpValue, 1000)
	a = f.terminal("approve", id)
	a.expect("\x1b[?2004h", "Value of TYPED")
	a.press(pasteStart + strings.ReplaceAll(long, "\n", "\r\n") + pasteEnd)
	a.expect("several lines")
	a.press("\r")
	a.expect("allowed: (secret) TYPED")
	a.exits(0)
	f.wantSecret("TYPED", long)
	if strings.Contains(a.String(), madeUpValue) {
		t.Errorf("the screen has the value: %.1000s", a)
	}
}

func TestNoPartOfAValueAnswersTheNextCard(t *testing.T) {
	f := newFixture(t).up()
	given, late, next := f.raiseSecret("GIVEN"), f.raiseSecret("LATE"), f.raise("rm next")
	w := f.terminal("watch")
	w.expect(question(given))
	w.press("y")
	w.expect("Value of GIVEN")
	w.press("\r")
	w.expect("no value", question(given))
	w.press("y")
	w.expect("Value of GIVEN")
	w.press(madeUpValue + "\ry\ry\r")
	w.expect("allowed by person", question(late))

	w.press("y")
	w.expect("Value of LATE")
	w.press(madeUpValue)
	f.decide(late, wire.AnswerDeny)
	w.press("y\r")
	w.expect("needs no answer here", question(next))
	f.wantCard(next, wire.CardPending)
	f.wantSecret("GIVEN", madeUpValue+"\ny\ny")
	w.press("\x03")
	w.exits(0)
	if strings.Contains(w.String(), madeUpValue) {
		t.Errorf("the screen has the value: %s", w)
	}
}

func TestWhichSecretsARunSends(t *testing.T) {
	for name, value := range map[string]string{"OWN": "own", "ELSEWHERE": "elsewhere", "UNSET": "", "ALWAYS": "", "ASKED": ""} {
		t.Setenv(name, value)
	}
	standing := []config.Secret{
		{Name: "ALWAYS", Host: "a.example", Variable: "ELSEWHERE"},
		{Name: "ASKED", Host: "b.example", Variable: "ELSEWHERE", Ask: true},
		{Name: "UNSET", Variable: "UNSET"},
		{Name: "OWN", Command: &config.Program{}},
	}
	const always = "{ALWAYS a.example elsewhere}"
	for flags, want := range map[string]string{
		"":                      always,
		"OWN OWN@c.example OWN": "{OWN  own} {OWN c.example own} " + always,
		"UNSET@c.example":       "{UNSET c.example } " + always,
		"ASKED":                 "{ASKED  elsewhere} " + always,
		"ASKED@c.example":       "{ASKED c.example elsewhere} " + always,
		"ALWAYS@a.example":      always,
	} {
		if got, err := lentSecrets(strings.Fields(flags), standing); fmt.Sprint(got) != "["+want+"]" || err != nil {
			t.Errorf("%q gave %v, %v", flags, got, err)
		}
	}
	t.Setenv("ALWAYS", "own")
	if got, _ := lentSecrets([]string{"ALWAYS@a.example"}, standing); fmt.Sprint(got) != "[{ALWAYS a.example own}]" {
		t.Errorf("beside the caller's own variable, got %v", got)
	}
}

func TestBadGrantFlagsRunNothing(t *testing.T) {
	f := newFixture(t)
	t.Setenv("TOKEN", madeUpValue)
	const likeAName = "madeUpValue4711"
	t.Setenv("OTHER", likeAName)
	for flags, about := range map[string]string{
		"--secret " + likeAName:                  "takes no value",
		"--secret " + likeAName + "@api.example": "takes no value",
		"--secret TOKEN=" + madeUpValue:          "takes no value",
		"--secret " + madeUpValue + "=":          "takes no value",
		"--secret " + madeUpValue:                "takes no value",
		"--secret not-a-name":                    "that of a variable",
		"--secret TOKEN@":                        "has no host",
		"--secret TOKEN@*":                       "--secret",
		"--secret PATH":                          "PATH",
		"--secret TOKEN@api.example --env TOKEN": "Leave out the --env",
		"--net=":                                 "--net",
		"--net @go,@nothing":                     "@nothing",
		"--send *":                               "--send",
		"--tunnel api.example:70000":             "--tunnel",
		"--service localhost:5432":               "NAME:PORT=ADDRESS:PORT",
		"--publish 8080:80":                      "1 to 65535",
	} {
		out, said := f.koloni(wire.ExitFailed, slices.Concat([]string{"run"}, strings.Fields(flags), []string{"echo", "ran"})...)
		if out != "" || !strings.Contains(said, about) || strings.Contains(said, madeUpValue) || strings.Contains(said, likeAName) {
			t.Errorf("%s gave %q and %q", flags, out, said)
		}
	}
}

func TestRunLendsTheCallersVariables(t *testing.T) {
	testenv.Containers(t)
	bothWays(t, func(t *testing.T, f *fixture) {
		f.write("../koloni/config.toml", "env = [\"FOR_HOST\"]\n[[secrets]]\nname = \"STANDING\"\nvariable = \"SOURCE\"\n")
		for _, value := range []string{madeUpValue, madeUpValue + "\xff"} {
			cmd := f.command("run", "--secret", "GIVEN", "--secret", "FOR_HOST@api.example", "sh", "-c",
				`for v in "$GIVEN" "$STANDING" "$FOR_HOST"; do printf %s "$v" | sha256sum; done; echo "$GIVEN"`)
			cmd.Env = append(cmd.Env, "GIVEN="+value, "SOURCE="+value, "FOR_HOST="+madeUpValue)
			out, _ := f.finish(0, cmd)
			if digest := fmt.Sprintf("%x", sha256.Sum256([]byte(value))); strings.Count(out, digest) != 2 || !strings.HasSuffix(out, "\n***\n") {
				t.Errorf("%q gave %s", value, out)
			}
		}
		_, said := f.koloni(wire.ExitFailed, "run", "--secret", "NOT_SET_ANYWHERE", "true")
		wantInOrder(t, said, "NOT_SET_ANYWHERE")
	})
}

func TestUpAndWatchTellOfACopiedSecret(t *testing.T) {
	testenv.Containers(t)
	f := newFixture(t)
	t.Setenv("TOKEN", madeUpValue)
	up := f.start(f.command("up", "--port", "0"))
	up.expect("listening on")
	onTerminal, printing := f.terminal("watch"), f.start(f.command("watch"))
	onTerminal.expect("watching")
	printing.expect("printing cards")
	f.koloni(0, "run", "--secret", "TOKEN", "sh", "-c", `echo "$TOKEN" > copy.txt`)
	up.expect("copy.txt")
	onTerminal.expect("secret.copied", "copy.txt")
	printing.expect("secret.copied", "copy.txt")
	f.koloni(0, "down")
	up.exits(0)
}
