package e2e

import (
	"archive/zip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

// needPython also says where pyenv is, since it is not in the throwaway home.
func (u *user) needPython() {
	u.t.Helper()
	if root, ok := strings.CutSuffix(testenv.Program(u.t, "python3", "python3"), "/shims/python3"); ok {
		u.env = append(u.env, "PYENV_ROOT="+root)
	}
}

// fingerprint lists all that is in the folders, which are words of bash.
func (u *user) fingerprint(folders string) string {
	u.t.Helper()
	return u.sh(`find ` + folders + ` -printf '%p %m %s %T@\n' | sort`).ok().quiet().stdout
}

func (u *user) requireUnchanged(folders, before string) {
	u.t.Helper()
	if after := u.fingerprint(folders); after != before {
		u.t.Errorf("%s changed from\n%s\nto\n%s", folders, before, after)
	}
}

func zipOf(t *testing.T, files map[string]string) string {
	t.Helper()
	var archive strings.Builder
	zipped := zip.NewWriter(&archive)
	for name, content := range files {
		file, err := zipped.Create(name)
		must(t, err)
		fmt.Fprint(file, content)
	}
	must(t, zipped.Close())
	return archive.String()
}

func TestANodeProjectPassesItsTests(t *testing.T) {
	testenv.Program(t, "npm", "npm")
	t.Parallel()
	u := newUser(t)
	u.write("package.json", `{"scripts": {"test": "node --test"}}`)
	u.write("sum.test.js", `require("node:test")("adds up", () => require("node:assert").equal(1 + 2, 3))`)
	u.koloni("run", "--", "npm", "test").ok().shows("adds up", "pass 1")
}

func TestAPythonProjectPassesItsTests(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.needPython()
	u.write("test_sum.py", `import multiprocessing, tempfile, unittest

class Sum(unittest.TestCase):
    def test_in_parallel(self):
        with multiprocessing.Pool(2) as pool, tempfile.TemporaryFile():
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])
`)
	u.koloni("run", "--", "python3", "-m", "unittest").ok().says("Ran 1 test")
}

// sumModule returns what a proxy serves for example.invalid/sum v1.0.0, by the files' endings.
func sumModule(t *testing.T) map[string]string {
	const goMod = "module example.invalid/sum\n"
	archive := zipOf(t, map[string]string{"example.invalid/sum@v1.0.0/go.mod": goMod, "example.invalid/sum@v1.0.0/sum.go": sumSource})
	return map[string]string{"info": `{"Version": "v1.0.0"}`, "mod": goMod, "zip": archive}
}

func TestGoBuildsOfflineFromALentCache(t *testing.T) {
	testenv.Program(t, "go", "golang")
	t.Parallel()
	module := sumModule(t)
	everyFront(t, func(_ *testing.T, f *front) {
		for suffix, content := range module {
			f.write(f.root+"/registry/example.invalid/sum/@v/v1.0.0."+suffix, content)
		}
		f.write("go.mod", "module example.invalid/app\n\ngo 1.21\n\nrequire example.invalid/sum v1.0.0\n")
		f.write("app.go", "package app\n\nimport \"example.invalid/sum\"\n\nvar Three = sum.Sum(1, 2)\n")
		f.sh("go telemetry off; GOSUMDB=off GOPROXY=file://" + f.root + "/registry go build -mod=mod ./...").ok()
		before := f.fingerprint("~/go")

		f.run("GOPROXY=off go build ./...").fails()
		f.run("go build ./... && touch ~/go/pkg/mod/cache/added", "--cache", "go").ok()
		f.requireUnchanged("~/go", before)
	})
}

func TestNpmInstallsOfflineFromALentCache(t *testing.T) {
	testenv.Program(t, "npm", "npm")
	t.Parallel()
	u := newUser(t)
	u.write(u.root+"/package/package.json", `{"name": "sum", "version": "1.0.0"}`)
	u.write(u.root+"/package/index.js", `module.exports = (a, b) => a + b`)
	u.sh("tar -C .. -czf ../sum.tgz package").ok()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sum" {
			fmt.Fprintf(w, `{"name": "sum", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
				{"name": "sum", "version": "1.0.0", "dist": {"tarball": "http://%s/sum.tgz"}}}}`, r.Host)
		} else {
			http.ServeFile(w, r, u.root+"/sum.tgz")
		}
	}))
	defer registry.Close()
	u.write("package.json", `{"dependencies": {"sum": "1.0.0"}}`)
	u.sh("npm install --no-audit --no-update-notifier --registry " + registry.URL + " && rm -r node_modules").ok()
	registry.Close()
	before := u.fingerprint("~/.npm")

	u.inside("npm ci --offline").fails().says("ENOTCACHED")
	u.inside(`npm ci --silent && node -p 'require("sum")(1, 2)'`, "--cache", "npm").ok().prints("3\n")
	u.requireUnchanged("~/.npm", before)
}

func TestAHiddenFileTripsUpNoWatcherOrLoader(t *testing.T) {
	u := newUser(t)
	testenv.Program(t, "node", "nodejs")
	u.write(".env", "KEY=made-up\n")
	u.inside(`node -e 'fs.watch(".env").close(); console.log(fs.statSync(".env").isFile())'`).ok().prints("false\n")
}
