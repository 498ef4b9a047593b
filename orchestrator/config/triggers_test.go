package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // for a machine that has none

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestTriggers(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	const content = `
[triggers.review]
project = "~/shop"
webhook = {command = ["pass", "show", "hook"]}
agent = "claude"
prompt = """
One.
Two."""
base = "main"
checks = "make test"
net = ["@go"]
env = ["CI=1"]
secrets = [{name = "TOKEN", host = "api.example"}]
limits = {turn = "20m", commands = 50, timeout = "1m", memory = "1g", pids = 100}

[triggers.docs]
project = "/srv/site"
paths = ["*.md", "./top.txt", "docs/", "src/**/*.go"]
program = "./build"
`
	want := []Trigger{{
		Name: "review", Project: "/home/ada/shop", Env: []string{"CI=1"}, Secrets: []Secret{{Name: "TOKEN", Host: "api.example", Variable: "TOKEN"}},
		Webhook: &Secret{Name: "triggers.review.webhook", Command: &Program{Command: []string{"pass", "show", "hook"}, Timeout: SecretTimeout}},
		Task: wire.Task{
			Agent: "claude", Prompt: "One.\nTwo.", Base: "main", Checks: []string{"make test"}, DeadlineS: 1200, MaxCommands: 50,
			Grants: wire.Grants{Net: []string{"@go"}, TimeoutS: 60, MemoryBytes: 1 << 30, Pids: 100},
		},
	}, {
		Name: "docs", Project: "/srv/site", Paths: []string{"**/*.md", "top.txt", "**/docs", "src/**/*.go"}, Task: wire.Task{Program: []string{"./build"}},
	}}
	for _, saved := range []string{content, "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")} {
		got, err := parse("config.toml", saved)
		must(t, err)
		for i := range got.Triggers {
			got.Triggers[i].Written = ""
		}
		if !reflect.DeepEqual(got.Triggers, want) {
			t.Errorf("got %+v", got.Triggers)
		}
	}
	if _, err := parseProject(Defaults(), "/srv/site", content, true); err == nil || !strings.Contains(err.Error(), "only your own settings") {
		t.Errorf("a trusted project's triggers gave %v", err)
	}
}

func TestBadTriggers(t *testing.T) {
	const start = "[triggers.a]\nproject = '/p'\n"
	const program, daily = start + "program = 'make'\n", start + "schedule = '@daily'\n"
	var many string
	for i := range maxTriggers + 1 {
		many += fmt.Sprintf("[triggers.t%d]\n", i)
	}
	for content, want := range map[string]string{
		"[[triggers]]\nname = 'a'":                            ":1: triggers: each trigger has a section with its name",
		"[trigger.a]":                                         "did you mean [triggers]?",
		"[triggers.'../a']":                                   "a trigger's name",
		"[triggers.-a]":                                       "a trigger's name",
		"[triggers.a]":                                        ":1: triggers.a: has no project",
		"[triggers.a]\nproject = 'p'":                         `:2: triggers.a.project: "p" is relative`,
		many:                                                  "more than 50 triggers",
		program:                                               ":1: triggers.a: nothing sets it off",
		program + "shedule = '@daily'":                        `:4: there is no setting "triggers.a.shedule"; did you mean "schedule"?`,
		program + "schedule = '* * * *'":                      `:4: triggers.a.schedule: "* * * *" is no schedule`,
		program + "schedule = '61 * * * *'":                   "is no schedule",
		program + "schedule = '@every 1ms'":                   "is no schedule",
		program + "schedule = ''":                             "is no schedule",
		program + "schedule = '0 0 30 2 *'":                   "never comes",
		program + "schedule = 'TZ=UTC'":                       "a line of its own",
		program + "zone = 'Europe/Atlantis'":                  ":4: triggers.a.zone: this machine knows no time zone",
		program + "paths = 'a'\nzone='UTC'":                   "only a schedule needs",
		program + "paths = []":                                ":4: triggers.a.paths: is empty",
		program + "paths = ['/p/docs']":                       "starts with /",
		program + "paths = ['!docs']":                         "starts with !",
		program + "paths = ['../q']":                          "names nothing in a project",
		program + "webhook = 'made-up'":                       ":4: triggers.a.webhook: must say where the signing key comes from",
		program + "webhook.key = 'made-up'":                   "never hold a secret's value",
		program + "webhook = {}":                              "must say where",
		daily:                                                 "either a program or an agent",
		daily + "paths = 'a'":                                 "has both schedule and paths",
		daily + "program = 'make docs'":                       ":4: triggers.a.program: no shell splits it",
		daily + "program = []":                                "names no program",
		daily + "agent = 'claud'":                             `did you mean "claude"?`,
		daily + "agent = 'codex'":                             "has an agent and no prompt",
		daily + "program='a'\nprompt='b'":                     "only an agent needs",
		daily + "program='a'\nagent='codex'":                  "either a program or an agent",
		daily + "program='a'\nsecrets=[{name='A', ask=true}]": "nobody is there",
	} {
		_, err := parse("config.toml", content)
		if fault.ClassOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%.200q gave %v, want %q", content, err, want)
		}
	}
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct{ about, schedule, after, want string }{
		{"its zone counts", "@daily", "2030-01-01T12:00:00Z", "2030-01-01T23:00:00Z"},
		{"either day field", "0 9 13 * fri", "2030-01-01T12:00:00Z", "2030-01-04T08:00:00Z"},
		{"7 is Sunday", " 0  9 * * 7", "2030-01-01T12:00:00Z", "2030-01-06T08:00:00Z"},
		{"a time that the clocks skip", "30 2 * * *", "2030-03-30T12:00:00Z", "2030-03-31T01:30:00Z"},
		{"a time that comes twice", "30 2 * * *", "2030-10-27T00:30:02Z", "2030-10-28T01:30:00Z"},
		{"an interval", "@every 10s", "2030-01-01T12:00:00Z", "2030-01-01T12:00:10Z"},
	} {
		settings, err := parse("config.toml", fmt.Sprintf("[triggers.a]\nproject = '/p'\nprogram = 'a'\nzone = 'Europe/Paris'\nschedule = %q", c.schedule))
		must(t, err)
		after, err := time.Parse(time.RFC3339, c.after)
		must(t, err)
		if got := settings.Triggers[0].Schedule.Next(after).UTC().Format(time.RFC3339); got != c.want {
			t.Errorf("%s: got %s, want %s", c.about, got, c.want)
		}
	}
}
