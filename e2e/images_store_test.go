package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
)

func privateRegistry(t *testing.T, start func() (*daemons.Daemon, error)) *daemons.Daemon {
	t.Helper()
	testenv.Program(t, "docker-registry", "docker-registry")
	registry, err := start()
	must(t, err)
	t.Cleanup(registry.Stop)
	return registry
}

func tarOfOneFile(t *testing.T, name, content string) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
	_, err := io.WriteString(archive, content)
	must(t, errors.Join(err, archive.Close()))
	return packed.Bytes()
}

// pushFiles pushes an image with a layer for each file, and returns its digest. They are named 0, 1 and so on.
func pushFiles(t *testing.T, ref string, contents []string, options ...remote.Option) string {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	must(t, err)
	for i, content := range contents {
		packed := tarOfOneFile(t, fmt.Sprint(i), content)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil })
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	tag, err := name.ParseReference(ref)
	must(t, err)
	must(t, remote.Write(tag, image, options...))
	digest, err := image.Digest()
	must(t, err)
	return digest.String()
}

// storedFile reads a file of an image in the user's store.
func (u *user) storedFile(ref, name string) string {
	u.t.Helper()
	image, err := oci.In(u.koloniHome + "/cache").Find(ref)
	must(u.t, err)
	return u.read(filepath.Join(image.Rootfs, name))
}

// storedParts counts the layers, images and imports in the user's store, whole or not.
func (u *user) storedParts() int {
	parts, _ := filepath.Glob(u.koloniHome + "/cache/images/oci/*/*")
	return len(parts)
}

func TestImagesArePulledListedAndRemoved(t *testing.T) {
	t.Parallel()
	u, registry := newUser(t), privateRegistry(t, daemons.Registry)
	app := registry.Address + "/team/app"
	first := pushFiles(t, app+":1", []string{"base", "first"})
	u.koloni("images", "list", "--json").ok().prints(`{"items":[]}` + "\n")

	term := u.terminal(binary, "images", "pull", app+":1")
	term.expect("100% [=====", "is ready", first)
	term.wait().ok()
	u.koloni("images", "pull", app+":2").fails().says("has no such image")
	u.koloni("images", "pull", "Not A Name").fails().says("not an image's name")

	second := pushFiles(t, app+":1", []string{"base", "second"})
	u.koloni("images", "pull", app+":1").ok().prints(second + "\n").lacks("%")
	if got := u.storedFile(app+":1", "0") + u.storedFile(app+":1", "1") + u.storedFile(app+"@"+first, "1"); got != "basesecondfirst" {
		t.Errorf("the files hold %q", got)
	}
	u.koloni("images").ok().shows(app+":1", oci.Short(first), oci.Short(second))
	u.koloni("gc", "--dry-run").ok().shows(first, "no name")
	u.koloni("gc").ok().shows(first)
	u.koloni("images", "list").ok().lacks(oci.Short(first))

	var pulled wire.Image
	if u.koloni("images", "pull", "--json", app+"@"+first).ok().decode(&pulled); pulled.Digest != first || pulled.SizeBytes != 9 {
		t.Errorf("got %+v", pulled)
	}
	u.koloni("images", "rm", app+":1").ok()
	u.koloni("images", "rm", app+":1").fails().says("no image")
	if u.koloni("images", "rm", oci.Short(first)).ok(); u.storedParts() != 0 {
		t.Errorf("%d parts are left", u.storedParts())
	}
}

func TestAPullUsesThePersonsLoginAndAuthority(t *testing.T) {
	t.Parallel()
	const password = "made-up-password"
	u, registry := newUser(t), privateRegistry(t, func() (*daemons.Daemon, error) { return daemons.GuardedRegistry("me", password) })
	dialer, err := upstream.New(upstream.Options{CAFiles: []string{registry.CAFile()}})
	must(t, err)
	ref := registry.Address + "/private:1"
	pushFiles(t, ref, []string{"private"}, remote.WithAuth(&authn.Basic{Username: "me", Password: password}), remote.WithTransport(dialer.ServiceTransport()))
	pull := func() outcome { return u.koloni("images", "pull", ref).lacks(password) }
	logIn := func(file, password string) {
		u.write(file, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Address, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
	}

	pull().fails().says("not trusted", "network.ca")
	u.configure(fmt.Sprintf("[network]\nca = %q\n", registry.CAFile()))
	pull().fails().says("wants a login", "docker login "+registry.Address)
	logIn(u.home+"/.config/containers/auth.json", password)
	pull().ok()
	logIn(u.home+"/.docker/config.json", "wrong")
	pull().fails().says("refused your login")

	// An agent could have written the helper that is first on PATH.
	u.koloni("run", "--", "true").ok()
	u.write(u.home+"/.docker/config.json", `{"credsStore": "test"}`)
	u.write("bin/docker-credential-test", "#!/bin/sh\ntouch "+u.root+"/planted\n")
	u.env = append(u.env, "PATH="+u.project+"/bin:"+u.home+"/bin:"+os.Getenv("PATH"))
	pull().fails().says("docker-credential-test", "where agents can write")
	u.write(u.home+"/bin/docker-credential-test", "#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": \""+password+"\"}'\n")
	if pull().ok(); u.exists(u.root + "/planted") {
		t.Error("the project's helper was run")
	}
}

func TestAPullThatIsCutShortLeavesNoImage(t *testing.T) {
	t.Parallel()
	u, registry := newUser(t), privateRegistry(t, daemons.Registry)
	random := make([]byte, 1<<20)
	rand.Read(random)
	pushFiles(t, registry.Address+"/app:1", []string{string(random)})

	// While it stalls, this front sends only the first half of the layer.
	var stalls atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		proxy.ServeHTTP(whole, r)
		if !stalls.Load() || whole.Body.Len() < len(random) {
			_, _ = whole.Body.WriteTo(w) // koloni says if it lacks something
			return
		}
		_, _ = w.Write(whole.Body.Next(len(random) / 2))
		<-r.Context().Done()
	}))
	t.Cleanup(front.Close)
	ref := front.Listener.Addr().String() + "/app:1"
	cut := func(with syscall.Signal) outcome {
		stalls.Store(true)
		defer stalls.Store(false)
		pull := u.start(u.command(binary, "images", "pull", ref))
		eventually(t, "a file is half written", func() bool {
			files, _ := filepath.Glob(u.koloniHome + "/cache/images/oci/layers/*/data/0")
			return len(files) > 0
		})
		u.koloni("gc").ok().says("nothing to delete")
		pull.signal(with)
		return pull.wait()
	}

	if cut(syscall.SIGINT).fails().says("interrupted"); u.storedParts() != 0 {
		t.Errorf("an interrupt left %d parts", u.storedParts())
	}
	cut(syscall.SIGKILL)
	if u.koloni("gc").ok().shows("cut short"); u.storedParts() != 0 {
		t.Errorf("gc left %d parts", u.storedParts())
	}
	cut(syscall.SIGKILL)
	u.koloni("images", "list").ok().says("no images")
	one, other := u.start(u.command(binary, "images", "pull", ref)), u.start(u.command(binary, "images", "pull", ref))
	if one.wait().ok().prints(other.wait().ok().stdout); u.storedFile(ref, "0") != string(random) {
		t.Error("the file is damaged")
	}

	t.Run("by a full disk", func(t *testing.T) {
		u := newUser(t)
		unshare := testenv.Program(t, "unshare", "util-linux")
		const line = `store=$KOLONI_HOME/cache/images/oci; mkdir -p "$store" && mount -t tmpfs -o size=2m none "$store" || exit
			head -c 1800k /dev/zero >"$store/filler"; koloni images pull "$0"; find "$store" -mindepth 2
			rm "$store/filler" && koloni images pull "$0" >&2`
		u.start(u.command(unshare, "-Urm", "sh", "-c", line, ref)).wait().ok().prints("").says("is full", "is ready")
	})
}

func TestAnImageStaysWhileAWorkspaceIsPinnedToIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	busybox := testenv.Program(t, "busybox", "busybox-static")
	u.sh("mkdir -p ../root/bin && cp " + busybox + " ../root/bin/sh && tar -cf ../root.tar -C ../root .").ok()
	u.sh("cat ../root.tar | koloni images import - team/base:1").ok().says("is ready")
	u.koloni("images", "import", "README", "text").fails().says("not a whole tar")
	u.koloni("images", "import", "../root.tar").fails().says("needs a file, and a name")

	command := u.command(binary, "run", "--image", "team/base:1", "--", "/bin/sh", "-c", "echo started; read line; exit 0")
	input, err := command.StdinPipe()
	must(t, err)
	running := u.start(command)
	running.await("started")
	u.koloni("images", "rm", "team/base:1").fails().says("in use")
	input.Close()
	running.wait().ok()

	person, ctx := u.up().person, t.Context()
	if _, err := person.ImportImage(ctx, wire.ImageImport{Path: "../root.tar", Name: "x"}); !errors.Is(err, fault.Invalid) {
		t.Errorf("a relative path gave %v", err)
	}
	w, err := person.CreateWorkspace(ctx, wire.NewWorkspace{Project: u.project, Name: "pinned", InPlace: true, Image: "team/base:1"})
	must(t, err)
	u.koloni("images", "rm", "team/base:1").fails().says("the workspace pinned", "koloni discard "+w.ID)

	// The tag moves on, and the workspace keeps its image.
	u.write(u.root+"/other.tar", string(tarOfOneFile(t, "other", "")))
	_, err = person.ImportImage(ctx, wire.ImageImport{Path: u.root + "/other.tar", Name: "team/base:1"})
	must(t, err)
	_, digest, _ := strings.Cut(w.Image, "@")
	u.koloni("gc").ok().lacks(digest)
	if _, err := person.RemoveImage(ctx, w.Image); !errors.Is(err, fault.Conflict) {
		t.Errorf("removing it gave %v", err)
	}
	u.koloni("discard", w.ID).ok()
	u.koloni("gc").ok().shows(digest)
	if u.koloni("images", "rm", "team/base:1").ok(); u.storedParts() != 0 {
		t.Errorf("%d parts are left", u.storedParts())
	}
}
