package readonly_test

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/reader"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
)

// callOf returns the last call in a line. No line here is ever run.
func callOf(t testing.TB, text string) argv.Call {
	t.Helper()
	line, err := reader.Read(text, "")
	if err != nil || len(line.Parts) == 0 {
		t.Fatalf("%s: no call was read: %v", text, err)
	}
	if strings.HasPrefix(text, "find ") || strings.HasPrefix(text, "fd ") || strings.HasPrefix(text, "git ") {
		return line.Parts[0].Call
	}
	return line.Parts[len(line.Parts)-1].Call
}

// checkPairs takes lines that are read-only, each with a close one that is not.
func checkPairs(t *testing.T, pairs [][2]string) {
	t.Helper()
	for _, pair := range pairs {
		if ok, why := readonly.Check(callOf(t, pair[0])); !ok || why != "" {
			t.Errorf("%s: refused: %s", pair[0], why)
		}
		if ok, why := readonly.Check(callOf(t, pair[1])); ok || why == "" {
			t.Errorf("%s: accepted", pair[1])
		}
	}
}

func TestProgramsAndOptions(t *testing.T) {
	checkPairs(t, [][2]string{
		{"/usr/bin/cat -n a", "./cat -n a"},
		{"/bin/ls -lah", "/opt/bin/ls -lah"},
		{"head -20 a", "head --invented a"},
		{"sort -t: -k3,3n a", "sort -t: -k3,3n -ob a"},
		{"sort -k -o a", "sort -n -o b a"},
		{"sort -- -o a", "sort a --out=b"},
		{"sort --reverse a", "sort --compress-program=gzip a"},
		{"uniq -f 1 a", "uniq -c a b"},
		{"xxd -l 32 a", "xxd -ps a b"},
		{"xxd -p a", "xxd -r a"},
		{"xxd -u a", "xxd a -u"},
		{"xz -dc a.xz", "xz -t -d a.xz"},
		{"nm -C a.o", "nm @options a.o"},
		{"sdiff -s a b", "sdiff -o c a b"},
		{"xmllint --format a", "xmllint --format a --output b"},
		{"xmllint --xpath //a b", "xmllint http://a.test/b"},
		{"ar t a.a", "ar x a.a"},
		{"jar tf a.jar", "jar tf a.jar -Jx"},
		{"xxd -s 4 a", "xxd -us a b"},
		{"tee -a /dev/null", "tee /dev/null a"},
		{"rg -e --pre src", "rg --pre=cat x src"},
		{"rg --files -g '*.rs'", "rg --hostname-bin x --files"},
		{"fd -e rs -H", "fd -e rs -x wc"},
		{"tree -aL 2 -I out", "tree -Io out list"},
		{"file -b a", "file -C -m a"},
		{"jq -r --arg k -i '.[$k]' a", "jq --run-tests a"},
		{"yq e .name a.yml", "yq e -i .name a.yml"},
		{"yq -o json . a.yml", "yq -s .name a.yml"},
		{"tar tzvf a.tgz", "tar xzvf a.tgz"},
		{"tar -tf a.tar", "tar -f a.tar"},
		{"tar tf a.tar unpack", "tar tfI a.tar unpack"},
		{"tar --list --file=a.tar", "tar --list --file=box:a.tar"},
		{"unzip -ql a.zip", "unzip -q a.zip '*' -l"},
		{"gzip -dc a.gz", "gzip -d a.gz"},
		{"gofmt -l .", "gofmt -l -w ."},
		{"date -u -d yesterday +%F", "date 01020304"},
		{"date -Iseconds", "date -us noon"},
		{"hostname -s", "hostname box"},
		{"less -N a", "less '+!id' a"},
		{"env -0", "env -0 -u HOME"},
		{"rustc --version", "rustc --version a.rs"},
		{"python3.13 -V", "python3.13 -v"},
		{"go version", "go vet"},
		{"npm -v", "npm ls"},
		{"sed --version", "gradle --version"},
		{"TZ=Asia/Tokyo date", "PATH=. date"},
	})
}

func TestBuiltins(t *testing.T) {
	checkPairs(t, [][2]string{
		{`printf '%s: 100%%n' -v "$x"`, "printf -v PATH x"},
		{`printf "got $x\n"`, `printf "$x" PATH y`},
		{`printf '%5d' 1`, "printf '%5n' PATH"},
		{`test -v name`, `test -v 'a[1]'`},
		{`[ -n "$x" -a $y -gt -1 ]`, `[ ! -R "$x" ]`},
		{"read -r -p name line", "read -r line PATH"},
		{"read -a words", "read -a IFS"},
		{"set -euxo pipefail +e", "set -ea"},
		{"set +o errexit", "set -o posix"},
		{"set -x", "set x"},
		{"command -v cargo", "command -p"},
		{"umask", "umask 0"},
	})
}

func TestFind(t *testing.T) {
	checkPairs(t, [][2]string{
		{`find . \( -name a -o ! -path '*/b' \) -print0`, `find . \( -name a -o ! -path '*/b' \) -delete`},
		{"find . -name -delete", "find . -name -exec -delete"},
		{"find -- . -mtime -2", "find -- . -delete"},
		{`find . -exec tool -delete {} \;`, `find . -exec tool {} \; -delete`},
		{`find . -execdir tool + -delete {} +`, `find . -execdir tool {} + -delete`},
		{`find . -exec tool "a$x" {} +`, `find . -exec tool "$x" -delete -exec tool {} +`},
		{`find . -exec ls {} \;`, `find . -ok ls {} \;`},
		{"find . -printf %p", "find . -fprintf /dev/null -name -delete"},
		{"find . -ls", "find . -fls list"},
		{`find "./$x" -name "$y"`, `find "$x" -name y`},
	})
}

func TestWordsThatTheTextDoesNotTell(t *testing.T) {
	checkPairs(t, [][2]string{
		{"xargs grep -l x", "xargs rg -l x"},
		{"xargs wc -l", "xargs sort"},
		{"xargs rg x --", "xargs uniq --"},
		{`sort -k "$x" a`, `sort -k $x a`},
		{`sed -n 1p "./$x"`, `sed -n 1p "$x"`},
		{`sed -n 1p *.txt`, `sed -n "1$x" a.txt`},
		{`sed 's/a*/b/' c`, `sed s/a*/b/ c`},
		{`awk 1 $files`, `awk -- "$script" a`},
		{`awk -F '*' 1 a`, `awk -F * 1 a`},
		{`rg x *.go`, `uniq *.txt`},
		{`sort -- *`, `sort *`},
		{`git log "HEAD~$n" -- $files`, `git log "$range"`},
		{`git config user.name`, `git config "e$x"`},
		{`git -C "$x" status`, `git "s$x"`},
		{`echo -$x`, `ls -$x`},
	})
}

func TestSed(t *testing.T) {
	checkPairs(t, [][2]string{
		{`sed -n '3,+4p;$=' a`, `sed -ni '3,+4p;$=' a`},
		{`sed -e p -e '2q5' a`, `sed -e p -f more.sed a`},
		{`sed -n '/w/,/e/{/x/!p}' a`, `sed -n '/w/,/e/{/x/!W b}' a`},
		{`sed 's|/w|e|2gI' a`, `sed 's|/w|e|2ge' a`},
		{`sed 's/a\/b/w c/' a`, `sed 's/a/b/ w c' a`},
		{`sed 's/[/]/w c/' a`, `sed 's/[\/]/b/w c' a`},
		{`sed 's/[]/[:alpha:]/]/w/' a`, `sed 's/a/[/w ]/' a`},
		{`sed ':w;N;$!bw;y/we/ew/' a`, `sed ':x w b' a`},
		{`sed '\,e,I d' a`, `sed '\,e,I e' a`},
		{`sed '1a one;w b' a`, "sed '1a one\nw b' a"},
		{`sed -e '1i\' -e 'w b' a`, `sed -e '1i\\' -e 'w b' a`},
		{`sed 'p # w b' a`, `sed -e '# \' -e 'w b' a`},
		{`sed '1r b;w c' a`, `sed 's/a/b' a`},
	})
}

func TestAwk(t *testing.T) {
	checkPairs(t, [][2]string{
		{`awk '$2 > 5 { print $1 }' a`, `awk '{ print $2 > 5 }' a`},
		{`awk '{ print ($2 > 5); if (n > 1) n++ }' a`, `awk '{ printf("%s", $2) >> "b" }' a`},
		{"awk '{ print $1\n n = m > 1 }' a", "awk '{ print $1,\n m > 1 }' a"},
		{`awk '/a|b/ || /system/ { print "|>" }' a`, `awk '{ "id" | getline }' a`},
		{`awk '{ print $1 / 2, $2 / 2 }' a`, `awk '{ print $1 / system("id") / 2 }' a`},
		{`awk '/[/"]/ { n++ }' a`, `awk '{ if (1) /"/; system("id") } #"' a`},
		{`awk '{ filesystem = 1 } # system' a`, `awk '{ n = 1e3system("id") }' a`},
		{`awk '{ n = a[1] / 2 }' a`, `awk '{ n = case / system("id") / 2 }' a`},
		{`awk '{ print > "/dev/stderr" }' a`, `awk '{ print > "/dev/stderr" $1 }' a`},
		{`awk '{ while ((getline x < "b") > 0) n++ }' a`, `awk '{ getline x < "/inet/tcp/0/box/80" }' a`},
		{`awk '{ getline; n = n < 2 }' a`, `awk '{ getline < $1 }' a`},
		{`awk -v at=@ -F, 1 a`, `gawk '@load "filefuncs"'`},
		{`awk 1 -f a`, `awk -f a`},
		{`gawk -e 1 a`, `gawk -i inplace 1 a`},
	})
}

func TestGit(t *testing.T) {
	checkPairs(t, [][2]string{
		{"git -C sub -P log --oneline -n3 --author x", "git -p log"},
		{"git log -S --output", "git log --format --output=a"},
		{"git diff -U0 --stat main...", "git diff --ext-diff"},
		{"git show --no-textconv @:a", "git show --textconv @:a"},
		{"git grep -ne x", "git grep -Oless x"},
		{"git -c core.quotePath=off status", "git -c core.fsmonitor=x status"},
		{"git -c core.pager=cat diff", "git -c core.pager=less diff"},
		{"git branch -avv", "git branch -v new"},
		{"git branch --list 'fix/*'", "git branch --list -d old"},
		{"git branch --merged main", "git branch --sort=refname new"},
		{"git tag -n3 v1", "git tag v1"},
		{"git remote get-url origin", "git remote show origin"},
		{"git stash show -p", "git stash"},
		{"git stash list -3", "git stash -m x list"},
		{"git config --get a.b c", "git config a.b --get"},
		{"git config --global a.b", "git config edit"},
		{"git reflog -5", "git reflog expire"},
		{"git notes show HEAD", "git notes add"},
		{"git fsck --dangling", "git fsck --lost-found"},
		{"git worktree list", "git worktree prune"},
		{"git symbolic-ref --short HEAD", "git symbolic-ref HEAD refs/heads/x"},
		{"git hash-object a", "git hash-object -w a"},
		{"git --version", "git log --help"},
		{"git ls-tree -r HEAD", "git ls-remote"},
	})
}

func TestTheReasonNamesWhatWasTyped(t *testing.T) {
	for line, want := range map[string]string{
		"sed --in-pl p a":               "sed's option --in-pl is not one that only reads",
		"git bisect start":              "git bisect is not on the list of commands that only read",
		`uniq a "b$x"`:                  "uniq writes b…",
		strings.Repeat("x", 999) + " a": strings.Repeat("x", 60) + "… is not on the list of commands that only read",
	} {
		if _, why := readonly.Check(callOf(t, line)); why != want {
			t.Errorf("got %q, want %q", why, want)
		}
	}
}

func TestRunsOthers(t *testing.T) {
	for line, want := range map[string]bool{
		"sed -i s/e/w/ a": false, "sed -i s/a/b/e a": true, `sed "$x" a`: true, "sed -f a b": true,
		`awk '{ print > "a" }'`: false, `awk '{ print > "a"; print | "b" }'`: true,
		"sort -o a b": false, "sort --compress=x a": true, "rg --pre-glob x y": false, "/opt/bin/rg --pre x y": true,
		"tar xf a": false, "tar xf a --to-command=x": true, "find . -delete": false, "find . -exec x {} +": true, "make all": false,
	} {
		if got := readonly.RunsOthers(callOf(t, line)); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func TestVariables(t *testing.T) {
	for assignment, want := range map[string]bool{
		"LC_ALL=C": true, "LC_ALL=./x": false, "TZ=Europe/Oslo": true, "TZ=:/etc/x": false, "TZ=../x": false,
		"PAGER=": true, "GIT_PAGER=cat": true, "GIT_PAGER=less": false, "CI=1": true, "CI=" + argv.Hole: false,
		"PATH=/bin": false, "NODE_OPTIONS=": false, "GIT_DIR=x": false, "BASH_ENV=x": false, "GOFLAGS=-v": false,
	} {
		name, value, _ := strings.Cut(assignment, "=")
		if got := readonly.HarmlessVariable(name, argv.Word{Text: value}); got != want {
			t.Errorf("%q: got %v", assignment, got)
		}
	}
	for name, want := range map[string]bool{
		"f": true, "_": true, "path": true, "myVar": true, "N": true, "LOG_FILE2": true,
		"": false, "a[1]": false, "PATH": false, "IFS": false, "PS4": false, "GIT_DIR": false, "https_proxy": false, "npm_config_x": false,
	} {
		if got := readonly.HarmlessShellVariable(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	calls := []argv.Call{callOf(b, "grep -rn --include='*.go' x ."), callOf(b, "sed -n 1,90p a"), callOf(b, "git log --oneline -5")}
	for i := 0; b.Loop(); i++ {
		readonly.Check(calls[i%len(calls)])
	}
}
