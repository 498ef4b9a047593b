package docker

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/system"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestHostsAreFoundAsDockerFindsThem(t *testing.T) {
	dir := t.TempDir()
	meta := fmt.Sprintf("%s/contexts/meta/%x", dir, sha256.Sum256([]byte("mine")))
	if err := errors.Join(os.MkdirAll(meta, 0o700), os.WriteFile(dir+"/config.json", []byte(`{"currentContext": "mine"}`), 0o600),
		os.WriteFile(meta+"/meta.json", []byte(`{"Name": "mine", "Endpoints": {"docker": {"Host": "unix:///context"}}}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ given, host, context, want string }{
		{"unix:///given", "unix:///variable", "", "unix:///given"},
		{"", "unix:///variable", "", "unix:///variable"},
		{"", "", "", "unix:///context"},
		{"", "", "default", "unix:///var/run/docker.sock unix:///own/docker.sock unix:///own/podman/podman.sock unix:///run/podman/podman.sock"},
		{"", "", "missing", ""},
	} {
		env := map[string]string{"DOCKER_CONFIG": dir, "DOCKER_HOST": c.host, "DOCKER_CONTEXT": c.context, "XDG_RUNTIME_DIR": "/own"}
		hosts, err := findHosts(c.given, func(name string) string { return env[name] })
		if got := strings.Join(hosts, " "); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}

func TestADaemonThatIsRemoteOrMissingIsRefused(t *testing.T) {
	for host, want := range map[string]string{"tcp://docker.invalid:2375": "is remote", "ssh://docker.invalid": "is remote", "unix://" + t.TempDir() + "/none": "neither Docker nor Podman answers"} {
		if _, err := New(Options{Host: host}).Describe(t.Context()); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

func TestADaemonThatCannotKeepLimitsOrOwnersIsRefused(t *testing.T) {
	for _, c := range []struct {
		change func(*system.Info)
		isMine bool
		want   string
	}{
		{func(*system.Info) {}, true, ""},
		{func(*system.Info) {}, false, "another user's"},
		{func(i *system.Info) { i.SecurityOptions, i.CgroupVersion = nil, "1" }, false, ""},
		{func(i *system.Info) { i.CgroupVersion = "1" }, true, "cannot limit"},
		{func(i *system.Info) { i.PidsLimit = false }, true, "cannot limit"},
		{func(i *system.Info) { i.OSType = "windows" }, true, "Linux containers"},
	} {
		info := system.Info{OSType: "linux", MemoryLimit: true, PidsLimit: true, CgroupVersion: "2", SecurityOptions: []string{"name=rootless"}}
		c.change(&info)
		if _, lack := judge(&info, c.isMine); !strings.Contains(lack, c.want) || (lack == "") != (c.want == "") {
			t.Errorf("got %q, want %q", lack, c.want)
		}
	}
}
