package oci

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	// stallTime is how long a registry may send nothing.
	stallTime = time.Minute
	// maxResumes is how often one download goes on after a broken connection.
	maxResumes = 5

	manifestTypes = string(types.OCIImageIndex + "," + types.OCIManifestSchema1 + "," + types.DockerManifestList + "," + types.DockerManifestSchema2)
)

// A registry reads one repository.
type registry struct {
	repository name.Repository
	login      authn.Authenticator
	client     http.Client
}

// get starts a download. Closing it may interrupt a read.
func (r *registry) get(ctx context.Context, path string) (io.ReadCloser, error) {
	d := &download{registry: r, path: path}
	d.ctx, d.cancel = context.WithCancel(ctx)
	if err := d.connect(); err != nil {
		d.cancel()
		return nil, r.explain(err)
	}
	return d, nil
}

// A download goes on from where its connection broke.
type download struct {
	*registry
	path    string
	ctx     context.Context
	cancel  context.CancelFunc
	body    io.ReadCloser
	at      int64
	resumes int
}

func (d *download) connect() error {
	// The transport puts in the scheme that the registry answered to.
	address := url.URL{Scheme: "https", Host: d.repository.RegistryStr(), Path: "/v2/" + d.repository.RepositoryStr() + "/" + d.path}
	request, err := http.NewRequestWithContext(d.ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", manifestTypes+",*/*")
	request.Header.Set("Accept-Encoding", "identity")
	if d.at > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.at))
	}
	reply, err := d.client.Do(request)
	if err != nil {
		return err
	}
	if err = transport.CheckError(reply, http.StatusOK, http.StatusPartialContent); err == nil && reply.StatusCode == http.StatusOK {
		_, err = io.CopyN(io.Discard, reply.Body, d.at) // it takes no ranges
	}
	if err != nil {
		reply.Body.Close()
		return err
	}
	d.body = reply.Body
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if d.at += int64(n); err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	d.body.Close()
	for d.resumes < maxResumes && d.ctx.Err() == nil && !errors.Is(err, errStalled) {
		time.Sleep(time.Duration(d.resumes*d.resumes) * 50 * time.Millisecond)
		if d.resumes++; d.connect() == nil {
			return n, nil
		}
	}
	return n, d.explain(err)
}

func (d *download) Close() error {
	d.cancel() // which frees the connection
	return nil
}

// explain gives the cause and the next step for a failed request.
func (r *registry) explain(err error) error {
	host := r.repository.RegistryStr()
	// This comes first, since on this machine plain HTTP is tried as well, and is refused.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.Unavailable.Errorf("the certificate of %s is not trusted (%w); if it is your own, add its authority to network.ca in your settings", host, untrusted.Err)
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch code := refusal.StatusCode; {
		case code == http.StatusNotFound:
			return fault.NotFound.Errorf("%s has no such image; check its name and tag", host)
		case code == http.StatusTooManyRequests:
			return fault.Busy.Errorf("%s limits how often you may pull; wait, or get a higher limit with `docker login %s`", host, host)
		case code != http.StatusUnauthorized && code != http.StatusForbidden:
			return fault.Unavailable.Errorf("%s answered %d %s; try again later", host, code, http.StatusText(code))
		case r.login == authn.Anonymous:
			return fault.Refused.Errorf("%s wants a login, or has no such image; check the name, or run `docker login %s`", host, host)
		}
		return fault.Refused.Errorf("%s refused your login, or it does not cover this image; check the name, or run `docker login %s` again", host, host)
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	// An address that a registry redirects to has a signature in it.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		cause := failed.Err
		if errors.Is(err, errPlainHTTP) && !errors.Is(cause, errPlainHTTP) { // both schemes were tried
			cause = fmt.Errorf("%w; %w", cause, errPlainHTTP)
		}
		err = cause
	}
	return fault.Unavailable.Errorf("%s cannot be read (%w); check the name, the network and network.proxy in your settings", host, err)
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, _ := netip.ParseAddr(host) // a name is no address
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

var (
	errPlainHTTP = errors.New("koloni uses plain HTTP only for a registry on this machine")
	errStalled   = errors.New("it has stopped sending")
)

// guarded sees every request, also those for tokens and after redirects.
type guarded struct {
	inner   http.RoundTripper
	isLocal bool // the registry is on this machine
	stall   time.Duration
}

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	// go-containerregistry would send a login in the clear to any private address.
	if request.URL.Scheme != "https" && (!g.isLocal || !isLoopback(request.URL.Host)) {
		return nil, errPlainHTTP
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(g.stall, func() { cancel(errStalled) })
	defer timer.Stop()
	reply, err := g.inner.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer cancel(nil)
		return nil, causeOf(ctx, err)
	}
	reply.Body = &watchedBody{reply.Body, ctx, cancel, timer, g.stall}
	return reply, nil
}

func causeOf(ctx context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

// A watchedBody's timer runs only while a read waits.
type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	defer b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	return n, causeOf(b.ctx, err)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
