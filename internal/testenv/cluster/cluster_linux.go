// Package cluster starts a real Kubernetes cluster of one node, for tests. It needs root. It has
// namespaces and cgroups of its own, no route to anywhere, and dies with this process.
package cluster

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/testimage"
)

//go:embed node.sh
var nodeScript string

const patience = 5 * time.Minute

// NodeAddress is where pods find the API server, on the port 6443.
const NodeAddress = "10.99.0.1"

// A Cluster is a running one.
type Cluster struct {
	// Dir holds all its files: etcd's in lib/etcd, and in log those of its programs and pods, and log/audit with each service account's requests.
	Dir string
	// Admin is a kubeconfig that may do anything.
	Admin string

	bin, server string
	admin       *http.Client
	exited      chan struct{}
}

// Start starts a cluster whose node has these images, by their tags. It is stopped with the test.
func Start(t testing.TB, images map[string]testimage.Files) *Cluster {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("only root can start a cluster")
	}
	c := &Cluster{bin: os.Getenv("KOLONI_TEST_CLUSTER"), exited: make(chan struct{})}
	if c.bin == "" {
		testenv.Missing(t, "this test needs a cluster's programs in the folder KOLONI_TEST_CLUSTER: CONTRIBUTING.md says how to install them")
	}
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		t.Skip("the test cluster runs only on cgroups v1")
	}
	for program, debianPackage := range map[string]string{"ctr": "containerd", "ip": "iproute2", "busybox": "busybox-static"} {
		testenv.Program(t, program, debianPackage)
	}
	if err := c.start(t, images); err != nil {
		t.Fatalf("the cluster did not come up: %v\n%s", err, c.lastLogs())
	}
	return c
}

func (c *Cluster) start(t testing.TB, images map[string]testimage.Files) (err error) {
	if c.Dir, err = os.MkdirTemp("/tmp", "koloni-cluster"); err != nil {
		return err
	}
	t.Cleanup(func() { os.RemoveAll(c.Dir) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	t.Cleanup(func() { listener.Close() })
	c.server = "https://" + listener.Addr().String()
	archives, err := c.saveImages(images)
	if err = errors.Join(err, c.writeCredentials()); err != nil {
		return err
	}
	cgroups, err := makeCgroups(filepath.Base(c.Dir))
	t.Cleanup(func() { removeCgroups(t, cgroups) })
	if err != nil {
		return err
	}
	node, err := c.launch(cgroups, archives)
	if err != nil {
		return err
	}
	t.Cleanup(func() {
		_ = node.Kill() // it may have failed
		<-c.exited
	})
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", node.Pid))
	if err != nil {
		return err
	}
	go forward(listener, network)
	if err := c.await("/readyz", "ok"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.Dir, "serving"), nil, 0o600); err != nil {
		return err
	}
	return c.await("/api/v1/nodes/node", "KubeletReady")
}

func (c *Cluster) saveImages(images map[string]testimage.Files) (archives []string, err error) {
	pause, err := testimage.Busybox()
	if err != nil {
		return nil, err
	}
	// The entry point of a saved image is false.
	pause["bin/false"] = "#!/bin/sh\nexec sleep 1000000\n"
	archives = []string{filepath.Join(c.Dir, "pause.tar")}
	err = pause.Save(archives[0], "localhost/pause:1", "PATH=/bin")
	for tag, files := range images {
		archive := filepath.Join(c.Dir, fmt.Sprintf("image%d.tar", len(archives)))
		archives, err = append(archives, archive), errors.Join(err, files.Save(archive, tag, "PATH=/bin"))
	}
	return archives, err
}

func (c *Cluster) writeCredentials() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.ParseIP(NodeAddress)}, nil)
	if err != nil {
		return err
	}
	token := rand.Text()
	c.Admin = filepath.Join(c.Dir, "admin.yaml")
	err = keyutil.WriteKey(filepath.Join(c.Dir, "server.key"), key)
	for name, content := range map[string]string{
		"server.pem": string(certificate), "tokens.csv": token + ",admin,admin,system:masters\n",
		"admin.yaml": c.Kubeconfig(token), "inside.yaml": strings.Replace(c.Kubeconfig(token), c.server, "https://127.0.0.1:6443", 1),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(c.Dir, name), []byte(content), 0o600))
	}
	if err != nil {
		return err
	}
	c.admin, err = rest.HTTPClientFor(&rest.Config{Host: c.server, BearerToken: token, Timeout: patience, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}})
	return err
}

// Kubeconfig returns the text of one with this token.
func (c *Cluster) Kubeconfig(token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.server, filepath.Join(c.Dir, "server.pem"), token)
}

// launch starts the node's process 1, which joins the cgroups before it makes them its root.
func (c *Cluster) launch(cgroups, archives []string) (*os.Process, error) {
	log, err := os.Create(filepath.Join(c.Dir, "node.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	const enter = `for cgroup in $CGROUPS; do echo 0 >"$cgroup/cgroup.procs"; done; exec unshare --cgroup sh -c "$@"`
	cmd := exec.Command("sh", append([]string{"-ec", enter, "sh", nodeScript, "node", filepath.Join(c.bin, "../lib/cni")}, archives...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, log, log
	cmd.Env = []string{"PATH=" + c.bin + ":" + os.Getenv("PATH"), "HOME=" + c.Dir, "CGROUPS=" + strings.Join(cgroups, " ")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL, Setsid: true,
	}
	started := make(chan error)
	go func() {
		// The signal comes when the thread that started it ends.
		runtime.LockOSThread()
		defer close(c.exited)
		started <- cmd.Start()
		_ = cmd.Wait() // its log says why
	}()
	err = <-started
	return cmd.Process, err
}

func (c *Cluster) await(path, text string) error {
	for deadline := time.After(patience); ; {
		body, err := c.Get(path)
		if err == nil && strings.Contains(body, text) {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-c.exited:
		case <-deadline:
		}
		return errors.Join(fmt.Errorf("%s never had %q: %.2000s", path, text, body), err)
	}
}

// Get returns what the API server has at a path. It costs much less than kubectl.
func (c *Cluster) Get(path string) (string, error) {
	reply, err := c.admin.Get(c.server + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	return string(body), err
}

// Kubectl runs it as the administrator, and returns its output.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(c.bin, "kubectl"), args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"HOME=" + c.Dir, "KUBECONFIG=" + c.Admin}, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func (c *Cluster) lastLogs() (text string) {
	for _, name := range []string{"node.log", "log/etcd", "log/apiserver", "log/containerd", "log/kubelet"} {
		log, _ := os.ReadFile(filepath.Join(c.Dir, name)) // it may not have started
		text += fmt.Sprintf("%s:\n%s\n", name, log[max(0, len(log)-2000):])
	}
	return text
}
