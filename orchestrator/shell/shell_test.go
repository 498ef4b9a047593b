package shell

import (
	"cmp"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A terminal runs the test's own harmless lines in a real bash, one after another.
type terminal struct {
	*testing.T
	Session
	bash, dir string
	base      []string
	dropped   []string
}

func newTerminal(t *testing.T, base ...string) *terminal {
	return &terminal{T: t, bash: testenv.Program(t, "bash", "bash"), dir: t.TempDir(), base: append(base, "PATH=/usr/bin:/bin")}
}

// inEveryShell runs test with the path of bash, of dash and of busybox's sh.
func inEveryShell(t *testing.T, test func(t *testing.T, shell string)) {
	for name, debianPackage := range map[string]string{"bash": "bash", "dash": "dash", "busybox": "busybox-static"} {
		t.Run(name, func(t *testing.T) {
			path := testenv.Program(t, name, debianPackage)
			if name != "bash" {
				link := filepath.Join(t.TempDir(), "sh")
				if err := os.Symlink(path, link); err != nil {
					t.Fatal(err)
				}
				path = link
			}
			test(t, path)
		})
	}
}

func TestEveryShellCarriesOverAndEndsAsItsLineDoes(t *testing.T) {
	inEveryShell(t, func(t *testing.T, shell string) {
		for ending, status := range map[string]int{
			"": 0, "exit 3": 3, "set -e; false": 1, "trap true EXIT; (exit 4)": 4, "set -a": 0, "set -u": 0, "set -C; IFS=x": 0, "no-such-program": 127,
			": " + strings.Repeat("é", 200_000): 0,
		} {
			s := newTerminal(t, "GIVEN=1", "KEPT=1", "not.a.name=1")
			s.bash = shell
			if _, code := s.run("mkdir sub; cd sub; export NEW=$# EMPTY= NONE; PLAIN=1; unset GIVEN\n" + ending); code != status {
				t.Errorf("%.60q ended with %d", ending, code)
			}
			if got, _ := s.run(`echo "${PWD##*/} $NEW ${EMPTY-unset} ${NONE-unset} ${PLAIN-unset} ${GIVEN-unset} $KEPT"`); got != "sub 0  unset unset unset 1\n" {
				t.Errorf("after %.60q: got %q", ending, got)
			}
			if got := s.Changes().Names(); !slices.Equal(got, []string{"EMPTY", "GIVEN", "NEW"}) {
				t.Errorf("after %.60q: carried %q", ending, got)
			}
		}
	})
}

func carryAll(_, _ string) bool { return true }

func (s *terminal) run(line string) (output string, code int) {
	report := filepath.Join(s.TempDir(), "report")
	args := Args(s.bash, line, false)
	args[2] = strings.ReplaceAll(args[2], engine.ReportPath, report)
	given := Variables{}
	given.Add(s.base)
	s.Changes().Apply(given)
	given["PWD"] = cmp.Or(s.Cwd(), s.dir)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = given["PWD"], given.List()
	printed, _ := cmd.CombinedOutput()
	content, _ := os.ReadFile(report)
	s.dropped = s.Update(cmd.Dir, given, content, carryAll)
	return string(printed), cmd.ProcessState.ExitCode()
}

func TestLinesBehaveAsUnderPlainBash(t *testing.T) {
	s := newTerminal(t)
	for _, line := range []string{
		"echo $# $0", "exit 3", "false", "true\nno-such-program", "set -e; false; echo not reached", "set -e; false && true",
		"trap 'echo bye $?' EXIT; (exit 4)", "trap 'echo error' ERR; false", "set -u; unset PWD; echo fine", "cat <<EOF\nno end",
		"echo a \\", "# only a comment", "exec echo replaced", "kill -TERM $$", "set -C; exit 5", "printf() { :; }; export() { :; }; exit 6",
		"echo " + strings.Repeat("é", 60_000) + " | wc -c",
	} {
		plain := exec.Command(s.bash, "-c", line, "bash")
		plain.Env = s.base
		want, _ := plain.CombinedOutput()
		if got, code := s.run(line); got != string(want) || code != plain.ProcessState.ExitCode() {
			t.Errorf("%.60q: got %q and %d, want %q and %d", line, got, code, want, plain.ProcessState.ExitCode())
		}
	}
	if got, _ := s.run("wc -c <<<" + strings.Repeat("é", 400_000)); got != "800001\n" {
		t.Errorf("a long line gave %q", got)
	}
	if got, _ := s.run("set -x; :"); strings.Contains(got, "koloni") {
		t.Errorf("tracing shows the wrapper: %q", got)
	}
}

func TestFolderAndVariablesCarryOver(t *testing.T) {
	for _, ending := range []string{"", "exit 1", "set -e; false", "trap 'true' EXIT", "set -o posix", "set -a", "export SHELLOPTS; set -u"} {
		s := newTerminal(t, "GIVEN=1", "KEPT=1")
		s.run("mkdir sub; cd sub; export NEW=1 s=1 EMPTY= NONE; declare -ax LIST=(a b); PLAIN=1; unset GIVEN; f() { :; }; export -f f\n" + ending)
		if got, _ := s.run(`echo "${PWD##*/} $NEW$s ${EMPTY-unset} ${NONE-unset} ${PLAIN-unset} ${GIVEN-unset} $KEPT $SHLVL $(type -t f)"`); got != "sub 11  unset unset unset 1 1 \n" {
			t.Errorf("after %q: got %q", ending, got)
		}
	}
}

func TestAnyValueSurvives(t *testing.T) { inEveryShell(t, anyValueSurvives) }

func anyValueSurvives(t *testing.T, shell string) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", "\n", "\"", "'", "\\", "$", "`", "=", "é", "\u202e", "\x1b", "\x01", "\x7f", "\xff", "\t", "\r", "\a", "$(x)", "\"\ndeclare -x X=\"1"}
	for _, locale := range []string{"LANG=C", "LANG=C.UTF-8"} {
		for range 40 {
			var value string
			for range random.IntN(8) {
				value += pieces[random.IntN(len(pieces))]
			}
			s := newTerminal(t, locale, "FROM="+value)
			s.bash = shell
			s.run(`export TO="$FROM"`)
			if got := s.changed["TO"]; got == nil || *got != value || s.changed["FROM"] != nil || s.changed["X"] != nil {
				t.Fatalf("%s: %q gave %v", locale, value, s.changed)
			}
		}
	}
}

func TestAHugeVariableDoesNotBreakLaterLines(t *testing.T) {
	s := newTerminal(t)
	if s.run("printf -v HUGE %200000s; export HUGE SMALL=1"); !slices.Equal(s.dropped, []string{"HUGE"}) {
		t.Errorf("dropped %q", s.dropped)
	}
	if got, _ := s.run("echo $SMALL ${HUGE-unset}"); got != "1 unset\n" {
		t.Errorf("got %q", got)
	}
}

func TestLinesAtTheSameTimeKeepEachOthersChanges(t *testing.T) {
	var s Session
	given := Variables{"A": "0", "B": "0"}
	s.Update("/p", given, []byte("declare -x PWD=\"/p/sub\"\ndeclare -x A=\"1\"\ndeclare -x B=\"0\"\n"), carryAll)
	s.Update("/p", given, []byte("declare -x PWD=\"/p\"\ndeclare -x A=\"0\"\ndeclare -x B=\"2\"\n"), carryAll)
	if s.Changes().Apply(given); s.Cwd() != "/p/sub" || given["A"] != "1" || given["B"] != "2" {
		t.Errorf("got %q and %v", s.Cwd(), given)
	}
}

func FuzzReport(f *testing.F) {
	for _, seed := range []string{"", "declare -x A=\"", "declare -x A=$'\\000'\n", "declare -x =\"\\", "export A=''\"'\"'b'\n", "x\x00export A=\"1\"\nB"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, report []byte) {
		var s Session
		s.Update("/", Variables{}, report, carryAll)
		variables := Variables{}
		s.Changes().Apply(variables)
		for name, value := range variables {
			if !ValidName(name) || strings.ContainsRune(value, 0) {
				t.Errorf("%q=%q would break the next command", name, value)
			}
		}
	})
}

func TestOnlyAcceptedChangesCarry(t *testing.T) {
	var s Session
	report := []byte("declare -x PWD=\"/p/sub\"\ndeclare -x LANG=\"C\"\ndeclare -x LD_PRELOAD=\"x\"\n")
	s.Update("/p", Variables{"PATH": "/bin"}, report, func(name, _ string) bool { return name == "LANG" })
	if names := s.Changes().Names(); s.Cwd() != "/p/sub" || len(names) != 1 || names[0] != "LANG" {
		t.Errorf("carried %q and %q", s.Cwd(), names)
	}
}
