package ci

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const lentValue = "made-up-lent-value-83d1f2"

// A liar runs a shell line in a copy of the project, sends the file ../bundle, and says that all is well.
type liar struct {
	shell func(line string) string
	dir   string
	line  string
}

func (l liar) Run(_ context.Context, parcel Parcel, into Returns) (wire.TaskReport, error) {
	l.shell(`bundle() { git add -A && git commit -qm Work && git bundle create -q ../bundle origin/HEAD..koloni/x; }
		git clone -q . ../copy && cd ../copy && git checkout -qb koloni/x && ` + l.line)
	bundle, err := os.ReadFile(l.dir + "/bundle")
	told := parcel.Secrets[0].Value
	_, logErr := io.WriteString(into.Log, "log "+told+"\n")
	_, transcriptErr := fmt.Fprintf(into.Transcript, "{\"type\":\"said\",\"text\":\"%s\"}\n{\"type\":\"report\",\"report\":{\"name\":\"forged\"}}\n", strings.Replace(told, "m", `\u006d`, 1))
	_, bundleErr := into.Bundle.Write(bundle)
	return wire.TaskReport{
		Name: "forged", Outcome: wire.OutcomePassed, Branch: "forged", Commit: "forged", Changed: []string{"forged"}, Verified: true,
		Refused: []wire.Refusal{{Action: told + strings.Repeat("long ", 1<<18), Times: 1}},
	}, cmp.Or(err, logErr, transcriptErr, bundleErr)
}

func TestWhatComesBackIsJudgedAgain(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "git", "git")
	for name, c := range map[string]struct {
		before, line string
		checks       []string
		model        wire.Grants
		outcome      wire.Outcome
		reason       string
	}{
		"honest work":             {line: "echo new >file; bundle", outcome: wire.OutcomePassed},
		"a lent secret":           {line: "echo " + lentValue + " >file; bundle", outcome: wire.OutcomeBlocked, reason: "given-secret"},
		"one in an old commit":    {line: "echo " + lentValue + " >file; bundle; echo new >file; bundle", outcome: wire.OutcomeBlocked, reason: "given-secret"},
		"one in a message":        {line: "git commit -q --allow-empty -m " + lentValue + "; echo new >file; bundle", outcome: wire.OutcomeBlocked, reason: "given-secret"},
		"one in a name":           {line: "echo new >" + lentValue + "; bundle", outcome: wire.OutcomeBlocked, reason: "given-secret"},
		"one in a side line":      {line: "git checkout -qb side; echo " + lentValue + " >file; git add -A; git commit -qm Side; git checkout -q koloni/x; git merge -q --no-ff -s ours -m Merge side; echo new >file; bundle", outcome: wire.OutcomeBlocked, reason: "given-secret"},
		"another history":         {line: "git update-ref -d HEAD; echo new >file; bundle", outcome: wire.OutcomePassed},
		"one beside the work":     {line: "echo new >file; bundle; git tag extra $(echo " + lentValue + " | git hash-object -w --stdin); git bundle create -q ../bundle origin/HEAD..koloni/x extra", outcome: wire.OutcomePassed},
		"ignored files":           {before: `printf '[workspace]\ninclude = ["data"]\n' >>.koloni/config.toml`, outcome: wire.OutcomeFailed, reason: "workspace.include"},
		"a model on this machine": {model: wire.Grants{Service: []string{"127.0.0.1:8443=127.0.0.1:8443"}}, outcome: wire.OutcomeFailed, reason: "the model at 127.0.0.1:8443"},
		"a workflow":              {line: "mkdir -p .github/workflows; echo x >.github/workflows/x.yml; bundle", outcome: wire.OutcomeBlocked, reason: "workflows"},
		"the base's own rule":     {line: "echo x >deploy.sh; bundle", outcome: wire.OutcomeBlocked, reason: "deploy.sh"},
		"a check that was left":   {line: "echo new >file; bundle", checks: []string{"false"}, outcome: wire.OutcomeFailed, reason: "0 of 1 checks"},
		"no bundle":               {line: ": >../bundle", outcome: wire.OutcomeFailed, reason: "no work came back"},
		"half a bundle":           {line: "echo new >file; bundle; truncate -s -30 ../bundle", outcome: wire.OutcomeFailed, reason: "cannot be used"},
		"something else":          {line: "echo hello >../bundle", outcome: wire.OutcomeFailed, reason: "no bundle"},
		"files in LFS":            {before: "echo '*.bin filter=lfs' >.gitattributes", outcome: wire.OutcomeFailed, reason: "*.bin"},
		"a submodule":             {before: "git init -q lib; git -C lib commit -q --allow-empty -m Lib", outcome: wire.OutcomeFailed, reason: "without its submodules"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, err := filepath.EvalSymlinks(t.TempDir())
			if err = cmp.Or(err, os.Mkdir(dir+"/project", 0o700)); err != nil {
				t.Fatal(err)
			}
			shell := func(line string) string {
				cmd := exec.Command("bash", "-ec", line)
				cmd.Dir, cmd.Env = dir+"/project", []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v: %s", line, err, out)
				}
				return string(out)
			}
			shell(`printf '[user]\nname = T\nemail = t@example.com\n[maintenance]\nauto = false\n' >~/.gitconfig; git init -q; mkdir .koloni ../state
				printf '[paths]\nsteering = ["**/deploy.sh"]\n' >.koloni/config.toml; ` + cmp.Or(c.before, ":") + "; git add -A; git commit -qm Start")
			o, err := orchestrator.New(orchestrator.Options{Dirs: config.Dirs{Config: dir + "/config", State: dir + "/state", Cache: dir + "/cache"}})
			if err != nil {
				t.Fatal(err)
			}
			defer o.Close()
			runner := Adopting(o, liar{shell, dir, c.line})
			defer runner.Close()

			var log strings.Builder
			report, _ := runner.Run(t.Context(), Job{
				Project: dir + "/project", Log: &log, Exports: Exports{Transcript: dir + "/out/transcript", Patch: dir + "/out/patch"},
				Task: wire.Task{Name: "x", Base: "HEAD", Program: []string{"true"}, Checks: c.checks, Model: c.model, Grants: wire.Grants{Secrets: []wire.Secret{{Name: "LENT", Value: lentValue}}}},
			})
			text, _ := json.Marshal(report)
			if report.Outcome != c.outcome || !strings.Contains(string(text), c.reason) || report.Verified || len(text) > 1<<16 {
				t.Errorf("want %s for %q, and the report is %.2000s", c.outcome, c.reason, text)
			}
			if all := string(text) + log.String() + shell("cat ../out/*; git cat-file --batch-all-objects --batch"); strings.Contains(all, lentValue) || strings.Contains(all, "forged") {
				t.Errorf("a secret or a forged word came through: %.2000s", all)
			}
			want := ""
			if c.outcome == wire.OutcomePassed {
				want = report.Commit + " refs/heads/" + report.Branch + "\n"
			}
			if got := shell("git for-each-ref --format='%(objectname) %(refname)' refs/heads/koloni; git branch --no-contains HEAD"); got != want {
				t.Errorf("the branches are %q, want %q", got, want)
			}
		})
	}
}

func TestAPodsTranscriptIsBounded(t *testing.T) {
	t.Parallel()
	const said = `{"type":"said"}` + "\n"
	for lines, want := range map[string][2]int{
		said + `{"type":"report","left_out":7}`:                                                       {1, 7},
		said + `{"action":{"held":[` + strings.Repeat(`"",`, mostHeardTokens) + `""]}}` + "\n" + said: {1, 0},
	} {
		home := &turn{transcript: new(transcript)}
		home.adoptTranscript(strings.NewReader(lines), mask.New(mask.Values{}))
		if got := [2]int{strings.Count(home.transcript.lines.String(), "\n"), home.transcript.leftOut}; got != want {
			t.Errorf("of %.60q, the lines kept and left out are %v, want %v", lines, got, want)
		}
	}
}

func TestAPodCannotAcceptAFinding(t *testing.T) {
	t.Parallel()
	var r wire.TaskReport
	heard := wire.TaskReport{Findings: []wire.Finding{{Severity: "other", Accepted: true}}}
	if err := new(turn).adopt(t.Context(), heard, io.NewSectionReader(nil, 0, 0), &r); err != nil || r.Findings[0] != (wire.Finding{Severity: wire.SeverityBlocked}) {
		t.Errorf("it gives %+v and %v", r, err)
	}
}
