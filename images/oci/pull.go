package oci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/koloni-dev/koloni/internal/fault"
)

// PullOptions say how a registry is reached. All may be left out.
type PullOptions struct {
	Transport http.RoundTripper // by default, Go's
	Keychain  authn.Keychain    // by default there is no login
	// Progress is called often while layers arrive, one call at a time.
	Progress func(Progress)
}

// Pull gets the image for this machine that a tag or digest names. Its digest is the registry's,
// which for an image of several platforms is that of their index.
func (s *Store) Pull(ctx context.Context, ref string, o PullOptions) (Image, error) {
	if IsBareDigest(ref) {
		return Image{}, fault.Invalid.Errorf("%.100q is a digest, which names no registry; write NAME@sha256:DIGEST", ref)
	}
	parsed, err := parseReference(ref)
	if err != nil {
		return Image{}, err
	}
	image, err := s.pull(ctx, parsed, o)
	return image, s.failed("pull", ref, err)
}

func (s *Store) pull(ctx context.Context, ref name.Reference, o PullOptions) (image Image, err error) {
	r := &registry{repository: ref.Context(), login: authn.Anonymous}
	if o.Keychain != nil {
		if r.login, err = authn.Resolve(ctx, o.Keychain, r.repository); err != nil {
			return Image{}, err
		}
	}
	inner := guarded{cmp.Or(o.Transport, http.DefaultTransport), isLoopback(r.repository.RegistryStr()), stallTime}
	// A busy registry fails a request now and then, which must not cost the whole pull.
	retrying := transport.NewRetry(inner, transport.WithRetryBackoff(transport.Backoff{Duration: 200 * time.Millisecond, Factor: 3, Jitter: 0.5, Steps: 4}),
		transport.WithRetryStatusCodes(http.StatusRequestTimeout, http.StatusTooManyRequests,
			http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout))
	scopes := []string{r.repository.Scope(transport.PullScope)}
	if r.client.Transport, err = transport.NewWithContext(ctx, r.repository.Registry, r.login, retrying, scopes); err != nil {
		return Image{}, r.explain(err)
	}
	text, err := readDocument(r.get(ctx, "manifests/"+ref.Identifier()))
	if err != nil {
		return Image{}, err
	}
	if want := ref.Identifier(); isDigest(want) && digestOf(text) != want {
		return Image{}, mismatch(want)
	}
	made, err := source(r.content).recipe(ctx, text)
	if err != nil {
		return Image{}, err
	}
	return s.add(ctx, familiar(ref), made, o.Progress)
}

func (r *registry) content(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	if d.MediaType.IsImage() || d.MediaType.IsIndex() {
		return r.get(ctx, "manifests/"+d.Digest.String())
	}
	content, err := r.get(ctx, "blobs/"+d.Digest.String())
	if errors.Is(err, fault.NotFound) {
		err = fault.NotFound.Errorf("%s lacks its part %s; ask its maker to push it again", r.repository.RegistryStr(), d.Digest)
	}
	return content, err
}
