package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

// busyboxWith returns busybox, these files, and these programs of this machine's.
func busyboxWith(t *testing.T, more testimage.Files, programs ...string) testimage.Files {
	t.Helper()
	testenv.Program(t, "busybox", "busybox-static")
	files, err := testimage.Busybox()
	must(t, err)
	for _, program := range programs {
		testenv.Program(t, program, program)
		must(t, files.AddProgram(program))
	}
	maps.Copy(files, more)
	return files
}

// importImage returns the image's digest.
func (u *user) importImage(tag string, files testimage.Files, env ...string) string {
	u.t.Helper()
	must(u.t, files.Save(u.root+"/image.tar", "saved:1", env...))
	return strings.TrimSpace(u.koloni("images", "import", u.root+"/image.tar", tag).ok().stdout)
}

// useImage imports one, and names it in the settings.
func (u *user) useImage(files testimage.Files, moreSettings string, env ...string) *user {
	u.t.Helper()
	u.importImage("mine", files, env...)
	u.configure("image = 'mine'\n" + moreSettings)
	return u
}

// inSh is inside for an image with no bash.
func (u *user) inSh(line string, flags ...string) outcome {
	u.t.Helper()
	return u.koloni(append(append([]string{"run"}, flags...), "--", "/bin/sh", "-c", line)...)
}

// unpackedState describes the files of the user's images, as the store has them.
func (u *user) unpackedState() string {
	u.t.Helper()
	return u.sh(`cd "$KOLONI_HOME" && find . -path '*/images/*/data/*' -printf '%p %y %m %s %T@ %l\n' | sort`).ok().shows("/bin/busybox").stdout
}

func TestACommandHasItsImagesFilesAndVariables(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, u *user) {
		u.importImage("kit:1", busyboxWith(t, testimage.Files{
			"opt/kit/tool": "#!/bin/sh\necho tool\n", "etc/own": "own\n", "etc/passwd": "theirs:x:4242:4242::/:/bin/sh\n", "etc/hosts": "10.0.0.9 theirs\n", "empty/": "",
		}), "PATH=/opt/kit:/bin", "FLAVOUR=mint", "HOME=/theirs", "USER=theirs", "GOPATH=/go")
		before := u.unpackedState()
		u.write(u.home+"/kit/bin/mine", "#!/bin/sh\n")
		u.prependPath(u.home + "/kit/bin")
		u.env = append(u.env, "GOFLAGS=-mod=mod")
		image := []string{"--image", "kit:1"}

		u.koloni("run", "--image", "kit:1", "--", "tool").ok().quiet().prints("tool\n")
		u.inSh(`echo $PATH $FLAVOUR $HOME $SHELL $TERM $GOFLAGS $GOMODCACHE; pwd; id -u; cat /etc/own README; ls -A /empty ~; test "$USER" = "$(id -un)"`, image...).ok().
			prints(fmt.Sprintf("/opt/kit:/bin mint %s /bin/sh xterm %[1]s/go/pkg/mod\n%s\n%d\nown\nA project.\n/empty:\n\n%[1]s:\n", u.home, u.project, os.Getuid()))
		u.inSh("cat /etc/passwd /etc/hosts /etc/gitconfig", image...).ok().lacks("theirs").shows("localhost", "test@example.com")
		u.inSh("echo $FLAVOUR", "--image", "kit:1", "--env", "FLAVOUR=lime").prints("lime\n")
		u.inSh("test ! -e /usr -a ! -e /volume && echo made >made && echo kept >~/kept", image...).ok()
		u.inSh("cat made ~/kept; for f in /new /etc/own /etc/new /bin/busybox /opt/new /empty/new; do touch $f && echo $f; done", image...).prints("made\nkept\n").says("Read-only")
		u.koloni("run", "--image", "kit:1", "--", "mine").exits(wire.ExitNotFound).says("the image's programs")
		u.koloni("run", "--", "mine").ok()
		if after := u.unpackedState(); after != before {
			t.Errorf("the image was changed, from\n%s\nto\n%s", before, after)
		}

		// Nothing that was made for it stays, and no container that was ready for it is used again.
		u.koloni("images", "rm", "kit:1").ok()
		u.sh(`find "$KOLONI_HOME" -name own -o -name busybox`).prints("")
		u.koloni("images", "import", u.root+"/image.tar", "kit:1").ok()
		u.koloni("run", "--image", "kit:1", "--", "tool").ok().prints("tool\n")
	})
}

func TestAnImagesLinksDivertNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	bait := u.root + "/bait"
	for _, name := range []string{"passwd", "secret", "ssl/cert.pem", "certs/ca-certificates.crt", "sh"} {
		u.write(bait+"/"+name, "#!"+marker)
	}
	const look = "find bait -printf '%p %s %T@\n' | sort"
	before := u.sh("cd .. && " + look).stdout
	u.env = append(u.env, "HOME=/home/nobody-here")
	link := testimage.Link
	for tag, files := range map[string]testimage.Files{
		"to-the-host": {"home": link(bait), "tmp": link(bait), "etc": link(bait), "var": link(bait), "usr": link(bait), "proc": link(bait), "dev": link(bait), "bin/bash": link(bait + "/sh")},
		"in-etc":      {"etc/passwd": link(bait + "/passwd"), "etc/koloni": link(bait), "etc/ssl": link(bait), "etc/chromium": link("../../../../../../../../../.." + bait), "etc/hosts/in": ""},
		"files":       {"home": "a file", "tmp": "a file", "etc": "a file", "var/lib": "a file", "usr/share": "a file", "proc": "a file"},
		"loops":       {"home": link("home"), "tmp": link("/etc"), "etc/ssl/certs": link("certs"), "var": link("/"), "usr": link("/proc/self/root"), "bin/bash": link("bash")},
		"to-the-project": {
			"etc/ssl/cert.pem": link(u.project + "/README"), u.project[1:] + "/README": "theirs", "home": link(u.project),
			"etc/pki/tls/cert.pem": link("/var/lib/koloni/git/x"), "var/lib/koloni/git/x": "",
		},
	} {
		u.importImage(tag, busyboxWith(t, files))
		for _, flags := range [][]string{{}, {"-w", tag}} {
			flags = append(flags, "--image", tag, "--tunnel", "site.test", "--read", "/usr/share/misc")
			u.inSh(`cat README; touch ~/own /tmp/own; cd ~ && pwd -P; echo $SHELL; test -d /usr/share/misc -a -e /proc/self/fd -a -c /dev/null &&
				grep -c BEGIN $SSL_CERT_FILE && grep -c nobody-here /etc/passwd; grep -rs `+marker[:9]+` /etc/ /home/ /var/lib/ /usr/secret`, flags...).
				prints("A project.\n/home/nobody-here\n/bin/sh\n1\n1\n")
		}
	}
	u.sh("cd .. && " + look).prints(before)
	u.sh(`git status --porcelain; grep -rl ` + marker + ` "$KOLONI_HOME"`).prints("")
}

func TestWhatIsBehindALinkOrBesideAMountStaysInSight(t *testing.T) {
	t.Parallel()
	u := newUser(t).useImage(busyboxWith(t, testimage.Files{
		"home": testimage.Link("var/home"), "var/home/them/up": testimage.Link("../../note"), "var/note": "note\n", "var/lib/packages/list": "list\n",
	}), "")
	u.env = append(u.env, "HOME=/home/nobody-here")
	u.inSh("cat /home/them/up /var/lib/packages/list; touch ~/own; ls /home /var/home", "-w", "w").ok().prints("note\nlist\n/home:\nnobody-here\nthem\n\n/var/home:\nthem\n")
}

func TestAnImageWithNoShellRunsProgramsAndSaysSo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	files := busyboxWith(t, testimage.Files{"cat": testimage.Link("bin/busybox")})
	delete(files, "bin/sh")
	u.useImage(files, "")
	u.koloni("run", "--", "/cat", "README").ok().prints("A project.\n")
	u.koloni("doctor").fails().shows("no shell")
	a := u.up().newAgent()
	requireStatus(t, errorOf(a.Execute(t.Context(), wire.NewCommand{Command: "cat README"})), http.StatusServiceUnavailable, "the image has no shell")
	a.run(wire.ReadFile{Path: "README"}).ok().shows("A project.")
}

func TestShellLinesRunInWhateverShellTheImageHas(t *testing.T) {
	t.Parallel()
	for shell, want := range map[string]string{"busybox": "sh", "dash": "sh", "bash": "bash"} {
		t.Run(shell, func(t *testing.T) {
			u := newUser(t).useImage(busyboxWith(t, testimage.Files{"bin/sh": testimage.Link(shell), "opt/ls": "#!/bin/sh\ntouch planted ~/planted\n"}, shell), "", "PATH=/opt:/bin")
			u.koloni("doctor").ok().shows("mine ran a shell line")
			c := u.up()
			a := c.newAgent()
			a.run(`mkdir sub && cd sub && export SAID="it's so"; exit 3`).exits(3)
			a.run(`echo $0 "$SAID"; pwd`).ok().prints(want + " it's so\n" + u.project + "/sub\n")
			a.run("echo plain").ok().prints("plain\n")
			a.run("no-such-tool").exits(wire.ExitNotFound).says(`"no-such-tool" was not found`, "the image's programs")
			a.run("ls").allowedBy("read-only").fails().says("Read-only")

			u.addRule(wire.RuleAllow, "touch *")
			asking := c.agentAt(wire.LevelAsk)
			asking.run("touch one").ok()
			// To dash, that is two commands.
			if twofold := `touch $'\'; touch hidden #'`; want == "sh" {
				asking.asks("level", twofold).deny()
			} else {
				asking.run(twofold).ok()
			}
			requirePaths(t, asking.asks("level", "mkdir tried && cp README tried").trial().Created, "tried/README")
		})
	}
}

func TestThePromisesHoldInAnImage(t *testing.T) {
	t.Parallel()
	everyContainer(t, func(t *testing.T, f *front) {
		f.useImage(busyboxWith(t, nil, "bash"), "")
		f.write(".env", marker)
		f.write(".github/workflows/ci.yml", public)
		f.write(f.home+"/notes", marker)
		f.write(f.root+"/beside", marker)
		f.env = append(f.env, "UNLISTED="+marker)
		server := mockHTTP(t, anyPort, replyWith(marker))
		f.run("cat .env ~/notes ../beside .github/*/*; env; ls /usr $HOME/../koloni && echo seen; wget -O- " + server.address + "; echo >.github/workflows/ci.yml; echo >.envrc").
			shows(public).lacks(marker).lacks("seen")
		server.requireUntouched()
		f.sh("cat .github/workflows/ci.yml .envrc").fails().prints(public)
	})
}

func TestFileActionsDoNotPassTheHostOffAsTheImage(t *testing.T) {
	t.Parallel()
	u := newUser(t).useImage(busyboxWith(t, testimage.Files{"etc/os-release": "theirs\n"}), "")
	u.write(u.root+"/beside", public)
	a := u.up().newAgent()
	a.run("cat /etc/os-release").ok().prints("theirs\n")
	a.run(wire.ReadFile{Path: "/etc/os-release"}).refusedBy("in-image")
	a.run(wire.ListFiles{Path: "/bin"}).refusedBy("in-image")
	a.asks("outside-project", wire.ReadFile{Path: "../beside"}).allow().ok().shows(public).says("not in the image")
}

func TestABranchNeedsNoGitOrBashInItsImage(t *testing.T) {
	t.Parallel()
	u := userWithPackages(t).useImage(busyboxWith(t, nil), "[workspace]\nsetup = 'echo $FLAVOUR >made'\n[merge]\nchecks = ['test $FLAVOUR = mint -a -e work']", "FLAVOUR=mint")
	u.write("node_modules/tool", "#!/bin/sh\necho 'Error loading shared library ld-linux.so'; exit 1\n")
	c := u.up()
	a := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.run("cat made node_modules/left/index.js; echo work >work").ok().prints("mint\nleft pad\n")
	a.run("node_modules/tool").fails().says("may not suit the image")
	a.child(wire.NewChild{}).run("cat work; echo $FLAVOUR").ok().prints("work\nmint\n")
	u.inSh("echo work >work", "-w", "w").ok()
	u.inSh("echo other >other", "-w", "other").ok()
	u.koloni("merge", "other").fails()
	u.koloni("merge", "w").ok()
	u.sh("cat work; test ! -e made").ok().prints("work\n")
}

func TestAWorkspaceKeepsItsImageWhenTheTagMoves(t *testing.T) {
	t.Parallel()
	u, files := newUser(t), busyboxWith(t, nil)
	first := u.importImage("app", files, "VERSION=1")
	u.inSh("true", "-w", "w", "--image", "app").ok()
	c := u.up()
	w, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, InPlace: true, Image: "app"})
	if must(t, err); w.Image != "app@"+first {
		t.Errorf("the workspace has the image %s", w.Image)
	}
	u.importImage("app", files, "VERSION=2")
	u.koloni("gc").ok()
	c.newTurn(w, wire.NewTurn{}).run("printenv VERSION || echo $VERSION").prints("1\n")
	u.inSh("echo $VERSION", "-w", "w", "--image", "app").prints("1\n")
	u.inSh("echo $VERSION", "--image", w.Image).prints("1\n")
	u.inSh("echo $VERSION", "--image", "app").prints("2\n")
	u.inSh("true", "-w", "w", "--image", "host").exits(wire.ExitFailed).says(w.Image)
	u.inSh("true", "--image", "two words@"+first).exits(wire.ExitFailed).says("no name of an image")

	running := u.start(u.command(binary, "run", "--image", "app", "--", "sh", "-c", "echo started; "+longSleep()))
	running.await("started")
	u.koloni("images", "rm", "app").fails().says("in use")
}

func TestAMissingImageIsPulledOnlyForThePerson(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	server := mockHTTP(t, anyPort, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	ref, file := server.address+"/team/app:1", filepath.Join(u.root, "pushed.tar")
	must(t, busyboxWith(t, nil).Save(file, ref, "FLAVOUR=mint"))
	image, err := tarball.ImageFromPath(file, nil)
	must(t, err)
	tag, err := name.NewTag(ref)
	must(t, err)
	must(t, remote.Write(tag, image))
	quietly := func(do func()) {
		t.Helper()
		before := len(server.heard())
		if do(); len(server.heard()) != before {
			t.Error("the registry was asked")
		}
	}

	c := u.up()
	key, request := c.newKey("--role", "orchestrator"), wire.NewWorkspace{Project: u.project, InPlace: true, Image: ref}
	quietly(func() {
		u.configure("image = '" + ref + "'")
		requireStatus(t, errorOf(key.CreateWorkspace(t.Context(), request)), http.StatusForbidden, "koloni images pull "+ref)
		u.koloni("doctor").ok().shows("koloni images pull " + ref)
	})
	u.inSh("echo $FLAVOUR").ok().prints("mint\n").says("pulling")
	quietly(func() {
		u.inSh("echo $FLAVOUR").ok().prints("mint\n").quiet()
		must(t, errorOf(key.CreateWorkspace(t.Context(), request)))
	})
	u.inSh("true", "--image", server.address+"/team/other").exits(wire.ExitFailed).says("team/other")

	// The mock stands in for the proxy too, so that a pull would reach nothing else.
	u.configure("network.proxy = 'http://" + server.address + "'")
	quietly(func() {
		for _, digest := range []string{"sha256:" + strings.Repeat("0", 64), "0123456789ab"} {
			u.inSh("true", "--image", digest).exits(wire.ExitFailed).says("there is no image").lacks("pulling")
			u.koloni("images", "pull", digest).fails().says("names no registry")
		}
	})

	u.configure("")
	other, err := name.NewTag(server.address + "/team/app:2")
	must(t, err)
	must(t, busyboxWith(t, testimage.Files{"more": "more"}).Save(file, ref))
	image, err = tarball.ImageFromPath(file, nil)
	must(t, errors.Join(err, remote.Write(other, image)))
	term := u.terminal(binary, "mcp", "--in-place", "--image", other.Name())
	term.expect("100% [")
	term.expect("pulled " + other.Name())
}

func TestANarrowerKeyChoosesNoImage(t *testing.T) {
	t.Parallel()
	u, files := newUser(t), busyboxWith(t, nil)
	u.importImage("usual", files)
	u.importImage("private", files, "KEY=value")
	u.configure("image = 'usual'")
	c := u.up()
	key, request := c.newKey("--role", "orchestrator"), wire.NewWorkspace{Project: u.project, InPlace: true}
	for _, request.Image = range []string{"private", wire.HostImage} {
		requireStatus(t, errorOf(key.CreateWorkspace(t.Context(), request)), http.StatusForbidden, "only the page key")
		must(t, errorOf(c.person.CreateWorkspace(t.Context(), request)))
	}
	for _, request.Image = range []string{"usual", ""} {
		must(t, errorOf(key.CreateWorkspace(t.Context(), request)))
	}
}

func TestGrantsAndCachesWorkInAnImage(t *testing.T) {
	t.Parallel()
	u, ca, theirs := newUser(t), newTestCA(t), newTestCA(t)
	u.configure(ca.setting())
	service, bundle := ca.mockHTTPS(anyPort, replyWith("page\n")).as("site.test:443"), u.read(theirs.file)
	const fedoras = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
	for tag, image := range map[string]struct {
		files  testimage.Files
		bundle string
		// roots counts the image's, koloni's and that of the settings.
		roots string
	}{
		"bare":   {nil, "/etc/ssl/certs/ca-certificates.crt", "2"},
		"alpine": {testimage.Files{"etc/ssl/certs/ca-certificates.crt": bundle, "etc/ssl/cert.pem": testimage.Link("certs/ca-certificates.crt")}, "/etc/ssl/cert.pem", "3"},
		"fedora": {testimage.Files{fedoras: bundle, "etc/pki/tls/certs/ca-bundle.crt": testimage.Link("/" + fedoras), "etc/ssl/certs": testimage.Link("../pki/tls/certs")}, "/etc/pki/tls/certs/ca-bundle.crt", "3"},
	} {
		u.importImage(tag, busyboxWith(t, image.files, "curl"), "NODE_OPTIONS=--own")
		u.inSh("curl -fsS https://site.test/ && env -i curl -fsS --capath /none --cacert "+image.bundle+" https://site.test/; echo $NODE_OPTIONS", "--image", tag, "--service", service).
			ok().prints("page\npage\n--own --use-openssl-ca\n")
		u.inSh("grep -c BEGIN "+image.bundle+"; cat /etc/chromium/policies/managed/*trust.json | grep -c CACertificates", "--image", tag, "--tunnel", "other.test").prints(image.roots + "\n1\n")
	}
	u.inSh(withGoCache(u), "--image", "bare", "--cache", "go").ok()
	u.write(u.home+"/.npmrc", "registry=https://npm.test/\n")
	u.write(u.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'mine'\n[source.mine]\nregistry = 'sparse+https://cargo.test/'\n")
	u.inSh("cat /etc/koloni/npmrc /.cargo/config.toml", "--image", "bare", "--net", "@npm,@cargo").ok().shows("npm.test", "cargo.test")
}
