package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
)

// MayAnswer reports whether there is a socket to try for an Options' Host. It connects to none.
func MayAnswer(host string) bool {
	hosts, err := findHosts(host, os.Getenv)
	return err != nil || slices.ContainsFunc(hosts, func(host string) bool {
		socket, isLocal := strings.CutPrefix(host, "unix://")
		_, err := os.Stat(socket)
		return !isLocal || !errors.Is(err, fs.ErrNotExist)
	})
}

// findHosts lists the addresses to try. One that the person chose is the only one.
func findHosts(given string, getenv func(string) string) ([]string, error) {
	chosen := cmp.Or(given, getenv("DOCKER_HOST"))
	if chosen == "" {
		var err error
		if chosen, err = contextHost(getenv); err != nil {
			return nil, fault.Unavailable.Errorf("cannot read the docker context (%w); choose another with `docker context use`, or set DOCKER_HOST", err)
		}
	}
	if chosen != "" {
		return []string{chosen}, nil
	}
	if home := "unix://" + getenv("HOME"); hostos.IsMac() {
		return []string{
			home + "/.docker/run/docker.sock", home + "/.colima/default/docker.sock", "unix:///var/run/docker.sock",
			"unix://" + filepath.Join("/", getenv("TMPDIR"), "podman/podman-machine-default-api.sock"), home + "/.local/share/containers/podman/machine/podman.sock",
		}, nil
	}
	own := "unix://" + cmp.Or(getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid()))
	return []string{"unix:///var/run/docker.sock", own + "/docker.sock", own + "/podman/podman.sock", "unix:///run/podman/podman.sock"}, nil
}

// contextHost reads the files of Docker's command line. The default context has no host.
func contextHost(getenv func(string) string) (string, error) {
	dir := cmp.Or(getenv("DOCKER_CONFIG"), getenv("HOME")+"/.docker")
	settings := struct{ CurrentContext string }{getenv("DOCKER_CONTEXT")}
	if settings.CurrentContext == "" {
		if err := readJSON(filepath.Join(dir, "config.json"), &settings); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if settings.CurrentContext == "" || settings.CurrentContext == "default" {
		return "", nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	err := readJSON(fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, sha256.Sum256([]byte(settings.CurrentContext))), &meta)
	return meta.Endpoints.Docker.Host, err
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
