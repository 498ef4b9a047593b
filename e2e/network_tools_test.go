package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestCurlReachesOnlyAGrantedHost(t *testing.T) {
	everyFrontOnline(t, func(_ *testing.T, f onlineFront, w *internet) {
		secure, other := w.site("docs.example", replyWith("secure\n")), w.site("other.example", replyWith("other\n"))
		plain := mockHTTP(w.t, w.host("docs.example")+":80", replyWith("plain\n"))

		f.refused("curl -fsS https://docs.example/").says("docs.example", "rule: network")
		w.requireAsked()
		f.run("curl -fsS https://docs.example/a?b=c http://docs.example/d", "--net", "docs.example").ok().prints("secure\nplain\n").quiet()
		f.refused("curl -fsS https://other.example/", "--net", "docs.example").says("other.example", "rule: network")
		f.refused("curl -fsS https://docs.example/")

		secure.requireHeard("GET docs.example/a?b=c")
		plain.requireHeard("GET docs.example/d")
		other.requireUntouched()
		w.requireAsked("docs.example")
	})
}

func TestGitClonesUnderAFetchGrantAndPushesOnlyUnderSend(t *testing.T) {
	everyFrontOnline(t, func(_ *testing.T, f onlineFront, w *internet) {
		host := f.gitHost()
		w.site("git.example", host)
		mockHTTP(w.t, w.host("git.example")+":80", host)
		const push, branches = "git -C /tmp/copy push -q origin HEAD:pushed", "git -C ../git/repo.git branch --list pushed"

		f.refused("git clone -q https://git.example/repo.git /tmp/copy").says("git.example", "rule: network")
		f.run("git clone -q http://git.example/repo.git /tmp/plain && cat /tmp/plain/README", "--net", "git.example").ok().prints("A project.\n")
		const clone = "rm -rf /tmp/copy && git clone -q https://git.example/repo.git /tmp/copy && cat /tmp/copy/README && "
		f.refused(clone+push, "--net", "git.example").prints("A project.\n").says("send data to")
		f.sh(branches).prints("")
		f.run(clone+push, "--send", "git.example").ok()
		f.sh(branches).shows("pushed")
	})
}

func TestNpmInstallsFromTheUsersOwnRegistry(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		testenv.Program(t, "npm", "npm")
		u := w.newUser()
		u.write(u.root+"/package/package.json", `{"name": "sum", "version": "1.0.0"}`)
		u.write(u.root+"/package/index.js", `module.exports = (a, b) => a + b`)
		u.sh("tar -C .. -czf ../sum.tgz package").ok()
		routes := http.NewServeMux()
		routes.Handle("GET /mirror/sum", replyWith(`{"name": "sum", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "sum", "version": "1.0.0", "dist": {"tarball": "https://npm.example/mirror/sum.tgz"}}}}`))
		routes.Handle("GET /mirror/sum.tgz", replyWith(u.read(u.root+"/sum.tgz")))
		routes.Handle("POST /mirror/-/npm/v1/security/advisories/bulk", replyWith("{}"))
		registry := w.site("npm.example", routes)
		u.write(u.home+"/.npmrc", "registry=https://npm.example/mirror/\n//npm.example/mirror/:_authToken=made-up-token\n")
		u.write("package.json", `{"dependencies": {"sum": "1.0.0"}}`)
		const install = "npm install --no-update-notifier"

		const named = install + " --registry https://npm.example/mirror/"
		// Without the preset npm tries its public registry, and the card warns of that.
		asking := u.up().newAgent()
		public := asking.connects(install)
		requireTexts(t, "the card", public.card.Reasons[0].Why, "public registry", "@npm")
		public.decide(wire.AnswerDeny).wait().fails().says(`{"host": "@npm"}`)
		u.inside(named).fails().says("npm.example", "--net npm.example", "--net @npm")
		asking.connects(named).decide(wire.AnswerDeny).withoutCard().fails().says("E403").lacksGrant("npm.example:443")
		registry.requireUntouched()
		u.inside(install+` && node -p 'require("sum")(1, 2)'`, "--net", "@npm").ok().shows("added 1 package", "found 0 vulnerabilities", "\n3\n").lacks("koloni")
		for _, c := range registry.heard() {
			if c.header.Get("Authorization") != "" {
				t.Errorf("%s had the token of the user's .npmrc", c.line)
			}
		}
		w.requireAsked("npm.example")
		u.sh("koloni init < /dev/null").shows("@npm").lacks("@go")
	})
}

func TestGoDownloadsFromTheUsersOwnProxy(t *testing.T) {
	everyFrontOnline(t, func(t *testing.T, f onlineFront, w *internet) {
		testenv.Program(t, "go", "golang")
		routes := http.NewServeMux()
		for suffix, content := range sumModule(t) {
			routes.Handle("GET /example.invalid/sum/@v/v1.0.0."+suffix, replyWith(content))
		}
		proxy := w.site("go.example", routes)
		f.sh("go telemetry off; go env -w GOPROXY=https://go.example GOSUMDB=off").ok()
		f.write("go.mod", "module example.invalid/app\n\ngo 1.21\n\nrequire example.invalid/sum v1.0.0\n")

		f.refused("go telemetry off; GOPROXY=https://go.example go mod download").says("go.example", "rule: network")
		proxy.requireUntouched()
		f.run("go mod download && cat ~/go/pkg/mod/example.invalid/sum@v1.0.0/sum.go", "--net", "@go").ok().prints(sumSource)
		w.requireAsked("go.example")
	})
}

// javaGet prints the page at each of its arguments. Like Maven and Gradle, it reads no proxy variables.
const javaGet = `class Get {
	public static void main(String[] addresses) throws Exception {
		for (String address : addresses) java.net.URI.create(address).toURL().openStream().transferTo(System.out);
	}
}`

// quickJava starts with less work than Java's defaults do.
const quickJava = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC Get.java "

func TestClientsThatReadNoProxyVariablesReachAGrantedHost(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		testenv.Program(t, "javac", "default-jdk-headless")
		testenv.Program(t, "node", "nodejs")
		u := w.newUser()
		u.write("Get.java", javaGet)
		w.site("maven.example", replyWith("an artifact\n"))
		other := w.site("other.example", replyWith("another\n"))
		for _, client := range []string{
			quickJava,
			`node -e '(async () => { for (const url of process.argv.slice(1)) process.stdout.write(await (await fetch(url)).text()) })()' `,
		} {
			u.inside("! env | grep -i _proxy= && "+client+"https://maven.example/ https://other.example/", "--net", "maven.example").
				fails().prints("an artifact\n").says("--net other.example")
		}
		other.requireUntouched()
	})
}

func TestOneSettingAddsACompanysCAForEveryTool(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		testenv.Program(t, "javac", "default-jdk-headless")
		testenv.Program(t, "node", "nodejs")
		testenv.Program(t, "go", "golang")
		u := newUser(t)
		u.needPython()
		u.write("Get.java", javaGet)
		routes := http.NewServeMux()
		routes.Handle("/repo.git/", u.gitHost())
		routes.Handle("/example.invalid/sum/@v/list", replyWith("v1.0.0\n"))
		routes.Handle("/example.invalid/sum/@v/v1.0.0.info", replyWith(`{"Version": "v1.0.0"}`))
		routes.Handle("/example.invalid/sum/@v/v1.0.0.mod", replyWith("module example.invalid/sum\n"))
		routes.Handle("/{$}", replyWith("inside the company\n"))
		server := w.site("corp.example", routes)
		const address = "https://corp.example/"

		u.inside("curl -fsS "+address, "--net", "corp.example").fails().says("rule: certificate", "company's CA", "ca under [network]")
		u.inside("curl -fsSk "+address, "--net", "corp.example").fails().says("rule: certificate")
		server.requireHeard()

		u.configure(w.ca.setting())
		for line, want := range map[string]string{
			"curl -fsS " + address:                  "inside the company",
			"git ls-remote " + address + "repo.git": "refs/heads/main",
			`python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' ` + address:  "inside the company",
			`node -e 'https.get(process.argv[1], reply => reply.pipe(process.stdout))' ` + address:           "inside the company",
			"go telemetry off; GOSUMDB=off GOPROXY=" + address + " go list -m -versions example.invalid/sum": "v1.0.0",
			quickJava + address: "inside the company",
		} {
			u.inside(line, "--net", "corp.example").ok().shows(want).lacks("koloni")
		}
	})
}

// startPostgres starts a new cluster on 127.0.0.1:5432, whose user is me.
func (u *user) startPostgres() {
	u.t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		found = []string{testenv.Program(u.t, "initdb", "postgresql")}
	}
	launch := func(program string, args ...string) *process {
		cmd := u.command(filepath.Join(filepath.Dir(found[0]), program), append(args, "-D", u.root+"/cluster")...)
		// It refuses to run as root, so it sees itself as nobody.
		const nobody = 65534
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getgid(), Size: 1}}
		return u.start(cmd)
	}
	launch("initdb", "--username=me", "--auth=trust", "--no-sync", "--no-locale").wait().ok()
	server := launch("postgres", "-h", "127.0.0.1", "-k", "", "-F")
	u.t.Cleanup(func() {
		_ = server.cmd.Process.Signal(syscall.SIGQUIT) // A kill would leave its children and its shared memory.
		server.wait()
	})
	server.await("ready to accept connections")
}

func TestPostgresAnswersThroughAService(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		testenv.Program(t, "psql", "postgresql-client")
		u := w.newUser()
		u.startPostgres()
		const psql = "psql -XAtq -U me -d postgres -h "

		u.inside(psql + "localhost -c 'select 1'").fails().says("--service localhost:5432=127.0.0.1:5432")
		u.inside(psql+"localhost -c 'create table numbers as select generate_series(1, 100000) n'", "--service", "localhost:5432=127.0.0.1:5432").ok().quiet()
		u.inside(psql+"db -p 6000 -c 'select n from numbers order by n' | cmp - <(seq 100000)", "--service", "db:6000=127.0.0.1:5432").ok().quiet()

		// An agent is told what to ask of the person, and those very words work.
		a := u.up().newAgent()
		const count = psql + "localhost -c 'select count(*) from numbers'"
		_, cure, _ := strings.Cut(a.runUnseen(count).fails().says("ask them to run: ").action.Reason, "ask them to run: ")
		u.sh(cure).ok()
		a.runUnseen(count).ok().prints("100000\n")
		w.requireAsked()
	})
}
