package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// untilTried repeats look, on a new card each time, until it is content. On a
// busy machine a trial run's few seconds can be over before it has even started.
func (r *request) untilTried(look func() (trial wire.Trial, content bool)) wire.Trial {
	a := r.agent
	a.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		trial, content := look()
		if content {
			return trial
		} else if time.Now().After(deadline) {
			a.t.Fatalf("the trial is %+v", trial)
		}
		r.deny()
		*r = *a.asks(r.card.Reasons[0].Rule, r.what)
	}
}

// trialThat waits for a trial run of the request that ends as wanted.
func (r *request) trialThat(wanted func(wire.Trial) bool) wire.Trial {
	a := r.agent
	a.t.Helper()
	return r.untilTried(func() (wire.Trial, bool) {
		trial, err := a.person.Trial(a.t.Context(), r.card.ID)
		must(a.t, err)
		return trial, wanted(trial)
	})
}

// trial waits for a trial run of the request that had all the time it needs.
func (r *request) trial() wire.Trial {
	r.agent.t.Helper()
	return r.trialThat(func(trial wire.Trial) bool {
		return trial.ExitCode != nil && !strings.Contains(trial.Note, "incomplete")
	})
}

// openUntilRunning opens the card, and waits until its trial run has a process with this command line.
func (r *request) openUntilRunning(line string) {
	a := r.agent
	a.t.Helper()
	r.untilTried(func() (trial wire.Trial, running bool) {
		eventually(a.t, "the trial runs, or is over", func() bool {
			card, err := a.person.Card(a.t.Context(), r.card.ID)
			must(a.t, err)
			trial, running = *card.Trial, processRuns(line)
			return running || trial.State != wire.TrialRunning
		})
		return trial, running
	})
}

func requirePaths(t *testing.T, paths wire.Paths, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(paths.First)), want) || paths.Count != len(want) {
		t.Errorf("the trial lists %+v, and not %q", paths, want)
	}
}

func TestATrialRunListsFilesAndChangesNothing(t *testing.T) {
	u := newUser(t)
	u.write("old", "")
	u.write("change", "#!/bin/sh\necho tried; touch sub/fresh ~/note /tmp/note; echo more >> README; rm old; exit 3\n")
	u.write("sub/note", "")
	c := u.up()
	a := c.newAgent()
	until := follow(t, a.Client)
	before := u.fingerprint(".")
	waiting := a.asks("harmful", "rm -f gone; export LEFT=behind; ./change; status=$?; cd sub; exit $status")
	trial := waiting.trial()
	requirePaths(t, trial.Created, "/tmp/note", "sub/fresh")
	requirePaths(t, trial.Changed, "README")
	requirePaths(t, trial.Deleted, "old")
	if *trial.ExitCode != 3 || !strings.Contains(trial.Note, "not a promise") {
		t.Errorf("the trial is %+v", trial)
	}
	u.koloni("cards", waiting.card.ID).ok().shows("not a promise", "creates", "sub/fresh", "changes", "README", "deletes", "old")
	u.requireUnchanged(".", before)

	meanwhile, err := a.Command(t.Context(), waiting.card.ActionID)
	must(t, err)
	refusal := waiting.deny()
	told, err := json.Marshal([]any{meanwhile, refusal.action, until(wire.EventCommandEnded)})
	must(t, err)
	for _, word := range []string{"tried", "trial", "fresh", string(wire.EventCommandStarted)} {
		if strings.Contains(string(told), word) {
			t.Errorf("the agent learns of the trial, by %q in %s", word, told)
		}
	}
	a.runUnseen("pwd; ls ~/note /tmp/note; printenv LEFT").prints(u.project + "\n")
	eventually(t, "the trial's files are gone", func() bool { return u.sh("find $KOLONI_HOME -name fresh").stdout == "" })
	if kept := c.requireCard(waiting.card.ID, wire.CardDenied, "person").Trial; kept == nil || kept.Deleted.Count != 1 {
		t.Errorf("the record keeps the trial as %+v", kept)
	}
}

func TestATrialRunHasNothingThatTheCardAsksFor(t *testing.T) {
	u := newUser(t)
	u.needPython()
	u.write(".env", marker)
	u.write(".envrc", "")
	u.write(u.root+"/beside", marker)
	u.write("listen.py", listener)
	u.write("call.py", caller)
	a := u.up().newAgent()
	server := a.execute(wire.NewCommand{Command: "python3 listen.py . /tmp", Background: true})
	server = a.awaitState(server, "listens", func(c wire.Command) bool { return strings.HasSuffix(c.Stdout, "listening\n") })
	waiting := a.asks("secret-file", wire.NewCommand{Read: []string{"../beside"}, Command: `touch ran; cat .env && touch secret; cat ../beside && touch outside
		echo > .envrc && touch steering; python3 call.py called ` + strings.TrimSuffix(server.Stdout, "listening\n") + ` | grep : && touch reached`})
	requirePaths(t, waiting.trial().Created, "ran")
}

func TestATrialRunBeginsWhenTheCardIsOpenedAndEndsWithIt(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a, sleep := c.agentAt(wire.LevelAsk), longSleep()
	// Only the real run finds the file.
	u.write(".env", "")
	waiting := a.asks("secret-file", "echo ran >> runs; cat .env || "+sleep)
	if waiting.card.Trial != nil || processRuns(sleep) {
		t.Error("a trial began before the card was opened")
	}
	waiting.openUntilRunning(sleep)
	waiting.allow().ok()
	eventually(t, "the trial is gone", func() bool { return !processRuns(sleep) })
	u.sh("cat runs").prints("ran\n")
}

func TestATrialRunIsCutShortAndItsCardWaitsOn(t *testing.T) {
	t.Parallel() // It only waits.
	u := newUser(t)
	c := u.up()
	sleep := longSleep()
	waiting := c.agentAt(wire.LevelAsk).asks("level", "touch begun; setsid "+sleep+" & "+sleep)
	trial := waiting.trialThat(func(trial wire.Trial) bool { return trial.State != wire.TrialUnavailable })
	if trial.State != wire.TrialCutShort || processRuns(sleep) || u.exists("begun") {
		t.Errorf("the trial is %+v", trial)
	}
	waiting.deny()
}

func TestATrialRunHasNoGrantedVariable(t *testing.T) {
	c := newUser(t).up()
	a := c.newTurn(c.newWorkspace(wire.LevelAsk), wire.NewTurn{Grants: wire.Grants{Env: map[string]string{"TOKEN": marker}}})
	requirePaths(t, a.asks("level", `touch "is$TOKEN"`).trial().Created, "is")
}

func TestATrialRunDoesNotOutlastAKilledController(t *testing.T) {
	u := newUser(t)
	c, sleep := u.up(), longSleep()
	waiting := c.agentAt(wire.LevelAsk).asks("level", "touch leftover; setsid "+sleep+" & wait; "+sleep)
	waiting.openUntilRunning(sleep)
	c.signal(syscall.SIGKILL)
	c.wait()
	eventually(t, "the trial is gone", func() bool { return !processRuns(sleep) })
	u.up()
	eventually(t, "its files are gone", func() bool { return u.sh("find . $KOLONI_HOME -name leftover").stdout == "" })
}
