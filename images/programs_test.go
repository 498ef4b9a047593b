package images

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

// TestRealProgramsWork runs this machine's toolchains on the image, under
// bubblewrap so that no fault of an engine's can hide one of the image's.
func TestRealProgramsWork(t *testing.T) {
	testenv.Program(t, "bwrap", "bubblewrap")
	testenv.Containers(t)
	home, err := filepath.EvalSymlinks(os.Getenv("HOME"))
	must(t, err)
	m := newMachine(t)
	image, err := Host(HostOptions{Env: FilterEnv(os.Environ()), Home: home, Project: m.project, CacheDir: m.cache})
	must(t, err)

	for program, script := range map[string]string{
		"bash":    `test "$(id -un)" = "$USER" && test "$(bash -lc 'echo $PATH')" = "$PATH" && bash -ic 'echo $PS1' | grep koloni && awk 'BEGIN {}'`,
		"git":     `git init && git -c user.name=a -c user.email=a@example.com commit --allow-empty -m x`,
		"go":      `go mod init x && echo 'package x' > x.go && go build`,
		"cc":      `echo 'int main() {}' > a.c && cc a.c && ./a.out`,
		"npm":     `echo '{"scripts": {"test": "node -p 1"}}' > package.json && npm test`,
		"python3": `python3 -c 'import getpass, socket, ssl; getpass.getuser(); socket.gethostbyname("koloni")'`,
		"cargo":   `cargo new x && cd x && cargo build`,
		"javac":   `echo 'class A { public static void main(String[] a) { java.util.UUID.randomUUID(); } }' > A.java && java A.java`,
	} {
		t.Run(program, func(t *testing.T) {
			if exec.Command(program, "--version").Run() != nil && exec.Command(program, "version").Run() != nil {
				t.Skipf("%s does not work outside either", program)
			}
			cmd := exec.Command("bwrap", append(bubblewrapArgs(image, home), image.Shell, "-c", script)...)
			cmd.Env = image.Env
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func bubblewrapArgs(image *Image, home string) []string {
	args := []string{"--unshare-all", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", home, "--tmpfs", "/scratch", "--chdir", "/scratch"}
	for _, entry := range listDir(image.Rootfs) {
		path := filepath.Join(image.Rootfs, entry.Name())
		if target, err := os.Readlink(path); err == nil {
			args = append(args, "--symlink", target, "/"+entry.Name())
		} else {
			args = append(args, "--ro-bind", path, "/"+entry.Name())
		}
	}
	for _, mount := range image.Mounts {
		if mount.Type == "tmpfs" {
			args = append(args, "--tmpfs", mount.Destination)
		} else {
			args = append(args, "--ro-bind", mount.Source, mount.Destination)
		}
	}
	return args
}
