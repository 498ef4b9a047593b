//go:build linux

package enginetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/mounts"
)

var specTests = map[string]func(*Fixture){
	"refuses what it cannot honour": func(f *Fixture) {
		spec := f.Spec()
		spec.Solaris = &specs.Solaris{Milestone: "none"}
		if _, err := f.Space.Load(f.Context(), spec); err == nil || !strings.Contains(err.Error(), "Solaris") {
			f.Errorf("got %v, want a refusal that names the field", err)
		}
	},
	"follows no link to or from a mount": func(f *Fixture) {
		outside := f.folder()
		f.write(filepath.Join(outside, "private"), "")
		f.must(os.Symlink(outside, filepath.Join(f.HostWork, "out")))
		f.must(os.Symlink("/usr", filepath.Join(f.HostWork, "in")))
		for _, m := range []specs.Mount{bind.ReadOnly(f.HostWork+"/out/private", "/shown"), bind.ReadOnly(outside, Work+"/in/bin")} {
			spec := f.Spec()
			spec.Mounts = append(spec.Mounts, m)
			if _, err := f.Space.Load(f.Context(), spec); err == nil {
				f.Errorf("%s was mounted at %s", m.Source, m.Destination)
			}
		}
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(f.HostWork+"/in", Work+"/in"))
		f.expect("readlink in; ls -d in/bin", "/usr\nin/bin")
		if !f.lacks(LinkMounts) {
			f.refused("rm in", "busy")
			return
		}
		var err error
		for _, script := range []string{"rm in; sleep 300", "echo other >new; mv -T new in; chmod 500 .; sleep 300"} {
			_, err = f.start(shell(script)).Wait()
			if target, _ := os.Readlink(f.HostWork + "/in"); target != "/usr" || !errors.Is(err, fault.Refused) {
				f.Errorf("%s: got %v, and the link leads to %q", script, err, target)
			}
		}
		_, kept, _ := strings.Cut(fmt.Sprint(err), `is now "`)
		kept, _, _ = strings.Cut(kept, `"`)
		if content, _ := os.ReadFile(kept); string(content) != "other\n" || strings.HasPrefix(kept, f.HostWork) {
			f.Errorf("what took the link's place was not kept out of sight: %v", err)
		}
	},
	"leaves no mount point on the host": func(f *Fixture) {
		spec := f.Spec()
		spec.Mounts = append(spec.Mounts, bind.ReadOnly(f.folder(), Work+"/missing"))
		if template, err := f.Space.Load(f.Context(), spec); err == nil {
			template.Close()
		}
		if entries, _ := os.ReadDir(f.HostWork); len(entries) > 0 {
			f.Errorf("%s was made", entries[0].Name())
		}
	},
	"pins the folders above a hidden file": func(f *Fixture) {
		f.must(os.MkdirAll(f.HostWork+"/a/b/c", 0o755))
		f.write(f.HostWork+"/a/b/c/secret,ro: x", "private")
		f.write(f.HostWork+"/top", "private")
		f.Sandbox.Mounts = mounts.Arrange(append(f.Sandbox.Mounts, bind.Cover("/dev/full", Work+"/a/b/c/secret,ro: x"), bind.Cover("/dev/full", Work+"/top")), f.folder())
		f.allRefused("busy", "mv a moved", "mv a/b a/moved", "mv a/b/c a/b/moved")
		f.allRefused("Permission denied", "head -c1 a/b/c/secret*", "head -c1 top")
		// No boundary is in a link's way, and no other mount shows what is hidden.
		f.expect(`touch file && ln file a/b/c/file && while read -r _ _ _ _ path _; do grep -s private $path/top; done </proc/self/mountinfo; echo done`, "done")
	},
	"makes room for mounts in its root": func(f *Fixture) {
		root := f.Sandbox.Rootfs
		f.must(errors.Join(os.MkdirAll(root+"/opt/tool/share", 0o755), os.MkdirAll(root+"/srv/empty", 0o755), os.Symlink("tool/share", root+"/opt/link")))
		f.write(root+"/opt/tool/share/file", "image ")
		f.write(root+"/opt/tool/plain", "plain ")
		f.write(f.HostWork+"/file", "host ")
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(f.HostWork, "/opt/tool/new/deep"), bind.ReadOnly(f.HostWork, "/srv/empty"),
			specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: "/usr/share", Options: []string{"ro", "nosuid", "nodev", "noexec", "mode=755"}},
			bind.ReadOnly(f.HostWork+"/file", "/usr/share/in/file"))
		f.expect("cat /opt/link/file /opt/tool/{plain,new/deep/file} /srv/empty/file /usr/share/*/*; ! touch /opt/tool/x /opt/link/x /usr/share/x 2>/dev/null", "image plain host host host")
		if _, err := os.Lstat(root + "/opt/tool/new"); err == nil {
			f.Error("a mount point was made in the image")
		}
	},
	"limits the size of a file": func(f *Fixture) {
		f.Sandbox.FileBytes = 1000
		f.expect("{ head -c 2000 /dev/zero >large; } 2>/dev/null; wc -c <large", "1000")
	},
	"looks the same as under runc": compareWithRunc,
	"looks the same as under runc when aloof": func(f *Fixture) {
		f.Sandbox.Aloof = true
		compareWithRunc(f)
	},
}

// describeView prints what a process can learn of its container. Of mounts it
// prints the topmost at each path, with the options that guard it, and passes
// over single devices, which runtimes supply in different ways, and /dev/core,
// which runc adds beyond the spec.
const describeView = `
uname -n; umask; pwd; ulimit -Sn; ulimit -Hn; ulimit -Hc
read -r inside outside count </proc/self/uid_map; echo "$((inside == UID)) $outside $count"
grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status
ls /proc/$$/fd; ls --ignore=core / /dev /dev/pts /dev/shm 2>&1
stat -Lc '%n %F %t:%T %a' /dev/{null,zero,full,random,urandom,tty,ptmx,shm} 2>&1
cut -d: -f1 /proc/net/dev
declare -A mounts
while read -r _ _ _ _ path options rest; do
	rest=${rest#*- }
	mounts[$path]="${rest%% *} $(tr , '\n' <<<"$options" | grep -E '^(ro|rw|nosuid|nodev|noexec)$' | xargs)"
done </proc/self/mountinfo
for path in "${!mounts[@]}"; do
	if ! test -e "$path"; then continue # it is covered
	elif test "$path" = /; then echo "/ $(test -w / || echo read-only)"
	elif test -c "$path"; then echo "$path is a device"
	elif test -d "$path" && test -z "$(ls -A "$path")" && ! test -w "$path"; then echo "$path is masked"
	else echo "$path ${mounts[$path]}"; fi
done | sort
` + probePath + ` syscalls; ` + probePath + ` reach nobody`

// comparable leaves out of describeView's lines what the engine is known to lack.
func (f *Fixture) comparable(view string) []string {
	leaveOut := func(pattern, keep string) { view = regexp.MustCompile("(?m)"+pattern).ReplaceAllString(view, keep) }
	if f.lacks(HostKernel) {
		// Of a mount, only whether it is read-only is left.
		leaveOut(`^(tmp|fuse|net|(CapAmb|NoNewPrivs):.*|/(dev|sys|tmp|proc/\S+) .*)\n`, "")
		leaveOut(`^(/\S+) \S+ (r[ow])\b.*`, "$1 any $2")
		leaveOut(`^bind address already in use`, "bind <nil>") // all kinds of socket share one set of names
		if f.Sandbox.Aloof {
			leaveOut(`^(ptmx|/dev/pts |.*/dev/ptmx).*\n`, "")
		}
	}
	if f.lacks(UserNamespace) {
		leaveOut(`^[01] \d+ \d+\n`, "")
	}
	if f.lacks(BareRoot) {
		// What is more must be empty or read-only.
		leaveOut(`^(etc|run|sys|mqueue|/\S+ is masked|/(\.koloni/\S+|etc/hostname|run/\.containerenv|proc/\S+) \S+ ro.*|/dev/\w+ is a device)\n`, "")
		leaveOut(`^(/(?:dev|probe|usr|work\S*) \S+ r[ow]).*`, "$1")
		if f.Sandbox.Aloof {
			leaveOut(`^(pts|/dev/pts:|ls: cannot access '/dev/pts'.*|)\n`, "")
		}
	}
	return strings.Split(view, "\n")
}

func compareWithRunc(f *Fixture) {
	runc := testenv.Program(f, "runc", "runc")
	f.write(filepath.Join(f.HostWork, "frozen"), "")
	f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(f.HostWork+"/frozen", Work+"/frozen"))
	f.Sandbox.Umask = 0o027
	ours := f.start(shell(describeView))
	if exit := ours.wait(); exit.Code != 0 || ours.stderr.String() != "" {
		f.Fatalf("got %+v and %s", exit, &ours.stderr)
	}

	spec := f.Spec()
	spec.Process.Args, spec.Process.Env, spec.Process.Cwd = shell(describeView).Args, environment, Work
	// runc sets up as its namespace's root, so there the caller has to be that.
	spec.Process.User.UID, spec.Process.User.GID = 0, 0
	spec.Linux.UIDMappings[0].ContainerID, spec.Linux.GIDMappings[0].ContainerID = 0, 0
	if os.Getuid() != 0 {
		spec.Linux.Resources = nil // it may make no cgroups
	}
	bundle := f.folder()
	config, err := json.Marshal(spec)
	f.must(err)
	f.write(filepath.Join(bundle, "config.json"), string(config))
	var stderr bytes.Buffer
	run := exec.CommandContext(f.Context(), runc, "--root", f.folder(), "run", "--bundle", bundle, fmt.Sprintf("enginetest-%x", rand.Uint64()))
	run.Stderr = &stderr
	theirs, err := run.Output()
	if err != nil {
		f.Fatalf("runc: %v: %s", err, &stderr)
	}

	got, want := f.comparable(ours.stdout.String()), f.comparable(string(theirs))
	if len(got) != len(want) {
		only := func(these, others []string) []string {
			return slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(others, line) })
		}
		f.Fatalf("only this engine shows %q, and only runc %q", only(got, want), only(want, got))
	}
	for i := range got {
		if got[i] != want[i] {
			f.Errorf("this engine shows %q where runc shows %q", got[i], want[i])
		}
	}
}
