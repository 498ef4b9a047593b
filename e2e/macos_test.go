package e2e

import (
	"debug/buildinfo"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

// likeMac links a binary that decides as on macOS, from the packages that the tested one was built of.
func likeMac(u *user) string {
	program := u.root + "/bin/koloni"
	args := []string{"build", "-buildvcs=false", "-o", program, "-ldflags=-s -X github.com/koloni-dev/koloni/internal/hostos.likeMac=yes"}
	built, err := buildinfo.ReadFile(binary)
	must(u.t, err)
	for _, s := range built.Settings {
		if s.Key == "-tags" || s.Key == "-trimpath" {
			args = append(args, s.Key+"="+s.Value)
		}
	}
	build := exec.Command("go", append(args, "../cmd/koloni")...)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(u.t, build.Run())
	return program
}

func TestABranchWorkspaceWorksAsOnMacOS(t *testing.T) {
	needDaemon(t)
	u := newUser(t)
	u.write(u.koloniHome+"/config.toml", "[paths]\nsecret = [\"vault\"]\nblocked = [\"~/code/project/vault/never\"]\n")
	u.sh("mkdir ~/code && mv $PWD ~/code").ok()
	u.project = u.home + "/code/project"
	program := likeMac(u)
	u.env = append(u.env, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"), "TOKEN=made-up-"+marker)
	u.write(".gitignore", ".env*\nnode_modules\n")
	u.write(".env", "API_KEY=made-up-file-"+marker+"\nCOLOUR=blue\n")
	u.write("node_modules/dep/index.js", "for the Mac\n")
	u.sh("ln -s .env .env.local").ok()
	u.commitAll("Ignore")
	image, err := testimage.Busybox()
	must(t, err)
	for _, name := range []string{"bash", "git", "find", "sed", "xargs", "grep"} {
		must(t, image.AddProgram(name))
	}
	must(t, image.SaveRoot(u.root+"/root.tar"))
	site := httptest.NewServer(replyWith("served\n"))
	defer site.Close()

	u.sh("koloni run -- true").fails().says("on macOS no workspace works in place", "-w NAME")
	u.sh("koloni run -w w -- true").fails().says("on macOS, commands run on Docker", "no host image", "koloni init")
	u.sh("koloni run -w w --engine native -- true").fails().says("the native engine needs Linux")
	u.sh("for name in debian:stable buildpack-deps:bookworm-scm; do koloni images import " + u.root + "/root.tar $name; done; koloni init --yes").ok()
	u.commitAll("Settings")
	u.sh("koloni doctor").fails().shows("koloni-linux will not do", "make install", "none works in place")
	must(t, os.Link(program, program+"-linux"))
	u.sh("mkdir ~/data; koloni run -w w --read ~/data -- true").fails().says("on macOS no such path is opened")

	u.sh("koloni dotenv mark --harmless COLOUR").ok()
	u.sh(`koloni run -w w --cache go --secret TOKEN --service site.test:80=` + site.Listener.Addr().String() + ` -- bash -ec '
		grep COLOUR .env; cat .env >&2; test ! -e node_modules/dep; mv ~/code ~/moved && exit 1; echo $TOKEN | tee ~/copy
		wget -qO fetched http://site.test/; git add fetched; git commit -qm Fetch; echo left > over'`).ok().prints("COLOUR=blue\n***\n").says("API_KEY=koloni_made_up")
	u.sh("koloni run -w w --read .env -- grep API .env").ok().prints("API_KEY=***\n")
	u.write("vault/key", "granted\n")
	u.sh("koloni run -w w --read vault -- test -s vault/key").ok()
	u.write("vault/never/key", "blocked\n")
	u.sh("koloni run -w w --read vault -- true").fails().says("vault/never", "on macOS it cannot be hidden")
	u.sh("koloni diff w").ok().shows("+served", "+left")
	u.sh("koloni merge w >&2 && cat fetched over && ! grep -rl " + marker + " $KOLONI_HOME/state").ok().prints("served\nleft\n")
}
