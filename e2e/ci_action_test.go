package e2e

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/koloni-dev/koloni/internal/testenv"
)

const (
	exampleWorkflows = "../docs/examples/ci/"
	runnersToken     = "ghs_MadeUpTokenOfTheJob0123456789abcdefgh"
)

type workflowStep struct {
	ID, Run string
	Env     map[string]string
}

func readYAML(t *testing.T, path string, v any) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, yaml.Unmarshal(text, v))
}

// A hostedRunner is a user whose project is a checkout as actions/checkout leaves it: shallow, detached,
// and with the job's token in .git/config. It is of a pull request, whose settings differ from main's.
type hostedRunner struct {
	*user
	origin string
}

func newHostedRunner(t *testing.T) hostedRunner {
	t.Parallel()
	u := newUser(t)
	testenv.Program(t, "jq", "jq")
	u.sh(`mkdir .koloni && echo 'env = ["FROM_BASE"]' >.koloni/config.toml && git add . && git commit -qm Settings &&
		git switch -qc fork && echo 'env = ["FROM_FORK"]' >.koloni/config.toml && git commit -qam Loosen && git switch -q main`).ok()
	host, basic := u.gitHost(), base64.StdEncoding.EncodeToString([]byte("x-access-token:"+runnersToken))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Values("Authorization"); len(given) != 1 || !strings.HasSuffix(given[0], " "+basic) {
			http.Error(w, "one token is needed", http.StatusBadRequest)
			return
		}
		host.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	u.env = append(u.env, "GITHUB_SERVER_URL="+server.URL, "RUNNER_OS=Linux", "RUNNER_TEMP="+u.root+"/temp", "GITHUB_ACTIONS=true", "GITHUB_TOKEN="+runnersToken,
		"GITHUB_OUTPUT="+u.root+"/temp/output", "GITHUB_STEP_SUMMARY="+u.root+"/temp/summary", "FROM_BASE=base", "FROM_FORK=fork", "HEADER=AUTHORIZATION: basic "+basic)
	r := hostedRunner{u, u.root + "/git/repo.git"}
	r.checkOut("fork")
	return r
}

func (r hostedRunner) checkOut(branch string) {
	r.project = r.root + "/checkout-of-" + branch
	must(r.t, os.Mkdir(r.project, 0o755))
	r.sh(`git init -q && git remote add origin $GITHUB_SERVER_URL/repo.git && git config http.$GITHUB_SERVER_URL/.extraheader "$HEADER" &&
		git fetch -q --depth=1 origin ` + branch + ` && git checkout -q --detach FETCH_HEAD`).ok()
}

// action returns the shell line of action.yml's step, and sets its variables as a runner does.
func (r hostedRunner) action(with map[string]string) string {
	var action struct {
		Runs struct{ Steps []workflowStep }
	}
	readYAML(r.t, "../action.yml", &action)
	top, err := filepath.Abs("..")
	must(r.t, err)
	r.write(r.root+"/temp/output", "")
	r.env = append(r.env, "GITHUB_ACTION_PATH="+top)
	step := action.Runs.Steps[0]
	for variable, expression := range step.Env {
		input := strings.TrimPrefix(strings.Trim(expression, "${} "), "inputs.")
		value, given := with[input]
		if !given {
			value = map[string]string{"binary": binary, "token": runnersToken}[input]
		}
		r.env = append(r.env, variable+"="+value)
	}
	return step.Run
}

func (r hostedRunner) outputs() map[string]string {
	outputs := map[string]string{}
	for line := range strings.Lines(r.read(r.root + "/temp/output")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		outputs[name] = value
	}
	return outputs
}

// forkStep runs a step of the workflow for forks.
func (r hostedRunner) forkStep(job, id string, env ...string) outcome {
	r.t.Helper()
	var workflow struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}
	readYAML(r.t, exampleWorkflows+"github-fork.yml", &workflow)
	steps := workflow.Jobs[job].Steps
	cmd := r.command("bash", "-ec", steps[slices.IndexFunc(steps, func(s workflowStep) bool { return s.ID == id })].Run)
	cmd.Env = slices.Concat(cmd.Env, []string{"NUMBER=7", "BRANCH=koloni/pr-7"}, env)
	return r.start(cmd).wait()
}

func TestTheActionWorksOnAForkAndItsPatchIsPublished(t *testing.T) {
	r := newHostedRunner(t)
	seen := strings.TrimSpace(r.sh("git rev-parse HEAD").stdout)
	r.forkStep("work", "inputs", "COMMIT="+seen[:7]).exits(1)
	r.forkStep("work", "inputs", "COMMIT="+seen).ok()
	r.forkStep("work", "pinned", "COMMIT="+strings.Repeat("0", 40)).exits(1)
	r.forkStep("work", "pinned", "COMMIT="+seen).ok()

	r.sh(r.action(map[string]string{
		"run":  "echo \"$FROM_BASE,$FROM_FORK,$GIVEN\" >new\necho ::add-mask::x\n! { env; cat .git/config; } | grep -i -e token -e authorization",
		"base": "main", "name": "fix", "checks": "test -f new\r\n\ntest -f README\n", "args": "--env=GIVEN=$(two words)",
	})).ok().says("\\::add-mask::x")
	r.sh("git show koloni/fix:new; cat $GITHUB_STEP_SUMMARY").shows("base,,$(two words)\n", "verified by 2 checks")
	outputs := r.outputs()
	if outputs["outcome"] != "passed" || outputs["branch"] != "koloni/fix" || !r.exists(outputs["report"]) || !r.exists(outputs["sarif"]) {
		t.Fatalf("the outputs are %v", outputs)
	}

	patch := r.root + "/temp/koloni/work.patch"
	r.write(patch, r.read(outputs["patch"]))
	r.checkOut("main")
	r.forkStep("publish", "push", "COMMIT="+seen).ok().require(!r.exists("new"), "no checkout of the work")
	r.sh("cd " + r.origin + "; git rev-parse koloni/pr-7^; git show koloni/pr-7:new").prints(seen + "\nbase,,$(two words)\n")
	r.write(patch, "diff --git a/.github/x b/.github/x\nnew file mode 100644\n--- /dev/null\n+++ b/.github/x\n@@ -0,0 +1 @@\n+x\n")
	r.forkStep("publish", "push", "COMMIT="+seen, "BRANCH=other").exits(1).shows(".github differs")
	must(t, os.Remove(patch))
	r.forkStep("publish", "push", "COMMIT="+seen, "BRANCH=other").exits(1).shows("there is none")
}

func TestTheActionFailsWithItsOutputsSet(t *testing.T) {
	r := newHostedRunner(t)
	r.sh(r.action(map[string]string{"run": "true", "base": "main:refs/heads/x"})).exits(1).shows("neither a branch's name")
	r.sh(r.action(map[string]string{"run": "true", "base": "gone"})).exits(1).shows("could not be fetched")
	r.sh(r.action(nil)).exits(1).shows("Set one of the inputs").require(r.outputs()["outcome"] == "failed", "the outcome failed")

	r.sh("git config --unset http.$GITHUB_SERVER_URL/.extraheader").ok() // as with persist-credentials: false
	r.sh(r.action(map[string]string{"run": "mkdir .github; touch .github/x", "base": "main"})).exits(1)
	if outputs := r.outputs(); outputs["outcome"] != "blocked" || outputs["branch"] != "" || !strings.Contains(r.read(outputs["sarif"]), "steering-file") {
		t.Errorf("the outputs are %v", outputs)
	}

	sleep := longSleep()
	p := r.start(r.command("bash", "-c", r.action(map[string]string{"run": sleep})))
	eventually(t, "the program runs", func() bool { return processRuns(sleep) })
	p.signal(syscall.SIGINT)
	p.wait().fails().says("cancelled").require(r.outputs()["report"] != "", "a report")
}

func TestTheActionLoadsTheProfileThatDoctorPrescribes(t *testing.T) {
	r := newHostedRunner(t)
	testenv.Program(t, "mount", "mount")
	r.write(r.root+"/bin/sudo", "#!/bin/sh\n{ echo \"sudo $*\"; cat; } >"+r.root+"/loaded\n")
	// The mount fakes the setting, and also makes the kernel refuse a container.
	cure := r.unshared(`mount -t tmpfs fake /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
		koloni doctor || true; PATH=` + r.root + "/bin:$PATH; " + r.action(map[string]string{"run": "true"})).stdout
	command, profile, _ := strings.Cut(r.read(r.root+"/loaded"), "\n")
	if command != "sudo -n apparmor_parser --replace" || !strings.Contains(cure, "<<'EOF'\n"+profile+"EOF\n") {
		t.Errorf("it ran %q with:\n%s\nand doctor says:\n%s", command, profile, cure)
	}
}

func TestTheGitLabExampleRuns(t *testing.T) {
	r := newHostedRunner(t)
	var pipeline map[string]struct{ Script []string }
	readYAML(t, exampleWorkflows+"gitlab.yml", &pipeline)
	// A program stands in for the agent.
	script := strings.Replace(strings.Join(pipeline["koloni"].Script, "\n"), "--agent claude --prompt-file -", "", 1) + ` -- sh -c 'echo "test: ; test $FROM_BASE = base" >Makefile'`
	testenv.Program(t, "make", "make")
	r.sh("set -e; CI_DEFAULT_BRANCH=main CI_JOB_ID=7\n"+script+"\ncat koloni-results/work.patch").ok().shows("job-7 passed", "+test: ; test base = base")
}

func TestTheActionAndItsExamplesPassTheirLinters(t *testing.T) {
	t.Parallel()
	for _, linter := range []string{"actionlint", "shellcheck"} {
		if _, err := exec.LookPath(linter); err != nil {
			testenv.Missing(t, "this test needs %s: install it, from conda-forge for one", linter)
		}
	}
	testenv.Program(t, "git", "git")
	// actionlint reads an action only through a workflow that uses it from the same repository.
	out, err := exec.Command("bash", "-ec", `shellcheck ../ci/action.sh
		git init -q "$0"; mkdir -p "$0/.github/workflows"; cp ../action.yml "$0"
		for file in "$1"github*.yml; do
			grep -q 'uses: koloni-dev/koloni@main' "$file"
			sed 's|koloni-dev/koloni@main|./|' "$file" >"$0/.github/workflows/${file##*/}"
		done
		cd "$0"; actionlint`, t.TempDir(), exampleWorkflows).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
