//go:build linux

// Package containerd runs koloni's containers on a containerd of this machine,
// with runc or gVisor. It needs no image or snapshot, since a spec's root is a folder.
//
// It speaks to the daemon through the services of containerd's api module. The
// client package on top of those would slow every start of koloni.
package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	version "github.com/containerd/containerd/api/services/version/v1"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// Namespace is containerd's namespace for all of koloni's containers.
const Namespace = "koloni"

const (
	defaultAddress = "/run/containerd/containerd.sock"
	runcShim       = "io.containerd.runc.v2"
	gvisorShim     = "io.containerd.runsc.v1"
)

// Options say which daemon to use, and how.
type Options struct {
	// Address is the daemon's socket. "" is CONTAINERD_ADDRESS, or else the usual one.
	Address string
	// Runtime is runc, which "" is too, gvisor, or the name of the shim of either.
	// Any other, such as kata, is refused by name.
	Runtime string
	// FindProgram returns the path of one that may be run on the host. Nil takes any on the PATH.
	FindProgram func(name string) (string, error)
}

// A Runtime is a daemon.Runtime.
type Runtime struct {
	address, runtime string
	// patience bounds each call, so that a daemon that hangs fails the command.
	patience time.Duration

	findProgram  func(name string) (string, error)
	runscRelease func() (string, error)

	containers containers.ContainersClient
	tasks      tasks.TasksClient

	mu        sync.Mutex
	conn      *grpc.ClientConn
	leftovers []string // containers that were closed while the daemon was away
}

// New touches nothing until the Runtime is used.
func New(o Options) *Runtime {
	r := &Runtime{
		address:     strings.TrimPrefix(cmp.Or(o.Address, os.Getenv("CONTAINERD_ADDRESS"), defaultAddress), "unix://"),
		runtime:     cmp.Or(o.Runtime, "runc"),
		patience:    30 * time.Second,
		findProgram: o.FindProgram,
	}
	if r.findProgram == nil {
		r.findProgram = exec.LookPath
	}
	r.runscRelease = sync.OnceValues(func() (string, error) { return runscRelease(r.findProgram) })
	switch r.runtime {
	case runcShim:
		r.runtime = "runc"
	case gvisorShim, "runsc":
		r.runtime = "gvisor"
	}
	r.containers, r.tasks = containers.NewContainersClient(link{r}), tasks.NewTasksClient(link{r})
	return r
}

func (r *Runtime) gvisor() bool { return r.runtime == "gvisor" }

// Describe names the daemon and the runtime, or says why they cannot be used.
func (r *Runtime) Describe(ctx context.Context) (string, error) {
	if err := r.usable(); err != nil {
		return "", err
	}
	daemon, err := version.NewVersionClient(link{r}).Version(ctx, &emptypb.Empty{})
	if err != nil {
		return "", err
	}
	runtime := "runc"
	if r.gvisor() {
		release, _ := r.runscRelease() // it is usable
		runtime = "gVisor " + release
	}
	return fmt.Sprintf("containerd %s with %s at %s", strings.TrimPrefix(daemon.Version, "v"), runtime, r.address), nil
}

func (r *Runtime) usable() error {
	switch {
	case strings.Contains(r.runtime, "kata"):
		return fault.Unavailable.Errorf("the containerd engine does not run Kata: koloni cannot yet share a workspace's network or keep its limits in a virtual machine. Choose the runtime gvisor or runc")
	case r.runtime != "runc" && !r.gvisor():
		return fault.Unavailable.Errorf("the containerd engine cannot tell what the runtime %q would enforce: choose runc (%s) or gvisor (%s)", r.runtime, runcShim, gvisorShim)
	case os.Geteuid() != 0:
		return fault.Unavailable.Errorf("the containerd engine needs root, to mount copy-on-write views and join a workspace's network: run koloni as root, or choose the engine native or docker")
	case r.gvisor():
		_, err := r.runscRelease()
		return err
	}
	return nil
}

// A link makes each call in koloni's namespace, within its patience.
type link struct{ r *Runtime }

func (l link) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := l.r.connection()
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(namespaces.WithNamespace(ctx, Namespace), l.r.patience)
	defer cancel()
	err = conn.Invoke(bounded, method, request, reply, options...)
	switch code := status.Code(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case code == codes.DeadlineExceeded:
		return fault.Unavailable.Errorf("containerd at %s gave no answer within %v: see whether it hangs, and restart it", l.r.address, l.r.patience)
	case code == codes.Unavailable:
		l.r.forget(conn)
		return lost{fault.Unavailable.Errorf("containerd at %s cannot be reached (%s): start it, or name its socket in CONTAINERD_ADDRESS", l.r.address, status.Convert(err).Message())}
	}
	return refusal{status.Convert(err)}
}

func (link) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported // no service that is used has one
}

func (r *Runtime) connection() (conn *grpc.ClientConn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == nil {
		r.conn, err = grpc.NewClient("unix:"+r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
	return r.conn, err
}

// forget makes the next call dial at once. gRPC would fail calls until its next attempt was due.
func (r *Runtime) forget(conn *grpc.ClientConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == conn {
		r.conn = nil
		time.AfterFunc(r.patience, func() { conn.Close() }) // other calls may be using it
	}
}

// A refusal is the daemon's own answer, without gRPC's words around it.
type refusal struct{ status *status.Status }

func (r refusal) Error() string              { return "containerd: " + r.status.Message() }
func (r refusal) GRPCStatus() *status.Status { return r.status }

// lost marks an error as one that a new container may not meet.
type lost struct{ error }

func (l lost) Unwrap() []error { return []error{l.error, engine.ErrLost} }
