package daemons

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// Docker starts dockerd, which starts a containerd of its own. It needs root.
// Its Address is for DOCKER_HOST.
func Docker(flags ...string) (*Daemon, error) {
	d, err := newDaemon("dockerd")
	if err != nil {
		return nil, err
	}
	d.Address = "unix://" + d.Dir + "/socket"
	settings := filepath.Join(d.Dir, "daemon.json")
	// Without the first it would write a key to /etc/docker.
	if err := os.WriteFile(settings, fmt.Appendf(nil, `{"deprecated-key-path": %q}`, d.Dir+"/key.json"), 0o600); err != nil {
		return nil, err
	}
	// With --userns-remap, other users must get to its data.
	if err := os.Chmod(d.Dir, 0o711); err != nil {
		return nil, err
	}
	name := filepath.Base(d.Dir)
	return d.start(append([]string{
		findProgram("dockerd"), "--host", d.Address, "--config-file", settings,
		"--data-root", d.Dir + "/data", "--exec-root", d.Dir + "/run", "--pidfile", d.Dir + "/pid",
		"--containerd-namespace", name, "--containerd-plugins-namespace", name + "-plugins",
		"--bridge", "none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false",
	}, flags...), nil, func() error { return ping(d.Dir + "/socket") })
}

// findProgram also looks where an ordinary PATH does not.
func findProgram(name string) string {
	if _, err := os.Stat("/usr/sbin/" + name); err == nil {
		return "/usr/sbin/" + name
	}
	return name
}

// ping asks a server of Docker's API whether it is up.
func ping(socket string) error {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	reply, err := client.Get("http://daemon/_ping")
	if err != nil {
		return err
	}
	return reply.Body.Close()
}
