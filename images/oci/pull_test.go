package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/koloni-dev/koloni/internal/fault"
)

// A fakeRegistry misbehaves as a real one cannot be made to. The end-to-end tests use a real one.
type fakeRegistry struct {
	blobs
	host string
	mu   sync.Mutex
	gets map[string]int
}

// serve gives the tag 1 to top. first may answer in the registry's place.
func (b blobs) serve(t *testing.T, top v1.Descriptor, first func(http.ResponseWriter, *http.Request) bool) *fakeRegistry {
	f := &fakeRegistry{blobs: b, gets: map[string]int{}}
	b["1"], b["v2"] = b[top.Digest.String()], []byte("{}")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.gets[path.Base(r.URL.Path)]++
		f.mu.Unlock()
		if first != nil && first(w, r) {
			return
		}
		if content, ok := b[path.Base(r.URL.Path)]; ok {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.host = server.Listener.Addr().String()
	return f
}

func (f *fakeRegistry) count(name string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.gets[name]
}

func isLayer(r *http.Request, layer []byte) bool {
	return path.Base(r.URL.Path) == digestOf(gzipped(layer))
}

func TestPullChoosesThePlatformAndGetsEachLayerOnce(t *testing.T) {
	t.Parallel()
	b, layers := blobs{}, layersOf("a=1 + b=2")
	on := func(d v1.Descriptor, architecture, variant string) v1.Descriptor {
		d.Platform = &v1.Platform{OS: "linux", Architecture: architecture, Variant: variant}
		return d
	}
	here, other := configOf().Architecture, b.image(tarOf("other=1"))
	index := b.add(types.OCIImageIndex, indexOf(other, on(other, "mips", ""), on(other, here, "v9"), on(b.image(layers...), here, "")))
	foreign, child := b.add(types.OCIImageIndex, indexOf(on(other, "mips", ""), on(other, "s390x", ""))), b.image(layers[0], tarOf("c=3"))
	r, s := b.serve(t, index, nil), Open(t.TempDir())

	var pulls sync.WaitGroup
	for range 3 {
		pulls.Go(func() {
			if image, err := s.Pull(t.Context(), r.host+"/app:1", PullOptions{}); err != nil || image.Digest != index.Digest.String() {
				t.Errorf("got %+v, %v", image, err)
			}
		})
	}
	pulls.Wait()
	wantRoot(t, must(s.Find(r.host+"/app:1")), "a=1 b=2")

	var last Progress
	wantRoot(t, must(s.Pull(t.Context(), r.host+"/app@"+child.Digest.String(), PullOptions{Progress: func(p Progress) { last = p }})), "a=1 c=3")
	if size := int64(len(gzipped(tarOf("c=3")))); last != (Progress{size, size}) {
		t.Errorf("the progress ended at %v, and not %d", last, size)
	}
	for _, layer := range layers {
		if n := r.count(digestOf(gzipped(layer))); n != 1 {
			t.Errorf("a layer was fetched %d times", n)
		}
	}
	_, err := s.Pull(t.Context(), r.host+"/app@"+foreign.Digest.String(), PullOptions{})
	wantError(t, err, fault.Invalid, "is for linux/mips, linux/s390x")
}

func TestPullSaysWhatWentWrong(t *testing.T) {
	t.Parallel()
	layer := tarOf("a=1")
	for name, c := range map[string]struct {
		at     string // what the path holds
		status int
		body   string
		class  error
		text   string
	}{
		"unknown":        {"manifests", 404, "", fault.NotFound, "has no such image"},
		"unauthorized":   {"manifests", 401, "", fault.Refused, "wants a login"},
		"rate-limited":   {"manifests", 429, "", fault.Busy, "limits how often"},
		"broken":         {"/v2/", 503, "", fault.Unavailable, "answered 503"},
		"a page":         {"manifests", 200, "<html>", fault.Invalid, "manifest cannot be read"},
		"the old schema": {"manifests", 200, `{"schemaVersion":1,"fsLayers":[]}`, fault.Invalid, "second version"},
		"no layer":       {digestOf(gzipped(layer)), 404, "", fault.NotFound, "lacks its part"},
		"another layer":  {digestOf(gzipped(layer)), 200, string(gzipped(tarOf("a=2"))), fault.Invalid, "does not match"},
		"another config": {"blobs", 200, "{}", fault.Invalid, "does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, s := blobs{}, Open(t.TempDir())
			r := b.serve(t, b.image(layer), func(w http.ResponseWriter, r *http.Request) bool {
				if !strings.Contains(r.URL.Path, c.at) {
					return false
				}
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
				return true
			})
			_, err := s.Pull(t.Context(), r.host+"/app:1", PullOptions{})
			wantError(t, err, c.class, c.text)
			wantSlots(t, s, 0, 0)
		})
	}
	t.Run("another manifest", func(t *testing.T) {
		b := blobs{}
		top := b.image(layer)
		b[digestOf(nil)] = b[top.Digest.String()]
		_, err := Open(t.TempDir()).Pull(t.Context(), b.serve(t, top, nil).host+"/app@"+digestOf(nil), PullOptions{})
		wantError(t, err, fault.Invalid, "does not match")
	})
}

func TestAForeignLayerIsNotFetched(t *testing.T) {
	t.Parallel()
	layer, b, there := tarOf("a=1"), blobs{}, blobs{}
	elsewhere := there.serve(t, there.image(layer), nil)
	m, digest := b.manifestOf(configOf(layer), layer), digestOf(gzipped(layer))
	m.Layers[0].MediaType, m.Layers[0].URLs = types.DockerForeignLayer, []string{"http://" + elsewhere.host + "/" + digest}
	delete(b, digest)
	_, err := Open(t.TempDir()).Pull(t.Context(), b.serve(t, b.add(types.OCIManifestSchema1, m), nil).host+"/app:1", PullOptions{})
	if wantError(t, err, fault.Invalid, "another address"); elsewhere.count(digest) > 0 {
		t.Error("it was fetched")
	}
}

func TestABusyRegistryIsAskedAgain(t *testing.T) {
	t.Parallel()
	b := blobs{}
	var asked sync.Map
	r := b.serve(t, b.image(tarOf("a=1")), func(w http.ResponseWriter, r *http.Request) bool {
		_, before := asked.LoadOrStore(r.URL.Path, true)
		if !before && strings.Contains(r.URL.Path, "blobs") {
			w.WriteHeader(http.StatusBadGateway)
		} else if !before {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return !before
	})
	wantRoot(t, must(Open(t.TempDir()).Pull(t.Context(), r.host+"/app:1", PullOptions{})), "a=1")
}

func TestABrokenDownloadGoesOn(t *testing.T) {
	t.Parallel()
	for _, takesRanges := range []bool{true, false} {
		layer, b := tarOf("a=1"), blobs{}
		var tries atomic.Int32
		r := b.serve(t, b.image(layer), func(w http.ResponseWriter, r *http.Request) bool {
			if isLayer(r, layer) && tries.Add(1) == 1 {
				w.Header().Set("Content-Length", fmt.Sprint(len(gzipped(layer))))
				must(w.Write(gzipped(layer)[:50]))
				return true
			}
			if !takesRanges {
				r.Header.Del("Range")
			}
			return false
		})
		wantRoot(t, must(Open(t.TempDir()).Pull(t.Context(), r.host+"/app:1", PullOptions{})), "a=1")
	}
}

func TestAPullKeepsItsLayersFromARemovalAndCanBeStopped(t *testing.T) {
	t.Parallel()
	for _, stopped := range []bool{false, true} {
		b, s, layers := blobs{}, Open(t.TempDir()), layersOf("base=1 + top=1")
		must(addLayers(t, s, "old:1", layers[0]))
		ctx, stop := context.WithCancel(t.Context())
		r := b.serve(t, b.image(layers...), func(_ http.ResponseWriter, r *http.Request) bool {
			if isLayer(r, layers[1]) {
				if err := s.Remove("old:1", nobody); err != nil {
					t.Error(err)
				}
				if stopped {
					stop()
					<-r.Context().Done()
				}
			}
			return false
		})
		image, err := s.Pull(ctx, r.host+"/app:1", PullOptions{})
		if stop(); stopped {
			wantError(t, err, context.Canceled, "")
			wantSlots(t, s, 0, 1)
		} else {
			wantRoot(t, must(image, err), "base=1 top=1")
		}
	}
}

type fixedLogin struct{ authn.Authenticator }

func (l fixedLogin) Resolve(authn.Resource) (authn.Authenticator, error) { return l.Authenticator, nil }

func TestATokenIsForTheRegistryAlone(t *testing.T) {
	t.Parallel()
	layer, b, there := tarOf("a=1"), blobs{}, blobs{}
	storage := there.serve(t, there.image(layer), func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		return false
	})
	r := b.serve(t, b.image(layer), func(w http.ResponseWriter, r *http.Request) bool {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "right":
			must(0, json.NewEncoder(w).Encode(map[string]string{"token": "made-up"}))
		case r.Header.Get("Authorization") != "Bearer made-up":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case isLayer(r, layer):
			http.Redirect(w, r, "http://"+storage.host+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			return false
		}
		return true
	})
	pull := func(password string) (Image, error) {
		return Open(t.TempDir()).Pull(t.Context(), r.host+"/app:1", PullOptions{Keychain: fixedLogin{&authn.Basic{Username: "me", Password: password}}})
	}
	wantRoot(t, must(pull("right")), "a=1")
	_, err := pull("wrong")
	wantError(t, err, fault.Refused, "refused your login")
}

// roundTrip answers in memory, and connects to nothing.
type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPlainHTTPIsOnlyForThisMachine(t *testing.T) {
	t.Parallel()
	for host, redirect := range map[string]string{"10.1.2.3:5000": "", "registry.test": "http://127.0.0.1:1/x?signature=hidden", "127.0.0.1:1": "http://storage.test/"} {
		_, err := Open(t.TempDir()).Pull(t.Context(), host+"/app:1", PullOptions{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
			switch {
			case r.URL.Scheme != "https" && (r.URL.Host != host || !isLoopback(host)):
				t.Errorf("%s led to %s", host, r.URL)
			case redirect != "" && r.URL.Path == "/v2/":
				return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
			case redirect != "":
				return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {redirect}}, Body: http.NoBody}, nil
			}
			return nil, errors.New("no TLS")
		})})
		if wantError(t, err, fault.Unavailable, "plain HTTP"); strings.Contains(fmt.Sprint(err), "hidden") {
			t.Errorf("the error shows a signature: %v", err)
		}
	}
}

func TestASilentRegistryIsGivenUp(t *testing.T) {
	t.Parallel()
	for _, sendsHeader := range []bool{false, true} {
		r := blobs{}.serve(t, v1.Descriptor{}, func(w http.ResponseWriter, r *http.Request) bool {
			if sendsHeader {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
			return true
		})
		reply, err := (&http.Client{Transport: guarded{http.DefaultTransport, true, 30 * time.Millisecond}}).Get("http://" + r.host)
		if err == nil {
			_, err = io.ReadAll(reply.Body)
			reply.Body.Close()
		}
		wantError(t, err, errStalled, "")
	}
}
