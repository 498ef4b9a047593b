package enginetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/testenv"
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
		f.refused("rm in", "busy")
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

	got, want := strings.Split(ours.stdout.String(), "\n"), strings.Split(string(theirs), "\n")
	if len(got) != len(want) {
		f.Fatalf("this engine shows:\n%s\nrunc shows:\n%s", &ours.stdout, theirs)
	}
	for i := range got {
		if got[i] != want[i] {
			f.Errorf("this engine shows %q where runc shows %q", got[i], want[i])
		}
	}
}
