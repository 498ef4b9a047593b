package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestAWorkspaceFeelsLikeOneMachine(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.newAgent()
	a.run("echo home > ~/note; echo tmp > /tmp/note; mkdir sub; cd sub; export KEPT=exported; LOCAL=x; unset TERM; exit 3").exits(3)
	const look = `cat ~/note /tmp/note; pwd; echo $KEPT ${LOCAL-none}; printenv TERM`
	want := "home\ntmp\n" + u.path("sub") + "\nexported none\n"
	a.run(look).prints(want)
	c.nextTurn(a).run(look).prints(want)
	u.sh("test ! -e ~/note && test -O sub").ok()
}

func TestOddValuesAndFoldersAreCarriedExactly(t *testing.T) {
	a := newUser(t).up().newAgent()
	for _, value := range []string{"", " two\nlines\n", `'"\$(exit 1)` + "`x`!", "\xff\x01\x7f\t", "é世界", "a=b\ndeclare -x PATH=\"\"", strings.Repeat("long ", 20_000)} {
		folder := bashWords("/tmp/d" + value[:min(len(value), 100)])
		a.run("export ODD=" + bashWords(value) + "; mkdir " + folder + "; cd " + folder).ok()
		a.run(`[[ ${ODD-unset} == ` + bashWords(value) + ` && $PWD == ` + folder + ` ]]`).ok()
	}
	a.run(`export HUGE=$(printf %200000s)`).says("HUGE")
	a.run("export PATH=/nowhere").ok()
	a.run("echo $PATH").prints("/nowhere\n")
}

func TestALineNeverRunsInPlaceOfAVanishedFolder(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent()
	a.run("mkdir build; cd build").ok()
	u.sh("rmdir build").ok()
	a.run("touch "+u.path("ran")).exits(wire.ExitFailed).says("build", "not run")
	outcomeOf(t, a.execute(wire.NewCommand{Command: "touch " + u.path("ran"), Cwd: "missing"})).exits(wire.ExitFailed).says("missing")
	a.run("pwd; ls").prints(u.project + "\nREADME\n")
}

func TestARequestCanNameAFolderAndInput(t *testing.T) {
	u := newUser(t)
	u.write("sub/note", "")
	a := u.up().newAgent()
	outcomeOf(t, a.execute(wire.NewCommand{Command: "ls; wc -c", Cwd: "sub", Stdin: strings.Repeat("x", 1<<20)})).prints("note\n1048576\n")
	a.run("cat").ok().prints("")
}

func TestALineOfHundredsOfKilobytesRuns(t *testing.T) {
	u := newUser(t)
	content := strings.Repeat("a line with 'quotes', $signs and é\n", 25_000)
	u.up().newAgent().run("cat > big <<'END'\n" + content + "END").ok()
	if u.read("big") != content {
		t.Error("the file differs from what the line held")
	}
}

func TestChangedSettingsApplyToTheNextCommand(t *testing.T) {
	u := newUser(t)
	u.write("api.token", marker)
	u.write(u.root+"/shown/note", public)
	a := u.up().newAgent()
	const look = "cat api.token ../shown/note; printenv MODE"
	a.runUnseen(look).prints(marker)
	u.configure(fmt.Sprintf("read = [%q]\nenv = [\"MODE=test\"]\n[paths]\nsecret = [\"*.token\"]\n", u.root+"/shown"))
	a.runUnseen(look).prints(public + "test\n")
	u.configure("")
	a.runUnseen(look).prints(marker)
}

func TestTheRecordSurvivesACrashAndHoldsNoSecret(t *testing.T) {
	u := newUser(t)
	c := u.up()
	grants := wire.Grants{Env: map[string]string{"API_TOKEN": marker}}
	workspace, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, InPlace: true, Level: wire.LevelFullAuto, Grants: grants})
	must(t, err)
	a := c.newTurn(workspace, wire.NewTurn{Grants: grants})
	const use = `test -n "$API_TOKEN" && echo ` + public
	u.inside(use, "--env", "API_TOKEN="+marker).ok()
	done := a.execute(wire.NewCommand{Command: "echo home > ~/note; " + use})
	sleep := longSleep()
	cut := a.execute(wire.NewCommand{Command: sleep, Background: true})
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	eventually(t, "the record is written", func() bool { return u.sh("grep -rqF '"+sleep+"' $KOLONI_HOME").code == 0 })
	c.signal(syscall.SIGKILL)
	c.wait().lacks(marker).lacks(c.key).lacks(a.turn.Token)

	restarted := u.up()
	if _, err := restarted.person.WithToken(a.turn.Token).Command(t.Context(), done.ID); err == nil {
		t.Error("a token outlived its controller")
	}
	next := restarted.newTurn(workspace, wire.NewTurn{Grants: grants})
	outcomeOf(t, next.awaitEnd(done)).ok().prints(public + "\n")
	outcomeOf(t, next.awaitEnd(cut)).fails()
	next.run("cat ~/note").prints("home\n")
	search := func(text string) outcome { return u.sh("grep -rlsF -e " + bashWords(text) + " $KOLONI_HOME") }
	search(public).shows("record.db")
	for _, secret := range []string{marker, c.key, a.turn.Token, next.turn.Token} {
		search(strings.TrimSpace(secret)).prints("")
	}
}

func TestTheSettingsSetAndPassVariables(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.configure(`env = ["SET=here", "PASSED"]`)
		f.env = append(f.env, "PASSED=mine", "OTHER=mine")
		f.run("echo $SET $PASSED ${OTHER-unset}").ok().prints("here mine unset\n")
	})
}

func TestAnAgentIsToldThatWhatItLeftRunningWasStopped(t *testing.T) {
	a := newUser(t).up().newAgent()
	a.run("nohup sleep 300 >/dev/null 2>&1 &").ok().says(`"background": true`)
	a.run("sleep 0 & wait").ok().quiet()
}
