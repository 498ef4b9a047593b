package triggers

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const everyMinute = "schedule = '* * * * *'"

// inBubble runs a test on a clock that moves only while all wait.
func inBubble(t *testing.T, lines string, test func(t *testing.T, f *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, lines)
		synctest.Wait()
		test(t, f)
	})
}

func (f *fixture) wantRuns(after time.Duration, want int) {
	f.t.Helper()
	time.Sleep(after)
	if synctest.Wait(); len(f.started()) != want {
		f.t.Fatalf("%d runs have started, want %d", len(f.started()), want)
	}
}

func TestRunsNeitherOverlapNorPileUp(t *testing.T) {
	inBubble(t, everyMinute, func(t *testing.T, f *fixture) {
		f.wantRuns(59*time.Second, 0)
		f.wantRuns(time.Second, 1)
		f.wantRuns(5*time.Minute, 1)
		if _, err := f.RunTrigger(t.Context(), "a"); !errors.Is(err, fault.Busy) {
			t.Errorf("a third run gave %v", err)
		}
		if state := f.state(); !state.Running || !state.Waiting || !state.Next.Equal(time.Now().Add(time.Minute)) {
			t.Errorf("it is listed as %+v", state)
		}
		f.pass()
		f.pass()
		f.wantRuns(time.Second, 2)
		if jobs := f.started(); jobs[0].Name == jobs[1].Name {
			t.Errorf("both runs are named %s", jobs[0].Name)
		}
	})
}

func TestAScheduleFollowsTheWallClock(t *testing.T) {
	inBubble(t, "schedule = '@hourly'\nzone = 'UTC'", func(_ *testing.T, f *fixture) {
		f.slept.Store(int64(10*time.Hour + 58*time.Minute))
		f.wantRuns(tick, 1)
		f.pass()
		f.wantRuns(time.Minute, 1)
		f.slept.Add(int64(-24 * time.Hour)) // It was a day fast.
		f.wantRuns(time.Minute, 2)
	})
}

func TestTriggersFollowTheSettings(t *testing.T) {
	inBubble(t, "", func(t *testing.T, f *fixture) {
		f.configure(everyMinute) // Nothing else reads the settings.
		f.wantRuns(time.Minute, 1)

		f.configure(everyMinute + "\nnet = ['a.example']")
		f.wantRuns(time.Minute, 1)
		f.configure(everyMinute + "\nnet = ['b.example']")
		f.pass()
		f.wantRuns(0, 2)
		if net := f.started()[1].Net; len(net) != 1 || net[0] != "b.example" {
			t.Errorf("the run that waited may reach %q", net)
		}
		f.pass()

		f.configure("broken")
		f.wantRuns(time.Minute, 2)
		f.configure(everyMinute)
		f.wantRuns(time.Minute, 3)

		f.configure("")
		f.wantRuns(2*time.Minute, 3)
		if last := f.shelf("a").last(); !strings.Contains(last.Report.Reason, "taken out of the settings") {
			t.Errorf("the run of a removed trigger ended as %+v", last)
		}
	})
}

func TestAnAgentGetsItsModelsKeyAndItsCommandsDoNot(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "made-up-model-key")
	t.Setenv("ANTHROPIC_BASE_URL", "")
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "")
		f.write("home/config.toml", "[triggers.a]\nproject = '/'\nagent = 'claude'\nprompt = 'Tidy.'\n"+everyMinute)
		f.state()
		f.wantRuns(time.Minute, 1)
		if job := f.started()[0]; job.Prompt != "Tidy." || len(job.Model.Secrets) != 1 || len(job.Secrets)+len(job.Send) > 0 {
			t.Errorf("the job is %+v", job)
		}
	})
}

func TestFrequentRunsFillNeitherInboxNorDisk(t *testing.T) {
	inBubble(t, "schedule = '@every 10s'", func(t *testing.T, f *fixture) {
		end := func(report wire.TaskReport) {
			f.reports <- report
			synctest.Wait()
		}
		refused := wire.TaskReport{Outcome: wire.OutcomeFailed, Refused: []wire.Refusal{{Kind: "network", Action: "a.example", Allow: `net = ["a.example"]`}}}
		end(refused)
		for i := range keptRuns {
			end(wire.TaskReport{Outcome: wire.OutcomePassed, Branch: []string{"", "koloni/x", "koloni/y"}[i%3]})
		}
		unread := f.unread()
		if len(unread) != 3 || !strings.Contains(unread[0].Report, `net = ["a.example"]`) || !strings.Contains(unread[2].Reasons[1].Why, ": 12.") {
			t.Fatalf("the inbox has %+v", unread)
		}
		unread[0].putAway()
		if end(refused); len(f.unread()) != 2 {
			t.Error("what was put away came back at once")
		}
		f.slept.Store(int64(repeatTime))
		if end(refused); len(f.unread()) != 3 {
			t.Error("what was put away never came back")
		}

		runs, err := os.ReadDir(string(f.shelf("a")))
		if len(runs) != keptRuns {
			t.Errorf("%d runs are kept: %v", len(runs), err)
		}
		huge := f.state().Last.Folder + "/transcript.jsonl"
		must(t, errors.Join(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, keptBytes)))
		end(refused)
		if f.restart(); len(f.state().Last.Report.Refused) != 1 {
			t.Errorf("after a restart the last run is %+v", f.state().Last)
		}
		if _, err := os.Stat(huge); err == nil {
			t.Error("a huge transcript was kept")
		}
	})
}
