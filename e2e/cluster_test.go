package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv/cluster"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

const (
	podImage      = "localhost/koloni:1"
	clusterSecret = "made-up-cluster-secret-51c9e0"
	// podClient stands in for claude.
	podClient = `cat; env; act 'echo done >by-agent; env | grep -c ANTHROPIC >>by-agent; true'; printf 'key %s%s.\n' ` + modelKeyStart + " " + modelKeyEnd
)

// A site is a cluster with deploy/kubernetes applied.
type site struct {
	*cluster.Cluster
	// kubeconfig has the rights of that folder's Role, and no others.
	kubeconfig string
}

func (s site) kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := s.Kubectl(stdin, args...)
	must(t, err)
	return out
}

// newCaller returns a user, and what starts their koloni ci on the cluster.
func (s site) newCaller(t *testing.T) (*user, func(args ...string) *process) {
	u := newUser(t)
	u.write(u.home+"/.kube/config", s.kubeconfig)
	u.env = append(u.env, "LENT="+clusterSecret)
	return u, func(args ...string) *process {
		on := []string{"ci", "--on", "kubernetes", "--namespace", "koloni", "--pod-image", podImage, "--pod-cpu", "10m", "--pod-memory", "512Mi", "--pod-disk", "64Mi"}
		return u.start(u.command(binary, append(on, args...)...))
	}
}

// held is a shell line that waits for as long as a file of this name is in its clone.
func held(name string) string {
	return fmt.Sprintf("touch %s; while test -e %[1]s; do sleep 0.1; done", name)
}

// awaitHeld returns that file, as the node has it, and its pod. It passes over the file not.
func (s site) awaitHeld(t *testing.T, p *process, name, not string) (file, pod string) {
	t.Helper()
	pods := s.Dir + "/lib/kubelet/pods/"
	if !within(3*patience, func() bool {
		found, _ := filepath.Glob(pods + "*/volumes/*/home/.local/state/koloni/workspaces/*/tree/" + name)
		file = strings.Join(slices.DeleteFunc(found, func(f string) bool { return f == not }), "")
		select {
		case <-p.ended:
			t.Fatalf("it ended early: %v", p.wait())
		default:
		}
		return file != ""
	}) {
		t.Fatalf("no pod came to wait for %s:\n%s", name, p.stderr.String())
	}
	uid, _, _ := strings.Cut(strings.TrimPrefix(file, pods), "/")
	return file, s.kubectl(t, "", "get", "pods", "-n", "koloni", "-o", `jsonpath={.items[?(@.metadata.uid=="`+uid+`")].metadata.name}`)
}

// awaitNo waits until no Job or pod has text in it.
func (s site) awaitNo(t *testing.T, text string) {
	t.Helper()
	eventually(t, "no Job or pod has "+text, func() bool {
		jobs, err := s.Get("/apis/batch/v1/namespaces/koloni/jobs")
		pods, podsErr := s.Get("/api/v1/namespaces/koloni/pods")
		return err == nil && podsErr == nil && !strings.Contains(jobs+pods, text)
	})
}

func jobOf(pod string) string { return pod[:strings.LastIndex(pod, "-")] }

func TestOnACluster(t *testing.T) {
	if os.Getuid() != 0 || tested.name != "" && tested.name != wire.EngineNative {
		t.Skip("only root can start a cluster, whose pods have the native engine")
	}
	koloni, err := os.ReadFile(binary)
	must(t, err)
	s := site{Cluster: cluster.Start(t, map[string]testimage.Files{
		podImage: busyboxWith(t, testimage.Files{
			"bin/koloni": string(koloni), "etc/passwd": "koloni:x:1000:1000::/home/koloni:/bin/bash\n", "bin/claude": testimage.Link("/opt/node_modules/claude/cli"),
			"opt/node_modules/claude/cli": "#!/bin/sh\n" + mimicHelpers + podClient,
		}, "curl", "bash", "git", "grep", "find", "xargs", "sed", "sort", "uniq", "cut", "head", "tr"),
	})}
	manifests, _ := filepath.Glob("../deploy/kubernetes/[1-4]*.yaml")
	s.kubectl(t, "", "apply", "-f", strings.Join(manifests, ","))
	s.kubeconfig = s.Kubeconfig(strings.TrimSpace(s.kubectl(t, "", "create", "token", "caller", "-n", "koloni")))

	// The others need the profile that this one brings.
	if !t.Run("a missing seccomp profile is named, and the DaemonSet brings it", s.testSeccompProfile) {
		return
	}
	t.Run("at once", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"a batch outlives a deleted pod":              s.testBatch,
			"a shallow checkout has its base's policy":    s.testBase,
			"an agent's client works in the pod":          s.testAgent,
			"a pod that cannot start is reported":         s.testNoStart,
			"a caller that ends leaves nothing behind":    s.testEndedCaller,
			"the namespace takes no pod with more rights": s.testAdmission,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("the cluster keeps no Job, secret or command", func(t *testing.T) {
		s.awaitNo(t, "koloni-")
		var all strings.Builder
		for _, dir := range []string{"/lib/etcd", "/log"} {
			must(t, filepath.WalkDir(s.Dir+dir, func(path string, entry fs.DirEntry, _ error) error {
				if entry != nil && entry.Type().IsRegular() {
					content, _ := os.ReadFile(path) // the kubelet deletes old logs
					all.WriteString(strings.TrimRight(string(content), "\x00"))
				}
				return nil
			}))
		}
		for text, want := range map[string]bool{podImage: true, "ci-pod": true, clusterSecret: false, modelKey: false, "Tidy up": false, "while test -e": false} {
			if strings.Contains(all.String(), text) != want {
				t.Errorf("that etcd or a log has %q is %v", text, !want)
			}
		}
	})
}

func (s site) testSeccompProfile(t *testing.T) {
	u, ci := s.newCaller(t)
	p := ci("-w", "first", "--", "sh", "-c", "echo ran; echo new >file")
	p.await("seccomp")
	daemonSet, err := os.ReadFile("../deploy/kubernetes/5-seccomp.yaml")
	must(t, err)
	s.kubectl(t, "", "create", "configmap", "koloni-seccomp", "-n", "kube-system", "--from-file", "../docs/koloni-seccomp.json")
	s.kubectl(t, strings.Replace(string(daemonSet), "busybox:1.37", podImage, 1), "apply", "-f", "-")
	p.wait().ok().says("ran\n")
	u.sh("git show koloni/first:file && git log -1 --format=%ae koloni/first").prints("new\ntest@example.com\n")
}

func (s site) testBatch(t *testing.T) {
	u, ci := s.newCaller(t)
	var tasks []byte
	for _, task := range [][2]string{
		{"lost", "echo once >>lost; " + held("held-in-batch")},
		{"plain", `echo "it is $LENT"; printf %s "$LENT" | wc -c >length`},
		{"leaky", `echo "$LENT" >leak`},
		{"steering", "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/x.yml"},
	} {
		line, err := json.Marshal(wire.Task{Name: task[0], Program: []string{"sh", "-c", task[1]}})
		must(t, err)
		tasks = append(append(tasks, line...), '\n')
	}
	u.write(u.root+"/tasks.jsonl", string(tasks))
	p := ci("--batch", u.root+"/tasks.jsonl", "--parallel", "3", "--secret", "LENT", "--report", u.root+"/out")

	file, pod := s.awaitHeld(t, p, "held-in-batch", "")
	inside := s.kubectl(t, "", "exec", "-n", "koloni", pod, "--", "sh", "-c",
		"id -u; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status; awk '{print $2 != 0}' /proc/1/uid_map; grep -c secrets /proc/1/mounts || true")
	if want := "1000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n1\n0\n"; inside != want {
		t.Errorf("the pod has %q, want %q", inside, want)
	}
	s.kubectl(t, "", "delete", "pod", "-n", "koloni", "--wait=false", pod)
	file, _ = s.awaitHeld(t, p, "held-in-batch", file)
	must(t, os.Remove(file))

	p.wait().exits(1).lacks(clusterSecret)
	u.sh("git branch --format='%(refname:short)' --list 'koloni/*'; git show koloni/lost:lost koloni/plain:length; git rev-list --count koloni/lost").
		prints(fmt.Sprintf("koloni/lost\nkoloni/plain\nonce\n%d\n2\n", len(clusterSecret)))
	u.sh("cd ../out && find . -type f -exec cat {} +").ok().shows("the pod was lost", "it is ***", "given-secret", "+on: push").lacks(clusterSecret)
}

func (s site) testBase(t *testing.T) {
	u, ci := s.newCaller(t)
	u.write(".koloni/config.toml", "env = ['COLOUR']\n[[secrets]]\nname = 'LENT'\n[merge]\nchecks = ['test -s seen']\n")
	u.sh("git add . && git commit -qm Base && git branch base && git rm -qr .koloni && git commit -qm Head").ok()
	u.sh("git clone -q --depth 1 --no-single-branch file://$PWD ../shallow && cd ../shallow && git checkout -q --detach && git config http.extraHeader 'Authorization: bearer " + marker + "'").ok()
	u.project, u.env = u.root+"/shallow", append(u.env, "COLOUR=green")
	u.configure("[merge]\nchecks = ['test -e README']\n")
	const name, address = "api.cluster.test:6443", cluster.NodeAddress + ":6443"
	p := ci("-w", "based", "--base", "origin/base", "--net", name, "--net", address, "--json", "--", "sh", "-c", held("held-for-hosts")+
		`; echo $COLOUR ${#LENT} $(git rev-list --count HEAD) >seen; cat .git/config; for at; do wget -O- http://$at/; done; true`, "sh", name, address)
	// The pod itself can reach the API server by that name, so only koloni keeps a command from it.
	file, pod := s.awaitHeld(t, p, "held-for-hosts", "")
	podDir, _, _ := strings.Cut(file, "/volumes/")
	u.write(podDir+"/etc-hosts", cluster.NodeAddress+" api.cluster.test\n")
	s.kubectl(t, "", "exec", "-n", "koloni", pod, "--", "sh", "-c", "wget -O- http://"+name+"/ 2>&1 | grep '400 Bad Request'")
	must(t, os.Remove(file))
	var report wire.TaskReport
	p.wait().ok().lacks(marker).lacks("400 Bad Request").decode(&report)
	u.sh("git show koloni/based:seen; git rev-parse koloni/based").prints(fmt.Sprintf("green %d 1\n%s\n", len(clusterSecret), report.Commit))
	if !report.Verified || len(report.Checks) != 2 || !slices.Equal(report.Changed, []string{"seen"}) || !slices.ContainsFunc(report.Refused, func(r wire.Refusal) bool { return r.Rule == "public-only" }) {
		t.Errorf("the report is %+v", report)
	}
}

func (s site) testAgent(t *testing.T) {
	u, ci := s.newCaller(t)
	u.write(u.root+"/prompt.md", "Tidy up.\n")
	u.env = append(u.env, "ANTHROPIC_API_KEY="+modelKey)
	ci("-w", "agent", "--agent", "claude", "--prompt-file", u.root+"/prompt.md").wait().ok().
		says("Tidy up.", "ANTHROPIC_API_KEY=koloni_placeholder_", "key ***.").lacks(modelKey)
	u.sh("git show koloni/agent:by-agent").prints("done\n0\n")
}

func (s site) testNoStart(t *testing.T) {
	_, ci := s.newCaller(t)
	unpullable, empty := ci("--pod-image", "localhost/missing:1", "--", "true"), ci("--pod-image", "localhost/pause:1", "--", "true")
	huge := ci("--pod-cpu", "4000", "--", "true")
	ci("--namespace", "default", "--", "true").wait().exits(wire.ExitFailed).says("cannot list pods in the namespace default")
	huge.await("Insufficient cpu")
	unpullable.wait().exits(wire.ExitFailed).says("the pod cannot start", "localhost/missing:1", "--pod-image")
	empty.wait().exits(wire.ExitFailed).says("the pod cannot start", "not found", "--pod-image")
	huge.signal(syscall.SIGINT) // It still waits for room.
	huge.wait().exits(wire.ExitFailed).says("cancelled")
}

func (s site) testEndedCaller(t *testing.T) {
	u, ci := s.newCaller(t)
	p := ci("--", "sh", "-c", held("held-for-kill"))
	_, pod := s.awaitHeld(t, p, "held-for-kill", "")
	p.signal(syscall.SIGKILL)
	s.awaitNo(t, jobOf(pod))
	u.sh("git branch --list 'koloni/*'").prints("")
}

func (s site) testAdmission(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: x, namespace: koloni}, spec: {hostUsers: false, automountServiceAccountToken: false,
  securityContext: {runAsNonRoot: true}, volumes: [{name: v, emptyDir: {}}], containers: [{name: x, image: x, securityContext: {
  allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: Localhost, localhostProfile: koloni.json}}}]}}`
	s.kubectl(t, "---\n"+pod, "create", "--dry-run=server", "-f", "-")
	for old, replacement := range map[string]string{
		"hostUsers: false": "hostUsers: true", "emptyDir: {}": "hostPath: {path: /none}", "Token: false": "Token: true", "drop: [ALL]": "drop: [ALL], add: [SYS_PTRACE]",
		"hostUsers:": "nodeName: node, hostUsers:", "volumes:": "priorityClassName: system-node-critical, volumes:", "containers:": "tolerations: [{operator: Exists}], containers:",
		"image: x": "image: x, livenessProbe: {tcpSocket: {host: 127.0.0.1, port: 1}}", "image: x,": "image: x, resources: {limits: {example.com/device: 1}},",
	} {
		if _, err := s.Kubectl("---\n"+strings.Replace(pod, old, replacement, 1), "create", "--dry-run=server", "-f", "-"); err == nil || !strings.Contains(err.Error(), "a pod here") {
			t.Errorf("a pod with %s gets %v", replacement, err)
		}
	}
}
