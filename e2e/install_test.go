package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

// mainJob is a command in a container, a commit on a branch, and its merge, by the koloni on PATH.
const mainJob = `koloni --version
	koloni doctor >/dev/null
	echo TOKEN=` + marker + ` >.env
	koloni run -- sh -c 'cat .env; hostname' 2>/dev/null
	koloni run -w work -- sh -c 'echo from the branch >made && git add made && git commit -qm Work'
	test ! -e made
	koloni __complete run -w '' 2>/dev/null | grep -qx work
	koloni merge work >/dev/null
	git show HEAD:made
	`

func (o outcome) didMainJob() outcome {
	o.t.Helper()
	return o.ok().shows("koloni version v1.2.3\n", "\nkoloni\nfrom the branch\n").lacks(marker[4:])
}

// TestSoakInstalls starts from a repository of this checkout's files as they are now, committed or not.
func TestSoakInstalls(t *testing.T) {
	t.Parallel()
	nativeOnly(t, "the engine does not matter to an install")
	testenv.Program(t, "make", "make")
	checkout, err := filepath.Abs("..")
	must(t, err)
	folders, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE", "GOROOT").Output()
	must(t, err)
	goEnv := strings.Split(string(folders), "\n")
	// A builder has Go's caches, and no koloni.
	newBuilder := func(t *testing.T) *user {
		u := newUser(t)
		u.env = append(u.env, "GOCACHE="+goEnv[0], "GOMODCACHE="+goEnv[1], "PATH="+goEnv[2]+"/bin:"+os.Getenv("PATH"), "GOPROXY=off", "GOTOOLCHAIN=local")
		u.sh("go telemetry off").ok()
		return u
	}
	maintainer := newBuilder(t)
	source := maintainer.root + "/source"
	maintainer.build(`mkdir source; cd source
		tar -C ` + bashWords(checkout) + ` --exclude=./{.git,bin,dist} --exclude={'*_test.go',testdata} -c . | tar -x --no-same-owner
		git init -q -b main; git -c core.compression=0 add .; git commit -qm Release; git tag v1.2.3`)

	t.Run("from a git URL", func(t *testing.T) {
		u := newBuilder(t)
		u.build("git clone -q file://" + source + " clone; GOFLAGS=-ldflags=-s make -C clone install; rm -rf clone") // -s halves the time
		u.sh("set -e; PATH=~/.local/bin:$PATH; " + mainJob).didMainJob()
	})
	t.Run("from the package", func(t *testing.T) { newBuilder(t).installPackage(source) })
}

// build runs a line that may have to fill Go's cache, and so has no time limit of its own.
func (u *user) build(line string) outcome {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), "bash", "-ec", line)
	cmd.Dir, cmd.Env = u.root, u.env
	return u.start(cmd).wait().ok()
}

// withPackage lets dpkg write to /usr and /etc, in namespaces of its own. The folders that it
// writes in are made first, since only their owner could copy them up. AppArmor's tools are stand-ins.
const withPackage = `PATH=$PWD/../apparmor:/usr/bin:/usr/sbin:/bin:/sbin
	root=$(realpath ..) deb=$(echo ../source/dist/*_$(dpkg --print-architecture).deb)
	mkdir -p ../upper/etc/apparmor.d ../work/{usr,etc} ../dpkg
	dpkg-deb --fsys-tarfile "$deb" | tar -t | grep /$ | (cd ../upper; xargs mkdir -p)
	for top in usr etc; do mount -t overlay overlay -o userxattr,lowerdir=/$top,upperdir=$root/upper/$top,workdir=$root/work/$top /$top; done
	dpkg() { command dpkg --admindir "$root/dpkg" --log /dev/null --ignore-depends git "$@" >&2; }
	`

func (u *user) installPackage(source string) {
	t := u.t
	testenv.Program(t, "dpkg", "dpkg")
	if u.exists("/usr/bin/koloni") || u.exists("/etc/apparmor.d/koloni") {
		t.Skip("this machine has koloni's package or profile, which the test could not replace")
	}
	must(t, os.Symlink(source, u.root+"/source"))
	if os.Getenv("KOLONI_TEST_SOAK") == "" {
		u.build("make -C source dist FORMATS=deb DEB_COMPRESSION=none ARCHES=" + runtime.GOARCH)
	} else {
		u.requireWholeDist(source)
	}
	u.write(u.root+"/apparmor/aa-enabled", "#!/bin/sh\n")
	u.write(u.root+"/apparmor/apparmor_parser", "#!/bin/sh\necho \"$*\" >>"+u.root+"/parsed\ntest ! -e "+u.root+"/too-old\n")
	u.write(u.root+"/job", mainJob+`koloni run -- sh -c 'echo spoilt >/usr/bin/koloni' 2>/dev/null && exit 1
		koloni up --port 0 --json | { read -r up; koloni run -- echo through the controller; koloni down; }`)
	u.unshared(withPackage+`touch ../too-old; dpkg -i "$deb"; test ! -e /etc/apparmor.d/koloni
		rm ../too-old; dpkg -i "$deb"; dpkg --verify koloni
		unshare --map-user 1000 --map-group 1000 bash -e ../job
		# The mount fakes Ubuntu's setting, and also makes the kernel refuse a container.
		unshare -m sh -c 'mount -t tmpfs fake /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; koloni doctor' |
			sed "1,/<<'EOF'/d; /^EOF/,\$d" | diff - /etc/apparmor.d/koloni
		zcat /usr/share/man/man1/koloni.1.gz
		dpkg --purge koloni; test -z "$(find ../upper -type f)"
		echo mine >/etc/apparmor.d/koloni; dpkg -i "$deb"; dpkg --purge koloni; grep -q mine /etc/apparmor.d/koloni`).
		didMainJob().shows("through the controller\n", `.SS koloni \&keys create`, `\-\-log\-format FORMAT`).says("is your own")
	const try = "--skip-kernel-load --skip-cache /usr/share/koloni/apparmor-profile\n"
	if got := u.read(u.root + "/parsed"); got != try+try+"--replace --skip-cache /etc/apparmor.d/koloni\n--remove /etc/apparmor.d/koloni\n"+try {
		t.Errorf("apparmor_parser was called with:\n%s", got)
	}
}

// requireWholeDist builds everything twice, and gives each file to the tool that reads it.
func (u *user) requireWholeDist(source string) {
	for program, debianPackage := range map[string]string{"lintian": "lintian", "man": "man-db", "systemd-analyze": "systemd", "zsh": "zsh", "fish": "fish"} {
		testenv.Program(u.t, program, debianPackage)
	}
	u.build(`make -C source dist; (umask 077; git clone -q source again; make -C again dist); diff {source,again}/dist/SHA256SUMS
		cd source/dist; sha256sum -c SHA256SUMS; lintian --fail-on error,warning --suppress-tags copyright-without-copyright-notice *.deb`).
		shows("koloni_1.2.3_amd64.deb: OK", "koloni_1.2.3_arm64.deb: OK", "koloni_1.2.3_linux_amd64.tar.gz: OK", "koloni_1.2.3_linux_arm64.tar.gz: OK")
	u.sh(`set -e; mkdir ~/.local; tar -C ~/.local --strip-components 1 -xf `+source+`/dist/*_linux_`+runtime.GOARCH+`.tar.gz
		PATH=~/.local/bin:$PATH; cd ~/.local/share
		man --warnings -l man/man1/koloni.1.gz >/dev/null
		XDG_RUNTIME_DIR=$HOME systemd-analyze --user verify systemd/user/koloni.service
		bash -c '. bash-completion/completions/koloni; complete -p koloni'
		zsh -fc 'fpath=(zsh/site-functions $fpath); autoload compinit; compinit -uD; autoload +X _koloni; echo zsh $_comps[koloni]'
		fish -Nc 'source fish/vendor_completions.d/koloni.fish; complete -C "koloni run --engine "'`).
		ok().quiet().shows("__start_koloni", "zsh _koloni", "native\n")
}
