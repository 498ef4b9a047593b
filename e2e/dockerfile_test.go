package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

// daysWork uses each thing that needs a system call of its own: a container, the
// network, a copy-on-write folder on a branch, and hiding a file from a running command.
const daysWork = `set -e
git init -q -b main && git config user.name T && git config user.email t@example.com
echo node_modules >.gitignore && git add . && git commit -qm Start
mkdir node_modules www && echo lent >node_modules/left && echo served >www/index.html && echo ` + marker + ` >.env
httpd -p 127.0.0.1:8000 -h www
koloni run --service site.test:80=127.0.0.1:8000 -- sh -c 'id -un; cat .env; wget -qO- http://site.test/'
koloni run -w w -- sh -c 'echo changed >>node_modules/left; cat node_modules/left'
koloni run -- sh -c 'touch started; until test -e written && ! grep -qs . .env; do sleep 0.01; done; echo hidden' &
until test -e started; do kill -0 $!; sleep 0.01; done
echo key >saved && mv saved .env && touch written && wait $!
grep CapEff /proc/self/status`

func containerManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile("../docs/in-a-container.md")
	must(t, err)
	return string(manual)
}

func TestTheDockerfilesImageRunsCommandsWithTheLeastAllowed(t *testing.T) {
	if tested.name == "podman" {
		t.Skip("the manual's command is Docker's")
	}
	u := buildingUser(t)
	top, err := filepath.Abs("..")
	must(t, err)
	// One image is both bases. With the binary in it, nothing is compiled.
	u.giveDaemon("tools", busyboxWith(t, testimage.Files{"koloni": u.read(binary), "etc/": ""}, "bash", "git"))
	u.sh("docker build --network none --tag koloni --build-arg BUILD_IMAGE=tools --build-arg BASE_IMAGE=tools " + top).ok()

	documented := regexp.MustCompile(`(?s)docker run (.*?)--user`).FindStringSubmatch(containerManual(t))
	if documented == nil {
		t.Fatal("the manual has no docker run")
	}
	options := strings.ReplaceAll(documented[1], "\\\n", "")
	u.write(u.root+"/work", daysWork)
	run := func(options, rest string) outcome {
		t.Helper()
		return u.sh("cd " + top + "/docs && docker run --network none " + options + rest)
	}
	run(options, "--interactive --entrypoint bash koloni <"+u.root+"/work").ok().
		prints("koloni\nserved\nlent\nchanged\nhidden\nCapEff:\t0000000000000000\n").lacks(marker)
	run(options, "--user 4242:4242 --tmpfs /project:mode=1777 koloni run -- id -u").ok().prints("4242\n")
	for _, needed := range []string{"--security-opt seccomp=koloni-seccomp.json", "--security-opt systempaths=unconfined"} {
		run(strings.Replace(options, needed, "", 1), "koloni run -- echo ran").exits(wire.ExitFailed).prints("").says(needed)
	}
}

func TestTheSeccompProfileAddsOnlyWhatTheManualLists(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../docs/koloni-seccomp.json")
	must(t, err)
	var shipped specs.LinuxSeccomp
	must(t, json.Unmarshal(text, &shipped))
	// Conditions count as part of a call's name.
	allowed := func(profile *specs.LinuxSeccomp) (calls []string) {
		for _, rule := range profile.Syscalls {
			for _, name := range rule.Names {
				if conditions, _ := json.Marshal(rule.Args); len(rule.Args) > 0 {
					name += string(conditions)
				}
				if rule.Action == specs.ActAllow {
					calls = append(calls, name)
				}
			}
		}
		return calls
	}
	usual := allowed(seccomp.DefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}}))
	manual, onlyOnAMD64 := containerManual(t), []string{"arch_prctl", "modify_ldt"}
	for _, call := range allowed(&shipped) {
		if !slices.Contains(usual, call) && !slices.Contains(onlyOnAMD64, call) && !regexp.MustCompile("(?m)^\\|.*`"+regexp.QuoteMeta(call)+"`").MatchString(manual) {
			t.Errorf("it allows %s, which is in no table of the manual", call)
		}
	}
	if shipped.DefaultAction != specs.ActErrno {
		t.Errorf("any other call gets %s", shipped.DefaultAction)
	}
}
