package reader

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// showWord writes a Hole as "?", one that splits as "?…", and a pattern as "glob(…)".
func showWord(word argv.Word) string {
	text := word.Text
	if word.Glob != "" {
		text = "glob(" + word.Glob + ")"
	} else if text == "" || strings.ContainsAny(text, " \n") {
		text = "'" + text + "'"
	}
	if word.Splits {
		text += "…"
	}
	return strings.ReplaceAll(text, argv.Hole, "?")
}

// show writes a line's Parts. A Harmless one is "(name)" and a Wrapper "[name]".
func show(line *Line) string {
	var parts []string
	for _, part := range line.Parts {
		var words []string
		switch part.Role {
		case Harmless:
			words = []string{"(" + part.Program() + ")"}
		case Wrapper:
			words = []string{"[" + part.Program() + "]"}
		case Program:
			for _, variable := range part.Env {
				words = append(words, variable.Name+"="+showWord(variable.Value))
			}
			for _, word := range part.Words {
				words = append(words, showWord(word))
			}
			if part.Remote {
				words = append(words, "@remote")
			} else if part.Dir != "" {
				words = append(words, "@"+showWord(argv.Word{Text: part.Dir}))
			}
		}
		parts = append(parts, strings.Join(words, " "))
	}
	return strings.Join(parts, "; ")
}

func mustRead(t *testing.T, text string) *Line {
	t.Helper()
	line, err := Read(text, "")
	if err != nil {
		t.Fatalf("%.80q: %v", text, err)
	}
	return line
}

// expectParts checks a table of lines and their Parts, which ends in " !doubt" or " !unsure" if there are such notes.
func expectParts(t *testing.T, table [][2]string) {
	t.Helper()
	for _, row := range table {
		line := mustRead(t, row[0])
		got := show(line)
		if len(line.Doubts) > 0 {
			got += " !doubt"
		} else if len(line.Unsure) > 0 {
			got += " !unsure"
		}
		if got != row[1] {
			t.Errorf("%q:\n got %s\nwant %s\n%v %v", row[0], got, row[1], line.Doubts, line.Unsure)
		}
	}
}

func TestStructure(t *testing.T) {
	expectParts(t, [][2]string{
		{"", ""},
		{"a && b || c; d | e |& f\n! g # h", "a; b; c; d; e; f; g"},
		{"(a); { b; }; if c; then d; elif e; then f; else g; fi; until h; do i; done", "a; b; c; d; e; f; g; h; i"},
		{"case $(a) in $(b)) c;; esac", "a; b; c"},
		{"x=$(a) b <(c) >`d` ${y:-$(e)}", "c; e; d; a; x=? b /dev/fd/? ?…"},
		{"[[ -n $(a) && ( $(b) == @(x|y) ) ]]", "a; b"},
		{"a <<E\n$(b) `c` \\$(no)\nE\nd <<'E'\n$(no)\nE", "b; c; a; d"},
		{"a `b \\`c\\``", "c; b ?…; a ?…"},
		{"time a; time -v b", "a; (time); b"},
		{"a $((1+$(b)))", "b; a ? !unsure"},
		{"f() { rm \"$1\"; }; f x", "rm ? @?; f x; rm x !unsure"},
		{"f() { f; }; f", "f @?; f; f !unsure"},
		{`f() { shift; "$@"; }; f 3 rm x`, "shift @?; ?… @?; f 3 rm x; shift; rm x !unsure"},
		{`f() { "$@"; }; f $x`, "?… @?; f ?…; ?… !doubt"},
		{`f() { "$@"; }; f f rm`, "?… @?; f f rm; f rm !doubt"},
		{`f() { "$x"; }`, "? @? !doubt"},
		{"a & b", "a; b !unsure"},
		{"coproc a", "a !unsure"},
		{"export -p; declare -p x; export A=1", "export -p; declare -p x"},
	})
}

func TestWords(t *testing.T) {
	expectParts(t, [][2]string{
		{`\r'm' "a\"\b" $'\x41\0b' c\ d "" e` + "\\\nf", `rm a"\b A 'c d' '' ef`},
		{"a b{1,2{x,y}} {08..10} {c} '{d,e}' {,}", "a b1 b2x b2y 08 09 10 {c} {d,e}"},
		{"{rm,-r,x}", "rm -r x"},
		{"a {1..99999999} {1..99}{1..99}", "a ?… ?…"},
		{`a *.go '*'? [ab] [ "[a]" \*`, `a glob(*.go) glob(\*?) glob([ab]) [ [a] *`},
		{`a ~ ~/b "~" \~/c $HOME "${HOME}/d" --e=$HOME ${HOME}f ~g/h i~ ~/*`, "a ~ ~/b ./~ ./~/c ~ ~/d --e=~ ?f ?/h i~ glob(~/*)"},
		{`a $PWD "$PWD/b" $(pwd) ~+`, "pwd; a . ./b . ."},
		{"HOME=/x; a ~ $HOME", "a /x /x"},
		{`a $x "$x" b$x "$@" "${x[@]}" $? ${#x}`, "a ?… ? b?… ?… ?… ? ?"},
		{"a b\rc\r\nd", "a b\rc\r; d"},
		{"\"$x\"/bin/a", "?/bin/a !unsure"},
	})
}

func TestValues(t *testing.T) {
	expectParts(t, [][2]string{
		{`X=rm; $X a`, "rm a"},
		{`x='a  *' y=$x e=; b $y "$y" $e`, "b a glob(*) 'a  *'"},
		{`x=a; x+=b; export y=$x; c $y`, "c ab"},
		{`x=a b $x; c $x`, "x=a b ?…; c ?…"},
		{`for f in a.py b.py; do cat "$f"; done`, "cat a.py; cat b.py"},
		{`for f in src/*.go; do cat "$f" $f; done`, "cat glob(src/*.go) glob(src/*.go)…"},
		{`for f in $(a); do b "$f"; done`, "a; b ?"},
		{`x=a; b && x=c; d "$x"`, "b; d ?"},
		{`x=a; b && x=c && d "$x"`, "b; d c"},
		{`x=a; if b; then x=c; exit; fi; d "$x"`, "b; exit; d a"},
		{`x=a; (x=b); x=c | d; e "$x"`, "d; e a"},
		{`x=a y=b; while c; do d "$x" "$y"; x=e; done`, "c; d ? b"},
		{`x=a; read x; b "$x"`, "read x; b ?"},
		{`x=a:b; IFS=:; c $x "$x"`, "c ?… a:b"},
		{`x=a; IFS= read y; c $x`, "IFS='' read y; c a"},
		{`x=a; . ./b; c "$x"`, ". ./b; c ? !unsure"},
		{`declare -u x; x=a; b "$x"`, "b ? !unsure"},
		{`n=0; while a; do n=$((n+1)); done; for ((i=0; i<n; i++)); do b $i; done`, "a; b ?"},
		{"a \"$(cat <<'E'\nb c\nE\n)\"", "cat; a 'b c'"},
		{`$(echo rm) a`, "echo rm; rm a !unsure"},
	})
}

func TestFolders(t *testing.T) {
	expectParts(t, [][2]string{
		{"cd a && x; y", "cd a; x @a; y @a"},
		{"cd a; cd ../b/./c; x", "cd a; cd ../b/./c @a; x @b/c"},
		{"(cd a); cd b | y; x", "cd a; cd b; y; x"},
		{"y && cd a; x", "y; cd a; x @?"},
		{"cd a || exit 1; x", "cd a; exit 1; x @a"},
		{"cd a || y; x", "cd a; y; x @?"},
		{"cd; x; cd ..; y; cd /z; w", "cd; x @~; cd .. @~; y @~/..; cd /z @~/..; w @/z"},
		{"cd '~'; x", "cd ./~; x @./~"},
		{`cd "$d"; cd ..; x`, "cd ?; cd .. @?; x @?/.."},
		{"cd a; cd -; x", "cd a; cd - @a; x"},
		{"pushd a >/dev/null; x; popd; y", "pushd a; x @a; popd @a; y"},
		{"while y; do x; cd a; done", "y @?; x @?; cd a @?"},
		{"d=$PWD; cd a; x \"$d\"", "cd a; x ? @a"},
		{"CDPATH=/b; cd a; x", "cd a; x @?"},
		{"env -C a x; env cd b; command cd c; y", "(env); x @a; (env); cd b; (command); cd c; y @c"},
	})
}

func TestScripts(t *testing.T) {
	expectParts(t, [][2]string{
		{`sh -c 'a; b'`, "(sh); a; b"},
		{`A=1 /bin/bash -euo pipefail -c 'a "$1" "$@"' zero b c`, "(bash); A=1 a b b c"},
		{`bash -lc a; ./sh -c b`, "[bash]; a; [sh]; b"},
		{`zsh -c a`, "[zsh]; a !unsure"},
		{`bash -ic a`, "[bash]; a !unsure"},
		{`A=1 sh -c ''`, "[sh]"},
		{`BASH_ENV=x bash -c a`, "(bash); BASH_ENV=x a !unsure"},
		{`sh -c '~/a'`, "(sh); ~/a"},
		{`sh -c "rm $x"`, "[sh]; rm ?… !unsure"},
		{`sh -c 'a $'\''b'\'`, "(sh); a b !unsure"},
		{`sh -c "a 'b"`, "(sh); a '' !doubt"},
		{`x=a; sh -c 'b "$x"; cd c'; d`, "(sh); b ?; cd c; d"},
		{`eval 'x=a; cd b'; c $x`, "(eval); cd b; c a @b"},
		{`eval "$(a)"`, "a; [eval] !unsure"},
		{`echo 'rm a' | sh`, "echo 'rm a'; [sh]; rm a !unsure"},
		{`printf '%s\n' a b | bash -s c`, `printf %s\n a b; [bash]; a; b !unsure`},
		{`{ echo a; b; } | sh`, "echo a; b; [sh]; a !unsure"},
		{"cat <<E | sudo bash\nrm a\nE", "cat; [sudo]; [bash]; rm a !unsure"},
		{`sh <<<'rm a'; . /dev/stdin <<<b`, "[sh]; rm a; . /dev/stdin; b !unsure"},
		{`a | sh`, "a; sh !unsure"},
		{`bash a.sh`, "bash a.sh !unsure"},
		{`bash -n a.sh; bash --version`, "bash -n a.sh; bash --version"},
		{`trap 'rm a' EXIT`, "trap 'rm a' EXIT; rm a @? !unsure"},
		{`alias x='rm a'`, "alias 'x=rm a'; rm a @? !unsure"},
		{`pwsh -NoProfile -Command 'Remove-Item "a b" $x; $y = dir C:\c'`, `[pwsh]; Remove-Item 'a b' ?; dir C:\c !unsure`},
		{`powershell.exe -enc ZABlAGwAIABhAA==`, `[powershell.exe]; del a !unsure`},
		{`cmd /C "del a & rd /s b"`, "[cmd]; del a; rd /s b !unsure"},
	})
}

func TestWrappers(t *testing.T) {
	expectParts(t, [][2]string{
		{"A=1 env -i -u B C=2 timeout -k 1 --sig KILL 5 nice -n 3 a -n", "(env); (timeout); (nice); A=1 C=2 a -n"},
		{"env - A=1 a; env; env A=1", "(env); A=1 a; env; env A=1"},
		{`env -u X -S 'A=1 rm "a b"' -r c`, "(env); (env); A=1 rm 'a b' -r c"},
		{"./env a; /usr/bin/env b", "[env]; a; (env); b"},
		{"timeout --new 5 a", "[timeout]; a !unsure"},
		{"timeout $t a", "[timeout]; a !unsure"},
		{"command -v a; command -p b; exec c; exec -a d e", "command -v a; (command); b; (exec); c; [exec]; e"},
		{`\time -o f a; nohup b; busybox rm c`, "[time]; a; [nohup]; b; (busybox); rm c"},
		{"sudo -u root -E A=1 rm a; sudo -l rm", "[sudo]; A=1 rm a; sudo -l rm"},
		{"su - u -c 'rm a'; runuser -u u -- rm b", "[su]; rm a; [runuser]; rm b"},
		{"flock -w 1 f rm a; flock f -c 'rm b'; script -qc c /dev/null", "[flock]; rm a; [flock]; rm b; [script]; c"},
		{"watch -n 1 'a | b'; watch -x sh -c 'c d'", "[watch]; a; b; [watch]; (sh); c d"},
		{"xargs; xargs -0 -n1 rm -f; xargs -I % mv % %.b", "(xargs); echo ?…; (xargs); rm -f ?…; (xargs); mv ? ?.b"},
		{"xargs -I{} -L1 a {}", "(xargs); a ? ?…"},
		{"xargs -I{} sh -c 'rm {}'", "(xargs); [sh]; rm ?… !unsure"},
		{"parallel -j 2 rm {} ::: a b", "[parallel]; rm ?… !unsure"},
		{`find -name -exec -exec a {} \; -ok b \;`, "find -name -exec -exec a {} ; -ok b ;; a ./?; b"},
		{`find -L a b/ -exec c {} +`, "find -L a b/ -exec c {} +; c a/? a/?; c b/? b/?"},
		{`find a -execdir sh -c 'b "$1"' _ {} \;`, `find a -execdir sh -c 'b "$1"' _ {} ;; (sh); b ./? @a/?`},
		{"fd -e go -Hx rm; fd a -X b {/}", "fd -e go -Hx rm; rm ./?; fd a -X b {/}; b ?"},
		{"ssh -p 2 host -t 'a; b' c; ssh host", "[ssh]; a @remote; b c @remote; ssh host"},
		{"ssh host <<E\nrm a\nE", "[ssh]; rm a @remote !unsure"},
		{"docker -H h exec -it -u u box rm a; docker ps", "[docker]; rm a @remote; docker ps"},
		{"docker run --rm -v a:b -e C=1 image d; docker run image", "[docker]; C=1 d @remote; docker run image"},
		{"docker run --entrypoint sh image -c a; docker run --entrypoint= image b", "[docker]; (sh); a @remote; [docker]; b @remote"},
		{"ssh -oProxyCommand='a b' -o 'remotecommand c' -o Port=2 host", "ssh '-oProxyCommand=a b' -o 'remotecommand c' -o Port=2 host; a b; c @remote"},
		{"docker compose -f f exec -T db sh -c a", "[docker]; (sh); a @remote"},
		{"kubectl -n n exec pod -c c -- rm a", "[kubectl]; rm a @remote"},
		{"npx -y rimraf@5 a; npm exec -- b; pnpm dlx @c/d; npm test", "[npx]; rimraf a; [npm]; b; [pnpm]; @c/d; npm test"},
		{"uv run --with a b; poetry run c; conda run -n d e; bundle exec f", "[uv]; b; [poetry]; c; [conda]; e; [bundle]; f"},
		{"direnv exec . a; dotenv -e f -- b; cross-env C=1 d", "[direnv]; a; [dotenv]; b; [cross-env]; C=1 d"},
		{"git -c alias.x='!rm' x a", "git -c alias.x=!rm x a; rm a"},
		{"git -c alias.x='push -f' x a", "git -c 'alias.x=push -f' x a; git push -f a"},
		{"git -C d rebase --exe a -x b", "git -C d rebase --exe a -x b; a @d; b @d"},
		{"git submodule foreach --recursive rm a; git bisect run b", "git submodule foreach --recursive rm a; rm a @./?; git bisect run b; b"},
		{"GIT_PAGER='git log' git -c core.editor=true log", "GIT_PAGER='git log' git -c core.editor=true log; git log"},
	})
}

func TestDoubts(t *testing.T) {
	expectParts(t, [][2]string{
		{"rm a\nb 'c", "rm a; b '' !doubt"},
		{"if a; then rm b", "a; rm b !doubt"},
		{"((cd a; rm b) | c)", "cd a; rm b @a; c @a !doubt"},
		{"!(rm a)", "rm a; ? !doubt"},
		{"$x a", "?… a !doubt"},
		{"/bin/r? a", "glob(/bin/r?) a !doubt"},
		{"a \x00", "a ?… !doubt"},
		{"rm \xff", "rm ?… !doubt"},
		{"a <<E\nb", "a !doubt"},
		{"a *(.); rm b", "a ?; rm b !doubt"},
		{"shopt -s extglob\na !(b)", "shopt -s extglob; a ? !unsure"},
		{"a '$\\\nb' <<'E'\n(\\\n(\nE", "a '$\\\nb'"},
		{"a <<E\n$\\\n(b)\nE", "a !doubt"},
		{"a $\\\n'b'", "a $b !doubt"},
	})
}

func TestUnsure(t *testing.T) {
	for _, text := range []string{
		"a $((x))", "a ${b[i]}", "a ${b:i}", "b[i]=1", "((x))", "let x", "[[ $x -gt 1 ]]", "[[ -v $x ]]", "a ${x@P}", "a ${!x}",
		`[ "$x" "$y" ]`, "[ $x ]", `read "$x"`, `printf "$x" y`, "unset 'a[1]'", "declare -n x=y", "declare -i x", `export "$x"`,
		"set -a", "set -o posix", "shopt -s dotglob", "hash -p a b", "enable -n cd", "mapfile -C a", "compgen -W a", "BASH_CMDS=a", "find $x", "a >&$x",
	} {
		if len(mustRead(t, text).Unsure) == 0 {
			t.Errorf("%q is not Unsure", text)
		}
	}
	for _, text := range []string{
		"a $((1+2*0x3))", "x=1; a $((x+RANDOM)) ${b[x]} ${b[@]} ${!b[@]} ${b:1:2}", "[[ $? -eq 0 && -v x ]]", `[ -f "$x" -a "$y" = z ]`, "[ $# -gt 1 ]",
		"set -euo pipefail", "set +x", `printf '%s\n' "$x"`, "declare -a x=(a b)", "trap - INT", "shopt", "a 2>&1 >&2 <&-",
	} {
		if line := mustRead(t, text); len(line.Unsure)+len(line.Doubts) > 0 {
			t.Errorf("%q has %v and %v", text, line.Unsure, line.Doubts)
		}
	}
}

func TestPlainAndKnown(t *testing.T) {
	for want, texts := range map[[2]bool][]string{
		{true, true}:  {"a b", "A=1 a 'b;c' *.go ~/d {e,f}; # g", "bash a.sh", "cd a", "git status"},
		{false, true}: {"", "a; b", "a | b", "a 2>&1", "a &", "! a", "(a)", "time a", "env a", "sh -c a", "x=1", "export A=1", "a $(pwd)", "find -exec a \\;", "echo a | sh"},
		{false, false}: {
			"a $x", "A=$x a", "a >$x", "a $((1))", "a 'b", "a | sh", "sh", `eval "$x"`, "xargs a", "x=$y", "[[ $x ]]", "a <<E\n$x\nE", "a <(b)", "a {1..9999}",
		},
	} {
		for _, text := range texts {
			if line := mustRead(t, text); [2]bool{line.Plain, line.Known} != want {
				t.Errorf("%q: Plain is %v and Known is %v", text, line.Plain, line.Known)
			}
		}
	}
}

func TestRedirects(t *testing.T) {
	var got []string
	for _, r := range mustRead(t, "a <b >c 2>>d &>e <>f >|g >&h 2>&1 <&3 >&- <<<i > >(j); cd k; { l; } >~/m; ssh n 'o >p'").Redirects {
		got = append(got, fmt.Sprintf("%s %s %v %q %v", r.Source, r.Path.Text, r.Write, r.Dir, r.Remote))
	}
	want := `<b b false "" false|>c c true "" false|2>>d d true "" false|&>e e true "" false|<>f f true "" false|>|g g true "" false|` +
		`>&h h true "" false|>~/m ~/m true "k" false|>p p true "\x00" true`
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestAssignments(t *testing.T) {
	var got []string
	text := "a=1 b=~; no=1 x; export c=2 a; declare -x d=3; readonly e=4; read -r f; for g in 5; do :; done; unset h; : ${i:=6} {j}>&1; printf -v k x; ((l=1)); \\export m=7"
	for _, a := range mustRead(t, text).Assignments {
		got = append(got, fmt.Sprintf("%s=%s %v", a.Name, showWord(a.Value), a.Exported))
	}
	want := "a=1 false|b=~ false|c=2 true|a=1 true|d=3 true|e=4 false|f=? false|g=5 false|h='' true|i=? false|j=? false|k=? false|l=? false|m=7 true"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestStdin(t *testing.T) {
	for text, want := range map[string]string{
		"a":                               "none",
		"b | xargs a":                     "none",
		"a <f":                            "?",
		"b | a":                           "?",
		"echo b >f | a":                   "?",
		"echo 'DROP TABLE x' | sudo a":    "DROP TABLE x\n",
		`echo -n "DROP $x" | cat | a`:     "DROP ?",
		"x=b; a <<-E\n\t$x \\$ \\\"\n\tE": "b $ \\\"\n",
		"a <<'E'\n$x\\\nE":                "$x\\\n",
		"{ a; } <<<b":                     "b\n",
		"a < <(echo b)":                   "b\n",
	} {
		parts, got := mustRead(t, text).Parts, "none"
		if stdin := parts[len(parts)-1].Stdin; stdin != nil {
			got = strings.ReplaceAll(stdin.Text, argv.Hole, "?")
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if line, err := Read("cd a && bash", "rm b\nsh\n"); err != nil || show(line) != "cd a; [bash]; rm b @a; sh @a" {
		t.Errorf("a shell that is fed a script gives %+v and %v", line, err)
	}
}

func TestSource(t *testing.T) {
	var got []string
	for _, part := range mustRead(t, `a && A=1 env  b 'c' >d; sh -c 'e; f'; eval "g $x"`).Parts {
		got = append(got, part.Source)
	}
	if want := `a|A=1 env  b 'c'|A=1 env  b 'c'|sh -c 'e; f'|e|f|eval "g $x"|eval "g $x"`; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestReadArgs(t *testing.T) {
	if line := ReadArgs([]string{"a", "$x", "*", "~"}); show(line) != "a $x * ./~" || !line.Plain {
		t.Errorf("got %+v", line)
	}
	if line := ReadArgs([]string{"env", "sh", "-c", "rm a"}); show(line) != "(env); (sh); rm a" || line.Plain || !line.Known {
		t.Errorf("got %+v", line)
	}
	for _, args := range [][]string{nil, strings.Fields(strings.Repeat("env ", MaxDepth+2))} {
		if len(ReadArgs(args).Doubts) == 0 {
			t.Errorf("%d words give no doubt", len(args))
		}
	}
}

func TestDepth(t *testing.T) {
	for _, around := range [][3]string{
		{"$(", "a", ")"}, {"( ", "a", " )"}, {"{ ", "a", "; }"}, {"${x:-", "a", "}"}, {"if a; then ", "b", "; fi"},
		{"a <(", "b", ")"}, {"env ", "a", ""}, {"eval ", "a", ""}, {"$((", "1", "))"}, {"while a; do ", "x=1", "; done"},
	} {
		nest := func(depth int) string {
			return strings.Repeat(around[0], depth) + around[1] + strings.Repeat(around[2], depth)
		}
		mustRead(t, nest(MaxDepth))
		for _, depth := range []int{MaxDepth + 1, 1 << 20 / len(around[0]+around[2])} {
			if _, err := Read(nest(depth), ""); !errors.Is(err, fault.TooLarge) {
				t.Errorf("%q, %d deep: got %v", around[0], depth, err)
			}
		}
	}
}

func TestChainsAreNotNesting(t *testing.T) {
	for _, link := range []string{"a && ", "a || ", "a | ", "a; ", "a\n", "(a | a) && "} {
		const links = 2*MaxLinks + 100
		line := mustRead(t, strings.Repeat(link, links)+"rm b")
		if want := links*strings.Count(link, "a") + 1; len(line.Parts) != want || line.Parts[want-1].Source != "rm b" || len(line.Doubts) > 0 {
			t.Errorf("%q: got %d parts and %d doubts", link, len(line.Parts), len(line.Doubts))
		}
	}
	if line := mustRead(t, "if a; then b; "+strings.Repeat("elif a; then b; ", MaxLinks/2)+"fi"); len(line.Parts) != MaxLinks+2 {
		t.Errorf("an elif chain gives %d parts", len(line.Parts))
	}
	if _, err := Read("( "+strings.Repeat("a && ", MaxLinks+1)+"b )", ""); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a long chain in a subshell gives %v", err)
	}
}

func TestSizeLimits(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("a;", MaxParts+1):                           "commands",
		strings.Repeat("eval ", 50) + strings.Repeat("a ", 64<<10): "times its size",
	} {
		if _, err := Read(text, ""); !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

// Memory stands in for time here, since it does not vary with the machine's load.
func TestWorkIsLinear(t *testing.T) {
	const size = 32 << 10
	fill := func(text string) string { return strings.Repeat(text, size/len(text)) }
	for _, text := range []string{
		"x=aa; " + fill("x=$x$x; "), fill("cd a; "), fill("a {1..999}; "), "a " + fill("{a,b}"), "a " + fill("{a,") + fill("}"),
		strings.Repeat("for x in a b c; do ", 90) + fill("a; ") + strings.Repeat("done; ", 90),
		strings.Repeat("while a; do y=1; ", 90) + fill("a; ") + strings.Repeat("y=b; done; ", 90),
		"x='" + fill("a;") + "'; " + fill("eval $x; "), "f() { " + fill("a; ") + "}; " + fill("f; "),
		"find " + fill("a ") + "-exec b " + fill("{} ") + `\;`, fill("a=1 ") + "sh -c '" + fill("b=1 c;") + "'",
		"cat <<E" + fill(" | cat") + "\n" + fill("a\n") + "E", "{ " + fill("sh; ") + "} <<E\n" + fill("a\n") + "E",
		"printf '" + fill("a") + "%s' " + fill("b ") + "| c", "sh -c '" + fill(`a "$@";`) + "' " + fill("b "),
		"git " + fill("-c alias.a=! ") + "a " + fill("b "), "{ " + fill("sh; ") + "} <<E\n" + fill(" ") + "$x\nE",
		strings.Repeat("eval ", 90) + fill("a "), fill("a 'b\n") + "'", fill("(("), fill("`"), fill("a <<E\n"), "a " + fill(`\a`), "a " + fill("$x"),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(text, "")
		runtime.ReadMemStats(&after)
		if perByte := (after.TotalAlloc - before.TotalAlloc) / uint64(len(text)); perByte > 5000 || err != nil && !errors.Is(err, fault.TooLarge) {
			t.Errorf("%.40q: %d bytes for each one, and %v", text, perByte, err)
		}
	}
}

// checkShape holds Read to its promises for any input.
func checkShape(t *testing.T, text, stdin string) {
	line, err := Read(text, stdin)
	if err != nil {
		if !errors.Is(err, fault.TooLarge) {
			t.Fatalf("%q: %v", text, err)
		}
		return
	}
	for _, part := range line.Parts {
		if len(part.Words) == 0 {
			t.Fatalf("%q has a Part with no words", text)
		}
		for _, word := range part.Words {
			if line.Known && !word.Known() || unmark(word.Text) != word.Text {
				t.Errorf("%q has the word %q", text, word.Text)
			}
		}
	}
	if line.Plain && (len(line.Parts) != 1 || len(line.Redirects) > 0 || !line.Known) {
		t.Errorf("%q is Plain: %+v", text, line)
	}
}

func TestMangledLinesKeepTheShape(t *testing.T) {
	g := newGenerator()
	for range 20 * *generatedLines {
		checkShape(t, g.mangled(), "")
	}
}

func FuzzRead(f *testing.F) {
	g := newGenerator()
	for range 50 {
		f.Add(g.line(), "")
	}
	for _, w := range wrappers {
		f.Add(strings.Fields(w.names)[0]+" exec -c a -- b {} c", "d")
	}
	f.Add("git -c alias.a=!b submodule foreach c; fd -x d; pwsh -c e; cmd /c f; trap g 0; f() { h; }; f", "")
	f.Fuzz(checkShape)
}

func BenchmarkRead(b *testing.B) {
	for name, text := range map[string]string{
		"plain":   "go test -run TestRead ./...",
		"typical": `cd src && grep -rn "func New" --include='*.go' . 2>/dev/null | head -20`,
		"wrapped": `find . -name '*.py' -print0 | timeout 5 xargs -0 sh -c 'wc -l "$@"' _`,
		"chain":   strings.Repeat("echo a && ", 100_000) + "b",
		"deep":    strings.Repeat("$(", 1<<19),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = Read(text, "") // the deep one is refused
			}
		})
	}
}
