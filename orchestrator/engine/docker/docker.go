// Package docker is the daemon.Runtime for Docker, rootless Docker and Podman's socket.
package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"golang.org/x/sync/singleflight"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
)

// ownerLabel is on every container, volume and image of koloni's.
const ownerLabel = "dev.koloni.owner"

const rootlessOption = "name=rootless"

// oldestAPI is Docker 20.10's, the first with cgroup namespaces.
const oldestAPI = "1.41"

// Options say which daemon to use.
type Options struct {
	// Host is as DOCKER_HOST. Without it, that variable is tried, then the docker
	// context, and then the usual sockets of Docker, rootless Docker and Podman.
	Host string
}

// A Runtime is one daemon.
type Runtime struct {
	options Options
	// patience is how long the daemon may be silent before it counts as hung.
	patience time.Duration

	importing singleflight.Group

	connecting sync.Mutex
	server     *server

	mu      sync.Mutex
	pulse   *pulse
	volumes map[string]*volume // by source
}

// New touches nothing.
func New(options Options) *Runtime {
	return &Runtime{options: options, patience: 20 * time.Second, volumes: map[string]*volume{}}
}

// A server is a daemon that has answered.
type server struct {
	*client.Client
	version  string
	isPodman bool
	// info is slow to get, so only what starts containers asks for it.
	asking sync.Mutex
	info   *system.Info
}

func (s *server) product() string {
	if s.isPodman {
		return "Podman"
	}
	return "Docker"
}

func (s *server) String() string {
	return fmt.Sprintf("%s %s at %s", s.product(), s.version, s.DaemonHost())
}

// Describe names the daemon, or says why none answers.
func (r *Runtime) Describe(ctx context.Context) (string, error) {
	s, err := r.connect(ctx)
	if err != nil {
		return "", err
	}
	return s.String(), nil
}

// Client returns the Runtime's own, which the caller must not close.
func (r *Runtime) Client(ctx context.Context) (*client.Client, error) {
	s, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	return s.Client, nil
}

// connect keeps to the first daemon that answers.
func (r *Runtime) connect(ctx context.Context) (*server, error) {
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if r.server != nil {
		return r.server, nil
	}
	hosts, err := findHosts(r.options.Host, os.Getenv)
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, host := range hosts {
		if r.server, err = r.greet(ctx, host); err == nil || errors.Is(err, fault.Unavailable) {
			return r.server, err
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", host, err))
	}
	startPodman := "systemctl --user start podman.socket"
	if hostos.IsMac() {
		startPodman = "podman machine start"
	}
	return nil, fault.Unavailable.Errorf("neither Docker nor Podman answers (%s); start one, for Podman with `%s`, or set DOCKER_HOST", strings.Join(reasons, "; "), startPodman)
}

func (r *Runtime) greet(ctx context.Context, host string) (*server, error) {
	socket, isLocal := strings.CutPrefix(host, "unix://")
	if !isLocal {
		return nil, fault.Unavailable.Errorf("the daemon at %s is remote, and cannot mount this machine's files; set DOCKER_HOST to a unix:// socket of a daemon here", host)
	}
	if _, err := os.Stat(socket); err != nil {
		return nil, errors.Unwrap(err)
	}
	c, err := client.NewClientWithOpts(client.WithHost(host), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	version, err := c.ServerVersion(ctx)
	if err == nil && versions.LessThan(version.APIVersion, oldestAPI) {
		err = fault.Unavailable.Errorf("the daemon at %s has version %s; upgrade to Docker 20.10 or Podman 4.3, or later", host, version.Version)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return &server{Client: c, version: version.Version, isPodman: slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool {
		return strings.HasPrefix(c.Name, "Podman")
	})}, nil
}

// vet refuses a daemon that cannot keep a spec's promises, and tells whether it is rootless.
func (s *server) vet(ctx context.Context) (rootless bool, err error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.info == nil {
		ask := s.Info
		if s.isPodman {
			ask = s.podmanInfo
		}
		info, err := ask(ctx)
		if err != nil {
			return false, s.failure(ctx, "describe itself", err)
		}
		s.info = &info
	}
	var owner uint32
	if socket, err := os.Stat(strings.TrimPrefix(s.DaemonHost(), "unix://")); err == nil {
		owner = socket.Sys().(*syscall.Stat_t).Uid
	}
	rootless, lack := judge(s.info, int(owner) == os.Getuid())
	if lack != "" {
		return false, fault.Unavailable.Errorf("%v %s", s, lack)
	}
	return rootless, nil
}

func judge(info *system.Info, isMine bool) (rootless bool, lack string) {
	rootless = slices.Contains(info.SecurityOptions, rootlessOption)
	switch {
	case info.OSType != "linux":
		lack = "does not run Linux containers; switch it to those"
	case hostos.IsMac() && strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(info.Architecture) != runtime.GOARCH:
		lack = fmt.Sprintf("runs on %s, and this koloni is built for %s; use a virtual machine and a koloni of your Mac's own kind", info.Architecture, runtime.GOARCH)
	case rootless && !isMine:
		lack = "is another user's, so the files that commands make would be theirs; use a daemon of your own"
	case !info.MemoryLimit || !info.PidsLimit || rootless && info.CgroupVersion != "2":
		lack = "cannot limit memory and processes; a rootless daemon needs cgroups v2 under systemd, with the memory and pids controllers delegated"
	}
	return rootless, lack
}

// failure explains the error of a call that was made with ctx.
func (s *server) failure(ctx context.Context, task string, err error) error {
	switch cause := context.Cause(ctx); {
	case cause != nil:
		return cause
	case client.IsErrConnectionFailed(err):
		return fault.Unavailable.Errorf("%v is not running, or not for this user (%w); start it, then try again", s, err)
	}
	return fault.Unavailable.Errorf("%v could not %s: %w; see its log", s, task, err)
}

// Check reports whether the daemon will do, and what it lacks.
func (r *Runtime) Check(ctx context.Context) []wire.Check {
	var rootless bool
	s, ctx, done, err := r.begin(ctx)
	if err == nil {
		defer done()
		rootless, err = s.vet(ctx)
	}
	if err != nil {
		return []wire.Check{{Name: "daemon", Result: wire.CheckFailed, Detail: err.Error()}}
	}
	checks := []wire.Check{
		{Name: "daemon", Result: wire.CheckOK, Detail: s.String()},
		{Name: "limits", Result: wire.CheckOK, Detail: "cgroups v" + s.info.CgroupVersion + ", through " + s.product()},
	}
	if !hostos.IsMac() {
		checks = append(checks, wire.Check{
			Name: "views", Result: wire.CheckWarning,
			Detail: "a file that you add to a package cache or a dependency folder stays missing to a workspace that has looked for it, until that has no container",
			Cure:   "Install it inside the workspace, or restart koloni.",
		})
	}
	if rootless {
		checks = append(checks, wire.Check{Name: "user", Result: wire.CheckWarning, Detail: "a rootless daemon shows you to commands as root, with no capabilities; the files that they make are yours"})
	}
	return checks
}
