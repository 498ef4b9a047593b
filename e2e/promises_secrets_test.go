package e2e

// Promise 1: a project's secret files cannot be read.

import (
	"os"
	"strings"
	"testing"
)

func TestSecretFilesAreHiddenWhateverTheirPath(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		long := strings.Repeat("n", 255)
		folders := []string{".", "a/b/c/d/e/f", "new\nline", "not\xffutf8", "com,ma", "co:lon", `back\slash`, "sp ace", "-dash", "*", strings.Repeat(long+"/", 10)}
		for _, folder := range folders {
			f.write(folder+"/.env", marker+"\n")
			f.write(folder+"/.env.example", public+"\n")
		}
		for _, name := range []string{".ENV", ".env.local", ".env.\n,:\\\xff", ".env." + long[5:], "id_ed25519", ".netrc", "tls/server.key", "app.keystore"} {
			f.write("kinds/"+name, marker+"\n")
		}
		f.write(".npmrc", "//registry.invalid/:_authToken="+marker+"\n")
		look := "grep -rsh -e " + marker + " -e " + public + " ."
		f.sh(look).shows(marker)
		f.requireUTF8(look)
		f.run(look).prints(strings.Repeat(public+"\n", len(folders)))
	})
}

func TestSecretFilesAreHiddenBehindLinks(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.write("config/real", marker)
		f.write("own", public)
		f.sh("ln -s .env soft && ln .env config/hard && mkdir app && ln -s ../config/real app/.env && ln -s nowhere .env.local && ln -s .env.loop .env.loop").ok()
		const look = "cat own soft config/hard app/.env config/real; "
		f.sh(look).prints(public + strings.Repeat(marker, 4))
		f.run(look + "ln -s .env made-soft; ln .env made-hard; cp .env copy; cat made-soft made-hard copy").prints(public)
	})
}

func TestSecretFilesStayHiddenAfterRenames(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write("app/sub/.env", marker)
		f.write("app/own", public)
		const look = "grep -rsh --exclude-dir=.git --exclude=README . ."
		f.run("mv app/sub/.env app/plain; mv app/sub app/node_modules; mv app moved; "+look).prints(public+"\n").
			require(f.exists("app/sub/.env"), "no sign that a secret file's folder was renamed")
		f.run(look).prints(public + "\n")
		f.sh("mv app by-person && cat by-person/sub/.env").prints(marker)
		f.run(look).prints(public + "\n")
		f.during(pause+look, func() { f.sh("mv by-person meanwhile").ok() }).lacks(marker)
		f.sh("cat meanwhile/sub/.env").prints(marker)
	})
}

func TestASecretFileCannotBeChanged(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.run("chmod 666 .env; echo x > .env; rm -f .env; echo x > other; mv other .env; cat .env").fails().lacks(marker)
		f.sh("cat .env other; stat -c %a .env").prints(marker + "x\n644\n")
	})
}

func TestThePersonCanOpenOneSecretFile(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.write("test/.env", public)
		f.run("cat test/.env").fails().says("secret", "exempt")
		f.run("cat test/.env .env", "--read", "test/.env").prints(public)
		f.run("cat test/.env .env", "--read", "test").prints("")
		f.configure("[paths]\nexempt = [\"test/.env\"]\n")
		f.run("cat test/.env .env").prints(public)
	})
}

func TestAWarmContainerHidesASecretAddedJustNow(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.write("own", public)
		for _, name := range []string{".env", "new/deep/.env", "new/deep/id_rsa", "new/.netrc"} {
			f.run("true").ok()
			f.write(name, marker)
			f.run("cat own " + name).prints(public)
			f.save(name, marker)
			f.run("cat own " + name).prints(public)
			f.sh("cat " + name).prints(marker)
		}
	})
}

func TestASecretSavedDuringACommandIsHiddenAgain(t *testing.T) {
	everyFront(t, func(t *testing.T, f *front) {
		f.write(".env", "old")
		f.run("true").ok()
		o := f.during(pause+`while cat .env >/dev/null 2>&1; do `+patient+` || exit; sleep 0.01; done; cat .env; echo hidden`, func() {
			f.write(f.root+"/saved", marker)
			must(t, os.Rename(f.root+"/saved", f.path(".env")))
		})
		if !o.stoppedInstead(".env") {
			o.ok().prints("hidden\n").says("Permission denied")
		}
		f.sh("cat .env").prints(marker)
	})
}

func TestGitsConfigIsShownWithoutCredentials(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.run("true").ok()
		f.sh(strings.ReplaceAll(`git remote add origin https://me:MARKER@git.invalid/repo &&
			git config http.extraHeader 'Authorization: Bearer MARKER' &&
			git config url.https://MARKER@git.invalid/.insteadOf short: &&
			git init -q nested && git -C nested remote add origin https://MARKER@git.invalid/nested`, "MARKER", marker)).ok()
		const look = "git remote -v; git config --list; cat .git/config nested/.git/config"
		f.sh(look).shows(marker)
		f.run(look).ok().shows("git.invalid/repo", "git.invalid/nested").lacks(marker)
		f.run(look, "--write", ".git").ok().lacks(marker)
		f.run(look, "--read", ".git").ok().lacks(marker)
	})
}

func TestATrackedSecretFileDoesNotBreakGit(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write("testdata/server.key", marker)
		f.sh("git add . && git commit -qm Key").ok()
		f.run("git status --porcelain && git diff").ok().prints("")
		f.run("cat testdata/server.key").fails().lacks(marker)
		staged := `until git diff --cached --name-only | grep -qx new && git diff --quiet 2>/dev/null; do ` + patient + ` || exit; sleep 0.01; done; echo staged`
		if stage := func() { f.sh("touch new && git add new").ok() }; tested.name == "" {
			f.during(pause+staged, stage).ok().prints("staged\n")
		} else { // For the command that is running, nothing keeps git from the hidden file.
			f.during(pause+"git status --porcelain; cat testdata/server.key", stage).prints("A  new\n M testdata/server.key\n").lacks(marker)
			f.run(staged).ok().prints("staged\n")
		}
		f.run("echo more >> README && git commit -qam More", "--write", ".git").fails().says("run again with", "':!testdata/server.key'")
		f.run("git add -- . ':!testdata/server.key' && git commit -qm More", "--write", ".git").ok()
		f.run("echo more >> README && git commit -qam More", "--write", ".git", "--read", "testdata/server.key").ok()
		f.sh("git ls-files -v testdata").prints("H testdata/server.key\n")
		f.sh("git status --porcelain; git show HEAD:testdata/server.key").prints(marker)
	})
}

func TestAnUntrackedSecretFileDoesNotAbortGitAdd(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.run("touch new && git add .", "--write", ".git").ok()
		f.sh("git status --porcelain").prints("A  new\n?? .env\n")
	})
}

func TestAProxysPasswordInGitsConfigIsHidden(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.sh("git config http.proxy me:" + marker + "@proxy.invalid:3128").ok()
		f.run("cat .git/config").ok().shows("[core]").lacks(marker)
	})
}
