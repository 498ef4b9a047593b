package operands_test

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/operands"
	"github.com/koloni-dev/koloni/orchestrator/policy/reader"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
)

// callOf returns the first call in a line. No line here is ever run.
func callOf(t testing.TB, text string) argv.Call {
	t.Helper()
	line, err := reader.Read(text, "")
	if err != nil || len(line.Parts) == 0 {
		t.Fatalf("%s: no call was read: %v", text, err)
	}
	return line.Parts[0].Call
}

// check takes lines with their paths, marked < if read, > if written, ? if unknown and # if only mentioned.
func check(t *testing.T, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		var got []string
		for _, operand := range operands.Of(callOf(t, line)) {
			got = append(got, string("<>?#"[operand.Use])+operand.Path.Text)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestTextIsLeftOut(t *testing.T) {
	check(t, map[string]string{
		"echo .env":                               "",
		"printf '%s' .env":                        "",
		"grep -A 2 --exclude .env process.env a":  "<a",
		"grep -e x -f .env a":                     "<a <.env",
		"rg --files -g '!.env' a":                 "<a",
		`find a \( ! -name .env \) -newer b`:      "<a <b",
		"jq --arg k .env .env a":                  "<a",
		"jq --rawfile k .env -n .":                "<.env",
		"sed /.env/d a":                           "<a",
		"sed '1r .env' a":                         "<a <.env",
		"git commit -am .env":                     "",
		"git commit -F .env":                      "<.env",
		"git diff -- . ':!.env'":                  "<.",
		"gh pr create --title .env -b .env -F a":  "?pr ?create ?a",
		"python3.12 -c '.env' a":                  "?a",
		"bash -ec 'echo .env'":                    "",
		"sudo echo .env":                          "",
		"env A=b echo .env":                       "",
		"xargs -a a echo .env":                    "<a",
		"tool --exclude=.env https://a.test/.env": "",
		"curl -d to=me@a.key https://a.test/.env": "",
		"tool 'a\n.env'":                          "",
	})
}

func TestPathsThatAreNamed(t *testing.T) {
	check(t, map[string]string{
		"/bin/cat - a":                             "<a",
		".husky/pre-commit":                        "<.husky/pre-commit",
		"./echo .env":                              "<./echo ?.env",
		"source .env --key=a":                      "<.env ?a",
		"[ -f .env ]":                              "<.env",
		"node --env-file=.env a":                   "?a ?.env",
		"npm run test .env":                        "?run ?test ?.env",
		"tool -f.env -Dk=a k=b @c":                 "?k=b ?b ?@c ?c ?a ?.env",
		"curl -sd@.env -F 'f=@id_rsa;type=a' -H a": "<.env <id_rsa",
		"curl file:///a/.env":                      "?/a/.env",
		"dd if=.env of=a bs=1":                     "<.env >a",
		"docker run -v ./.env:/a image":            "?run ?image ?./.env ?/a",
		"git show HEAD:.env":                       "<.env",
		"git -C a -C b add .env /c":                "<a/b/.env </c <a/b",
		"git -C a -C ~/b add c":                    "<~/b/c <~/b",
		"tar czf a.tgz -C b .env":                  "<b/.env >a.tgz <b",
	})
}

func TestNamesThatAreOnlyMentioned(t *testing.T) {
	check(t, map[string]string{
		"awk -v f=a '{ getline < f }'": "<\x00 #a",
		"awk -v f=a 1":                 "",
		"A=b echo":                     "#b",
		"grep -r --include=a x":        "#a",
		"find -name a -o -path b -prune -o -not -name c": "#a",
		"tool a,b:c":        "?a,b:c #a #b #c",
		"xargs wc <<<'a b'": "#a #b",
		`ruby -e 'File.read("a"); puts "it is some long text", h["b"]'`: "#a",
		"python3 <<E\n# it's so\nPath('a')\nE":                          "#a",
		"aws x fileb://a/b":                                             "?x ?a/b",
		"rsync -e 'ssh -i a'":                                           "?ssh ?-i ?a",
	})
}

func TestPathsThatAreWritten(t *testing.T) {
	check(t, map[string]string{
		"touch -d now -r a b":                          ">b <a",
		"mkdir -pm 700 a":                              ">a",
		"chmod 755 a":                                  ">a",
		"chmod -x a":                                   ">a",
		"cp a.md b.md":                                 ">b.md <a.md",
		"cp x/AGENTS.md .":                             ">. >./AGENTS.md <x/AGENTS.md",
		"cp a b c.d/":                                  ">c.d/ >c.d/a >c.d/b <a <b",
		"cp -t a b":                                    ">a/b <b >a",
		"cp -rT a b":                                   ">b <a",
		"cp -r a/. b":                                  ">b <a/.",
		"mv a .vscode":                                 ">.vscode >.vscode/a >a",
		"ln -s ../.envrc":                              ">./.envrc <../.envrc",
		"install -m 755 a b.sh":                        ">b.sh <a",
		"install -d a b":                               ">a >b",
		"rsync -a --exclude .git a/ b c":               ">c >c/b <a/ <b",
		"scp box:.envrc .":                             ">. >./.envrc <box:.envrc",
		"scp a box:.envrc":                             "<a",
		"sed -i.bak -e p a":                            ">a",
		"perl -pi -e s/a/b/ c":                         ">c",
		"perl -ne print c":                             "?c",
		`awk '{ print > "a" }' b`:                      "<b >a",
		"sort --out=a b":                               "<b >a",
		"cc a.c -o b":                                  "?a.c >b",
		"tool -o a=b":                                  "?a=b ?b",
		"Set-Content a b":                              ">a",
		"sudo -u a -e b":                               ">b",
		"gzip a":                                       ">a",
		"gzip -c a":                                    "<a",
		"curl -O https://a.test/b?c":                   ">b",
		"wget -P a -i b https://a.test/c":              "<b >a/c <a",
		"wget -qO- https://a.test/c":                   "",
		"tar xf a.tar -C b":                            "<a.tar >b",
		"unzip a.zip -d b":                             "<a.zip >b",
		"find a -delete":                               ">a",
		"find a -type f -delete":                       "<a",
		"git rm a":                                     ">a",
		"git rm --cached a":                            "<a",
		"git restore -S a":                             "<a",
		"git restore -SW -s main a":                    ">a",
		"git checkout main -- a":                       ">a",
		"git checkout -b a main":                       "<main",
		"git mv a b.md":                                ">b.md >a",
		"npx -y prettier -w a":                         ">a",
		"npx prettier --check a":                       "<a",
		"python -m black a":                            ">a",
		"uv run ruff format --check a":                 "<a",
		".venv/bin/black a":                            "<.venv/bin/black >a",
		"eslint --fix a":                               ">a",
		"patch -p1 <<E\n--- a/x\n+++ /dev/null\nE":     ">x",
		"git apply <<E\n--- /dev/null\n+++ b/x\nE":     ">x",
		"git apply --check <<E\n--- a/x\n+++ b/x\nE":   "",
		"patch <<E\n--- x\tnoon\n+++ y\tnoon\n-- z\nE": ">x >y",
	})
}

func TestAPatternStaysOneInsideAFolder(t *testing.T) {
	found := operands.Of(callOf(t, "cp docs/*.md 'a[1]'"))
	if got := found[1].Path; got.Text != "a[1]/*.md" || got.Glob != `a\[1]/*.md` {
		t.Errorf("got %+v", got)
	}
}

func TestALongFolderIsNotRepeatedWithoutBound(t *testing.T) {
	folder, names := strings.Repeat("d", 1<<16), strings.Fields(strings.Repeat("a ", 1<<12))
	for _, start := range [][]string{{"cp", "-t", folder}, {"git", "-C", folder, "rm"}} {
		size := 0
		for _, operand := range operands.Of(argv.Call{Words: argv.Words(append(start, names...)...)}) {
			size += len(operand.Path.Text)
		}
		if size < len(folder) || size > 2*len(folder) {
			t.Errorf("%s: the paths take %d bytes", start[0], size)
		}
	}
}

func TestGitWrites(t *testing.T) {
	for line, want := range map[string]bool{
		"git -c a=b log --output=a $x": false, "git -C a commit": true, "git $x": true, "git some-alias": true, "git": false,
		"git branch -a": false, "git branch a": true, "git stash list": false, "git stash": true,
		"git remote show a": false, "git remote add a b": true, "git apply a": false, "git apply --index a": true, "git apply $x": true,
		"git lfs ls-files": false, "git-lfs pull": true, "gh -R a/b pr view 1": false, "gh pr checkout 1": true,
		"gh issue create": false, "gh pr create": true, "gh api a": false, "make": false,
	} {
		if got := operands.GitWrites(callOf(t, line)); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

// No words may cause a panic, and a read-only call writes nothing.
func FuzzOf(f *testing.F) {
	for _, seed := range []string{"sed -n s/a/b/w", "awk {print>1}", "tar tf a", "git -C a stash list", "cp -t", "find -exec", "npx npx npx npx a", "jq --arg"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		call := argv.Call{Words: argv.Words(strings.Split(line, " ")...), Stdin: &argv.Word{Text: line}}
		reads, _ := readonly.Check(call)
		for _, operand := range operands.Of(call) {
			if reads && operand.Use == operands.Write && !strings.HasPrefix(operand.Path.Text, "/dev/") {
				t.Errorf("it is read-only, but writes %q", operand.Path.Text)
			}
		}
		if operands.GitWrites(call) && reads {
			t.Error("it is read-only, but changes .git")
		}
	})
}

func BenchmarkOf(b *testing.B) {
	calls := []argv.Call{callOf(b, "grep -rn --include='*.go' x ."), callOf(b, "cp a b c/"), callOf(b, "go test -run X ./...")}
	for i := 0; b.Loop(); i++ {
		operands.Of(calls[i%len(calls)])
	}
}
