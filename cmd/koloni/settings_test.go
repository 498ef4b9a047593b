package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

const (
	settingsFile = ".koloni/config.toml"
	allowsMake   = "[rules]\nallow = [\"make test\"]\n"
)

func (f *fixture) wantDecision(line string, want wire.Decision) {
	f.t.Helper()
	text, _ := f.koloni(0, "explain", "--json", "--", line)
	wantInOrder(f.t, text, `"decision":"`+string(want))
}

func TestRules(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fixture) {
		f.write(settingsFile, "[rules]\ndeny = [\"git push\"]\n")
		_, said := f.koloni(0, "rules", "allow", "make test")
		id := regexp.MustCompile(`rule_\w+`).FindString(said)
		f.koloni(0, "rules", "deny", "curl")
		f.koloni(wire.ExitFailed, "rules", "allow", "git")
		list, _ := f.koloni(0, "rules")
		wantInOrder(t, list, settingsFile, "git push", id, "allow", "person", "make test", "deny", "curl")
		f.wantDecision("make test", wire.DecisionRun)
		f.wantDecision("curl -I example.com", wire.DecisionDeny)
		f.koloni(0, "rules", "remove", id)
		f.wantDecision("make test", wire.DecisionAsk)
	})
}

func TestKeys(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fixture) {
		key, _ := f.koloni(0, "keys", "create", "--role", "approver", "--name", "bot", "--project", ".", "--kind", "read", "--kind", "write")
		if !regexp.MustCompile(`^koloni_\w+\n$`).MatchString(key) {
			t.Errorf("the output is %q", key)
		}
		list, _ := f.koloni(0, "keys", "list")
		wantInOrder(t, list, "bot", "approver", "read,write", f.project)
		f.koloni(0, "keys", "revoke", "bot")
		list, _ = f.koloni(0, "keys", "list", "--json")
		wantInOrder(t, list, "revoked_at")
		for _, bad := range [][]string{{}, {"--role", "admin"}, {"--role", "viewer", "--project", ""}, {"--role", "viewer", "--kind", "all"}} {
			f.koloni(wire.ExitFailed, append([]string{"keys", "create"}, bad...)...)
		}
	})
}

func TestInitWritesOnlyAfterAYes(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fixture) {
		piped := f.command("init")
		piped.Stdin = strings.NewReader("y\n")
		proposal, said := f.finish(1, piped)
		wantInOrder(t, said, "koloni init --yes")
		if _, err := os.Stat(f.project + "/.koloni"); err == nil {
			t.Fatal("it wrote without a yes")
		}
		f.koloni(0, "init", "--yes")
		if written, _ := os.ReadFile(f.project + "/" + settingsFile); string(written) != proposal {
			t.Errorf("it proposed %q, and wrote %q", proposal, written)
		}
		_, said = f.koloni(wire.ExitFailed, "init", "--yes")
		wantInOrder(t, said, "never replaced")
	})
}

func TestInitTrustsOnlyWhatItShowed(t *testing.T) {
	f := newFixture(t)
	s := f.terminal("init")
	s.expect("[y/N]")
	f.write("go.mod", "module example.com/late\n")
	s.press("y\r")
	s.expect("differs from what you saw")
	s.exits(wire.ExitFailed)
	text, _ := f.koloni(1, "trust", "--json")
	wantInOrder(t, text, `"trusted":false`)
}

func TestTrustIsForWhatWasShown(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fixture) {
		f.write(settingsFile, allowsMake)
		shown, said := f.koloni(1, "trust")
		wantInOrder(t, shown+said, "make test", "koloni trust --yes")

		s := f.terminal("trust")
		s.expect("make test", "[y/N]")
		f.write(settingsFile, strings.Replace(allowsMake, `"]`, `", "make deploy"]`, 1))
		s.press("y\r")
		s.expect("has changed")
		s.exits(wire.ExitFailed)
		f.wantDecision("make test", wire.DecisionAsk)

		s = f.terminal("trust")
		s.expect("make deploy", "[y/N]")
		s.press("y\r")
		s.exits(0)
		f.wantDecision("make test", wire.DecisionRun)
		f.koloni(0, "trust", "--revoke")
		f.wantDecision("make test", wire.DecisionAsk)
	})
}

func TestSettingsThatWaitAreMentioned(t *testing.T) {
	testenv.Containers(t)
	f := newFixture(t)
	want := func(times, status int, args ...string) {
		t.Helper()
		if _, said := f.koloni(status, args...); strings.Count(said, "koloni trust") != times {
			t.Errorf("koloni %q said %q", args, said)
		}
	}
	want(0, 0, "run", "true")
	f.write(settingsFile, allowsMake)
	want(1, 0, "run", "true")
	want(0, 0, "run", "true")
	want(1, 1, "status")
	f.koloni(0, "trust", "--yes")
	want(0, 1, "status")
}
