package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
)

const (
	given = "made-up/given-7Qx2"
	value = "made-up-value-9Zk4"
)

var token = "ghp_" + strings.Repeat("Ab3", 12)

// files are changes by path. Content may start with link:, program: or module:, and gone deletes.
type files map[string]string

const gone = "\x00gone"

// A repo has the project's commit, and the agent's on top.
type repo struct {
	git.Repo
	t         testing.TB
	base, tip string
	rules     Rules
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRepo(t testing.TB, project files, options ...string) *repo {
	program := git.Program{Path: testenv.Program(t, "git", "git"), SearchPath: os.Getenv("PATH")}
	r := &repo{Repo: program.At(t.TempDir()), t: t}
	r.rules = Rules{
		Matcher: must(pathkind.New(pathkind.Rules{Home: t.TempDir(), Steering: []string{"deploy.sh"}, Exempt: []string{"test.key"}})),
		Given:   []Secret{{Name: "TOKEN", Value: given}}, FileValues: []string{value, "db://" + given + "@host"},
	}
	r.git("", append([]string{"init", "--bare", "--template="}, options...)...)
	if project != nil {
		r.base = r.commit(project)
	}
	return r
}

func (r *repo) git(stdin string, args ...string) string {
	return strings.TrimSpace(must(r.Output(r.t.Context(), stdin, args...)))
}

func data(text string) string { return fmt.Sprintf("data %d\n%s\n", len(text), text) }

func (r *repo) commit(changes files) string { return r.commitAs("Ada", "Work", changes) }

// commitAs puts a commit on the tip.
func (r *repo) commitAs(author, message string, changes files, merged ...string) string {
	script := "reset refs/heads/work\ncommit refs/heads/work\nmark :1\ncommitter " + author + " <ada@example.com> 1700000000 +0000\n" + data(message)
	if r.tip != "" {
		script += "from " + r.tip + "\n"
	}
	for _, parent := range merged {
		script += "merge " + parent + "\n"
	}
	var lines strings.Builder
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		switch kind, rest, _ := strings.Cut(changes[path], ":"); kind {
		case gone:
			fmt.Fprintf(&lines, "D %s\n", path)
		case "module":
			fmt.Fprintf(&lines, "M 160000 %s %s\n", strings.Repeat(rest, 40), path)
		case "link":
			fmt.Fprintf(&lines, "M 120000 inline %s\n%s", path, data(rest))
		case "program":
			fmt.Fprintf(&lines, "M 100755 inline %s\n%s", path, data(rest))
		default:
			fmt.Fprintf(&lines, "M 100644 inline %s\n%s", path, data(changes[path]))
		}
	}
	r.tip = r.git(script+lines.String()+"\nget-mark :1\n", "-c", "core.protectNTFS=false", "fast-import", "--quiet", "--force") // a newer git checks the paths
	return r.tip
}

func (r *repo) object(kind, content string) string {
	return r.git(content, "hash-object", "-w", "--literally", "--stdin", "-t", kind)
}

func rawEntry(mode, name, id string) string {
	return mode + " " + name + "\x00" + string(must(hex.DecodeString(id)))
}

// commitTree puts a commit on the tip that git's own commands might not make.
func (r *repo) commitTree(tree, headers string) {
	if r.tip != "" {
		tree += "\nparent " + r.tip
	}
	r.tip = r.object("commit", "tree "+tree+"\nauthor A <a@example.com> 1 +0000\ncommitter A <a@example.com> 1 +0000\n"+headers+"\nWork\n")
}

// lfs stores content in folder, and returns its pointer.
func (r *repo) lfs(folder, content string) string {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	path := haul.LFSFile(folder, hash)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", hash, len(content))
}

func (r *repo) work() Range { return Range{Repo: r.Repo, Tip: r.tip, Not: []string{r.base}} }

// scan also checks what holds for every report.
func (r *repo) scan() Report {
	r.t.Helper()
	report, err := Scan(r.t.Context(), r.work(), r.rules)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, secret := range []string{given, value, token} {
		if strings.Contains(fmt.Sprintf("%#v", report), secret) {
			r.t.Errorf("the report holds %s: %#v", secret, report)
		}
	}
	ids := map[string]bool{"": true}
	for _, f := range report.Findings {
		if ids[f.ID] || f.Rule == "" || f.Matched == "" || f.Why == "" || f.Next == "" || strings.Contains(f.Why, "%") {
			r.t.Errorf("a finding is incomplete, or its id is taken: %#v", f)
		}
		ids[f.ID] = true
	}
	return report
}

func summary(findings []wire.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Path)))
	}
	return strings.Join(lines, "; ")
}

func (r *repo) expect(want string) []wire.Finding {
	r.t.Helper()
	findings := r.scan().Findings
	if got := summary(findings); got != want {
		r.t.Fatalf("got  %.1000s\nwant %s", got, want)
	}
	return findings
}
