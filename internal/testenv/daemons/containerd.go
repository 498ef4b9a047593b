package daemons

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Without CRI and NRI it touches no path but its own, and the shims' sockets and state under /run/containerd.
const containerdConfig = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[grpc]
address = "%[1]s/sock"
`

// Containerd starts containerd. Address is its socket.
func Containerd() (*Daemon, error) {
	d, err := newDaemon("containerd")
	if err != nil {
		return nil, err
	}
	d.Address = filepath.Join(d.Dir, "sock")
	config := filepath.Join(d.Dir, "config.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, containerdConfig, d.Dir), 0o600); err != nil {
		d.Stop()
		return nil, err
	}
	// Shims outlive the daemon.
	d.tidy = func() {
		for _, namespace := range d.ctrList("namespaces", "list") {
			if tasks := d.ctrList("--namespace", namespace, "tasks", "list"); len(tasks) > 0 {
				_, _ = d.Ctr(append([]string{"--namespace", namespace, "tasks", "delete", "--force"}, tasks...)...) // some may have just gone
			}
		}
	}
	return d.start([]string{"containerd", "--config", config}, nil, func() error {
		// ctr would wait a second before it dialled again.
		if _, err := os.Stat(d.Address); err != nil {
			return err
		}
		_, err := d.Ctr("version")
		return err
	})
}

// Ctr runs containerd's own client against a daemon that Containerd started.
func (d *Daemon) Ctr(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := d.command(append([]string{"ctr", "--address", d.Address, "--timeout", patience.String()}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("ctr %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func (d *Daemon) ctrList(args ...string) []string {
	out, _ := d.Ctr(append(args, "--quiet")...) // a daemon that is down lists nothing
	return strings.Fields(out)
}

// Shims returns the processes that a daemon from Containerd or Docker has started for one container, or with "" for any.
func (d *Daemon) Shims(id string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is sound
	for _, file := range files {
		args, _ := os.ReadFile(file) // it may have gone
		if bytes.Contains(args, []byte(id+"\x00-address\x00"+d.Dir+"/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
