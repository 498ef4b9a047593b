package gitrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func run(t *testing.T, dir, input, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func listedByGit(t *testing.T, config string) string {
	t.Helper()
	return run(t, t.TempDir(), config, "git config --file - --list")
}

var oddConfigs = []string{
	"[core]\nhooksPath = a \\",
	"[core]\nhooksPath = a\x00b\n[core \"hookspath\x00\"]\nany = c\n[a.b \"c\"]\nk\n",
	"[core]\n\tbare\n\tHooksPath = a b  # c\n",
	"\ufeff[Core] hooksPath=x\r\n[a.B]\r\nk=\r\n",
	"[a \"B\\\"\\c.d\"][e] k = \" x;\"y\\\n z\\t\\\\ ; no\n",
	"# [x]\n; k = v\n[a]\nk = \"\" \nl = \xff\"#\"",
}

func TestParseAgreesWithGit(t *testing.T) {
	for _, config := range oddConfigs {
		if got, want := listedByGit(t, format(parse(config))), listedByGit(t, config); got != want {
			t.Errorf("%q:\n got %q\nwant %q", config, got, want)
		}
	}
}

var credentialLines = []string{
	"url = https://u:MADEUP@example.com/r",
	"url = https://MADEUP@example.com/r",
	"url = https://u:MADEUP/x@example.com/r",
	"url = https://u:x@/MADEUP@example.com/r",
	"url = https://u://MADEUP@example.com/r",
	"url = https://mirror.example/https://MADEUP@example.com/r",
	"url = ssh://u:MADEUP@example.com/r",
	"url = https://example.com/r?key=MADEUP",
	"url = \"https:/\"/u:MADE\\\nUP@example.com",
	"# url = https://u:MADEUP@example.com/r",
	"[url \"https://MADEUP@example.com/\"]\ninsteadOf = https://example.com/",
	"[http \"https://example.com/\"]\nextraHeader = X-Key: MADEUP",
	"[credential]\nhelper = \"!echo MADEUP\"",
	"proxy = u:MADEUP@example.com:3128",
	"proxy = MADEUP@example.com:3128",
	"[http]\nproxy = u@corp:MADE UP/@x@example.com",
	"[http]\nproxy = socks5://u:MADE UP@example.com",
	"; proxy = u:MADEUP@example.com",
	"[url \"u:MADEUP@example.com:\"]\ninsteadOf = short:",
	"[url \"short:\"]\ninsteadOf = u:MADEUP@example.com/",
	"[alias]\nx = !ALL_PROXY=u:MADEUP@[::1]:1 git fetch",
	"[github]\ntoken = MADEUP",
	"[sendemail]\n; smtpPass = MADEUP",
	"[alias]\nx = !curl -u ghp_MADEUP",
}

func TestWithoutCredentials(t *testing.T) {
	const kept = "[core]\nbare = false\n[user]\nemail = a@example.com\n[remote \"s\"]\nurl = ssh://git@example.com:22/r\nurl = git@example.com:r\nfetch = a@b:c@d\n[alias]\nu = log --format=%h:%s @{u}\n"
	if _, had := WithoutCredentials(kept); had {
		t.Error("found credentials where there are none")
	}
	for _, extra := range credentialLines {
		cleaned, had := WithoutCredentials(kept + extra + "\n")
		if !had || strings.Contains(cleaned, "MADE") || !strings.HasPrefix(listedByGit(t, cleaned), listedByGit(t, kept)) {
			t.Errorf("%q became %q", extra, cleaned)
		}
	}
}

func TestIgnores(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", "")
	defer func(was string) { systemConfig = was }(systemConfig)
	systemConfig = filepath.Join(t.TempDir(), "none")
	for _, c := range []struct {
		script string
		want   bool
	}{
		{"rm -rf .git", true},
		{"true", false},
		{"echo vendor/ > .gitignore", true},
		{"echo /vendor > .gitignore", false},
		{"echo vendor/ > rules; ln -s rules .gitignore", false},
		{"echo '*' > rules; ln -s ../../rules a/vendor/.gitignore", false},
		{"echo /vendor > a/.gitignore", true},
		{"echo a > .gitignore", true},
		{"echo vendor > .gitignore; echo '!vendor' > a/.gitignore", false},
		{"mkdir -p .git/info; echo vendor > .git/info/exclude", true},
		{"mkdir -p ../.config/git; echo vendor > ../.config/git/ignore", true},
		{"git add b; echo vendor > a/.gitignore", true},
		{"git add a; echo vendor > .gitignore", false},
		{"git add -N a; echo vendor > .gitignore", false},
		{"git add a; git update-index --index-version 4; echo vendor > .gitignore", false},
	} {
		home, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		run(t, home, "", "git init -q p; cd p; mkdir -p a/vendor b/a/vendor; touch a/vendor/x b/a/vendor/x; "+c.script)
		if got := (&Ignores{Home: home}).Folder(home + "/p/a/vendor"); got != c.want {
			t.Errorf("after %s: got %v", c.script, got)
		}
	}
}

func TestEveryFormOfIndex(t *testing.T) {
	for _, form := range []string{"true", "git add -N later", "git update-index --index-version 4", "git update-index --index-version 4 --split-index; echo x > data; git add data"} {
		dir := t.TempDir()
		run(t, dir, "", `git init -q; mkdir deps; touch data deps/a depsy $(printf c%0200d 0) z; git add .; touch later; `+form)
		ix := readIndex(dir + "/.git")
		if !ix.mayTrack("deps") || !ix.mayTrack("z") || ix.mayTrack("dep") || ix.mayTrack("vendor") {
			t.Errorf("after %s, the index was misread", form)
		}
		for end := range len(ix.files[0]) / 2 {
			if !(index{files: [][]byte{ix.files[0][:end]}}).mayTrack("z") && len(ix.files) == 1 {
				t.Errorf("after %s, an index cut at %d bytes left no doubt", form, end)
			}
		}
	}
}
