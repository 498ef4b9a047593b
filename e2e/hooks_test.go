package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// check is a pre-hook that goes by the words in an action.
const check = `#!/bin/sh
case $(tee -a ~/heard) in
*forbidden*) echo '{"decision": "deny", "reason": "Not on a Friday"}' ;;
*doubtful*) echo '{"decision": "ask", "reason": "Look at this one"}' ;;
*crashing*) echo 'It broke' >&2; exit 1 ;;
*garbled*) echo yes ;;
*) echo '{"decision": "allow"}' ;;
esac`

// audit is a post-hook.
const audit = `#!/bin/sh
case $(tee -a ~/heard) in
*crashing*) exit 1 ;;
*) echo '{"message": "Noted"}' ;;
esac`

// hook puts a script in the user's home, and returns the settings that make it a hook.
func (u *user) hook(phase wire.HookPhase, script string) string {
	u.write(u.home+"/"+string(phase), script)
	return fmt.Sprintf("[[hooks.%s]]\ncommand = [\"~/%[1]s\"]\ntimeout = %q\n", phase, patience)
}

// hookInputs returns what check and audit have read.
func (u *user) hookInputs() (inputs []wire.HookInput) {
	u.t.Helper()
	for line := range strings.Lines(u.read(u.home + "/heard")) {
		var input wire.HookInput
		must(u.t, json.Unmarshal([]byte(line), &input))
		inputs = append(inputs, input)
	}
	return inputs
}

func TestAPreHookCanOnlyTighten(t *testing.T) {
	u := newUser(t)
	u.configure(u.hook(wire.HookPre, check))
	a := u.up().newAgent()
	a.run("touch fine").ok()
	a.asks("harmful", "rm fine").deny()
	for _, what := range []action{"touch forbidden", "ls forbidden", wire.WriteFile{Path: "forbidden"}, wire.SearchFiles{Pattern: "forbidden"}} {
		a.run(what).refusedBy("pre-hook").says("Not on a Friday")
	}
	a.run("touch crashing").refusedBy("pre-hook").says("It broke")
	a.run("touch garbled").refusedBy("pre-hook")
	a.asks("pre-hook", "ls doubtful").deny().says("Look at this one")
	a.asks("pre-hook", "touch doubtful").decide(wire.AnswerAlways).wait().ok()
	a.asks("pre-hook", "touch doubtful").deny()
	u.sh("ls").prints("README\ndoubtful\nfine\n")
}

func TestAPreHookJudgesOnlyTheActionsThatItNames(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure(u.hook(wire.HookPre, check) + `actions = ["fetch", "network", "secret"]`)
	a := u.up().newAgent()
	a.run("ls README # forbidden").ok()
	for _, r := range []*request{
		a.call(wire.NewFetch{URL: "http://forbidden.test/"}),
		a.call(wire.NetworkRequest{Host: "forbidden.test", Reason: "for docs"}),
		a.sendSecretRequest(wire.SecretRequest{Name: "KEY", Reason: "forbidden"}).request,
	} {
		r.wait().refusedBy("pre-hook").says("Not on a Friday")
	}
}

func TestAPreHookThatHangsRefuses(t *testing.T) {
	u := newUser(t)
	sleep := longSleep()
	u.configure("[[hooks.pre]]\ncommand = [\"" + strings.ReplaceAll(sleep, " ", `", "`) + "\"]\ntimeout = \"200ms\"\nactions = [\"command\"]\n")
	a := u.up().newAgent()
	a.run("touch ran").refusedBy("pre-hook").says("200ms").require(!u.exists("ran") && !processRuns(sleep), "nothing to run")
	a.run(wire.WriteFile{Path: "written"}).ok()
}

func TestHooksHearOfEachActionAndItsResult(t *testing.T) {
	u := newUser(t)
	u.write("note", marker)
	u.configure(u.hook(wire.HookPre, check) + u.hook(wire.HookPost, audit))
	a := u.up().newAgent()
	a.run("echo out; exit 3").exits(3).says("Noted")
	a.run(wire.ReadFile{Path: "note"}).shows(marker).says("Noted")
	a.run(wire.EditFile{Path: "README", Old: "project", New: "thing"}).ok()
	a.run("touch forbidden").refusedBy("pre-hook")

	var got []string
	for _, input := range u.hookInputs() {
		if input.Project != u.project || input.Workspace != a.workspace.ID || input.Turn != a.turn.ID || input.Level != wire.LevelFullAuto || input.Personal {
			t.Errorf("a hook read %+v", input)
		}
		text := fmt.Sprintf("%s %s %s%s", input.Phase, input.Action.Action, input.Command, input.Path)
		if input.Result != nil {
			text += fmt.Sprintf(": %s %d %q", input.Result.Status, *input.Result.ExitCode, input.Result.Stdout)
		}
		got = append(got, text)
	}
	const want = `pre command echo out; exit 3
post command echo out; exit 3: done 3 "out\n"
pre read note
post read note: done 0 ""
pre edit README
post edit README: done 0 ""
pre command touch forbidden
post command touch forbidden: refused 126 ""`
	if strings.Join(got, "\n") != want {
		t.Errorf("the hooks read:\n%s", strings.Join(got, "\n"))
	}
	u.sh("cat ~/heard").shows("+A thing.").lacks(marker)

	u.configure(u.hook(wire.HookPost, audit))
	a.run("touch crashing").ok().says("post-hook").require(u.exists("crashing"), "the command to have run")
}

func TestHooksRunForThePersonsOwnCommand(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.configure(u.hook(wire.HookPre, check) + u.hook(wire.HookPost, audit))
		u.inside("touch doubtful; exit 3").exits(3)
		if inputs := u.hookInputs(); len(inputs) != 2 || !inputs[0].Personal || !strings.Contains(inputs[0].Command, "touch doubtful") || *inputs[1].Result.ExitCode != 3 {
			t.Errorf("the hooks read %+v", inputs)
		}
		u.koloni("run", "touch", "forbidden").exits(wire.ExitRefused).says("pre-hook", "Not on a Friday")
		u.koloni("run", "touch", "crashing").exits(wire.ExitRefused).says("It broke")
		u.sh("ls").prints("README\ndoubtful\n")
	})
}

func TestNoProgramThatAnAgentCouldWriteRunsAsAHook(t *testing.T) {
	u := newUser(t)
	witness := u.home + "/witness"
	script := "#!/bin/sh\ntouch " + witness + "\n"
	for _, name := range []string{"bin/check", u.root + "/opened/check", u.home + "/safe"} {
		u.write(name, script)
	}
	u.sh("ln -s $PWD/bin/check ~/link").ok()
	u.prependPath(u.path("bin"))
	c := u.up()
	a := c.newAgent()
	configure := func(section string, words ...string) {
		u.configure(fmt.Sprintf("write = [%q]\n%s\ncommand = [\"%s\"]\ntimeout = %q\n", u.root+"/opened", section, strings.Join(words, `", "`), patience))
	}
	for _, words := range [][]string{{u.path("bin/check")}, {"sh", u.path("bin/check")}, {"~/link"}, {"check"}, {u.root + "/opened/check"}} {
		configure("[[hooks.pre]]", words...)
		a.run("touch ran").refusedBy("pre-hook")
		u.koloni("run", "touch", "ran").exits(wire.ExitRefused)
		configure("[[hooks.post]]", words...)
		a.run("true").ok().says("post-hook")
		configure("[approvers.hook]", words...)
		until := follow(t, c.person)
		waiting := a.asks("harmful", "rm README")
		until(wire.EventApproverFailed)
		waiting.deny().require(!u.exists(witness) && !u.exists("ran"), "%q not to run", words)
	}
	configure("[[hooks.pre]]", "~/safe")
	a.run("true").ok().require(u.exists(witness), "a hook outside the project to run")

	u.koloni("down").ok()
	configure("[[hooks.pre]]", u.path("bin/check"))
	u.sh("rm ~/witness; koloni run true").exits(wire.ExitRefused).require(!u.exists(witness), "the hook not to run")
	// A grant that has ended still counts, since what was written then is still there.
	u.configure(fmt.Sprintf("[[hooks.pre]]\ncommand = [%q]\n", u.root+"/opened/check"))
	u.koloni("run", "true").exits(wire.ExitRefused).require(!u.exists(witness), "the hook not to run")
}
