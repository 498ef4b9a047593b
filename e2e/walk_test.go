package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// A walk is a new user's first day with a project in one language. The project depends on
// the package one, and an agent adds two. Each has a function word, which returns its name.
type walk struct {
	preset string
	// prepare finds the toolchain, and points it at https://mirror.example as its users do.
	prepare func(u *user)
	// publish puts a package in the mirror, which is the folder www.
	publish func(u *user, name string)
	files   map[string]string
	// serve listens on port 3000, and answers with the word, unless it is "". edit makes that the other package's.
	install, test, serve, add string
	edit                      wire.EditFile
}

func TestSoakAFirstDay(t *testing.T) {
	t.Parallel()
	for _, w := range []walk{goWalk(), nodeWalk(), pythonWalk(), rustWalk()} {
		t.Run(w.preset[1:], func(t *testing.T) { onAnInternet(t, w.take) })
	}
}

func (w walk) take(t *testing.T, online *internet) {
	u := online.newUser()
	w.prepare(u)
	w.publish(u, "one")
	w.publish(u, "two")
	online.site("mirror.example", http.FileServer(http.Dir(u.root+"/www")))
	for name, content := range w.files {
		u.write(name, content)
	}
	u.write(".env", "KEY="+marker+"\n")
	u.write(".gitignore", ".env\nnode_modules\n.venv\n__pycache__\ntarget\n")

	// In place, with no settings and no controller.
	u.inside(w.install).fails().says("add --net " + w.preset)
	u.inside(w.install, "--net", w.preset).ok().lacks("koloni:")
	u.inside(w.test).ok().lacks("koloni:")
	if w.serve != "" {
		server := u.start(u.command(binary, "run", "--publish", "3000", "--", "sh", "-c", "exec "+w.serve))
		server.await("listening")
		u.sh("curl -fsS --http0.9 localhost:3000").prints("one")
		u.koloni("init", "--yes").fails().says("a command runs")
		server.signal(syscall.SIGKILL)
		server.wait()
	}
	u.koloni("init", "--yes").ok().shows(w.preset)
	u.commitAll("Install")

	// An agent on a branch, at the default level, asks only to install and to edit.
	c := u.up()
	workspace, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "w"})
	must(t, err)
	a := c.newTurn(workspace, wire.NewTurn{})
	a.run("git status --short && ls -A").ok().shows(".gitignore").lacks(".env")
	a.asks("level", wire.NewCommand{Command: w.add, TimeoutS: 4 * patience.Seconds()}).decide(wire.AnswerAllow).withoutSecondCard().ok().lacks("koloni:")
	edit := a.asks("level", w.edit)
	u.koloni("cards", edit.card.ID).ok().shows("koloni level " + workspace.ID + " auto-edit")
	edit.allow().ok()
	for _, line := range []string{w.test, "git add -A", "git commit -m Two"} {
		a.run(wire.NewCommand{Command: line, TimeoutS: 4 * patience.Seconds()}).ok()
	}
	must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
	c.requireCards(2)

	u.koloni("diff", "w").ok().shows(w.edit.New)
	u.koloni("review", "w").ok().shows("koloni merge w --commit")
	u.koloni("check", "w").ok().says("passes the gate: 1 commit")
	u.koloni("merge", "w").ok()
	u.koloni("undo", "w").ok().shows(w.edit.Path, "The project keeps what was merged")
	u.koloni("undo", "w").fails().says("koloni undo w --list")
	u.koloni("discard", "w").ok()
	u.sh("git status --porcelain; git log -1 --format=%s").prints("Two\n")
	requireTexts(t, w.edit.Path, u.read(w.edit.Path), w.edit.New)
	online.requireAsked("mirror.example")
}

func (r *request) withoutSecondCard() outcome {
	r.agent.t.Helper()
	if r.raisesCard() {
		r.agent.t.Fatalf("%v raised another card: %v", r.what, r.card.Reasons)
	}
	return r.wait()
}

// pack writes files below a folder, and runs a line of bash there.
func (u *user) pack(files map[string]string, line string) {
	u.t.Helper()
	dir := u.t.TempDir()
	for name, content := range files {
		u.write(dir+"/"+name, content)
	}
	u.sh("set -e; www=" + u.root + "/www; cd " + dir + "; " + line).ok()
}

func goWalk() walk {
	// A program or a test would compile much of the standard library, in each workspace.
	test, serve := "go build", ""
	if os.Getenv("KOLONI_TEST_SOAK") != "" {
		test, serve = "go test", "go run ./server"
	}
	return walk{
		preset: "@go",
		prepare: func(u *user) {
			testenv.Program(u.t, "go", "golang")
			u.sh("go telemetry off; go env -w GOPROXY=https://mirror.example GOSUMDB=off").ok()
		},
		publish: func(u *user, name string) {
			module, goMod := "example.invalid/"+name, "module example.invalid/"+name+"\n"
			version := u.root + "/www/" + module + "/@v/v1.0.0"
			u.write(version+".info", `{"Version": "v1.0.0"}`)
			u.write(version+".mod", goMod)
			u.write(version+".zip", zipOf(u.t, map[string]string{module + "@v1.0.0/go.mod": goMod, module + "@v1.0.0/word.go": fmt.Sprintf("package %s\nfunc Word() string { return %[1]q }", name)}))
		},
		files: map[string]string{
			"go.mod":      "module example.invalid/app\n\ngo 1.21\n\nrequire example.invalid/one v1.0.0\n",
			"app.go":      "package app\nimport words \"example.invalid/one\"\nvar Word = words.Word",
			"app_test.go": "package app\nimport \"testing\"\nfunc TestWord(t *testing.T) { if len(Word()) != 3 { t.Fail() } }",
			"server/main.go": `package main
				import ("net"; "example.invalid/app")
				func main() {
					s, _ := net.Listen("tcp", "localhost:3000"); println("listening")
					for { c, _ := s.Accept(); c.Read(make([]byte, 999)); c.Write([]byte(app.Word())); c.Close() }
				}`,
		},
		install: "go mod tidy && go mod download", test: test, serve: serve, add: "go get example.invalid/two@v1.0.0",
		edit: wire.EditFile{Path: "app.go", Old: "invalid/one", New: "invalid/two"},
	}
}

func nodeWalk() walk {
	return walk{
		preset: "@npm",
		prepare: func(u *user) {
			testenv.Program(u.t, "npm", "npm")
			u.write(u.home+"/.npmrc", "registry=https://mirror.example/\n")
		},
		publish: func(u *user, name string) {
			manifest := fmt.Sprintf(`{"name": %q, "version": "1.0.0", "dist": {"tarball": "https://mirror.example/%[1]s.tgz"}}`, name)
			u.write(u.root+"/www/"+name, fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": %s}}`, name, manifest))
			u.pack(map[string]string{"package/package.json": manifest, "package/index.js": fmt.Sprintf("exports.word = () => %q", name)}, "tar -czf $www/"+name+".tgz package")
		},
		files: map[string]string{
			"package.json": `{"dependencies": {"one": "1.0.0"}, "scripts": {"test": "node check.js", "dev": "node server.js"}}`,
			"app.js":       `module.exports = require("one")`,
			"check.js":     `require("assert").equal(require("./app").word().length, 3)`,
			"server.js":    `require("http").createServer((_, reply) => reply.end(require("./app").word())).listen(3000, "localhost", () => console.log("listening"))`,
		},
		install: "npm install", test: "npm test", serve: "npm run dev", add: "npm install two",
		edit: wire.EditFile{Path: "app.js", Old: `"one"`, New: `"two"`},
	}
}

func pythonWalk() walk {
	return walk{
		preset: "@pip",
		prepare: func(u *user) {
			if u.needPython(); u.sh("python3 -c 'import pip, venv'").code != 0 {
				testenv.Missing(u.t, "this test needs pip: install it (on Debian or Ubuntu, the package python3-pip)")
			}
			u.write(u.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://mirror.example/simple\n")
		},
		publish: func(u *user, name string) {
			folder, wheel, info := u.root+"/www/simple/"+name+"/", name+"-1.0-py3-none-any.whl", name+"-1.0.dist-info/"
			u.write(folder+"index.html", fmt.Sprintf("<!DOCTYPE html><a href=%q>%[1]s</a>", wheel))
			u.write(folder+wheel, zipOf(u.t, map[string]string{
				name + ".py": fmt.Sprintf("def word(): return %q", name), info + "RECORD": "",
				info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n", info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
			}))
		},
		files: map[string]string{
			"requirements.txt": "one==1.0\n",
			"app.py":           "from one import word\n",
			"test_app.py":      "import app, unittest\nclass Word(unittest.TestCase):\n  def test(self): self.assertEqual(len(app.word()), 3)\n",
			"server.py": "import app, socket\ns = socket.create_server(('localhost', 3000)); print('listening', flush=True)\n" +
				"while True: c, _ = s.accept(); c.recv(999); c.send(app.word().encode()); c.close()\n",
		},
		// The system's pip saves installing another.
		install: "python3 -m venv --without-pip --system-site-packages .venv && .venv/bin/python -m pip install -r requirements.txt",
		test:    ".venv/bin/python -m unittest", serve: ".venv/bin/python server.py", add: ".venv/bin/python -m pip install two",
		edit: wire.EditFile{Path: "app.py", Old: "from one", New: "from two"},
	}
}

func rustWalk() walk {
	return walk{
		preset: "@cargo",
		prepare: func(u *user) {
			testenv.Program(u.t, "cc", "gcc")
			testenv.Program(u.t, "cargo", "cargo")
			u.env = append(u.env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
			u.write(u.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+https://mirror.example/'\n")
			u.write(u.root+"/www/config.json", `{"dl": "https://mirror.example/{crate}.crate"}`)
			// Before 1.68, as in Debian 12, cargo takes a sparse index only with these.
			settings := u.koloniHome + "/config.toml"
			u.write(settings, "env = ['RUSTC_BOOTSTRAP=1', 'CARGO_UNSTABLE_SPARSE_REGISTRY=true']\n"+u.read(settings))
		},
		publish: func(u *user, name string) {
			u.pack(map[string]string{
				name + "-1.0.0/Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = '1.0.0'\n", name),
				name + "-1.0.0/src/lib.rs": fmt.Sprintf("pub fn word() -> &'static str { %q }", name),
			}, "tar -czf $www/"+name+".crate *")
			sum := sha256.Sum256([]byte(u.read(u.root + "/www/" + name + ".crate")))
			u.write(u.root+"/www/3/"+name[:1]+"/"+name, fmt.Sprintf(`{"name": %q, "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, name, sum))
		},
		files: map[string]string{
			"Cargo.toml": "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n\n[dependencies]\none = '1'\n",
			"src/main.rs": `use one::word;
				use std::io::{Read, Write};
				fn main() {
					let s = std::net::TcpListener::bind("127.0.0.1:3000").unwrap(); println!("listening");
					for mut c in s.incoming().flatten() { c.read(&mut [0; 999]).ok(); c.write(word().as_bytes()).ok(); }
				}
				#[test] fn length() { assert_eq!(word().len(), 3) }`,
		},
		install: "cargo fetch", test: "cargo test", serve: "cargo run", add: "cargo add two",
		edit: wire.EditFile{Path: "src/main.rs", Old: "use one", New: "use two"},
	}
}
