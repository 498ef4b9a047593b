package e2e

import (
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

var giveBase sync.Once

// buildingUser has the tested daemon, with the image base in it. Their commands run on the native engine, which is quicker.
func buildingUser(t *testing.T) *user {
	t.Helper()
	if needDaemon(t); tested.engine != wire.EngineDocker {
		t.Skip("only Docker and Podman build")
	}
	testenv.Program(t, "docker", "docker.io")
	t.Parallel()
	u := newUser(t)
	u.write(u.koloniHome+"/config.toml", "")
	u.env = append(u.env, "DOCKER_BUILDKIT=0")
	giveBase.Do(func() { u.giveDaemon("base", busyboxWith(t, nil)) })
	return u
}

func (u *user) giveDaemon(tag string, files testimage.Files) {
	u.t.Helper()
	must(u.t, files.SaveRoot(u.root+"/root.tar"))
	u.sh("docker import ../root.tar " + tag + " && rm ../root.tar").ok()
}

// buildTrusted trusts a Dockerfile, and builds it as mine.
func (u *user) buildTrusted(dockerfile string, flags ...string) outcome {
	u.t.Helper()
	u.write("Dockerfile", dockerfile)
	u.koloni("trust", "--yes", "Dockerfile").ok()
	return u.koloni(append([]string{"images", "build", "mine"}, flags...)...)
}

const reachedTheDaemon = "needs a daemon"

func TestABuildGetsNoSecretsAndNoNetwork(t *testing.T) {
	u := buildingUser(t)
	files := map[string]string{
		".dockerignore": "logs\n!logs/kept\n**/*.tmp\n", "logs/kept": "", "logs/dropped": "", "src/a.tmp": "", "src/tool": "#!/bin/sh\necho tool\n",
		".koloni.Dockerfile": "FROM untrusted\n", ".koloni.Dockerfile.dockerignore": "src\n", ".containerignore": "src\n", ".env.example": "", "../koloni/config.toml": "[paths]\nblocked = ['" + u.project + "/vault']\n",
		".koloni/config.toml": "[paths]\nsecret = ['*.mine']\n",
	}
	for _, secret := range []string{".env", "src/id_ed25519", "src/key.mine", "vault/gold", "../beside/file"} {
		files[secret] = marker
	}
	for name, content := range files {
		u.write(name, content)
	}
	u.sh("ln .env twin && ln -s ../beside climbs && ln -s " + u.root + "/beside out && ln -s tool src/link && mkfifo pipe && git remote add origin https://me:" + marker + "@example.com/r").ok()

	built := u.buildTrusted(`# syntax=unheard.test/frontend
ARG BASE=base
FROM $BASE
ARG TARGETARCH FLAVOUR
COPY . /context
RUN printf '\033]0;title\007 said\n' >&2; echo $TARGETARCH $(ls /sys/class/net) $(cat /proc/net/route | wc -l) >/seen; readlink /proc/self/ns/net >/network
ENV FLAVOUR=$FLAVOUR
`, "--build-arg", "FLAVOUR=mint").ok().says(`\x1b]0;title\a said`, "left out", "syntax", "kept out", ".env, climbs, ", "twin, vault").lacks("\x1b")
	u.inSh("cd /context; find . ! -type d | sort; readlink out; src/link; cat /seen; echo $FLAVOUR", "--image", "mine").ok().
		prints("./.env.example\n./.koloni/config.toml\n./Dockerfile\n./README\n./logs/kept\n./out\n./src/link\n./src/tool\n" + u.root + "/beside\ntool\n" + runtime.GOARCH + " lo 1\nmint\n")
	hosts, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	u.inSh("cat /network", "--image", strings.TrimSpace(built.stdout)).ok().shows("net:").lacks(hosts)

	again := u.koloni("images", "build", "mine", "--build-arg", "FLAVOUR=mint").ok()
	if tested.name == "docker" {
		again.says("Using cache").lacks(`\a said`)
	}
	u.buildTrusted("FROM base\nRUN echo $((6*7)); exit 3 # "+u.root).exits(wire.ExitFailed).says("│ 42", "the build failed", "--network")
	u.koloni("images", "list").shows(again.stdout[len("sha256:"):][:12])
	// Podman fails a listing if another test removes a container meanwhile, which in the long form they do all the time.
	if tested.name == "docker" {
		u.sh("docker ps --all --no-trunc").ok().lacks(u.root)
	}
	eventually(t, "the daemon has no result of any test's", func() bool { return !strings.Contains(u.sh("docker images").ok().stdout, "koloni-build") })
}

func TestADevcontainerGivesOnlyItsImage(t *testing.T) {
	u := buildingUser(t)
	u.env = append(u.env, "TOKEN="+marker)
	u.write("Dockerfile", "FROM not-preferred\n")
	u.write(".devcontainer/Dockerfile", "FROM base AS dev\nARG WHO TOKEN\nCOPY README /\nENV SEEN=$WHO$TOKEN\nFROM never-reached\n")
	u.write(".devcontainer/devcontainer.json", `{ // A comment.
		"name": "mine", "privileged": true, "capAdd": ["SYS_ADMIN"], "runArgs": ["--network=host"], "mounts": ["type=bind,source=.,target=/m"],
		"initializeCommand": "touch ran", "postCreateCommand": "touch /ran", "features": {"unheard.test/feature": {}},
		"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "options": ["--network=host"], "args": {"WHO": "me", "TOKEN": "${localEnv:TOKEN}"}},
	}`)
	const leftOut = "build.args.TOKEN, build.options, capAdd, features, initializeCommand, mounts, postCreateCommand, privileged, runArgs\n"
	u.koloni("trust", "--yes", ".devcontainer/devcontainer.json").ok().shows("initializeCommand", "FROM base AS dev", leftOut)
	u.koloni("images", "build", "dev").ok().says(leftOut)
	u.inSh("cat /README; echo $SEEN; ls ran /ran /m", "--image", "dev").prints("A project.\nme\n")

	u.write(".devcontainer/other/devcontainer.json", `{"image": "base"}`)
	u.koloni("trust", "--yes", ".devcontainer/other/devcontainer.json").ok()
	u.koloni("images", "build", ".devcontainer/other/devcontainer.json", "other").ok()
	u.inSh("ls /bin/busybox /README", "--image", "other").prints("/bin/busybox\n")
	u.sh("docker image inspect base").ok()
}

func TestTheDaemonFetchesOnlyAfterAYes(t *testing.T) {
	u, server := buildingUser(t), mockHTTP(t, anyPort, replyWith(public))
	add := "ADD http://" + server.address + "/file /file\n"
	u.sh("docker build --tag fetching - <<<'FROM base\nONBUILD " + add + "'").ok()
	for _, dockerfile := range []string{"FROM " + server.address + "/absent\n", "FROM base\nCOPY --from=" + server.address + "/absent / /\n", "FROM fetching\n", "FROM base\n" + add} {
		u.buildTrusted(dockerfile).exits(wire.ExitRefused).says(server.address, "--network")
	}
	if server.requireUntouched(); tested.name == "podman" {
		return // the rest is alike on both
	}
	answer := func(keys string) outcome {
		term := u.terminal(binary, "images", "build", "mine")
		term.expect(server.address, "[y/N]")
		term.press(keys)
		return term.wait()
	}
	answer("\r").exits(wire.ExitRefused)
	answer("\x03").fails()
	u.terminal(binary, "images", "build", "mine", "--network=false").wait().exits(wire.ExitRefused)
	c, request := u.up(), wire.ImageBuild{Project: u.project, Name: "routed"}
	requireStatus(t, errorOf(c.person.BuildImage(t.Context(), request)), http.StatusForbidden, "needs the network")
	server.requireUntouched()

	answer("y\r").ok()
	u.koloni("images", "build", "--network", "flagged").ok()
	request.Network = true
	must(t, errorOf(c.person.BuildImage(t.Context(), request)))
	u.inSh("cat /file", "--image", "routed").prints(public)
	u.write("Dockerfile", "FROM base\nRUN echo $((6*7)); false\n")
	u.koloni("trust", "--yes", "Dockerfile").ok()
	request.Network = false
	requireStatus(t, errorOf(c.person.BuildImage(t.Context(), request)), http.StatusBadRequest, "| 42")
}

func TestABuildThatIsCutShortLeavesNothing(t *testing.T) {
	if tested.name == "podman" {
		t.Skip("Podman lets a step run to its end")
	}
	u, sleep := buildingUser(t), longSleep()
	u.sh("truncate --size 3G huge").ok()
	u.buildTrusted("FROM base\nCOPY . /\n").exits(wire.ExitFailed).says("huge", "2 GiB", ".dockerignore").lacks("Step")
	u.koloni("images", "build", "mine", "--context", "..").exits(wire.ExitRefused).says("outside the project")

	u.write("Dockerfile", "FROM base\nRUN "+sleep+"\n")
	u.koloni("trust", "--yes", "Dockerfile").ok()
	build := u.start(u.command(binary, "images", "build", "mine"))
	eventually(t, "the step runs", func() bool { return processRuns(sleep) })
	must(t, build.cmd.Process.Signal(os.Interrupt))
	build.wait().exits(wire.ExitFailed).says("interrupted")
	eventually(t, "the step has gone", func() bool {
		return !processRuns(sleep) && !strings.Contains(u.sh("docker ps --all --no-trunc").ok().stdout, sleep)
	})
	u.koloni("images", "list").says("no images")
}

func TestABuildNeedsTrustInItsVeryContent(t *testing.T) {
	t.Parallel()
	nativeOnly(t, "it is to find no daemon")
	bothWays(t, func(t *testing.T, u *user) {
		build := func(args ...string) outcome {
			return u.koloni(append([]string{"images", "build", "mine"}, args...)...)
		}
		refused := func() {
			t.Helper()
			build().exits(wire.ExitRefused).says("koloni trust")
		}
		build().exits(wire.ExitFailed).says("no devcontainer.json, Dockerfile")
		const json = `{"build": {"dockerfile": "env/Dev"}}`
		u.write(".devcontainer.json", json)
		u.write("env/Dev", "FROM base # \x1b[2K\n")
		u.koloni("trust", "--yes").ok().says("a build file that you name")
		refused()
		u.koloni("trust").exits(1).shows("env/Dev", `FROM base # \x1b[2K`)
		term := u.terminal(binary, "trust")
		term.expect("[y/N]")
		u.write("env/Dev", "FROM base\n")
		term.press("y\r")
		term.expect("has changed")
		term.wait().exits(wire.ExitFailed)
		refused()

		for _, lose := range []func(){
			func() { u.write("env/Dev", "FROM other\n") },
			func() { u.write(".devcontainer.json", json+" ") },
			func() { u.koloni("trust", "--revoke").ok() },
		} {
			u.koloni("trust", "--yes", "--json", ".devcontainer.json").ok().shows(`"build_files"`, `"trusted":true`)
			build().exits(wire.ExitFailed).says(reachedTheDaemon)
			lose()
			refused()
		}
		u.sh("echo FROM wide | iconv -t UTF-16 > Wide && koloni trust --yes Wide && koloni images build Wide mine").shows("FROM wide").says(reachedTheDaemon)
		u.sh(`printf '# Old.\rFROM base\r' > Old && koloni trust --yes Old && koloni images build Old mine`).says("CR alone")
		u.sh("cd env && koloni trust --yes Dev && koloni images build Dev mine").says(reachedTheDaemon)
		refused()
	})
}

func TestABuildFileCannotReachPastTheProject(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".env", marker)
	u.write("../beside/Dockerfile", "FROM "+marker)
	u.sh("ln -s ../beside out && ln -s .env Dockerfile && mkfifo pipe && truncate --size 1M long").ok()
	u.koloni("trust", "--yes").ok().says("secret").lacks(marker)
	for dockerfile, why := range map[string]string{
		"../beside/Dockerfile": "outside", "out/Dockerfile": "outside", ".env": "secret", ".git/HEAD": "git's", "pipe": "pipe", "long": "256 KiB", "absent": "there is no",
		"${localEnv:HOME}/Dockerfile": "variable",
	} {
		u.write(".devcontainer.json", `{"build": {"dockerfile": "`+dockerfile+`"}}`)
		u.koloni("trust", "--yes", ".devcontainer.json").fails().says(why).lacks(marker)
	}
	for json, why := range map[string]string{
		`{"image": }`: "line 1", `[]`: "no object", `{"image": 1}`: "image has the wrong type", `{"dockerComposeFile": "a.yml"}`: "Compose",
		`{"image": "base\nRUN true"}`: "not the name of an image", strings.Repeat("[", 100_000): "brackets",
	} {
		u.write(".devcontainer.json", json)
		u.koloni("images", "build", "mine").exits(wire.ExitFailed).says(why)
	}
}
