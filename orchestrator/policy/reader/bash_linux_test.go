package reader

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
	"github.com/koloni-dev/koloni/orchestrator/engine/native"
	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// driver gives each folder's line to bash. The programs p and q only record
// their calls, and so does any name that bash does not find. Folders a and b
// are links to the start, so that every cd to them succeeds.
const driver = `
mkdir tools
for tool in bash sh cat env timeout nice stdbuf xargs find; do ln -s "$(type -P $tool)" tools/; done
printf '#!/bin/sh\nprintf "%%s\\0" "$PWD" "${0##*/}" "$@" >"${0%%/*}/../calls/$$"\n' >recorder
chmod +x recorder
command_not_found_handle() { builtin printf '%s\0' "$PWD" "$@" >"$calls_folder/$BASHPID"; }
export -f command_not_found_handle
for case in "$PWD"/[0-9]*; do
	IFS= read -rd '' line <"$case/line"
	if ! bash -nc -- "$line" 2>/dev/null; then : >"$case/rejected"; fi
	test -d "$case/start" || continue
	cd "$case/start"
	calls_folder=$case/calls HOME=/home/someone PATH=$case/bin:$case/../tools timeout -sKILL 10 bash -c -- "$line" </dev/null &>/dev/null
done
exit 0`

// A trial is what bash did with a line.
type trial struct {
	rejected bool
	// calls hold a folder, a program and its arguments.
	calls   [][]string
	created []string
}

var startingFiles = []string{"a", "b", "one.txt", "two words.txt"}

// tryInBash runs, in one container, the lines of which the reader is sure. The others are only parsed.
func tryInBash(t *testing.T, lines []string, read []*Line) []trial {
	testenv.Containers(t)
	f := enginetest.NewFixture(t, native.New())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for i, line := range lines {
		if len(read[i].Doubts) > 0 {
			continue
		}
		dir := filepath.Join(f.HostWork, fmt.Sprint(i))
		must(os.Mkdir(dir, 0o755))
		must(os.WriteFile(dir+"/line", []byte(line), 0o644))
		if len(read[i].Unsure) > 0 {
			continue
		}
		for _, name := range []string{"/start", "/bin", "/calls"} {
			must(os.Mkdir(dir+name, 0o755))
		}
		for name, target := range map[string]string{"bin/p": "../../recorder", "bin/q": "../../recorder", "start/a": ".", "start/b": "."} {
			must(os.Symlink(target, dir+"/"+name))
		}
		for _, name := range startingFiles[2:] {
			must(os.WriteFile(dir+"/start/"+name, []byte("-x y\n"), 0o644))
		}
	}
	container, err := f.Template().Create(t.Context())
	must(err)
	defer container.Close()
	var output bytes.Buffer
	must(container.Start(engine.Process{
		Args: []string{"bash", "-c", driver}, Env: []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"}, Cwd: enginetest.Work, Stdout: &output, Stderr: &output,
	}))
	if exit, err := container.Wait(); err != nil || exit.Code != 0 {
		t.Fatalf("the driver ended with %+v and %v: %s", exit, err, &output)
	}

	trials := make([]trial, len(lines))
	for i := range trials {
		dir := filepath.Join(f.HostWork, fmt.Sprint(i))
		_, err := os.Stat(dir + "/rejected")
		trials[i].rejected = err == nil
		calls, _ := filepath.Glob(dir + "/calls/*")
		for _, file := range calls {
			// One that was cut short as its line ended is left out.
			record, _ := os.ReadFile(file)
			if text, whole := strings.CutSuffix(string(record), "\x00"); whole && strings.Contains(text, "\x00") {
				text = strings.ReplaceAll(text, fmt.Sprintf("%s/%d/start", enginetest.Work, i), "/start")
				trials[i].calls = append(trials[i].calls, strings.Split(text, "\x00"))
			}
		}
		entries, _ := os.ReadDir(dir + "/start")
		for _, entry := range entries {
			if !slices.Contains(startingFiles, entry.Name()) {
				trials[i].created = append(trials[i].created, entry.Name())
			}
		}
	}
	return trials
}

// pattern returns an expression for all that words may become, each argument followed by a NUL.
func pattern(words []argv.Word) *regexp.Regexp {
	// What find supplies may be its starting point itself.
	open := strings.NewReplacer("/"+argv.Hole, `(/[^\x00]*)?`, `\./~`, `(\./)?(~|/home/someone)`, "~", "(~|/home/someone)", `\.`, `(\.|/start(/[ab])*)`, argv.Hole, `[^\x00]*`)
	var all strings.Builder
	for _, word := range words {
		if word.Splits || word.Glob != "" {
			all.WriteString(`([^\x00]*\x00)*`)
		} else {
			all.WriteString(open.Replace(regexp.QuoteMeta(strings.ToValidUTF8(word.Text, argv.Hole))) + `\x00`)
		}
	}
	return regexp.MustCompile("^" + all.String() + "$")
}

// checkAgainstBash returns the number of calls that it has compared. A line
// whose cd may fail, as a mangled one's may, is not checked for its folders.
func checkAgainstBash(t *testing.T, lines []string, checkFolders bool) (compared int) {
	read := make([]*Line, len(lines))
	for i, line := range lines {
		var err error
		if read[i], err = Read(line, ""); err != nil {
			read[i] = &Line{Doubts: []Note{{Why: err.Error()}}}
		}
	}
	for i, trial := range tryInBash(t, lines, read) {
		if trial.rejected {
			t.Errorf("%q: bash rejects it, and the reader has no doubt", lines[i])
		}
		for _, call := range trial.calls {
			compared++
			if !slices.ContainsFunc(read[i].Parts, func(part Part) bool {
				inFolder := !checkFolders || strings.Contains(part.Dir, argv.Hole) || path.Join("/start", part.Dir) == call[0]
				return inFolder && pattern(part.Words).MatchString(strings.Join(call[1:], "\x00")+"\x00")
			}) {
				t.Errorf("%q: bash ran %q, and the reader shows %q", lines[i], call, show(read[i]))
			}
		}
		for _, name := range trial.created {
			if !slices.ContainsFunc(read[i].Redirects, func(r Redirect) bool {
				r.Path.Text = path.Base(r.Path.Text)
				return r.Write && (!r.Path.Known() || pattern([]argv.Word{r.Path}).MatchString(name+"\x00"))
			}) && !slices.ContainsFunc(read[i].Parts, func(part Part) bool { return part.Role == Wrapper || strings.Contains(part.Words[0].Text, "/") }) {
				t.Errorf("%q: bash made %q, and the reader shows %+v", lines[i], name, read[i].Redirects)
			}
		}
	}
	return compared
}

func TestGeneratedLinesAgainstBash(t *testing.T) {
	g := newGenerator()
	lines := make([]string, *generatedLines)
	for i := range lines {
		lines[i] = g.line()
	}
	if compared := checkAgainstBash(t, lines, true); compared < len(lines)/2 {
		t.Errorf("only %d calls were compared for %d lines", compared, len(lines))
	}
}

func TestMangledLinesAgainstBash(t *testing.T) {
	g := newGenerator()
	lines := make([]string, 2**generatedLines)
	for i := range lines {
		lines[i] = g.mangled()
	}
	if compared := checkAgainstBash(t, lines, false); compared < len(lines)/10 {
		t.Errorf("only %d calls were compared for %d lines", compared, len(lines))
	}
}

// trickyLines are those that the parser, left to itself, reads in another way than bash.
var trickyLines = []string{
	"p a\rq b", "p a\r\nq b\r\n", "p \\\r\nq", "p # c\rq", "cat <<E\nE\r\n'\nE\nq x #'",
	"p `p '`; q x; p `'`", "p `p \\`q x\\``", "p \"`p \\\"a b\\\"`\"", "p `p #`; q x",
	"cat <<E\n$(p '\nE\nq x\n')\nE", "cat <<E\nE\\\n\nq x\nE", "cat <<E\n\\\nE\nq x\nE", "p $(cat <<E\nE)\nq x\nE\n)",
	"cat <<$'\\x45'\nE\nq x\n\\x45", "cat <<-E\n\tE\nq x", "cat <<'E'\n\\\nE\nq x",
	"p \"$\\\n(q x)\"", "p &\\\n& q x", "p \\\\\\\nq", "p # c\\\nq x",
	`p "${u:-'$(q x)'}"`, `p "${u:-${v:-'$(q x)'}}"`, `p ${u:-<(q x)}`, `p $(( '$(q x)' ))`, `[[ a == @($(q x)) ]]`, `[[ a =~ (<(q x)) ]]`,
	"!(q x)", "p @(a|b)", "((q x) )", "p $((q x) )", "f() p", "in x", "while p; { q; }", "p ${ q x; }", "time -- q x",
	"xa=1; x=2; p $x{a,b}", "x=1; p {$,}x", "p {Z..a}", "p >&'$(q x)'", "p >&-x", "p 9999999999>f",
	"x=a\np $((1/0)); x=b\nq $x", "x=a; { x=b; } </missing; q $x", "x=a; local x=b; q $x", "x=a; p || { x=b; exit >/missing/f; }; q $x",
	"x='a[$(q x)]'; p $((x))", "x='a[$(q x)]'; [[ $x -eq 1 ]]", "[ -v 'a[$(q x)]' ]", "printf -v 'a[$(q x)]' 1", "RANDOM='a[$(q x)]'",
	"x=a; printf %n x; q $x", "declare -a x='($(q x))'", "PS4='$(q x)'; set -x; p", "sh -c 'p &>f q x'", "x='a b'; IFS=a; q $x",
	"p <1<f", "if p; then { q; } >f fi", "let (1)", "{ cd a; } >/missing/f; p", "echo ab | p $(read -n1 x; cat)", "bash -c 'read -n1 x; p $(cat)' <<<ab",
}

func TestTrickyLinesAgainstBash(t *testing.T) {
	if checkAgainstBash(t, trickyLines, true) == 0 {
		t.Error("no call was compared")
	}
}

func FuzzReadAgainstBash(f *testing.F) {
	for _, line := range []string{"x=a; for f in b 'c d'; do env p $x \"$f\" {1,2}; done >out", "cat <<E | q\n$(p `q 1`)\nE"} {
		f.Add(line)
	}
	if flag.Lookup("test.fuzz").Value.String() != "" { // otherwise their own test tries them, in one container
		for _, line := range trickyLines {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		if len(line) > 1000 || !utf8.ValidString(line) || strings.Contains(line, "calls") {
			t.Skip("it is too long, is not text, or could forge the record")
		}
		checkAgainstBash(t, []string{line}, false)
	})
}
