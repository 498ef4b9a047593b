package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// batchOf writes tasks, and returns the arguments that run them.
func (u *user) batchOf(tasks string, flags ...string) []string {
	u.write(u.root+"/tasks.jsonl", tasks)
	return append([]string{"ci", "--batch", "../tasks.jsonl", "--report", "../reports"}, flags...)
}

func (u *user) batchReport(task string) (r wire.TaskReport) {
	u.t.Helper()
	must(u.t, json.Unmarshal([]byte(u.read(u.root+"/reports/tasks/"+task+"/report.json")), &r))
	return r
}

func TestABatchReportsEachTaskAndRunsNoneTwice(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const key = "made-up-key-6f1c0b7e52d9"
	u.env = append(u.env, "KEY="+key)
	u.koloni(u.batchOf(`{"program": ["true"]}`+"\n"+`{"program": ["true"], "secrets": [{"name": "UNSET"}]}`)...).
		exits(wire.ExitFailed).says("line 2: the secret UNSET has no value", "no task was started").require(!u.exists(u.root+"/reports"), "no folder")

	u.write(u.root+"/summary.md", "Earlier text.")
	args := u.batchOf(`{"name": "good", "program": ["sh", "-c", "echo $KEY; echo 1 >new"], "secrets": [{"name": "KEY"}]}
{"name": "flow", "program": ["sh", "-c", "mkdir .github; touch '.github/##[error]x'"]}`,
		"--parallel", "2", "--check", "test -f new", "--summary", "../summary.md", "--sarif", "../found.sarif")
	u.koloni(args...).exits(1).says("good passed", "flow was blocked", "[2/2]").shows("1 passed, 0 failed, 1 blocked").lacks("##[")
	if r := u.batchReport("good"); !r.Verified || r.Branch != "koloni/good" {
		t.Errorf("got %+v", r)
	}
	u.sh(`cd ..; grep -r -e ` + key + ` reports; grep -c '^+1$' reports/tasks/good/work.patch; grep -cF '"stdout":"***' reports/tasks/good/transcript.jsonl`).prints("1\n1\n")
	u.sh(`cat ../summary.md ../found.sarif`).shows("Earlier text.\n\n## koloni: 1 passed", "<code>flow</code> was blocked", `"uri":".github/%23%23%5Berror%5Dx"`)
	u.koloni(append(args, "--json")...).exits(1).says("0 are left").shows(`"earlier":2`)
}

func TestAKilledBatchIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	signals, sleep := u.root+"/signals", longSleep()
	u.write(signals+"/README", "")
	args := u.batchOf(`{"name": "first", "program": ["sh", "-c", "date +%N >new"]}
{"name": "second", "program": ["sh", "-c", "test -e `+signals+`/go || `+sleep+`"]}`, "--parallel", "1", "--read", signals)

	// This falls between the landing and the report, unless the machine is too busy to see the branch in time.
	p := u.start(u.command(binary, args...))
	for end := time.Now().Add(patience); !u.exists(".git/refs/heads/koloni/first") && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	p.signal(syscall.SIGKILL)
	p.wait()
	t.Log("the report had been written:", u.exists(u.root+"/reports/tasks/first/report.json"))
	landed := strings.TrimSpace(u.sh("git rev-parse koloni/first").ok().stdout)

	p = u.start(u.command(binary, args...))
	eventually(t, "the second task runs", func() bool { return processRuns(sleep) })
	u.koloni(args...).exits(wire.ExitFailed).says("another batch is running")
	p.signal(syscall.SIGTERM)
	p.wait().exits(wire.ExitFailed).says("finished 1 of 2", "stopped after 1 of 2")

	u.write(signals+"/go", "")
	u.koloni(args...).ok().says("[2/2] second passed")
	u.sh("git branch --list 'koloni/*'; git rev-parse koloni/first").prints("  koloni/first\n  koloni/second\n" + landed + "\n")
	if r := u.batchReport("first"); r.Outcome != wire.OutcomePassed || r.Commit != landed || r.Commands != 1 || !u.exists(u.root+"/reports/tasks/first/transcript.jsonl") {
		t.Errorf("got %+v", r)
	}
}

func TestABatchAndTheActionGiveAnAgentItsPrompt(t *testing.T) {
	u := unwatchedMimic(t, `grep -q 'Tidy up' && act 'echo tidy >new'`)
	testenv.Program(t, "jq", "jq")
	u.koloni(u.batchOf(`{"name": "batch", "agent": "claude", "prompt_file": "prompt.md"}`, "--check", "test -f new")...).ok()
	u.sh("export RUNNER_OS=Linux RUNNER_TEMP=" + u.root + " GITHUB_OUTPUT=/dev/null GITHUB_STEP_SUMMARY=/dev/null; " +
		hostedRunner{user: u}.action(map[string]string{"agent": "claude", "prompt": "Tidy up.", "name": "action"})).ok()
	u.sh("git show koloni/batch:new koloni/action:new").prints("tidy\ntidy\n")
}
